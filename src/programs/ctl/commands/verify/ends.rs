//! Runs the two ends of a program that sends traffic, or one end beside the other node's.

use std::io::{ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use procfs::net::TcpState;

use super::peer::{Message, Peer};
use super::steps::{Miss, Outcome, failed};
use super::test_namespace::{Endpoint, TestNamespace};
use super::tool::Tool;
use super::waiting::until;
use crate::programs::ctl::system::child::Child;
use crate::programs::ctl::system::sockets::tcp_sockets;
use crate::{CmState, Namespace};

const LOCALHOST: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
/// How long one end may go on after the other has failed. It might wait for ever.
const GRACE: Duration = Duration::from_secs(2);

/// What came of each end: what it has printed, or why it has failed. The other node keeps its output.
pub(super) struct Ends {
    client: Outcome,
    server: Outcome,
}

impl Ends {
    /// What they have printed, or else the error of each that has one.
    pub fn join(self) -> Result<String, String> {
        let mut output = String::new();
        let mut errors = Vec::new();
        for (end, outcome) in [("client", self.client), ("server", self.server)] {
            match outcome {
                Ok(text) => output += &text,
                Err(miss) => errors.push(format!("{end}: {}", miss.message())),
            }
        }
        if errors.is_empty() {
            Ok(output)
        } else {
            Err(errors.join("; "))
        }
    }
}

/// The remedy depends on both ends, so the caller gives it.
fn failure(message: impl ToString) -> Miss {
    failed(message, "")
}

/// One run of a program. Its methods are called inside the namespace.
pub(super) struct Run<'a> {
    pub place: &'a TestNamespace<'a>,
    pub endpoint: &'a Endpoint,
    pub tool: Tool,
    pub mtu: Option<u32>,
    pub timeout: Duration,
}

impl Run<'_> {
    pub fn both_ends(&self) -> Ends {
        let (server, port) = match self.start_server() {
            Ok(started) => started,
            Err(miss) => {
                return Ends {
                    client: Ok(String::new()),
                    server: Err(miss),
                };
            }
        };
        let address = self.endpoint.address.filter(|_| self.tool.uses_cm());

        let client = self.start(port, address.or(Some(LOCALHOST)));
        let client = client.and_then(|client| self.finish(client, || Ok(false)));
        let server = self.finish(server, || Ok(client.is_err()));
        Ends { client, server }
    }

    pub fn one_end(&self, peer: &mut Peer, their_address: Option<IpAddr>) -> Ends {
        let mut relay = Relay {
            peer,
            listener: None,
            program: None,
            their_end: None,
        };

        if relay.peer.is_client {
            let client = self.client(&mut relay, their_address);
            Ends {
                server: relay.exchange_ends(&client),
                client,
            }
        } else {
            let server = self.server(&mut relay);
            Ends {
                client: relay.exchange_ends(&server),
                server,
            }
        }
    }

    fn server(&self, relay: &mut Relay<'_>) -> Outcome {
        let (server, port) = self.start_server()?;
        relay.peer.say(&Message::Listens(port))?;

        if !self.tool.uses_cm() {
            relay.attach(TcpStream::connect((LOCALHOST, port))?)?;
        }
        self.finish(server, || relay.pass_on())
    }

    fn client(&self, relay: &mut Relay<'_>, server: Option<IpAddr>) -> Outcome {
        let client = match relay.peer.hear()? {
            Message::Listens(port) if self.tool.uses_cm() => {
                self.start(port, server.or(Some(LOCALHOST)))?
            }
            Message::Listens(_) => {
                let listener = relay.listener.insert(TcpListener::bind((LOCALHOST, 0))?);
                listener.set_nonblocking(true)?;
                self.start(listener.local_addr()?.port(), Some(LOCALHOST))?
            }
            other => {
                relay.take(other);
                return Err(failure("it was not started"));
            }
        };
        self.finish(client, || relay.pass_on())
    }

    fn start(&self, port: u16, server: Option<IpAddr>) -> Outcome<Child> {
        let arguments =
            self.tool
                .arguments(self.place.device, self.endpoint, self.mtu, port, server);
        let mut command = self.place.as_user();
        command
            .arg("run")
            .arg(self.tool.path().unwrap_or_default())
            .args(arguments);
        Ok(Child::start(&mut command, "")?)
    }

    /// Returns when the server listens, with its port.
    fn start_server(&self) -> Outcome<(Child, u16)> {
        let port = TcpListener::bind((LOCALHOST, 0))?.local_addr()?.port();
        let mut server = self.start(port, None)?;

        let listens = until(self.timeout, || match server.poll()? {
            Some(ended) => Err(failure(ended.complaint())),
            None => Ok(self.is_listened_on(port)?.then_some(())),
        })?;
        listens.ok_or_else(|| failure("it does not listen"))?;
        Ok((server, port))
    }

    fn is_listened_on(&self, port: u16) -> crate::Result<bool> {
        if !self.tool.uses_cm() {
            let mut sockets = tcp_sockets()?.into_iter();
            return Ok(sockets.any(|socket| {
                socket.state == TcpState::Listen && socket.local_address.port() == port
            }));
        }

        let namespace = Namespace::current();
        let Some(device) = namespace.netlink()?.device_named(self.place.device)? else {
            return Ok(false);
        };
        let mut ids = namespace.netlink()?.cm_ids(device.index)?.into_iter();
        Ok(ids.any(|id| {
            id.state == CmState::Listen && id.source.is_some_and(|source| source.port() == port)
        }))
    }

    /// Waits for one end. `meanwhile` is called again and again, the last time after that has ended, and
    /// says whether the other end has failed.
    fn finish(&self, mut child: Child, mut meanwhile: impl FnMut() -> Outcome<bool>) -> Outcome {
        let mut alone_since = None;
        let ended = until(self.timeout, || {
            let ended = child.poll()?;
            let is_alone = meanwhile()? && ended.is_none();
            if is_alone && alone_since.get_or_insert_with(Instant::now).elapsed() > GRACE {
                return Err(failure("it still waited for the other end"));
            }
            Ok(ended)
        })?;

        match ended {
            Some(ended) if ended.status.success() => Ok(ended.stdout),
            Some(ended) => Err(failure(ended.complaint())),
            None => Err(failure(format!(
                "it has not ended after {} s",
                self.timeout.as_secs()
            ))),
        }
    }
}

/// Carries a program's TCP connection over that of the two nodes.
struct Relay<'a> {
    peer: &'a mut Peer,
    /// Where a client's program is going to connect.
    listener: Option<TcpListener>,
    program: Option<TcpStream>,
    their_end: Option<Outcome>,
}

impl Relay<'_> {
    fn attach(&mut self, program: TcpStream) -> Outcome<()> {
        Ok(self.program.insert(program).set_nonblocking(true)?)
    }

    /// Passes on whatever has come from either side. Returns whether the other end has failed.
    fn pass_on(&mut self) -> Outcome<bool> {
        if let Some(Ok((program, _))) = self.listener.as_ref().map(TcpListener::accept) {
            self.attach(program)?;
        }

        let mut buffer = [0; 4096];
        match self
            .program
            .as_mut()
            .map(|program| program.read(&mut buffer))
        {
            Some(Err(cause)) if cause.kind() == ErrorKind::WouldBlock => {}
            Some(Ok(length @ 1..)) => {
                let bytes = buffer.into_iter().take(length).collect();
                self.peer.say(&Message::Bytes(bytes))?;
            }
            _ => self.program = None,
        }

        // What follows the other's end is about the next rail.
        while self.their_end.is_none()
            && let Some(message) = self.peer.poll()?
        {
            self.take(message);
        }
        Ok(matches!(self.their_end, Some(Err(_))))
    }

    fn take(&mut self, message: Message) {
        match (message, &mut self.program) {
            // A program reports a broken connection better than we could.
            (Message::Bytes(bytes), Some(program)) => drop(program.write_all(&bytes)),
            (Message::Ended(error), _) => {
                self.their_end = Some(error.map(failure).map_or(Ok(String::new()), Err))
            }
            _ => {}
        }
    }

    /// Tells the other node how our end has done, and returns how its own has.
    fn exchange_ends(mut self, own: &Outcome) -> Outcome {
        let error = own.as_ref().err().map(|miss| miss.message().into());
        self.peer.say(&Message::Ended(error))?;

        loop {
            if let Some(end) = self.their_end {
                return end;
            }
            let message = self.peer.hear()?;
            self.take(message);
        }
    }
}

//! The other node of a test between two.
//!
//! The two keep one connection over the hosts' own network, with a line of JSON for each message. Their
//! namespaces need no route to each other, because we relay what the programs say over TCP.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::steps::{Miss, Outcome, failed};
use super::tool::Tool;
use super::waiting::until;
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output;

const DEFAULT_PORT: u16 = 24792;
/// Time for a person to start the other end, or for that to finish its earlier steps.
const MEETING_TIMEOUT: Duration = Duration::from_secs(300);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_LINE_BYTES: u64 = 64 << 10;
const REMEDY: &str =
    "run the same release on both nodes, one with --listen and one with --peer, and open that port";

/// In the order in which they are sent. Each rail has an offer, and the rest if its traffic runs.
#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    /// The names of the devices that the sender is going to test.
    Rails(Vec<String>),
    Offer(Offer),
    /// The server's program has this port.
    Listens(u16),
    /// What one program says to the other.
    Bytes(Vec<u8>),
    /// The sender's program has ended, with this error if it failed.
    Ended(Option<String>),
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Offer {
    /// The programs that the sender could run. If it cannot send on this rail, there are none.
    pub tools: Vec<Tool>,
    /// Its address for RDMA CM.
    pub address: Option<IpAddr>,
    /// Its RoCE MTU.
    pub mtu: Option<u32>,
}

/// A connection that never blocks.
pub(super) struct Peer {
    stream: BufReader<TcpStream>,
    /// What has come of the next message.
    line: Vec<u8>,
    /// Whether this node runs each program's client.
    pub is_client: bool,
    /// The other node's devices, in the order of their tests.
    pub rails: Vec<String>,
}

impl Peer {
    pub fn accept(address: SocketAddr, rails: &[String]) -> Result<Self> {
        let listener = TcpListener::bind(address)
            .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
            .map_err(|cause| Error::Serve { address, cause })?;

        // Whatever else connects to our port is passed over. A client speaks at once.
        Self::meet(rails, || {
            let stream = listener.accept().ok().map(|(stream, _)| stream);
            Ok(stream.and_then(|stream| Self::greet(stream, rails, CONNECT_TIMEOUT).ok()))
        })
    }

    pub fn connect(host: &str, rails: &[String]) -> Result<Self> {
        let addresses = host
            .to_socket_addrs()
            .or_else(|_| (host, DEFAULT_PORT).to_socket_addrs())
            .map_err(|cause| Error::Verify(format!("cannot find {host}: {cause}")))?;

        let mut peer = Self::meet(rails, || {
            let connect = |address| TcpStream::connect_timeout(address, CONNECT_TIMEOUT).ok();
            let stream = addresses.as_slice().iter().find_map(connect);
            stream
                .map(|stream| Self::greet(stream, rails, MEETING_TIMEOUT))
                .transpose()
        })?;
        peer.is_client = true;
        Ok(peer)
    }

    fn meet(rails: &[String], try_once: impl FnMut() -> Outcome<Option<Self>>) -> Result<Self> {
        output::note("waiting for the other node");

        let problem = match until(MEETING_TIMEOUT, try_once) {
            Ok(Some(peer)) if peer.rails.len() == rails.len() => return Ok(peer),
            Ok(Some(peer)) => format!(
                "this node would test [{}], and the other [{}]; name as many devices on each",
                rails.join(", "),
                peer.rails.join(", ")
            ),
            Ok(None) => format!("the other node has not come for 5 minutes; {REMEDY}"),
            Err(Miss::Failed { message, .. }) => format!("{message}; {REMEDY}"),
            Err(miss) => miss.message().into(),
        };
        Err(Error::Verify(problem))
    }

    fn greet(stream: TcpStream, rails: &[String], timeout: Duration) -> Outcome<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        let mut peer = Self {
            stream: BufReader::new(stream),
            line: Vec::new(),
            is_client: false,
            rails: Vec::new(),
        };

        peer.say(&Message::Rails(rails.into()))?;
        match until(timeout, || peer.poll())? {
            Some(Message::Rails(rails)) => Ok(Self { rails, ..peer }),
            _ => Err(misunderstood()),
        }
    }

    pub fn say(&mut self, message: &Message) -> Outcome<()> {
        let line = serde_json::to_string(message)? + "\n";
        self.stream
            .get_mut()
            .write_all(line.as_bytes())
            .map_err(|_| hung_up())
    }

    /// The next message, if it has come.
    pub fn poll(&mut self) -> Outcome<Option<Message>> {
        let room = MAX_LINE_BYTES.saturating_sub(self.line.len() as u64);
        match (&mut self.stream)
            .take(room)
            .read_until(b'\n', &mut self.line)
        {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => Ok(None),
            Ok(0) | Err(_) => Err(hung_up()),
            Ok(_) => match serde_json::from_slice(&std::mem::take(&mut self.line)) {
                Ok(message) => Ok(Some(message)),
                Err(_) => Err(misunderstood()),
            },
        }
    }

    pub fn hear(&mut self) -> Outcome<Message> {
        let heard = until(MEETING_TIMEOUT, || self.poll())?;
        heard.ok_or_else(|| failed("the other node does not answer", "see its own report"))
    }
}

fn hung_up() -> Miss {
    failed("the other node has hung up", "see its own report")
}

fn misunderstood() -> Miss {
    failed("the other end is no rdmactl verify of this release", REMEDY)
}

/// One rail's part in a test between two nodes.
pub(super) struct Meeting<'a> {
    /// `None` in a test of one node, and once the offers have been exchanged.
    peer: Option<&'a mut Peer>,
}

impl<'a> Meeting<'a> {
    pub fn new(peer: Option<&'a mut Peer>) -> Self {
        Self { peer }
    }

    /// Returns the other node and its offer, if there is one.
    pub fn exchange(&mut self, offer: Offer) -> Outcome<Option<(&'a mut Peer, Offer)>> {
        let Some(peer) = self.peer.take() else {
            return Ok(None);
        };
        peer.say(&Message::Offer(offer))?;
        match peer.hear()? {
            Message::Offer(theirs) => Ok(Some((peer, theirs))),
            _ => Err(misunderstood()),
        }
    }

    /// If the test did not get as far as its traffic, the other node still waits to hear that.
    pub fn close(mut self) {
        let _ = self.exchange(Offer::default());
    }
}

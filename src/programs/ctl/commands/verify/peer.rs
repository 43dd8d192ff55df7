//! The other node of a test between two.
//!
//! The two meet over the hosts' own network, once at the start and once for each rail. Their
//! namespaces need no route to each other, because we relay what the programs say over TCP.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::steps::{Outcome, failed, not_tested};
use super::tool::Tool;
use super::waiting::until;

pub(super) const DEFAULT_PORT: u16 = 24792;
/// Time for a person to start the other end, or for that to finish its earlier steps.
const MEETING_TIMEOUT: Duration = Duration::from_secs(300);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_LINE_BYTES: usize = 4096;
const REMEDY: &str =
    "run the same release on both nodes, one with --listen and one with --peer, and open that port";

pub(super) enum Peer {
    /// We listen, and run each program's server.
    Client {
        listener: TcpListener,
        address: Option<IpAddr>,
    },
    Server(Vec<SocketAddr>),
}

/// What each end says first.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Offer {
    /// At the start, how many rails it has. Later, which of them this is.
    pub rail: usize,
    /// The programs that it could run. If it cannot send on this rail, there are none.
    pub tools: Vec<Tool>,
    /// Its address for RDMA CM.
    pub address: Option<IpAddr>,
    /// Its RoCE MTU.
    pub mtu: Option<u32>,
}

impl Peer {
    pub fn listen(address: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        Ok(Self::Client {
            listener,
            address: None,
        })
    }

    pub fn at(host: &str) -> io::Result<Self> {
        let addresses = host
            .to_socket_addrs()
            .or_else(|_| (host, DEFAULT_PORT).to_socket_addrs())?;
        Ok(Self::Server(addresses.collect()))
    }

    /// Returns the connection, and the other end's offer.
    pub fn meet(&mut self, offer: &Offer) -> Outcome<(PeerConnection, Offer)> {
        let met = until(MEETING_TIMEOUT, || {
            let Some(stream) = self.try_to_connect() else {
                return Ok(None);
            };
            let Self::Client { address, .. } = self else {
                return PeerConnection::exchange(stream, offer, MEETING_TIMEOUT).map(Some);
            };

            // Whatever else connects to our port is passed over. A client speaks at once.
            let from = stream.peer_addr().ok().map(|from| from.ip());
            let met = PeerConnection::exchange(stream, offer, CONNECT_TIMEOUT).ok();
            *address = address.or(from.filter(|_| met.is_some()));
            Ok(met)
        })?;
        met.ok_or_else(|| failed("the other node has not come for 5 minutes", REMEDY))
    }

    fn try_to_connect(&mut self) -> Option<TcpStream> {
        match self {
            Self::Server(addresses) => {
                let connect = |address| TcpStream::connect_timeout(address, CONNECT_TIMEOUT).ok();
                addresses.iter().find_map(connect)
            }
            // Only the node that came first may come again.
            Self::Client { listener, address } => {
                let (stream, from) = listener.accept().ok()?;
                address
                    .is_none_or(|first| first == from.ip())
                    .then_some(stream)
            }
        }
    }
}

/// One rail's meeting, which has to take place even if the rail fails, or the other node would wait.
pub(super) struct Meeting<'a> {
    pub rail: usize,
    /// `None` in a test of one node, and once the meeting has taken place.
    peer: Option<&'a mut Peer>,
    is_client: bool,
}

impl<'a> Meeting<'a> {
    pub fn new(rail: usize, peer: Option<&'a mut Peer>) -> Self {
        let is_client = matches!(peer, Some(Peer::Server(_)));
        Self {
            rail,
            peer,
            is_client,
        }
    }

    pub fn is_client(&self) -> bool {
        self.is_client
    }

    /// Returns `None` if there is no other node.
    pub fn hold(&mut self, offer: Offer) -> Outcome<Option<(PeerConnection, Offer)>> {
        let Some(peer) = self.peer.take() else {
            return Ok(None);
        };
        let (link, theirs) = peer.meet(&Offer {
            rail: self.rail,
            ..offer
        })?;
        if theirs.rail != self.rail {
            return Err(not_tested("the other node is at another rail"));
        }
        Ok(Some((link, theirs)))
    }
}

/// A connection that never blocks.
pub(super) struct PeerConnection(pub TcpStream);

impl PeerConnection {
    fn exchange(stream: TcpStream, offer: &Offer, timeout: Duration) -> Outcome<(Self, Offer)> {
        stream.set_nonblocking(true)?;
        let mut link = Self(stream);

        link.say(&serde_json::to_string(offer)?)?;
        match serde_json::from_str(&link.hear_within(timeout)?) {
            Ok(theirs) => Ok((link, theirs)),
            Err(_) => Err(failed("the other end is no rdmactl verify", REMEDY)),
        }
    }

    pub fn say(&mut self, line: &str) -> io::Result<()> {
        self.0.write_all(format!("{line}\n").as_bytes())
    }

    pub fn hear(&mut self) -> Outcome {
        self.hear_within(MEETING_TIMEOUT)
    }

    /// Reads a byte at a time, since whatever follows the line is for a program.
    fn hear_within(&mut self, timeout: Duration) -> Outcome {
        let mut line = Vec::new();
        let heard = until(timeout, || {
            let mut byte = [0];
            while line.len() < MAX_LINE_BYTES {
                match self.0.read(&mut byte) {
                    Ok(1) if byte == *b"\n" => {
                        return Ok(Some(String::from_utf8_lossy(&line).into_owned()));
                    }
                    Ok(1) => line.extend(byte),
                    Err(cause) if cause.kind() == ErrorKind::WouldBlock => return Ok(None),
                    _ => break,
                }
            }
            Err(failed("the other node has hung up", "see its own report"))
        })?;
        heard.ok_or_else(|| failed("the other node does not answer", REMEDY))
    }

    /// Passes on whatever has arrived here, and also the end of the stream.
    pub fn pass_to(&mut self, other: &mut Self) {
        let mut buffer = [0; MAX_LINE_BYTES];
        // A program reports a broken connection better than we could.
        let _ = match self.0.read(&mut buffer) {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => Ok(()),
            Ok(0) | Err(_) => other.0.shutdown(Shutdown::Write),
            Ok(length) => other.0.write_all(buffer.get(..length).unwrap_or_default()),
        };
    }
}

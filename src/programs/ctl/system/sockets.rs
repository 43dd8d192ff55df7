//! The TCP sockets of the calling thread's network namespace.

use std::fs;
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};

use crate::error::{Error, Result};

const ESTABLISHED: &str = "01";
const LISTEN: &str = "0A";

pub struct TcpSocket {
    pub local: SocketAddr,
    pub is_connected: bool,
    pub is_listening: bool,
}

pub fn tcp_sockets() -> Result<Vec<TcpSocket>> {
    let mut sockets = Vec::new();

    for path in ["/proc/thread-self/net/tcp", "/proc/thread-self/net/tcp6"] {
        match fs::read_to_string(path) {
            Ok(table) => sockets.extend(table.lines().filter_map(parse)),
            // The kernel has no IPv6.
            Err(cause) if cause.kind() == ErrorKind::NotFound => {}
            Err(cause) => return Err(Error::io("read", path, cause)),
        }
    }
    Ok(sockets)
}

/// An address is written as 32-bit numbers in hexadecimal, each in the machine's byte order.
fn parse(line: &str) -> Option<TcpSocket> {
    let mut fields = line.split_whitespace();
    let (digits, port) = fields.nth(1)?.split_once(':')?;
    let state = fields.nth(1)?;

    let mut bytes = Vec::new();
    for start in (0..digits.len()).step_by(8) {
        let number = u32::from_str_radix(digits.get(start..start + 8)?, 16).ok()?;
        bytes.extend(number.to_ne_bytes());
    }
    let ip = match <[u8; 4]>::try_from(bytes.as_slice()) {
        Ok(octets) => IpAddr::from(octets),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };

    Some(TcpSocket {
        local: SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?),
        is_connected: state == ESTABLISHED,
        is_listening: state == LISTEN,
    })
}

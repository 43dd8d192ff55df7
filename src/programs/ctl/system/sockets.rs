//! The TCP sockets of the calling thread's network namespace.

use std::io;

use procfs::net::{TcpNetEntries, TcpNetEntry};
use procfs::{FromReadSI, ProcError, current_system_info};

use crate::error::{Error, Result};

pub fn tcp_sockets() -> Result<Vec<TcpNetEntry>> {
    let mut sockets = Vec::new();

    // `procfs::net::tcp` would read the main thread's namespace.
    for path in ["/proc/thread-self/net/tcp", "/proc/thread-self/net/tcp6"] {
        match TcpNetEntries::from_file(path, current_system_info()) {
            Ok(table) => sockets.extend(table.0),
            // The kernel has no IPv6.
            Err(ProcError::NotFound(_)) => {}
            Err(cause) => return Err(Error::io("read", path, io::Error::other(cause))),
        }
    }
    Ok(sockets)
}

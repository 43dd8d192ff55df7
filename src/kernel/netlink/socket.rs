//! One blocking netlink socket.

use std::cell::Cell;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nix::libc::{MSG_DONTWAIT, MSG_TRUNC};

use super::attr::malformed;
use super::message::{Answer, Expect, encode};

const DUMP_ATTEMPTS: usize = 5;

#[derive(Debug)]
pub(super) struct Socket {
    inner: netlink_sys::Socket,
    sequence: Cell<u32>,
    datagram_limit: usize,
}

impl Socket {
    /// Opens a socket in the calling thread's namespace, where it stays.
    pub fn open(protocol: isize, datagram_limit: usize) -> io::Result<Self> {
        Ok(Self {
            inner: netlink_sys::Socket::new(protocol)?,
            sequence: Cell::new(0),
            datagram_limit,
        })
    }

    /// Sends a request and returns the payload of each message in the answer.
    pub fn request(&self, kind: u16, expect: Expect, body: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        for _ in 0..DUMP_ATTEMPTS {
            let answer = self.exchange(kind, expect, body)?;
            if !answer.interrupted {
                return Ok(answer.payloads);
            }
        }
        Err(io::Error::other(
            "the list kept changing while the kernel sent it",
        ))
    }

    fn exchange(&self, kind: u16, expect: Expect, body: &[u8]) -> io::Result<Answer> {
        let sequence = self.sequence.get().wrapping_add(1);
        self.sequence.set(sequence);
        let request = encode(kind, expect, sequence, body)?;
        uninterrupted(|| self.inner.send(&request, 0))?;

        let mut answer = Answer::new(sequence, expect);
        let mut datagram = Vec::with_capacity(self.datagram_limit);
        while !answer.complete {
            self.receive(&mut datagram)?;
            answer.absorb(&datagram)?;
        }
        Ok(answer)
    }

    /// Receives one datagram. It never waits: the kernel queues each datagram during our previous
    /// call, so one that is not there will not come.
    fn receive(&self, datagram: &mut Vec<u8>) -> io::Result<()> {
        datagram.clear();

        match uninterrupted(|| self.inner.recv(datagram, MSG_DONTWAIT | MSG_TRUNC)) {
            Ok(length) if length > datagram.len() => {
                Err(malformed(format!("a {length}-byte answer was truncated")))
            }
            Ok(_) => Ok(()),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                Err(malformed("the kernel did not answer"))
            }
            Err(error) => Err(error),
        }
    }
}

fn uninterrupted(mut call: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use netlink_sys::protocols::NETLINK_ROUTE;
    use nix::libc::RTM_GETLINK;

    use super::*;

    #[test]
    fn an_answer_longer_than_the_buffer_is_an_error() {
        let loopback = [[0; 4], 1u32.to_ne_bytes(), [0; 4], [0; 4]].concat();
        let ask = |limit| {
            Socket::open(NETLINK_ROUTE, limit).unwrap().request(
                RTM_GETLINK,
                Expect::Reply,
                &loopback,
            )
        };
        assert_eq!(ask(32768).unwrap().len(), 1);
        assert!(ask(64).unwrap_err().to_string().contains("truncated"));
    }
}

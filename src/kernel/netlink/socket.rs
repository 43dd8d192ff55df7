//! One blocking netlink socket.

use std::cell::Cell;
use std::os::fd::{AsFd, BorrowedFd};
use std::{fmt, io};

use nix::libc::{MSG_DONTWAIT, MSG_TRUNC};

use super::attr::malformed;
use super::message::{Answer, Expect, encode};
use crate::error::{Error, Result};

const DUMP_ATTEMPTS: usize = 5;

#[derive(Debug)]
pub(super) struct Socket {
    inner: netlink_sys::Socket,
    sequence: Cell<u32>,
    datagram_limit: usize,
    has_extended_ack: Cell<bool>,
}

impl Socket {
    /// Opens a socket in the calling thread's namespace, where it stays.
    pub fn open(protocol: isize, datagram_limit: usize) -> io::Result<Self> {
        Ok(Self {
            inner: netlink_sys::Socket::new(protocol)?,
            sequence: Cell::new(0),
            datagram_limit,
            has_extended_ack: Cell::new(false),
        })
    }

    /// Sends a request and returns the payload of each message in the answer. `purpose` completes
    /// "cannot".
    pub fn request(
        &self,
        purpose: impl fmt::Display,
        kind: u16,
        expect: Expect,
        body: &[u8],
    ) -> Result<Vec<Vec<u8>>> {
        for _ in 0..DUMP_ATTEMPTS {
            let (answer, outcome) = self.ask_once(kind, expect, body);
            if let Err(cause) = outcome {
                let request = match answer.explanation {
                    Some(text) => format!("{purpose} (the kernel says {text:?})"),
                    None => purpose.to_string(),
                };
                return Err(Error::netlink(request, cause));
            }
            if !answer.interrupted {
                return Ok(answer.payloads);
            }
        }

        let cause = io::Error::other("the list kept changing while the kernel sent it");
        Err(Error::netlink(purpose, cause))
    }

    /// Even after a failure, the answer can have the kernel's explanation.
    pub fn ask_once(&self, kind: u16, expect: Expect, body: &[u8]) -> (Answer, io::Result<()>) {
        let sequence = self.sequence.get().wrapping_add(1);
        self.sequence.set(sequence);

        let mut answer = Answer::new(sequence, expect);
        let outcome = self.exchange(kind, body, &mut answer);
        (answer, outcome)
    }

    fn exchange(&self, kind: u16, body: &[u8], answer: &mut Answer) -> io::Result<()> {
        // The kernel explains only why it refuses a change, so a socket that only reads is spared
        // this call.
        if answer.expect == Expect::Ack && !self.has_extended_ack.get() {
            self.inner.set_ext_ack(true)?;
            self.has_extended_ack.set(true);
        }

        let request = encode(kind, answer.expect, answer.sequence, body)?;
        uninterrupted(|| self.inner.send(&request, 0))?;

        let mut datagram = Vec::with_capacity(self.datagram_limit);
        while !answer.complete {
            self.receive(&mut datagram)?;
            answer.absorb(&datagram)?;
        }
        Ok(())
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
                "look up the loopback interface",
                RTM_GETLINK,
                Expect::Reply,
                &loopback,
            )
        };
        assert_eq!(ask(32768).unwrap().len(), 1);
        assert!(ask(64).unwrap_err().to_string().contains("truncated"));
    }
}

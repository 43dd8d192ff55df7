//! The socket, and the kinds of request that the other files here send on it.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::{fmt, io};

use netlink_packet_core::DefaultNla;
use netlink_sys::protocols::NETLINK_RDMA;
use nix::errno::Errno;
use nix::unistd::{SysconfVar, sysconf};

use super::keys;
use crate::error::{Error, Result, Unless};
use crate::files;
use crate::kernel::netlink::attr::{Attrs, body, malformed};
use crate::kernel::netlink::message::Expect;
use crate::kernel::netlink::socket::Socket;

/// An RDMA netlink socket. It answers for the namespace that it was opened in, and keeps that
/// namespace alive. Get one from [`Namespace::netlink`](crate::Namespace::netlink).
#[derive(Debug)]
pub struct Netlink(Socket);

impl Netlink {
    /// Opens a socket if the RDMA subsystem is loaded. It looks first, because opening the socket
    /// would load `ib_core`, perhaps in a mode that only a reboot can change.
    pub(crate) fn open() -> Result<Self> {
        if files::status(Path::new("/sys/class/infiniband"))?.is_none() {
            // Every kernel has this class. If it is missing too, then it is sysfs that we cannot see.
            let network_class = Path::new("/sys/class/net");
            return match files::status(network_class)? {
                Some(_) => Err(Error::NoSubsystem),
                None => Err(Error::io("examine", network_class, Errno::ENOENT)),
            };
        }

        // The kernel's answers have a page at most, and never more than 8 KiB. A larger buffer
        // would only make it allocate more for each device in a dump.
        let datagram_limit = match sysconf(SysconfVar::PAGE_SIZE) {
            Ok(Some(4096)) => 4096,
            _ => 8192,
        };

        match Socket::open(NETLINK_RDMA, datagram_limit) {
            Ok(socket) => Ok(Self(socket)),
            Err(cause) => Err(Error::netlink("open an RDMA socket", cause)),
        }
    }

    pub(crate) fn socket(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    /// Sends a request, and decodes each message of the answer. `purpose` completes "cannot".
    pub(super) fn request<T>(
        &self,
        purpose: fmt::Arguments<'_>,
        command: u16,
        expect: Expect,
        attributes: &[DefaultNla],
        decode: impl Fn(Attrs<'_>) -> io::Result<T>,
    ) -> Result<Vec<T>> {
        let failed = |cause| Error::netlink(purpose, cause);
        let body = body(&[], attributes).map_err(failed)?;

        let mut decoded = Vec::new();
        for payload in self.0.request(purpose, command, expect, &body)? {
            let attrs = Attrs::new(&payload).map_err(failed)?;
            decoded.push(decode(attrs).map_err(failed)?);
        }
        Ok(decoded)
    }

    /// Sends a request that is answered with a list.
    pub(super) fn dump<T>(
        &self,
        purpose: fmt::Arguments<'_>,
        command: u16,
        attributes: &[DefaultNla],
        decode: impl Fn(Attrs<'_>) -> io::Result<T>,
    ) -> Result<Vec<T>> {
        self.request(purpose, command, Expect::Dump, attributes, decode)
    }

    /// Sends a request that changes a device.
    pub(super) fn set(&self, purpose: fmt::Arguments<'_>, attributes: &[DefaultNla]) -> Result<()> {
        self.request(purpose, keys::CMD_SET, Expect::Ack, attributes, |_| Ok(()))?;
        Ok(())
    }

    /// Sends a change that the kernel refuses with `errno`, and returns whether it says why.
    pub(super) fn explains_refusal(
        &self,
        purpose: fmt::Arguments<'_>,
        attributes: &[DefaultNla],
        errno: Errno,
    ) -> Result<bool> {
        let failed = |cause| Error::netlink(purpose, cause);
        let body = body(&[], attributes).map_err(failed)?;

        let (answer, outcome) = self.0.ask_once(keys::CMD_SET, Expect::Ack, &body);
        outcome.map_err(failed).unless(errno)?;
        Ok(answer.explanation.is_some())
    }

    /// Sends a request that is answered with one message.
    pub(super) fn get<T>(
        &self,
        purpose: fmt::Arguments<'_>,
        command: u16,
        attributes: &[DefaultNla],
        decode: fn(Attrs<'_>) -> io::Result<T>,
    ) -> Result<T> {
        let mut replies = self.request(purpose, command, Expect::Reply, attributes, decode)?;
        replies
            .pop()
            .ok_or_else(|| Error::netlink(purpose, malformed("no reply")))
    }
}

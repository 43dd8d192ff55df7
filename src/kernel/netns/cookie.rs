//! `SO_NETNS_COOKIE`, which nix has no name for.

use std::os::fd::BorrowedFd;

use nix::errno::Errno;
use nix::sys::socket::getsockopt;
use nix::{getsockopt_impl, libc, sockopt_impl};

sockopt_impl!(
    NetnsCookie,
    GetOnly,
    libc::SOL_SOCKET,
    libc::SO_NETNS_COOKIE,
    u64
);

/// The cookie of the socket's namespace; `None` before Linux 5.14.
pub(super) fn of(socket: BorrowedFd<'_>) -> nix::Result<Option<u64>> {
    match getsockopt(&socket, NetnsCookie) {
        Err(Errno::ENOPROTOOPT) => Ok(None),
        other => other.map(Some),
    }
}

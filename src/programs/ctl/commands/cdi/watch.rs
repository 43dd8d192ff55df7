//! `rdmactl cdi --watch`: writes the spec again after each of the kernel's device events.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;
use std::{fs, io};

use netlink_sys::protocols::NETLINK_KOBJECT_UEVENT;
use netlink_sys::{Socket, SocketAddr};
use nix::libc::{EINTR, ENOBUFS, MSG_DONTWAIT};

use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output;

/// The group of the kernel's own events, which come with or without udev.
const KERNEL_EVENTS: u32 = 1;
/// The kernel's limit on an event, with room for its header.
const MAX_EVENT_BYTES: usize = 8192;

/// A rebind or a move is a burst of events, and one spec serves them all.
const SETTLING_TIME: Duration = Duration::from_millis(200);
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// Runs until it is killed. `spec` gives the file's text, or `None` if there should be no file.
pub fn keep_current(path: &Path, spec: impl Fn() -> Result<Option<String>>) -> Result<()> {
    // This comes first, so that no change falls between a look and the wait after it.
    let events = listen().map_err(Error::Events)?;

    loop {
        match spec() {
            Ok(Some(text)) => write_if_changed(path, &text)?,
            Ok(None) | Err(Error::Library(crate::Error::NoSubsystem)) => remove(path)?,
            // No event may come when the device can be read again. The last spec stays until then.
            Err(error) => {
                output::note(error);
                sleep(RETRY_PAUSE);
                continue;
            }
        }
        await_change(&events).map_err(Error::Events)?;
    }
}

/// Runtimes read every spec again when one of them is written.
fn write_if_changed(path: &Path, text: &str) -> Result<()> {
    if fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes()) {
        return Ok(());
    }
    output::deliver(text, Some(path))?;
    output::note(format_args!("wrote {}", path.display()));
    Ok(())
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Ok(()) => output::note(format_args!(
            "removed {}, since there is no device",
            path.display()
        )),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
        Err(cause) => {
            return Err(Error::File {
                path: path.into(),
                cause,
            });
        }
    }
    Ok(())
}

fn listen() -> io::Result<Socket> {
    let mut socket = Socket::new(NETLINK_KOBJECT_UEVENT)?;
    socket.bind(&SocketAddr::new(0, KERNEL_EVENTS))?;
    Ok(socket)
}

fn await_change(events: &Socket) -> io::Result<()> {
    while !receive(events, 0)? {}

    sleep(SETTLING_TIME);
    while receive(events, MSG_DONTWAIT).is_ok() {}
    Ok(())
}

/// Receives one event, and says whether it may be about RDMA. Every RDMA class has `infiniband` in
/// its name, and the event of `rdma_cm` names its file in `/dev/infiniband`.
fn receive(events: &Socket, flags: i32) -> io::Result<bool> {
    let mut event = Vec::with_capacity(MAX_EVENT_BYTES);

    match events.recv(&mut event, flags) {
        Ok(_) => Ok(String::from_utf8_lossy(&event).contains("infiniband")),
        // The queue ran over, so events were lost.
        Err(error) if error.raw_os_error() == Some(ENOBUFS) => Ok(true),
        Err(error) if error.raw_os_error() == Some(EINTR) => Ok(false),
        Err(error) => Err(error),
    }
}

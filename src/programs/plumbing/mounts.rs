//! Ends a program whose container has lost the node's directories.
//!
//! `rm -rf /var/lib/cni/*` is common advice. A container's mount then stays on the deleted directory, and
//! shows nothing of the new one. Only a restart mounts that.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io, thread};

use log::error;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::node::Node;
use crate::state::{presence, store};

const INTERVAL: Duration = Duration::from_secs(1);

/// Starts a thread that sends the process SIGTERM once a directory is deleted.
pub fn end_when_deleted(node: &Node) -> io::Result<()> {
    let directories = [
        node.store().directory.clone(),
        store::DEFAULT_DATA_DIR.into(),
        presence::DIRECTORY.into(),
    ];
    // Only a mount leads to a directory that has no link.
    let is_deleted = |path: &&PathBuf| fs::metadata(path).is_ok_and(|status| status.nlink() == 0);

    let watch = move || {
        loop {
            thread::sleep(INTERVAL);
            if let Some(path) = directories.iter().find(is_deleted) {
                error!(
                    "the node's {} has been deleted, so this container has to restart",
                    path.display()
                );
                let _ = kill(Pid::this(), Signal::SIGTERM);
            }
        }
    };
    thread::Builder::new().spawn(watch).map(drop)
}

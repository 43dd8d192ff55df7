//! A network namespace that stands for a pod.
//!
//! Only a descriptor of ours keeps it, so it dies with us, and the kernel then returns its devices.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::{io, thread};

use nix::sched::{CloneFlags, setns, unshare};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};

use super::interface::set_up;
use super::steps::Outcome;
use crate::{Namespace, Netns};

pub(super) struct Sandbox {
    file: File,
    /// The path by which a plugin opens it.
    pub path: PathBuf,
}

impl Sandbox {
    pub fn new() -> Outcome<Self> {
        let file = on_own_thread(|| {
            unshare(CloneFlags::CLONE_NEWNET)?;
            File::open("/proc/thread-self/ns/net")
        })?;
        // In a container, our own process ID need not be the one that this /proc has for us.
        let path = fs::canonicalize("/proc/self")?.join(format!("fd/{}", file.as_raw_fd()));

        let sandbox = Self { file, path };
        set_up(&sandbox.namespace()?, "lo")?;
        Ok(sandbox)
    }

    /// Drop this before the sandbox, since it keeps the namespace too.
    pub fn namespace(&self) -> crate::Result<Namespace> {
        Ok(Namespace::of(Netns::open(&self.path)?))
    }

    /// Runs `work` as if in one of the pod's containers: in its namespace, with its own `/sys`. So do
    /// the programs that `work` starts.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        on_own_thread(|| {
            setns(&self.file, CloneFlags::CLONE_NEWNET)?;
            unshare(CloneFlags::CLONE_NEWNS)?;

            // The host's unmounts still reach us, so we keep no dead pod alive.
            mount_change(
                "/",
                MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC,
            )?;
            mount("sysfs", "/sys", "sysfs", MountFlags::empty(), None)?;
            Ok(work())
        })
    }
}

fn on_own_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, work)?;
        thread
            .join()
            .map_err(|_| io::Error::other("a thread panicked"))?
    })
}

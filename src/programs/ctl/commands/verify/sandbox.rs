//! A network namespace that stands for a pod.
//!
//! Only a descriptor of ours keeps it, so it dies with us, and the kernel then returns its devices.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::time::Duration;
use std::{io, thread};

use nix::sched::{CloneFlags, setns, unshare};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};

use super::configure::NewLink;
use super::interface::set_up;
use super::steps::{Outcome, failed};
use super::waiting::until;
use crate::{Namespace, Netns};

/// As long as the plugin gives a move before it counts that as stuck.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(10);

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

/// A move that hangs can stop the kernel's clean-up of all dead namespaces, which then returns nothing
/// from any. This lets one die that has only one end of a veth, and watches for the other end to go.
pub(super) fn ensure_dead_ones_are_cleaned_up() -> Outcome<()> {
    let (watcher, doomed) = (Sandbox::new()?.namespace()?, Sandbox::new()?.namespace()?);
    // A kernel without veth gives no evidence.
    if watcher
        .route()?
        .add_link(&NewLink::Veth, "doomed", doomed.netns()?)
        .is_err()
    {
        return Ok(());
    }
    drop(doomed);

    let has_gone = until(CLEAN_UP_TIMEOUT, || {
        let links = watcher.route()?.links()?;
        let has_veth = links
            .iter()
            .any(|link| link.kind.as_deref() == Some("veth"));
        Ok((!has_veth).then_some(()))
    })?;
    has_gone.ok_or_else(|| {
        failed(
            "the kernel does not clean up dead namespaces, as while a move hangs, so a test could strand its device",
            "see `rdmactl doctor`, and the kernel's log for a task that is blocked",
        )
    })
}

fn on_own_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, work)?;
        thread
            .join()
            .map_err(|_| io::Error::other("a thread panicked"))?
    })
}

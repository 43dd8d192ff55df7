//! Handles on network namespaces.

mod cookie;
pub(crate) mod search;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::{io, thread};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sched::{CloneFlags, setns};
use nix::sys::stat::{Mode, fstat};
use nix::sys::statfs::{NSFS_MAGIC, fstatfs};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::files;

/// An open network namespace. It keeps the namespace, and so its devices, alive: drop it soon.
#[derive(Debug)]
pub struct Netns {
    fd: OwnedFd,
    path: PathBuf,
    inode: u64,
}

impl Netns {
    /// Opens a path such as `/run/netns/NAME` or `/proc/PID/ns/net`. A namespace of another kind
    /// is only recognised, as [`Error::NotANamespace`], when it is first used.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let failed = |errno| match errno {
            Errno::ENOENT | Errno::ENOTDIR | Errno::ESRCH => Error::NoNamespace(path.into()),
            Errno::ENXIO => Error::NotANamespace(path.into()),
            errno => Error::io("open the namespace", path, errno),
        };
        // Without O_NONBLOCK, opening a FIFO would wait for a writer.
        let flags = OFlag::O_RDONLY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
        let fd = open(path, flags, Mode::empty()).map_err(failed)?;
        if fstatfs(&fd).map_err(failed)?.filesystem_type() != NSFS_MAGIC {
            return Err(Error::NotANamespace(path.into()));
        }
        let inode = fstat(&fd).map_err(failed)?.st_ino;
        Ok(Self {
            fd,
            path: path.into(),
            inode,
        })
    }

    /// Opens the calling thread's namespace.
    pub fn current() -> Result<Self> {
        Self::open("/proc/thread-self/ns/net")
    }

    /// Another handle on the same namespace, whatever is at its path by now.
    pub(crate) fn try_clone(&self) -> Result<Self> {
        let fd = self
            .fd
            .try_clone()
            .map_err(|cause| Error::io("open the namespace", &self.path, cause))?;
        Ok(Self {
            fd,
            path: self.path.clone(),
            inode: self.inode,
        })
    }

    /// As [`Self::try_clone`], with a path that still holds in another working directory.
    pub(crate) fn with_absolute_path(&self) -> Result<Self> {
        let path = std::path::absolute(&self.path)
            .map_err(|cause| Error::io("open the namespace", &self.path, cause))?;
        Ok(Self {
            path,
            ..self.try_clone()?
        })
    }

    /// The path that it was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its inode number, as `lsns` shows it. A later namespace may get the same one.
    pub fn inode(&self) -> u64 {
        self.inode
    }

    fn join(&self) -> Result<()> {
        setns(&self.fd, CloneFlags::CLONE_NEWNET).map_err(|errno| match errno {
            Errno::EINVAL => Error::NotANamespace(self.path.clone()),
            errno => Error::io("enter the namespace", &self.path, errno),
        })
    }

    /// Runs `work` in this namespace, on a thread that is then thrown away.
    pub(crate) fn enter<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let failed = |cause| Error::io("start a thread for", &self.path, cause);
        let join_and_work = || {
            self.join()?;
            work()
        };

        thread::scope(|scope| {
            let thread = thread::Builder::new()
                .spawn_scoped(scope, join_and_work)
                .map_err(failed)?;
            match thread.join() {
                Ok(result) => result,
                Err(_) => Err(failed(io::Error::other("it panicked"))),
            }
        })
    }
}

/// Whether the calling thread is in the machine's own, first namespace. Only that has this setting.
/// Where `/proc/sys` is hidden, the answer is yes.
pub(crate) fn is_in_initial_namespace() -> Result<bool> {
    let has = |path: &str| files::status(Path::new(path)).map(|status| status.is_some());
    Ok(has("/proc/sys/net/core/netdev_max_backlog")? || !has("/proc/sys/net/core")?)
}

impl AsFd for Netns {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// Tells a namespace from a later one at the same path. Compare two with [`Self::is_same_as`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NetnsId {
    /// The next namespace reuses it at once.
    pub inode: u64,
    /// Never reused within a boot. Kernels before 5.14 have none.
    pub cookie: Option<u64>,
    /// Stands in for a missing cookie: the inode number of the loopback interface in sysfs, which
    /// counts upwards. The caller's own namespace has none, and a record may lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loopback: Option<u64>,
}

impl NetnsId {
    /// The identity of `netns`, given a socket that was opened in it.
    pub fn of(netns: &Netns, socket: BorrowedFd<'_>) -> Result<Self> {
        let cookie =
            cookie::of(socket).map_err(|errno| Error::io("identify", &netns.path, errno))?;
        Ok(Self {
            inode: netns.inode,
            cookie,
            loopback: None,
        })
    }

    /// Whether all that is known of both agrees.
    pub fn is_same_as(self, other: Self) -> bool {
        let loopbacks_agree = match (self.loopback, other.loopback) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => true,
        };
        self.inode == other.inode && self.cookie == other.cookie && loopbacks_agree
    }

    /// Whether no later namespace can be taken for this one.
    pub fn is_proof(self) -> bool {
        self.cookie.is_some() || self.loopback.is_some()
    }
}

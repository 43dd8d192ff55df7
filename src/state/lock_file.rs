//! A file whose bytes serve as locks, and whose text says how the holder is getting on.
//!
//! These are open file description locks. The kernel drops one when its holder ends, and a reader
//! can ask about one without taking it.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc::{F_RDLCK, F_UNLCK, F_WRLCK, c_int, flock};

use crate::error::{Error, Result, Unless};
use crate::files;

/// This is outside `/run/rdma-cni`, because deleting a lock file lets a second holder in.
pub(crate) const DIRECTORY: &str = "/run/rdma-cni-locks";

/// A holder that has shown no progress for this long counts as stuck.
pub(super) const STUCK_SECONDS: u32 = 10;

/// How often a waiter looks at the file.
const TICK: Duration = Duration::from_secs(1);
const MAX_TEXT_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Alone,
    Shared,
}

pub(crate) struct LockFile {
    file: File,
    pub path: PathBuf,
}

impl LockFile {
    pub fn open(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        let file = files::create(&path, OpenOptions::new().read(true).mode(0o600))?;
        Ok(Self { file, path })
    }

    /// Opens the file, and locks this many bytes from its start, along with any others who do the same.
    #[cfg(feature = "nri")]
    pub fn open_shared(path: &str, bytes: u32) -> Result<Self> {
        let opened = Self::open(path)?;
        let range = flock {
            l_len: bytes.into(),
            ..one_byte(0, F_RDLCK)
        };
        fcntl(&opened.file, FcntlArg::F_OFD_SETLK(&range)).map_err(|errno| opened.error(errno))?;
        Ok(opened)
    }

    /// Opens the file for reading, if its first byte is locked. A caller without root cannot tell,
    /// and gets `None`.
    pub fn open_if_locked(path: &Path) -> Result<Option<Self>> {
        let Some(Some(file)) = files::open(path).unless(Errno::EACCES)? else {
            return Ok(None);
        };
        let opened = Self {
            file,
            path: path.into(),
        };
        Ok(opened.is_locked(0)?.then_some(opened))
    }

    pub fn is_locked(&self, byte: u32) -> Result<bool> {
        let mut range = one_byte(byte, F_WRLCK);
        fcntl(&self.file, FcntlArg::F_OFD_GETLK(&mut range)).map_err(|errno| self.error(errno))?;
        Ok(c_int::from(range.l_type) != F_UNLCK)
    }

    /// Locks a byte until the file is dropped. While another has it, `patience` is given the file's
    /// text every second. Returns false, with the file of no further use, once that says false.
    pub fn lock(
        &self,
        byte: u32,
        access: Access,
        mut patience: impl FnMut(&[u8]) -> bool,
    ) -> Result<bool> {
        let range = match access {
            Access::Alone => one_byte(byte, F_WRLCK),
            Access::Shared => one_byte(byte, F_RDLCK),
        };
        match fcntl(&self.file, FcntlArg::F_OFD_SETLK(&range)) {
            Ok(_) => return Ok(true),
            Err(Errno::EAGAIN) => {}
            Err(errno) => return Err(self.error(errno)),
        }

        // The kernel's wait has no time-out, so a thread does the waiting. If that gets the lock
        // after we have dropped the file, it closes the last descriptor, which unlocks it.
        let file = self.file.try_clone().map_err(|cause| self.error(cause))?;
        let (sender, receiver) = mpsc::channel();
        let wait = move || {
            let locked = fcntl(&file, FcntlArg::F_OFD_SETLKW(&range));
            drop(file);
            let _ = sender.send(locked);
        };
        let started = thread::Builder::new().spawn(wait);
        started.map_err(|cause| self.error(cause))?;

        while patience(&self.read()?) {
            match receiver.recv_timeout(TICK) {
                Ok(Ok(_)) => return Ok(true),
                Ok(Err(errno)) => return Err(self.error(errno)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(self.error(Errno::EINTR)),
            }
        }
        Ok(false)
    }

    /// Locks the first byte, and fails with [`Error::Busy`] if the file's text stays the same for
    /// `seconds` before that.
    pub fn lock_unless_stalled(&self, seconds: u32) -> Result<()> {
        let mut watch = Watch::default();
        if self.lock(0, Access::Alone, |text| {
            watch.seconds_unchanged(text) < seconds
        })? {
            return Ok(());
        }
        Err(Error::Busy(self.path.clone()))
    }

    pub fn unlock(&self, byte: u32) -> Result<()> {
        let unlocked = fcntl(&self.file, FcntlArg::F_OFD_SETLK(&one_byte(byte, F_UNLCK)));
        unlocked.map(drop).map_err(|errno| self.error(errno))
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        let mut text = vec![0; MAX_TEXT_BYTES];
        let length = self.file.read_at(&mut text, 0);
        text.truncate(length.map_err(|cause| self.error(cause))?);
        Ok(text)
    }

    pub fn write(&self, offset: usize, text: &[u8]) -> Result<()> {
        let written = self.file.write_all_at(text, offset as u64);
        written.map_err(|cause| self.error(cause))
    }

    pub fn truncate(&self, length: usize) -> Result<()> {
        let truncated = self.file.set_len(length as u64);
        truncated.map_err(|cause| self.error(cause))
    }

    fn error(&self, cause: impl Into<io::Error>) -> Error {
        Error::io("use the lock", &self.path, cause)
    }
}

fn one_byte(byte: u32, kind: c_int) -> flock {
    flock {
        l_type: kind.try_into().unwrap_or_default(),
        // The start is counted from the file's start.
        l_whence: 0,
        l_start: byte.into(),
        l_len: 1,
        l_pid: 0,
    }
}

/// Counts a waiter's looks at a text that does not change.
#[derive(Default)]
pub(super) struct Watch {
    last: Option<Vec<u8>>,
    seconds: u32,
}

impl Watch {
    pub fn seconds_unchanged(&mut self, text: &[u8]) -> u32 {
        let is_unchanged = self.last.replace(text.to_vec()).as_deref() == Some(text);
        self.seconds = if is_unchanged { self.seconds + 1 } else { 0 };
        self.seconds
    }
}

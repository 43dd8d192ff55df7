//! The node's lock, which every call holds while it changes a device or a record.
//!
//! It is one lock for all devices, because devices that move side by side swap their `uverbsN`
//! numbers.

use std::fs::{File, OpenOptions, TryLockError};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use crate::error::{Error, Result};
use crate::files;
use crate::types::device::DeviceName;

const LOCK_PATH: &str = "/run/rdma-cni/lock";
/// Deleting a lock file lets a second holder in, and `/run/rdma-cni` may be deleted at any time. So
/// a second file, outside that directory, is locked as well. Earlier releases lock only the first.
const GUARD_PATH: &str = "/run/rdma-cni.lock";
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

const READERS_DIRECTORY: &str = "/run/rdma-cni/readers";
const MAX_READERS: usize = 64;

/// The start of a lock file is its note: a device's name, padded with zeros.
const NOTE_BYTES: usize = 64;

/// The node's lock. It is held until it is dropped or the process ends.
pub(crate) struct Lock {
    // Fields are dropped in order, so the next holder does not find the guard still locked.
    _guard: LockFile,
    file: LockFile,
}

impl Lock {
    /// Queues for the lock, and gives up with [`Error::Busy`] after a minute.
    pub fn acquire() -> Result<Self> {
        let file = LockFile::open(LOCK_PATH.into())?.lock()?;
        let guard = LockFile::open(GUARD_PATH.into())?.lock()?;

        Ok(Self {
            _guard: guard,
            file,
        })
    }

    pub fn file(&self) -> &LockFile {
        &self.file
    }
}

/// A file that one process at a time locks, and in which it can leave a note for the next.
pub(crate) struct LockFile {
    file: File,
    path: PathBuf,
}

impl LockFile {
    /// Locks a file that no ADD or DEL waits for. It is the first of the readers' files that is
    /// free, so a reader that is stopped does not hold up other readers either.
    pub fn for_reader() -> Result<Self> {
        for number in 0..MAX_READERS {
            let file = Self::open(format!("{READERS_DIRECTORY}/{number}").into())?;
            if file.try_lock()? {
                return Ok(file);
            }
        }
        Err(Error::Busy(READERS_DIRECTORY.into()))
    }

    fn open(path: PathBuf) -> Result<Self> {
        let file = files::create(&path, OpenOptions::new().read(true).mode(0o600))?;
        Ok(Self { file, path })
    }

    fn error(&self, cause: impl Into<io::Error>) -> Error {
        Error::io("use the lock", &self.path, cause)
    }

    fn try_lock(&self) -> Result<bool> {
        match self.file.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(cause)) => Err(self.error(cause)),
        }
    }

    fn lock(self) -> Result<Self> {
        if self.try_lock()? {
            return Ok(self);
        }

        // `flock` has no time-out, so a thread does the waiting. If it gets the lock too late,
        // nobody receives the file, and dropping that unlocks it.
        let path = self.path.clone();
        let (sender, receiver) = mpsc::sync_channel(1);
        let wait = move || {
            let locked = match self.file.lock() {
                Ok(()) => Ok(self),
                Err(cause) => Err(self.error(cause)),
            };
            let _ = sender.send(locked);
        };
        if let Err(cause) = thread::Builder::new().spawn(wait) {
            return Err(Error::io("wait for the lock", path, cause));
        }

        match receiver.recv_timeout(LOCK_TIMEOUT) {
            Ok(locked) => locked,
            Err(_) => Err(Error::Busy(path)),
        }
    }

    /// The name that the last holder noted and did not erase.
    pub fn note(&self) -> Result<Option<DeviceName>> {
        let mut bytes = [0; NOTE_BYTES];
        self.file
            .read_at(&mut bytes, 0)
            .map_err(|cause| self.error(cause))?;

        let text = String::from_utf8_lossy(&bytes);
        Ok(text.trim_end_matches('\0').parse().ok())
    }

    pub fn set_note(&self, name: Option<&DeviceName>) -> Result<()> {
        let mut bytes = name.map_or("", DeviceName::as_str).as_bytes().to_vec();
        bytes.resize(NOTE_BYTES, 0);

        self.file
            .write_all_at(&bytes, 0)
            .map_err(|cause| self.error(cause))
    }
}

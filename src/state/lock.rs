//! The node's lock, which every call holds while it changes a device or a record.
//!
//! It is one lock for all devices, because devices that move side by side swap their `uverbsN`
//! numbers.

use std::fs::{File, OpenOptions, TryLockError};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc::{F_RDLCK, F_UNLCK, F_WRLCK, c_int, flock};

use crate::error::{Error, Result};
use crate::files;
use crate::types::device::{DeviceIndex, DeviceName};

pub(crate) const LOCK_PATH: &str = "/run/rdma-cni/lock";
/// Deleting a lock file lets a second holder in, and `/run/rdma-cni` may be deleted at any time. So
/// a second file, outside that directory, is locked as well. Earlier releases lock only the first.
pub(crate) const GUARD_PATH: &str = "/run/rdma-cni.lock";
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

const READERS_DIRECTORY: &str = "/run/rdma-cni/readers";
const MAX_READERS: usize = 64;

/// A lock file starts with its note: a device's name, padded with zeros. In the file at
/// `LOCK_PATH`, the cache's header follows.
const NOTE_BYTES: usize = 64;

/// The node's lock. It is held until it is dropped or the process ends.
pub(crate) struct Lock {
    // Fields are dropped in order, so the next holder does not find the guard still locked.
    guard: LockFile,
    file: LockFile,
    busy_device: Option<DeviceIndex>,
}

impl Lock {
    /// Queues for the lock, and gives up with [`Error::Busy`] after a minute.
    pub fn acquire() -> Result<Self> {
        let deadline = Instant::now() + LOCK_TIMEOUT;
        let file = LockFile::open(LOCK_PATH.into())?.lock(deadline)?;
        let guard = LockFile::open(GUARD_PATH.into())?.lock(deadline)?;

        Ok(Self {
            guard,
            file,
            busy_device: None,
        })
    }

    /// The file for our note. It is the guard, so that deleting the cache loses no note.
    pub fn note_file(&self) -> &LockFile {
        &self.guard
    }

    /// Tells readers that we are changing this device, until we name another or unlock.
    ///
    /// The mark is a byte-range lock at the device's index. A reader can ask about such a lock
    /// without taking it, and the kernel drops it if we are killed.
    pub fn mark_busy(&mut self, index: DeviceIndex) -> Result<()> {
        match self.busy_device.replace(index) {
            Some(previous) if previous == index => return Ok(()),
            Some(previous) => self.file.set_range_lock(F_UNLCK, previous)?,
            None => {}
        }
        self.file.set_range_lock(F_WRLCK, index)
    }
}

/// The device that the lock's holder is changing at this moment. Asking takes no lock. A caller
/// without root cannot ask, and gets `None`.
pub(crate) fn busy_device() -> Result<Option<DeviceIndex>> {
    let file = match files::open(Path::new(LOCK_PATH)) {
        Ok(Some(file)) => file,
        Ok(None) => return Ok(None),
        Err(error) if error.is(Errno::EACCES) => return Ok(None),
        Err(error) => return Err(error),
    };

    // A length of 0 stands for the whole file. The kernel answers with the range that is locked.
    let mut range = byte_range(F_RDLCK, 0, 0);
    fcntl(&file, FcntlArg::F_OFD_GETLK(&mut range))
        .map_err(|errno| Error::io("examine", LOCK_PATH, errno))?;
    if c_int::from(range.l_type) == F_UNLCK {
        return Ok(None);
    }
    Ok(u32::try_from(range.l_start).ok().map(DeviceIndex))
}

fn byte_range(lock_type: c_int, start: u32, length: u32) -> flock {
    flock {
        l_type: lock_type.try_into().unwrap_or_default(),
        // The start is counted from the file's start.
        l_whence: 0,
        l_start: start.into(),
        l_len: length.into(),
        l_pid: 0,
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

    fn lock(self, deadline: Instant) -> Result<Self> {
        if self.try_lock()? {
            return Ok(self);
        }

        // `flock` has no time-out, so a thread does the waiting. If it gets the lock too late,
        // nobody takes the file from `outcome`, and dropping that unlocks it.
        let path = self.path.clone();
        let outcome = Arc::new(Mutex::new(None));
        let (shared, caller) = (outcome.clone(), thread::current());
        let wait = move || {
            let locked = match self.file.lock() {
                Ok(()) => Ok(self),
                Err(cause) => Err(self.error(cause)),
            };
            if let Ok(mut outcome) = shared.lock() {
                *outcome = Some(locked);
            }
            caller.unpark();
        };
        if let Err(cause) = thread::Builder::new().spawn(wait) {
            return Err(Error::io("wait for the lock", path, cause));
        }

        while let Some(time_left) = deadline.checked_duration_since(Instant::now()) {
            thread::park_timeout(time_left);
            if let Some(locked) = outcome.lock().ok().and_then(|mut outcome| outcome.take()) {
                return locked;
            }
        }
        Err(Error::Busy(path))
    }

    /// The name that the last holder noted and did not erase.
    pub fn note(&self) -> Result<Option<DeviceName>> {
        let mut bytes = [0; NOTE_BYTES];
        self.read_at(&mut bytes, 0)?;

        let text = String::from_utf8_lossy(&bytes);
        Ok(text.trim_end_matches('\0').parse().ok())
    }

    pub fn set_note(&self, name: Option<&DeviceName>) -> Result<()> {
        let mut bytes = name.map_or("", DeviceName::as_str).as_bytes().to_vec();
        bytes.resize(NOTE_BYTES, 0);
        self.write_at(&bytes, 0)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        self.file
            .read_at(buffer, offset)
            .map_err(|cause| self.error(cause))
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.file
            .write_all_at(bytes, offset)
            .map_err(|cause| self.error(cause))
    }

    fn set_range_lock(&self, lock_type: c_int, index: DeviceIndex) -> Result<()> {
        let range = byte_range(lock_type, index.0, 1);
        fcntl(&self.file, FcntlArg::F_OFD_SETLK(&range)).map_err(|errno| self.error(errno))?;
        Ok(())
    }
}

//! The node's one lock. Devices that move side by side swap their `uverbsN` numbers.

use std::fs::{File, OpenOptions, TryLockError};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use crate::error::{Error, Result};
use crate::files;
use crate::types::device::DeviceName;

const PATH: &str = "/run/rdma-cni/lock";
const NOTE_BYTES: usize = 64;

/// Held until it is dropped or the process ends.
pub(crate) struct Lock(File);

fn failed(cause: io::Error) -> Error {
    Error::io("use the lock", PATH, cause)
}

fn open() -> Result<File> {
    files::create(PATH.as_ref(), OpenOptions::new().read(true).mode(0o600))
}

fn try_lock(file: &File) -> Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(failed(cause)),
    }
}

impl Lock {
    /// Queues for the lock. `flock` has no time-out, so a thread does the waiting; if it gets the
    /// lock too late, it drops it.
    pub fn acquire(patience: Duration) -> Result<Self> {
        let file = open()?;
        if try_lock(&file)? {
            return Ok(Self(file));
        }
        let (sender, receiver) = mpsc::sync_channel(1);
        thread::Builder::new()
            .spawn(move || sender.send(file.lock().map(|()| file)).is_ok())
            .map_err(failed)?;
        receiver
            .recv_timeout(patience)
            .map_err(|_| Error::Busy(PATH.into()))?
            .map(Self)
            .map_err(failed)
    }

    /// Tries for half a second without queueing. A program that asks again and again thus gathers
    /// no threads behind a stuck holder.
    pub fn poll() -> Result<Self> {
        let file = open()?;
        for _ in 0..100 {
            if try_lock(&file)? {
                return Ok(Self(file));
            }
            thread::sleep(Duration::from_millis(5));
        }
        Err(Error::Busy(PATH.into()))
    }

    /// The name that the last holder noted and, being killed, did not erase.
    pub fn note(&self) -> Result<Option<DeviceName>> {
        let mut bytes = [0; NOTE_BYTES];
        self.0.read_at(&mut bytes, 0).map_err(failed)?;
        Ok(String::from_utf8_lossy(&bytes)
            .trim_end_matches('\0')
            .parse()
            .ok())
    }

    pub fn set_note(&self, name: Option<&DeviceName>) -> Result<()> {
        let mut bytes = name.map_or("", DeviceName::as_str).as_bytes().to_vec();
        bytes.resize(NOTE_BYTES, 0);
        self.0.write_all_at(&bytes, 0).map_err(failed)
    }
}

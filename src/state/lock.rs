//! A parent's lock, which a call holds while it changes that parent's devices or records. No call
//! holds two, so one that hangs stops no other parent's.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::lock_file::{DIRECTORY, LockFile, STUCK_SECONDS};
use crate::error::Result;
use crate::kernel::boot::uptime;
use crate::types::bus::Parent;
use crate::types::device::DeviceName;
use crate::types::pod::PodName;

/// A call waits for as long as the holder shows progress, and for this long once it does not.
const PATIENCE_SECONDS: u32 = 30;

/// The file starts with a *note*, padded with zeros: the device whose configfs directory a holder has
/// made and not yet removed. That outlasts the holder. Its [`Progress`] follows as JSON.
const NOTE_BYTES: usize = 64;

/// A call, as it describes itself to readers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Caller {
    pub verb: String,
    pub pod: PodName,
    pub container_id: Option<String>,
    pub pid: u32,
}

impl Caller {
    pub fn new(verb: &str, pod: PodName, container_id: Option<&str>) -> Self {
        Self {
            verb: verb.into(),
            pod,
            container_id: container_id.map(PodName::bounded),
            pid: std::process::id(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Progress {
    pub caller: Caller,
    /// The uptime at which the call last showed that it was running.
    uptime: Duration,
}

impl Progress {
    pub fn age(&self) -> Duration {
        uptime().saturating_sub(self.uptime)
    }

    pub fn is_stuck(&self) -> bool {
        self.age().as_secs() >= STUCK_SECONDS.into()
    }
}

/// Held until it is dropped, or the process ends.
pub(crate) struct ParentLock {
    file: LockFile,
    caller: Caller,
    /// How many rounds of the turn the call has waited for in vain.
    lost_rounds: AtomicUsize,
}

impl ParentLock {
    pub fn acquire(parent: &Parent, caller: &Caller) -> Result<Self> {
        let file = LockFile::open(path_of(parent))?;
        file.lock_unless_stalled(PATIENCE_SECONDS)?;

        let lock = Self {
            file,
            caller: caller.clone(),
            lost_rounds: AtomicUsize::new(0),
        };
        lock.show_progress();
        Ok(lock)
    }

    /// Tells waiters and readers that this call is not stuck. A full `/run` must not fail it.
    pub fn show_progress(&self) {
        let progress = Progress {
            caller: self.caller.clone(),
            uptime: uptime(),
        };
        let text = serde_json::to_vec(&progress).unwrap_or_default();
        let _ = self.file.write(NOTE_BYTES, &text);
    }

    pub(super) fn lost_rounds(&self) -> usize {
        self.lost_rounds.load(Ordering::Relaxed)
    }

    pub(super) fn lose_round(&self) {
        self.lost_rounds.fetch_add(1, Ordering::Relaxed);
    }

    /// The name that a holder has noted and not erased.
    pub fn note(&self) -> Result<Option<DeviceName>> {
        let mut bytes = self.file.read()?;
        bytes.truncate(NOTE_BYTES);
        let text = String::from_utf8_lossy(&bytes);
        Ok(text.trim_end_matches('\0').parse().ok())
    }

    pub fn set_note(&self, name: Option<&DeviceName>) -> Result<()> {
        let mut bytes = name.map_or("", DeviceName::as_str).as_bytes().to_vec();
        bytes.resize(NOTE_BYTES, 0);
        self.file.write(0, &bytes)
    }
}

impl Drop for ParentLock {
    fn drop(&mut self) {
        let _ = self.file.truncate(NOTE_BYTES);
    }
}

fn path_of(parent: &Parent) -> PathBuf {
    Path::new(DIRECTORY).join(parent.to_string())
}

/// Whether a call is at work on a parent. Asking takes no lock.
pub(crate) fn is_held(parent: &Parent) -> Result<bool> {
    Ok(LockFile::open_if_locked(&path_of(parent))?.is_some())
}

/// What the call that is at work on a parent last said, if there is one.
pub(crate) fn progress_on(parent: &Parent) -> Result<Option<Progress>> {
    let Some(file) = LockFile::open_if_locked(&path_of(parent))? else {
        return Ok(None);
    };

    // The end of an earlier, longer text may follow this one.
    let text = file.read()?;
    let text = text.get(NOTE_BYTES..).unwrap_or_default();
    Ok(Progress::deserialize(&mut serde_json::Deserializer::from_slice(text)).ok())
}

//! Whether the node has its NRI plugin. This serves the two programs, and neither it nor its files
//! are a public interface.
//!
//! No runtime waits for an NRI plugin, so ADD does. The plugin holds a lock while it serves, and
//! leaves a *mark* that outlives a boot and says that the node expects it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use log::debug;
use serde::{Deserialize, Serialize};

use crate::backoff::Backoff;
use crate::error::Result;
use crate::files;
use crate::kernel::boot;
use crate::state::lock_file::LockFile;

const LOCK: &str = "/var/lib/cni/rdma-nri/serving";
const MARK: &str = "/var/lib/cni/rdma-nri/mark";

const ADD_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a node expects a plugin that has stopped. A boot can take this long to start it.
const LAPSE: Duration = Duration::from_secs(10 * 60);
/// The same, once kubelet has removed the plugin's pod. A DaemonSet replaces one sooner.
const LAPSE_WITHOUT_POD: Duration = Duration::from_secs(60);

pub enum Presence {
    /// The node has never run the plugin, or no longer does.
    NotExpected,
    Away,
    Serving(Report),
}

/// What the plugin has found.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub unserved: Vec<Unserved>,
    /// The runtime's name and version, if it is too old to take a limit on locked memory.
    pub old_runtime: Option<String>,
}

/// A container that runs without its pod's RDMA.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unserved {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    pub reason: Reason,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// It was created while the plugin was away.
    Missed,
    /// The pod's annotation leaves out this container, and every other one that runs.
    LeftOut,
}

/// A mark that a crash has emptied reads as that of a plugin which stopped in an earlier boot.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Mark {
    /// When it was written.
    boot_id: String,
    uptime: Duration,
    /// This stays true after a crash.
    is_running: bool,
    /// kubelet's directory for the plugin's pod, which lasts for as long as that pod is on the node.
    pod_directory: Option<PathBuf>,
    report: Report,
}

impl Mark {
    fn read() -> Result<Option<Self>> {
        let bytes = files::read(Path::new(MARK))?;
        Ok(bytes.map(|bytes| serde_json::from_slice(&bytes).unwrap_or_default()))
    }

    fn has_lapsed(&self) -> Result<bool> {
        let is_of_this_boot = self.boot_id == boot::id()?;
        let mut absence = boot::uptime();
        if is_of_this_boot {
            absence = absence.saturating_sub(self.uptime);
        }

        // If kubelet keeps its pods elsewhere, the directory says nothing.
        let pod_directory = self.pod_directory.as_deref();
        let pod_directory = pod_directory.filter(|path| path.parent().is_some_and(Path::exists));

        Ok(match pod_directory {
            Some(path) if path.exists() => false,
            Some(_) if is_of_this_boot => absence >= LAPSE_WITHOUT_POD,
            // Nothing has stopped it, so it has crashed and not been removed.
            None if self.is_running => false,
            _ => absence >= LAPSE,
        })
    }
}

impl Presence {
    pub fn read() -> Result<Self> {
        let mark = Mark::read()?;
        if LockFile::open_if_locked(Path::new(LOCK))?.is_some() {
            return Ok(Self::Serving(mark.unwrap_or_default().report));
        }

        match mark {
            Some(mark) if !mark.has_lapsed()? => Ok(Self::Away),
            _ => Ok(Self::NotExpected),
        }
    }
}

/// Waits a little for a plugin that is away. Returns false if it stays away.
pub(crate) fn await_plugin() -> Result<bool> {
    let mut backoff = Backoff::new(ADD_TIMEOUT);

    loop {
        match Presence::read()? {
            Presence::Serving(_) => return Ok(true),
            Presence::Away if backoff.has_timed_out() => return Ok(false),
            Presence::Away => backoff.pause(),
            Presence::NotExpected => break,
        }
    }

    // A mark that has lapsed would count again early in the next boot.
    if let Err(error) = files::remove(Path::new(MARK)) {
        debug!("{error}");
    }
    Ok(true)
}

/// The plugin's side. During an upgrade two copies run, and each overwrites the other's mark.
#[cfg(feature = "nri")]
pub(crate) struct Announcer {
    pod_directory: Option<PathBuf>,
    lock: Option<LockFile>,
    has_stopped: bool,
}

#[cfg(feature = "nri")]
impl Announcer {
    /// How often to announce even without news, so that the mark says when the plugin last ran.
    pub const INTERVAL: Duration = Duration::from_secs(15);

    pub fn new(pod_directory: Option<PathBuf>) -> Self {
        Self {
            pod_directory,
            lock: None,
            has_stopped: false,
        }
    }

    pub fn announce(&mut self, is_serving: bool, report: Report) -> Result<()> {
        // The lock is taken anew each time, in case somebody has deleted its file.
        self.lock = if is_serving {
            Some(LockFile::open_shared(LOCK)?)
        } else {
            None
        };

        let mark = Mark {
            boot_id: boot::id()?,
            uptime: boot::uptime(),
            is_running: !self.has_stopped,
            pod_directory: self.pod_directory.clone(),
            report,
        };
        let path = Path::new(MARK);
        let draft = path.with_extension(mark.uptime.as_nanos().to_string());
        files::replace(path, &draft, 0o600, &files::to_json(path, &mark)?)
    }

    /// Says that the plugin ends on purpose.
    pub fn stop(&mut self, report: Report) -> Result<()> {
        self.has_stopped = true;
        self.announce(false, report)
    }
}

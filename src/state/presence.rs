//! Whether the node has its NRI plugin.
//!
//! No runtime waits for an NRI plugin, so ADD does. The plugin leaves a *mark* that outlives a boot
//! and says that the node expects it.
//!
//! While it serves it keeps renewing a lock, with one byte for each second of uptime until a little from
//! now. That ends at once with its process, runs out if it is frozen, and needs no room on the disk.

use std::path::Path;
use std::time::Duration;

use log::warn;
use serde::{Deserialize, Serialize};

use crate::backoff::Backoff;
use crate::error::{Error, Result};
use crate::files;
use crate::kernel::boot;
use crate::state::lock_file::LockFile;

pub const DIRECTORY: &str = "/var/lib/cni/rdma-nri";
const LOCK: &str = "/var/lib/cni/rdma-nri/serving";
pub(crate) const MARK: &str = "/var/lib/cni/rdma-nri/mark";
/// kubelet keeps a directory `NAMESPACE_NAME_UID` here for each of its pods, even one that cannot
/// pull its image, and removes that about a minute after the pod.
const POD_LOGS: &str = "/var/log/pods";

const ADD_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a node expects a plugin that has stopped. A boot can take this long to start it.
const LAPSE: Duration = Duration::from_secs(10 * 60);
/// The same, if the node has no pod of the plugin's. A DaemonSet replaces one sooner.
const LAPSE_WITHOUT_POD: Duration = Duration::from_secs(60);

pub enum Presence {
    /// The node is not meant to run the plugin, or no longer does.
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
    /// The pod's annotation seems to misspell this container's name, and names no other one that runs.
    LeftOut,
    /// An optional plugin has missed it, or a plugin has let it start unserved. It may work all the same.
    Unadjusted,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Mark {
    /// When the plugin started, or stopped.
    boot_id: String,
    uptime: Duration,
    /// True while the plugin runs, and after a crash.
    was_not_stopped: bool,
    /// True if only the installer has written it.
    has_never_run: bool,
    /// What the directories of its DaemonSet's pods start with, in [`POD_LOGS`].
    pod_prefix: Option<String>,
    /// True if no pod is to wait for the plugin.
    is_optional: bool,
    report: Report,
}

impl Mark {
    /// One that is damaged reads as that of a plugin which has crashed.
    fn read_file() -> Result<Option<Self>> {
        let damaged = Self {
            was_not_stopped: true,
            ..Self::default()
        };
        let bytes = files::read(Path::new(MARK))?;
        Ok(bytes.map(|bytes| serde_json::from_slice(&bytes).unwrap_or(damaged)))
    }

    fn read() -> Result<Option<Self>> {
        let Some(mark) = Self::read_file()? else {
            return Ok(None);
        };

        // The installer also runs on nodes that the NRI plugin's DaemonSet leaves out.
        let counts = !mark.has_never_run || mark.node_has_its_pod()? == Some(true);
        Ok(counts.then_some(mark))
    }

    /// It is synced, so it is written only if the file says something else.
    fn write(&self) -> Result<()> {
        let path = Path::new(MARK);
        let bytes = files::to_json(path, self)?;
        if files::read(path)?.as_ref() == Some(&bytes) {
            return Ok(());
        }

        files::make_private_directory(Path::new(DIRECTORY))?;
        files::publish(path, 0o600, &bytes).map_err(|cause| Error::io("write", path, cause))
    }

    fn has_lapsed(&self) -> Result<bool> {
        Ok(self.has_lapsed_at(&boot::id()?, boot::uptime(), self.node_has_its_pod()?))
    }

    fn has_lapsed_at(&self, boot_id: &str, uptime: Duration, has_pod: Option<bool>) -> bool {
        let is_of_this_boot = self.boot_id == boot_id;
        let mut absence = uptime;
        if is_of_this_boot {
            absence = absence.saturating_sub(self.uptime);
        }

        match has_pod {
            Some(true) => false,
            Some(false) if is_of_this_boot => absence >= LAPSE_WITHOUT_POD,
            // It has crashed, and nothing shows that it has been removed.
            None if self.was_not_stopped => false,
            _ => absence >= LAPSE,
        }
    }

    /// `None` if it runs in no pod, or kubelet's directory is out of sight.
    fn node_has_its_pod(&self) -> Result<Option<bool>> {
        let Some(prefix) = &self.pod_prefix else {
            return Ok(None);
        };
        if !Path::new(POD_LOGS).exists() {
            return Ok(None);
        }

        let pods = files::list(Path::new(POD_LOGS))?;
        Ok(Some(
            pods.iter()
                .any(|path| files::name_of(path).starts_with(prefix)),
        ))
    }
}

impl Presence {
    pub fn read() -> Result<Self> {
        let mark = Mark::read()?;
        if is_serving()? {
            return Ok(Self::Serving(mark.unwrap_or_default().report));
        }
        let Some(mark) = mark else {
            return Ok(Self::NotExpected);
        };

        // The exporter cannot see kubelet's pods. It must not end an alert while ADD still refuses.
        let cannot_tell = mark.pod_prefix.is_some() && mark.node_has_its_pod()?.is_none();
        if cannot_tell || !mark.has_lapsed()? {
            return Ok(Self::Away);
        }
        Ok(Self::NotExpected)
    }
}

/// Whether the node runs the plugin as an optional one, or did until a moment ago.
pub fn is_optional() -> Result<bool> {
    match Mark::read()? {
        Some(mark) if mark.is_optional => Ok(is_serving()? || !mark.has_lapsed()?),
        _ => Ok(false),
    }
}

/// Makes a node expect the plugin before its first start, if the node has a pod of this DaemonSet.
/// On a node that has just joined, workloads start at the same time as the plugin.
pub fn expect_plugin(daemon_set: &str) -> Result<()> {
    let pod_prefix = Some(pod_prefix(daemon_set));
    if Mark::read_file()?.is_some_and(|mark| mark.pod_prefix == pod_prefix) {
        return Ok(());
    }
    let mark = Mark {
        has_never_run: true,
        pod_prefix,
        ..Mark::default()
    };
    mark.write()
}

/// Checks a flag's value that names the plugin's DaemonSet.
pub fn daemon_set_name(text: &str) -> Result<String, &'static str> {
    match text.split_once('/') {
        Some((namespace, name)) if !namespace.is_empty() && !name.is_empty() => Ok(text.into()),
        _ => Err("it must be NAMESPACE/NAME"),
    }
}

/// `daemon_set` is `NAMESPACE/NAME`.
fn pod_prefix(daemon_set: &str) -> String {
    daemon_set.replacen('/', "_", 1) + "-"
}

pub(crate) fn is_serving() -> Result<bool> {
    let Some(file) = LockFile::open_if_locked(Path::new(LOCK))? else {
        return Ok(false);
    };
    // Release 0.2.0 locks only the first byte. That matters for as long as nodes upgrade from it.
    Ok(file.is_locked(byte_of(boot::uptime()))? || !file.is_locked(1)?)
}

fn byte_of(uptime: Duration) -> u32 {
    uptime.as_secs().try_into().unwrap_or(u32::MAX)
}

/// Waits a little for a plugin that is away. Returns false if it stays away.
pub(crate) fn await_plugin() -> Result<bool> {
    let mut backoff = Backoff::new(ADD_TIMEOUT);

    while !is_serving()? {
        let Some(mark) = Mark::read()?.filter(|mark| !mark.is_optional) else {
            break;
        };
        if mark.has_lapsed()? {
            forget_plugin();
            break;
        }
        if backoff.has_timed_out() {
            return Ok(false);
        }
        backoff.pause();
    }
    Ok(true)
}

fn forget_plugin() {
    warn!("the NRI plugin has left this node, so pods no longer wait for it");

    // A mark that has lapsed would count again early in the next boot.
    if let Err(error) = files::remove(Path::new(MARK)) {
        warn!("{error}");
    }
}

/// The plugin's side. During an upgrade two copies run, and each overwrites the other's mark.
#[cfg(feature = "nri")]
pub(crate) struct Announcer {
    pod_prefix: Option<String>,
    is_optional: bool,
    lock: Option<LockFile>,
    has_stopped: bool,
    /// The uptime at its start, or its stop.
    since: Duration,
}

#[cfg(feature = "nri")]
impl Announcer {
    /// How often to announce even without news.
    pub const INTERVAL: Duration = Duration::from_secs(5);
    /// How long the node goes by an announcement that the plugin serves.
    const VALIDITY: Duration = Duration::from_secs(20);

    /// `daemon_set` is the plugin's own, as `NAMESPACE/NAME`.
    pub fn new(daemon_set: Option<&str>, is_optional: bool) -> Self {
        Self {
            pod_prefix: daemon_set.map(pod_prefix),
            is_optional,
            lock: None,
            has_stopped: false,
            since: boot::uptime(),
        }
    }

    pub fn announce(&mut self, is_serving: bool, report: Report) -> Result<()> {
        self.lock = if is_serving {
            let until = byte_of(boot::uptime() + Self::VALIDITY);
            Some(LockFile::open_shared(LOCK, until)?)
        } else {
            None
        };

        let mark = Mark {
            boot_id: boot::id()?,
            uptime: self.since,
            was_not_stopped: !self.has_stopped,
            has_never_run: false,
            pod_prefix: self.pod_prefix.clone(),
            is_optional: self.is_optional,
            report,
        };
        mark.write()
    }

    /// Says that the plugin ends on purpose.
    pub fn stop(&mut self, report: Report) -> Result<()> {
        self.has_stopped = true;
        self.since = boot::uptime();
        self.announce(false, report)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WRITTEN_AT: u64 = 1000;

    /// The first second of a boot's uptime at which the mark has lapsed, within a day.
    fn lapse(boot_id: &str, was_not_stopped: bool, has_pod: Option<bool>) -> Option<u64> {
        let mark = Mark {
            boot_id: "first".into(),
            uptime: Duration::from_secs(WRITTEN_AT),
            was_not_stopped,
            ..Mark::default()
        };
        (0..86_400)
            .find(|uptime| mark.has_lapsed_at(boot_id, Duration::from_secs(*uptime), has_pod))
    }

    #[test]
    fn a_node_expects_the_plugin_for_as_long_as_it_has_its_pod() {
        assert_eq!(lapse("first", false, Some(true)), None);
        assert_eq!(lapse("second", true, Some(true)), None);
    }

    #[test]
    fn a_plugin_whose_pod_has_gone_is_expected_for_a_minute() {
        assert_eq!(lapse("first", false, Some(false)), Some(WRITTEN_AT + 60));
        assert_eq!(lapse("first", true, Some(false)), Some(WRITTEN_AT + 60));
    }

    #[test]
    fn a_new_boot_has_ten_minutes_to_start_the_plugin() {
        assert_eq!(lapse("second", true, Some(false)), Some(600));
        assert_eq!(lapse("second", false, None), Some(600));
    }

    #[test]
    fn a_plugin_outside_a_pod_lapses_only_if_it_was_stopped() {
        assert_eq!(lapse("first", false, None), Some(WRITTEN_AT + 600));
        assert_eq!(lapse("first", true, None), None);
        assert_eq!(lapse("second", true, None), None);
    }
}

//! Calls the installed plugins, as a container runtime does.

#![expect(
    clippy::indexing_slicing,
    reason = "a JSON value gives null for a key that it lacks"
)]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::network::{Network, is_ours};
use super::steps::{Outcome, Times, failed};
use crate::programs::ctl::system::child::Child;
use crate::state::journal::{Entry, Journal};

/// About what kubelet gives a pod's whole network.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

/// With an empty path instead, sriov would not reset its VF.
const DEAD_NAMESPACE: &str = "/run/netns/rdmactl-verify-is-gone";

/// One interface of one test's namespace on one network.
#[derive(Serialize, Deserialize)]
pub(super) struct TestAttachment {
    pub network: Network,
    pub cni_bin_dir: PathBuf,
    pub container_id: String,
    pub ifname: String,
    /// What ADD has returned so far.
    pub result: Value,
}

impl TestAttachment {
    pub fn add(&mut self, netns: &Path) -> Outcome<Times> {
        let mut times = Times::default();
        for plugin in &self.network.plugins {
            let (result, took) = self.call("ADD", plugin, netns)?;
            self.result = result;
            if is_ours(plugin) {
                times = times_of(self.journalled().as_ref(), took);
            }
        }
        Ok(times)
    }

    /// Runs every plugin's DEL, even after one has failed. `netns` is `None` once that is dead.
    pub fn del(&self, netns: Option<&Path>) -> Outcome<Times> {
        let mut times = None;
        let mut first_failure = None;

        for plugin in self.network.plugins.iter().rev() {
            let ended = self.call("DEL", plugin, netns.unwrap_or(Path::new(DEAD_NAMESPACE)));
            match ended {
                Ok((_, took)) if is_ours(plugin) => {
                    let entry = self.journalled();
                    first_failure = first_failure.or(ensure_finished(entry.as_ref()).err());
                    times = Some(times_of(entry.as_ref(), took));
                }
                Ok(_) => {}
                Err(miss) => first_failure = first_failure.or(Some(miss)),
            }

            // Without a namespace host-device does not call its IPAM plugin, and an address would leak.
            if let (None, Some(ipam)) = (netns, plugin["ipam"]["type"].as_str()) {
                let _ = self.run(ipam, "DEL", plugin, Path::new(""));
            }
        }
        first_failure.map_or(Ok(times.unwrap_or_default()), Err)
    }

    /// Returns the plugin's answer, and how long it ran.
    fn call(&self, verb: &str, plugin: &Value, netns: &Path) -> Outcome<(Value, Duration)> {
        let kind = plugin["type"].as_str().unwrap_or_default();
        self.run(kind, verb, plugin, netns)
    }

    fn run(
        &self,
        kind: &str,
        verb: &str,
        plugin: &Value,
        netns: &Path,
    ) -> Outcome<(Value, Duration)> {
        let program = self.cni_bin_dir.join(kind.replace('/', "_"));
        if !program.exists() {
            let remedy = "install that plugin, or name its directory with --cni-bin-dir";
            return Err(failed(format!("{} is missing", program.display()), remedy));
        }

        let mut configuration = plugin.clone();
        if let Some(keys) = configuration
            .as_object_mut()
            .filter(|_| !self.result.is_null())
        {
            keys.insert("prevResult".into(), self.result.clone());
        }
        let mut command = Command::new(program);
        command
            .env("CNI_COMMAND", verb)
            .env("CNI_CONTAINERID", &self.container_id)
            .env("CNI_NETNS", netns)
            .env("CNI_IFNAME", &self.ifname)
            .env("CNI_PATH", &self.cni_bin_dir)
            .env(
                "CNI_ARGS",
                format!(
                    "IgnoreUnknown=1;K8S_POD_NAMESPACE=rdmactl;K8S_POD_NAME={}",
                    self.container_id
                ),
            );

        let start = Instant::now();
        let ended = Child::start(&mut command, &configuration.to_string())
            .and_then(|child| child.finish(CALL_TIMEOUT))
            .map_err(|cause| {
                let message = format!("{verb} of {kind} cannot be run: {cause}");
                failed(
                    message,
                    "see `rdmactl doctor`, which also names a move that hangs",
                )
            })?;

        let answer = serde_json::from_str(&ended.stdout).unwrap_or(Value::Null);
        if ended.status.success() {
            return Ok((answer, start.elapsed()));
        }
        let words = |field: &str| answer[field].as_str().filter(|text| !text.is_empty());
        let message = match words("msg") {
            Some(msg) => format!(
                "{verb} of {kind} fails with code {}: {msg:.1000}",
                answer["code"]
            ),
            None => format!("{verb} of {kind} fails: {}", ended.complaint()),
        };
        Err(failed(
            message,
            words("details").unwrap_or("correct that plugin's entry"),
        ))
    }

    /// Our plugin's own account of its last call.
    fn journalled(&self) -> Option<Entry> {
        let mut entries = Journal::default().read().ok()?.entries.into_iter();
        entries.rfind(|entry| entry.container_id.as_ref() == Some(&self.container_id))
    }
}

fn times_of(entry: Option<&Entry>, call: Duration) -> Times {
    let of_move = entry.and_then(|entry| entry.move_microseconds);
    Times {
        call_seconds: Some(call.as_secs_f64()),
        move_seconds: of_move.map(|took| Duration::from_micros(took).as_secs_f64()),
    }
}

/// Our DEL exits with 0 even if it could not finish.
fn ensure_finished(entry: Option<&Entry>) -> Outcome<()> {
    match entry {
        Some(entry) if entry.code != 0 => Err(failed(
            format!("DEL could not finish: {}", entry.warnings.join("; ")),
            "see `rdmactl doctor`, and run `rdmactl gc` once the device is back",
        )),
        _ => Ok(()),
    }
}

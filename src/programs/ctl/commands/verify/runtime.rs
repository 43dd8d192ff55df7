//! Calls the installed plugins, as a container runtime does.

#![expect(
    clippy::indexing_slicing,
    reason = "a JSON value gives null for a key that it lacks"
)]

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::network::{Network, is_ours};
use super::steps::{Outcome, Times, failed, milliseconds};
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

/// Our plugin's part of an ADD or a DEL.
#[derive(Default)]
pub(super) struct Call {
    pub times: Times,
    warnings: Vec<String>,
    /// Our DEL exits with 0 even if it could not finish.
    is_unfinished: bool,
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the call took {}",
            milliseconds(self.times.call_seconds.unwrap_or_default())
        )?;
        if let Some(seconds) = self.times.move_seconds {
            write!(f, ", and its move {}", milliseconds(seconds))?;
        }
        if !self.warnings.is_empty() {
            write!(f, "; it warns: {}", self.warnings.join("; "))?;
        }
        Ok(())
    }
}

impl TestAttachment {
    /// After a failure, the network keeps only the plugins whose ADD has succeeded.
    pub fn add(&mut self, netns: &Path) -> Outcome<Call> {
        let mut ours = Call::default();

        for (position, plugin) in self.network.plugins.clone().iter().enumerate() {
            match self.call("ADD", plugin, netns) {
                Ok((result, took)) => {
                    self.result = result;
                    if is_ours(plugin) {
                        ours = self.own_call(took);
                    }
                }
                Err(miss) => {
                    // Whatever made its ADD fail may well make its DEL fail for ever, so it gets one.
                    let deleted = self.call("DEL", plugin, netns);
                    self.network.plugins.truncate(position);
                    return Err(match deleted {
                        Err(second) if second.message() != miss.message() => failed(
                            format!("{}; then {}", miss.message(), second.message()),
                            miss.remedy().unwrap_or_default(),
                        ),
                        _ => miss,
                    });
                }
            }
        }
        Ok(ours)
    }

    /// Runs every plugin's DEL, even after one has failed. `netns` is `None` once that is dead.
    pub fn del(&self, netns: Option<&Path>) -> Outcome<Call> {
        let mut ours = Call::default();
        let mut failures = Vec::new();

        for plugin in self.network.plugins.iter().rev() {
            match self.call("DEL", plugin, netns.unwrap_or(Path::new(DEAD_NAMESPACE))) {
                Ok((_, took)) if is_ours(plugin) => ours = self.own_call(took),
                Ok(_) => {}
                // host-device and sbr fail without the namespace, which has taken their work with it.
                Err(miss) if miss.message().contains(DEAD_NAMESPACE) => {}
                Err(miss) => failures.push(miss),
            }

            // host-device then does not call its IPAM plugin either, and an address would leak.
            if let (None, Some(ipam)) = (netns, plugin["ipam"]["type"].as_str()) {
                failures.extend(
                    self.run(ipam, "DEL", plugin, Path::new(DEAD_NAMESPACE))
                        .err(),
                );
            }
        }

        if ours.is_unfinished {
            failures.push(failed(
                format!("DEL could not finish: {}", ours.warnings.join("; ")),
                "see `rdmactl doctor`, and run `rdmactl gc` once the device is back",
            ));
        }
        failures.into_iter().next().map_or(Ok(ours), Err)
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

    /// Our plugin's last call, which took this long, with the journal's account of it.
    fn own_call(&self, took: Duration) -> Call {
        let mut call = Call::default();
        call.times.call_seconds = Some(took.as_secs_f64());

        let entries = Journal::default().read().map(|journal| journal.entries);
        let is_ours = |entry: &Entry| entry.container_id.as_ref() == Some(&self.container_id);
        if let Some(entry) = entries.unwrap_or_default().into_iter().rfind(is_ours) {
            let of_move = entry.move_microseconds.map(Duration::from_micros);
            call.times.move_seconds = of_move.map(|took| took.as_secs_f64());
            call.is_unfinished = entry.code != 0;
            call.warnings = entry.warnings;
        }
        call
    }
}

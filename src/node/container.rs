//! From a container ID to its network namespace.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use super::Node;
use crate::error::{Error, Result};
use crate::kernel::netns::{Netns, search};
use crate::state::record::Record;
use crate::survey::Pods;

impl Node {
    /// The network namespace of the container whose ID starts with `prefix`: by the plugin's
    /// records, or else by the control groups of Docker, podman, containerd and CRI-O.
    pub fn container(&self, prefix: &str) -> Result<Netns> {
        if prefix.is_empty() {
            return Err(Error::invalid(
                "container ID",
                prefix,
                "at least one character",
            ));
        }

        let mut records = self.store.load();
        let mut matches = by_record(&records.all, prefix)?;
        if matches.is_empty() {
            matches = by_control_group(prefix)?;
        }

        // A whole ID is never ambiguous, though it may be the start of another.
        if let Some(path) = matches.get(prefix) {
            return Netns::open(path);
        }
        if matches.len() > 1 {
            return Err(Error::AmbiguousContainer(matches.into_keys().collect()));
        }
        if let Some(path) = matches.values().next() {
            return Netns::open(path);
        }

        // Its record may be one that could not be read.
        records.ensure_complete()?;
        Err(Error::NoContainer(prefix.to_owned()))
    }
}

/// A path to the namespace of each container whose ID starts with `prefix`, by that ID.
fn by_record(records: &[Record], prefix: &str) -> Result<BTreeMap<String, PathBuf>> {
    let mut pods = Pods::default();
    let mut matches = BTreeMap::new();

    for identity in records.iter().filter_map(Record::identity) {
        let id = &identity.attachment.container_id;
        if id.starts_with(prefix)
            && let Some(pod) = pods.running_or_kept(identity)?
        {
            matches.insert(id.clone(), pod.path()?.to_owned());
        }
    }
    Ok(matches)
}

pub(super) fn by_control_group(prefix: &str) -> Result<BTreeMap<String, PathBuf>> {
    let mut matches = BTreeMap::new();

    for process in search::processes()? {
        // The process may have ended since it was listed.
        let groups = fs::read_to_string(process.join("cgroup")).unwrap_or_default();
        if let Some(id) = groups.lines().find_map(container_id)
            && id.starts_with(prefix)
        {
            matches
                .entry(id.to_owned())
                .or_insert(process.join("ns/net"));
        }
    }
    Ok(matches)
}

/// The innermost container ID in a control group's path.
fn container_id(group: &str) -> Option<&str> {
    let is_id = |word: &&str| word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit());

    for directory in group.rsplit('/') {
        if let Some(id) = directory.split(['-', '.', ':']).find(is_id) {
            // conmon's group bears its container's ID, but conmon runs on the host.
            return if directory.contains("conmon") {
                None
            } else {
                Some(id)
            };
        }
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_runtimes_control_group_gives_the_id() {
        let id = "5f".repeat(32);
        let found = |group: &str| super::container_id(&group.replace("ID", &id)).map(str::to_owned);
        for group in [
            "0::/system.slice/docker-ID.scope",
            "4:memory:/docker/ID",
            "0::/machine.slice/libpod-ID.scope/container",
            "0::/libpod_parent/libpod-ID",
            "0::/kubepods.slice/kubepods-pod1_2.slice/cri-containerd-ID.scope",
            "0::/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:ID",
            "0::/kubepods/besteffort/pod1-2/ID",
            "0::/kubepods.slice/kubepods-pod1.slice/crio-ID.scope",
        ] {
            assert_eq!(found(group).as_ref(), Some(&id), "{group}");
        }
        for group in [
            "0::/machine.slice/libpod-conmon-ID.scope",
            "0::/crio-conmon-ID.scope",
            "0::/init.scope",
        ] {
            assert_eq!(found(group), None, "{group}");
        }
    }
}

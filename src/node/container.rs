//! From a container ID to its network namespace.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use super::Node;
use crate::error::{Error, Result};
use crate::kernel::netns::{Netns, search};
use crate::survey;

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
        let records = self.store.list_node();
        let mut matches = BTreeMap::new();
        for details in records
            .iter()
            .flat_map(|all| &all.claims)
            .filter_map(|claim| claim.record.details.as_ref())
        {
            let id = &details.attachment.container_id;
            if let Some(namespace) = id
                .starts_with(prefix)
                .then(|| survey::by_any_path(details))
                .flatten()
            {
                matches.insert(id.clone(), namespace.netns()?.path().to_owned());
            }
        }
        if matches.is_empty() {
            matches = by_control_group(prefix)?;
        }
        match (
            matches
                .get(prefix)
                .or(matches.values().next().filter(|_| matches.len() == 1)),
            records,
        ) {
            (Some(path), _) => Netns::open(path),
            (None, _) if matches.len() > 1 => {
                Err(Error::AmbiguousContainer(matches.into_keys().collect()))
            }
            (None, Err(unreadable)) => Err(unreadable),
            (None, Ok(_)) => Err(Error::NoContainer(prefix.to_owned())),
        }
    }
}

fn by_control_group(prefix: &str) -> Result<BTreeMap<String, PathBuf>> {
    let mut matches = BTreeMap::new();
    for process in search::processes()? {
        let groups = fs::read_to_string(process.join("cgroup")).unwrap_or_default();
        if let Some(id) = groups
            .lines()
            .find_map(container_id)
            .filter(|id| id.starts_with(prefix))
        {
            matches
                .entry(id.to_owned())
                .or_insert_with(|| process.join("ns/net"));
        }
    }
    Ok(matches)
}

/// The innermost ID in a control group's path. conmon's group bears its container's ID, but conmon
/// runs on the host.
fn container_id(group: &str) -> Option<&str> {
    let is_id = |word: &&str| word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let (directory, id) = group
        .rsplit('/')
        .find_map(|directory| Some((directory, directory.split(['-', '.', ':']).find(is_id)?)))?;
    (!directory.contains("conmon")).then_some(id)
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

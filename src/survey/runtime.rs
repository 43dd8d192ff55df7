//! What the container runtime leaves on the node that leads to a pod's namespace: its cache of CNI
//! results, and its control groups.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use serde::Deserialize;

use crate::error::{Result, Unless};
use crate::files;
use crate::kernel::netns::{Netns, search};
use crate::types::pod::PodName;

/// Where libcni keeps the result of each ADD that containerd or CRI-O has made.
const RUNTIMES_CACHE: &str = "/var/lib/cni/results";

/// What we need of one file there.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CachedCall {
    pub container_id: String,
    cni_args: Vec<(String, String)>,
    /// An older libcni does not keep it.
    netns: Option<PathBuf>,
    result: Option<CachedResult>,
}

#[derive(Deserialize)]
struct CachedResult {
    interfaces: Option<Vec<CachedInterface>>,
}

#[derive(Deserialize)]
struct CachedInterface {
    sandbox: Option<PathBuf>,
}

pub(crate) fn cached_calls() -> Result<Vec<(PodName, CachedCall)>> {
    let mut calls = Vec::new();

    for path in files::list(Path::new(RUNTIMES_CACHE))? {
        let bytes = files::read(&path).unless(Errno::EISDIR)?.flatten();
        let Ok(call) = serde_json::from_slice::<CachedCall>(&bytes.unwrap_or_default()) else {
            continue;
        };
        let value_of = |key: &str| {
            let pair = call.cni_args.iter().find(|(its_key, _)| its_key == key);
            pair.map(|(_, value)| value.clone())
        };
        calls.push((PodName::from_arguments(value_of), call));
    }
    Ok(calls)
}

impl CachedCall {
    /// The cache can outlive a pod, and a path in `/proc` may then lead to another process.
    fn mounted_namespace(&self) -> Option<&PathBuf> {
        let interfaces = self
            .result
            .iter()
            .flat_map(|result| result.interfaces.iter().flatten());
        let sandboxes = interfaces.filter_map(|interface| interface.sandbox.as_ref());

        let mut paths = self.netns.iter().chain(sandboxes);
        paths.find(|path| path.is_absolute() && !path.starts_with("/proc"))
    }
}

pub(crate) fn namespace_of(call: &CachedCall) -> Result<Option<Netns>> {
    let mounted = call.mounted_namespace();
    if let Some(netns) = mounted.and_then(|path| Netns::open(path).ok()) {
        return Ok(Some(netns));
    }

    let path = by_control_group(&call.container_id)?.remove(&call.container_id);
    Ok(path.and_then(|path| Netns::open(path).ok()))
}

/// The name and the sandbox's ID of each running pod in the cache, by its namespace's inode number.
pub(crate) fn cached_pods_by_namespace() -> Result<BTreeMap<u64, (PodName, String)>> {
    let mut pods = BTreeMap::new();
    for (pod, call) in cached_calls()? {
        if let Some(path) = call.mounted_namespace()
            && pod.name.is_some()
            && let Ok(Some(inode)) = search::inode_at(path)
        {
            pods.insert(inode, (pod, call.container_id));
        }
    }
    Ok(pods)
}

/// The UID of each pod in the cache, and a path to its namespace.
pub(super) fn cached_pods() -> Result<Vec<(String, PathBuf)>> {
    let calls = cached_calls()?.into_iter();
    Ok(calls
        .filter_map(|(pod, call)| pod.uid.zip(call.mounted_namespace().cloned()))
        .collect())
}

/// The same for each process of a pod. This reads a file of every process on the node.
pub(super) fn running_pods() -> Result<Vec<(String, PathBuf)>> {
    let containers = containers()?.into_iter();
    Ok(containers
        .filter_map(|(group, path)| Some((pod_uid(&group)?, path)))
        .collect())
}

/// A path to the namespace of each container whose ID starts with `prefix`, by that ID.
pub(crate) fn by_control_group(prefix: &str) -> Result<BTreeMap<String, PathBuf>> {
    let mut matches = BTreeMap::new();
    for (group, path) in containers()? {
        if let Some(id) = container_id(&group).filter(|id| id.starts_with(prefix)) {
            matches.entry(id.to_owned()).or_insert(path);
        }
    }
    Ok(matches)
}

/// The control group of each process that is in a container, and a path to its network namespace.
fn containers() -> Result<Vec<(String, PathBuf)>> {
    let mut found = Vec::new();
    for process in search::processes()? {
        // The process may have ended since it was listed.
        let groups = fs::read_to_string(process.join("cgroup")).unwrap_or_default();
        let group = groups.lines().find(|group| container_id(group).is_some());
        found.extend(group.map(|group| (group.to_owned(), process.join("ns/net"))));
    }
    Ok(found)
}

/// kubelet names a pod's group `pod<UID>`, or under systemd `kubepods-...-pod<UID>.slice` with
/// underscores for the UID's hyphens.
fn pod_uid(group: &str) -> Option<String> {
    let (_, rest) = group.rsplit_once("/pod").or(group.rsplit_once("-pod"))?;
    Some(rest.split(['/', '.']).next()?.replace('_', "-"))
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
    fn each_of_kubelets_control_groups_gives_the_uid() {
        for group in [
            "0::/kubepods/besteffort/pod1-2/5f",
            "0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1_2.slice/crio-5f.scope",
            "0::/system.slice/containerd.service/kubepods-pod1_2.slice:cri-containerd:5f",
        ] {
            assert_eq!(super::pod_uid(group).unwrap(), "1-2", "{group}");
        }
        assert_eq!(super::pod_uid("0::/machine.slice/libpod-5f.scope"), None);
    }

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

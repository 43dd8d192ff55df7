//! What a pod's annotations ask of us. A pod's author writes them, so none can get a container a
//! device or a privilege that it would not get without.

use super::messages::{Container, PodSandbox};
use crate::error::Result;
use crate::rails::Library;

pub(super) const CONTAINERS: &str = "rdma-cni.local/containers";
pub(super) const ENV: &str = "rdma-cni.local/env";

fn value_of<'a>(pod: &'a PodSandbox, key: &str) -> Option<&'a [u8]> {
    let entry = pod
        .annotations
        .iter()
        .find(|entry| entry.key == key.as_bytes())?;
    Some(&entry.value)
}

/// Whether a container is one of those that the pod's devices are for. Without a list, all are.
pub(super) fn allows(pod: &PodSandbox, container: &Container) -> bool {
    let Some(list) = value_of(pod, CONTAINERS) else {
        return true;
    };
    let mut names = list.split(|byte| *byte == b',');
    names.any(|name| name.trim_ascii() == container.name)
}

/// The libraries whose variables the pod asks for, if it says.
pub(super) fn libraries(pod: &PodSandbox) -> Result<Option<Vec<Library>>> {
    match value_of(pod, ENV) {
        Some(list) => Library::parse_list(&String::from_utf8_lossy(list)).map(Some),
        None => Ok(None),
    }
}

//! What the runtime says of a pod and of a container, as far as we use it. The numbers are those of
//! `pkg/api/api.proto` in containerd/nri. The size of each is bounded, whatever a pod's author writes.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::fields::Fields;
use crate::pod::Variables;
use crate::state::reservation::Reservation;
use crate::types::pod::PodName;

// A pod's author writes these annotations, so neither can get a container a device or a privilege
// that it would not get without.
pub(super) const CONTAINERS: &str = "rdma-cni.local/containers";
pub(super) const ENV: &str = "rdma-cni.local/env";

pub(super) const MEMLOCK: &str = "RLIMIT_MEMLOCK";
/// `CONTAINER_STOPPED`, among the states of a container.
const STOPPED: u64 = 4;
const MAX_FILES: usize = 4096;
const MAX_CLAIMS: usize = 64;

#[derive(Clone)]
pub(super) struct PodSandbox {
    /// The runtime gives this to CNI plugins as `CNI_CONTAINERID`.
    pub id: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// Its network namespace, if the runtime names one.
    pub netns_path: Option<PathBuf>,
    /// The values of [`CONTAINERS`] and [`ENV`].
    containers: Option<String>,
    pub libraries: Option<String>,
}

impl PodSandbox {
    pub fn read(pod: Fields<'_>) -> Self {
        let annotation = |key| pod.entry(6, key).map(|entry| entry.text(2));
        let netns = pod.get(8).entry(5, "network").map(|netns| netns.text(2));

        Self {
            id: name_in(pod, 1),
            name: name_in(pod, 2),
            uid: name_in(pod, 3),
            namespace: name_in(pod, 4),
            netns_path: netns.filter(|path| !path.is_empty()).map(PathBuf::from),
            containers: annotation(CONTAINERS),
            libraries: annotation(ENV),
        }
    }

    /// Whether a container is one of those that the pod's devices are for. Without a list, all are.
    pub fn allows(&self, container: &Container) -> bool {
        let Some(list) = &self.containers else {
            return true;
        };
        list.split(',').any(|name| name.trim() == container.name)
    }

    /// Whether the list has a name that is one slip away from this container's. Nothing else shows that a
    /// list is wrong, since the runtime tells neither of future containers nor which are init containers.
    pub fn may_misspell(&self, container: &Container) -> bool {
        let list = self
            .containers
            .as_deref()
            .unwrap_or_default()
            .to_lowercase();
        let mut names = list.split(',');
        names.any(|name| strsim::osa_distance(name.trim(), &container.name) <= 1)
    }

    /// Names one of its containers in a message.
    pub fn describe(&self, container: &Container) -> String {
        let (namespace, pod) = (&self.namespace, &self.name);
        format!("container {} of pod {namespace}/{pod}", container.name)
    }
}

#[derive(Clone)]
pub(super) struct Container {
    pub id: String,
    pub pod_id: String,
    pub name: String,
    pub has_stopped: bool,
    /// Those of its variables that have a bearing on ours.
    pub variables: BTreeSet<&'static str>,
    /// The reservations' keys in its [`Reservation::MARK`] variables. A pod's author can forge one,
    /// but that only keeps the container from starting.
    pub claims: BTreeSet<String>,
    /// Its files in `/dev/infiniband`, without any block device that a volume has put there.
    pub files: Vec<ListedFile>,
    /// NRI has no field for this, so it is told by `/dev/kmsg`, which comes with all the host's devices.
    pub is_privileged: bool,
    /// Its limit on locked memory, if the runtime says.
    pub memlock: Option<u64>,
}

#[derive(Clone)]
pub(super) struct ListedFile {
    pub path: PathBuf,
    pub major: u64,
    pub minor: u64,
}

impl Container {
    pub fn read(container: Fields<'_>) -> Self {
        let mut variables = BTreeSet::new();
        let mut claims = BTreeSet::new();
        for Fields(assignment) in container.all(8) {
            let mut parts = assignment.splitn(2, |byte| *byte == b'=');
            let (name, value) = (
                parts.next().unwrap_or_default(),
                parts.next().unwrap_or_default(),
            );

            variables.extend(Variables::known_name(name));
            if name.starts_with(Reservation::MARK.as_bytes()) && claims.len() < MAX_CLAIMS {
                claims.insert(PodName::bounded(&String::from_utf8_lossy(value)));
            }
        }

        let devices = container.get(11).all(2);
        let files = devices
            .filter(|device| device.get(1).0.starts_with(b"/dev/infiniband/"))
            .filter(|device| device.get(2).0 != b"b")
            .map(|device| ListedFile {
                path: name_in(device, 1).into(),
                major: device.number(3),
                minor: device.number(4),
            });

        Self {
            id: name_in(container, 1),
            pod_id: name_in(container, 2),
            name: name_in(container, 3),
            has_stopped: container.number(4) == STOPPED,
            variables,
            claims,
            files: files.take(MAX_FILES).collect(),
            is_privileged: container.get(11).entry(2, "/dev/kmsg").is_some(),
            memlock: container.entry(13, MEMLOCK).map(|limit| limit.number(3)),
        }
    }
}

fn name_in(message: Fields<'_>, tag: u32) -> String {
    PodName::bounded(&message.text(tag))
}

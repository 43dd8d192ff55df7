//! Who has a device.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Place;
use crate::error::{Error, Result};
use crate::kernel::namespace::Namespace;
use crate::state::attachment::Attachment;
use crate::state::record::{Record, Role};
use crate::survey::Host;
use crate::survey::claims::Claimant;
use crate::types::bus::BusId;
use crate::types::device::DeviceName;
use crate::types::pod::PodName;

/// What a claimant has in place of a network's name. No CNI network's starts with an underscore.
const CLAIM: &str = "_claim";

/// One attachment of a pod to a device. What the runtime or a Go plugin did not record is `None`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Holder {
    /// The pod's Kubernetes namespace.
    pub namespace: Option<String>,
    /// The pod's name.
    pub pod: Option<String>,
    /// The ID of the pod's sandbox container.
    pub container_id: Option<String>,
    /// The CNI network, or `_attach` after [`Node::attach`](super::Node::attach), or `_claim` if the
    /// pod has only a [reservation](super::Node::reserve).
    pub network: Option<String>,
    /// The interface in the pod.
    pub interface: Option<String>,
    /// Whether the node is in shared mode, so that the device and its counters are not this pod's
    /// alone.
    pub shared: bool,
    /// The inode number of the pod's network namespace, to compare with
    /// [`Owner::netns`](crate::Owner::netns).
    #[serde(skip)]
    pub netns: Option<u64>,
    #[serde(skip)]
    pub(super) netns_path: Option<PathBuf>,
    /// Whether the pod has claimed the device, which no network has moved into it yet.
    #[serde(skip)]
    pub(crate) awaits_move: bool,
}

/// What one of the plugin's records says: which device it gave to whom.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RecordedDevice {
    /// The record's path.
    #[serde(skip)]
    pub record: PathBuf,
    /// The name that the device had on the host.
    pub host_name: DeviceName,
    /// The bus device that it sat on.
    pub bus_id: Option<BusId>,
    /// The attachment that it was given to.
    pub holder: Holder,
}

impl RecordedDevice {
    pub(super) fn of(record: &Record) -> Self {
        Self {
            record: record.path.clone(),
            host_name: record.host_name().clone(),
            bus_id: record.parent.bus().cloned(),
            holder: Holder::of(record),
        }
    }
}

impl Holder {
    pub(super) fn of(record: &Record) -> Self {
        let pod = record.pod();
        let attachment = record.attachment();
        let attachment = attachment.as_ref();

        Self {
            namespace: pod.namespace,
            pod: pod.name,
            container_id: attachment.map(|attachment| attachment.container_id.clone()),
            network: attachment.map(|attachment| attachment.network.clone()),
            interface: attachment.and_then(Attachment::interface).map(Into::into),
            shared: record.role() == Role::Shared,
            awaits_move: false,
            netns: record.identity().map(|identity| identity.netns.inode),
            netns_path: record
                .identity()
                .map(|identity| identity.netns_path.clone()),
        }
    }

    pub(super) fn of_claim(claimant: &Claimant, host: &Host) -> Self {
        // Only a pod that shares a device can have an interface on it while the host has it. And what
        // the host's processes own is not the pod's.
        let shared = host.is_shared();
        let is_its_own = |(_, inode): &(PathBuf, u64)| shared && *inode != host.id.inode;
        let (netns_path, netns) = claimant.netns.clone().filter(is_its_own).unzip();

        Self {
            namespace: claimant.name.namespace.clone(),
            pod: claimant.name.name.clone(),
            container_id: None,
            network: Some(CLAIM.into()),
            interface: None,
            shared,
            awaits_move: !shared && claimant.has_own_network,
            netns,
            netns_path,
        }
    }

    /// A pod whose device somebody has moved without a record.
    pub(super) fn unrecorded(container_id: &str, path: &Path, inode: u64) -> Self {
        Self {
            namespace: None,
            pod: None,
            container_id: Some(container_id.into()),
            network: None,
            interface: None,
            shared: false,
            awaits_move: false,
            netns: Some(inode),
            netns_path: Some(path.into()),
        }
    }

    pub(super) fn is_named(&self, pod: &PodName) -> bool {
        self.pod.is_some() && (&self.namespace, &self.pod) == (&pod.namespace, &pod.name)
    }

    /// Opens the pod's network namespace. Returns `None` if that is unknown, or has left its path.
    pub fn open(&self) -> Result<Option<Namespace>> {
        let (Some(path), Some(inode)) = (self.netns_path.clone(), self.netns) else {
            return Ok(None);
        };
        match (Place::Namespace { path, inode }).open() {
            Err(Error::NoNamespace(_) | Error::NotANamespace(_)) => Ok(None),
            result => result,
        }
    }

    /// Names the holder in a message.
    pub(super) fn describe(&self) -> String {
        let pod = PodName {
            namespace: self.namespace.clone(),
            name: self.pod.clone(),
            uid: None,
        };
        let words = pod.describe(self.container_id.as_deref().unwrap_or("unknown"));

        match &self.network {
            Some(network) => format!("{words} on network {network}"),
            None => words,
        }
    }
}

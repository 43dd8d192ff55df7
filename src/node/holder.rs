//! Who has a device, by the plugin's records.

use serde::Serialize;

use crate::state::record::{Record, Role};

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
    /// The CNI network.
    pub network: Option<String>,
    /// The interface in the pod.
    pub interface: Option<String>,
    /// Whether the node is in shared mode, so that the device and its counters are not this pod's
    /// alone.
    pub shared: bool,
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
            interface: attachment.map(|attachment| attachment.ifname.clone()),
            shared: record.role() == Role::Shared,
        }
    }
}

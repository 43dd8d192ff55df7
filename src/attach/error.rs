//! Why a device cannot be attached.

use std::path::PathBuf;

use crate::error::Error;
use crate::types::bus::{BusId, Parent};
use crate::types::device::DeviceName;

#[derive(Debug, thiserror::Error)]
pub(crate) enum AttachError {
    #[error(transparent)]
    System(#[from] Error),
    #[error("CNI_NETNS {} is the host's own network namespace", .0.display())]
    PodIsHost(PathBuf),
    #[error("runtimeConfig.deviceID {bus} is not the device of interface {ifname}")]
    ForeignDeviceId { bus: BusId, ifname: String },
    #[error("this node has no {0}")]
    UnknownDevice(String),
    #[error("the pod has no interface {0}, and the configuration names no device")]
    NoInterface(String),
    #[error("the pod's interface {0} has no RDMA device behind it")]
    NoDeviceBehind(String),
    #[error("{subject} has several RDMA devices: {}", .devices.join(", "))]
    Ambiguous {
        subject: String,
        devices: Vec<String>,
    },
    #[error(
        "interface {ifname} is only stacked on {lower}, or is a representor on its switch, so RDMA \
         device {device} needs moveParentDevice"
    )]
    Stacked {
        ifname: String,
        lower: String,
        device: DeviceName,
    },
    #[error("moving RDMA device {device} would destroy the pod's IPoIB interface {ifname}")]
    Ipoib { ifname: String, device: DeviceName },
    #[error(
        "moving RDMA device {device} would cut the connections that the host's kernel has on it, \
         in these modules: {}",
        .modules.join(", ")
    )]
    KernelConnections {
        device: DeviceName,
        modules: Vec<String>,
    },
    /// The device is in some other namespace. `holder::Explanation` finds out whose, without the lock.
    #[error("{0} is in another namespace")]
    Elsewhere(WantedDevice),
    /// The name is one that a device in a pod needs back. `holder::Explanation` finds out which pod.
    #[error("the name {name} is the host name of a device that is in a pod")]
    NameReserved { name: DeviceName, parent: Parent },
    #[error("this pod already has an RDMA device named {0}")]
    NameTakenInPod(DeviceName),
    #[error("{device} is held by {holder}")]
    Held { device: String, holder: String },
    /// ADD waits this out.
    #[error("{device} has not come back from {holder}")]
    Returning { device: String, holder: String },
    #[error(
        "{0} is outside this node's reach: the node is itself a network namespace, and the device \
         is neither in it nor in any of its pods"
    )]
    OutsideNode(WantedDevice),
    #[error("the name {name} is {reason}")]
    NameClash { name: String, reason: String },
    #[error("the record {} is in use by {holder} for RDMA device {device}", .path.display())]
    RecordInUse {
        path: PathBuf,
        holder: String,
        device: DeviceName,
    },
    #[error("rdmaQoS.tos cannot be set, because the RDMA connection manager does not know {0}")]
    NoConnectionManager(DeviceName),
    #[error("{0} is not in the pod")]
    NotInPod(String),
}

/// Why an ADD failed, and on which device.
#[derive(Debug)]
pub(crate) struct AttachFailure {
    pub error: AttachError,
    pub device: WantedDevice,
}

/// As much as is known of a device that is out of sight, or that has not been chosen yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct WantedDevice {
    pub parent: Parent,
    /// Its current name, or its name on the host.
    pub name: Option<DeviceName>,
}

impl std::fmt::Display for WantedDevice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.name, &self.parent) {
            (Some(name), _) => write!(f, "RDMA device {name}"),
            (None, Parent::Bus(bus)) => write!(f, "the RDMA device of {bus}"),
            (None, Parent::Software) => write!(f, "the RDMA device"),
        }
    }
}

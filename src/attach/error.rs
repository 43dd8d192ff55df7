//! Why a device cannot be attached.

use std::path::PathBuf;

use crate::error::{Error, Refusal};
use crate::state::record::Record;
use crate::types::bus::{BusId, Parent};
use crate::types::device::DeviceName;

#[derive(Debug, thiserror::Error)]
pub(crate) enum AttachError {
    #[error(transparent)]
    System(#[from] Error),
    #[error("{} is the host's own network namespace", .0.display())]
    PodIsHost(PathBuf),
    #[error("the pod asks for {bus}, but has no interface {ifname} on that device")]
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
         device {device} is not the pod's alone"
    )]
    Stacked {
        ifname: String,
        lower: String,
        device: DeviceName,
    },
    #[error("moving RDMA device {device} would destroy the pod's IPoIB interface {ifname}")]
    Ipoib { ifname: String, device: DeviceName },
    #[error("moving RDMA device {device} would cut off its users: {users}")]
    UsedByHost { device: DeviceName, users: String },
    #[error(
        "the kernel module {module} uses RDMA device {device}, and would hold its move for ever"
    )]
    MoveWouldHang {
        device: DeviceName,
        module: &'static str,
    },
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
    #[error(
        "{0} has left this node: the node is itself a network namespace, and the kernel returns a \
         dead pod's device to the machine's own"
    )]
    LeftNode(WantedDevice),
    #[error("the name {name} is {reason}")]
    NameClash { name: String, reason: String },
    #[error("the record {} is in use by {holder} for RDMA device {device}", .path.display())]
    RecordInUse {
        path: PathBuf,
        holder: String,
        device: DeviceName,
    },
    #[error(
        "the type of service cannot be set, because the RDMA connection manager does not know {0}"
    )]
    NoConnectionManager(DeviceName),
    #[error("the RDMA device of interface {ifname} has no GID for {}", .addresses.join(", "))]
    NoGid {
        ifname: String,
        addresses: Vec<String>,
    },
    #[error("{0} is not in the pod")]
    NotInPod(String),
}

/// Sorts an error into the kinds that the library's callers see, each of which has one CNI code.
impl From<AttachError> for Error {
    fn from(error: AttachError) -> Self {
        use AttachError::*;
        let message = error.to_string();

        let reason = match error {
            System(error) => return error,
            Held { device, holder } => return Self::Held { device, holder },
            Returning { device, holder } => return Self::NotBack { device, holder },
            ForeignDeviceId { .. } => return Self::Refused(message),
            UnknownDevice(_) | NoInterface(_) | NoDeviceBehind(_) => Refusal::NoDevice,
            PodIsHost(_) => Refusal::HostNamespace,
            Ambiguous { .. } => Refusal::Ambiguous,
            Stacked { .. } => Refusal::Stacked,
            Ipoib { .. } => Refusal::WouldDestroyInterface,
            UsedByHost { .. } => Refusal::UsedByHost,
            MoveWouldHang { .. } => Refusal::WouldHang,
            NameClash { .. } | NameTakenInPod(_) => Refusal::NameTaken,
            OutsideNode(_) | LeftNode(_) => Refusal::OutsideNode,
            RecordInUse { .. } => Refusal::RecordInUse,
            NoConnectionManager(_) => Refusal::NoConnectionManager,
            NoGid { .. } => Refusal::Unhealthy,
            NotInPod(_) => Refusal::NotInPod,
        };
        Self::CannotAttach { reason, message }
    }
}

/// Why one try of ADD has not attached the device.
#[derive(Debug)]
pub(super) enum NotDone {
    /// Other parents' stale records have to be released first.
    Behind(Leftovers),
    /// Somebody has the device or the name. Who that is decides whether ADD waits or fails.
    Blocked(Obstacle),
    Failed(AttachError),
}

/// Stale records of other parents. No call holds two locks, so ADD releases them between two tries.
#[derive(Debug)]
pub(super) enum Leftovers {
    On(Parent),
    /// Those of the device that has this name, and of the one that had it on the host.
    WithName(DeviceName),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Obstacle {
    /// The device is in some other namespace.
    Elsewhere(WantedDevice),
    /// The name is the one that this device, which is in a pod, needs back.
    NameReserved(WantedDevice),
    NameTaken(DeviceName),
    /// No device is seen behind this interface, but one may be out of sight.
    NoDeviceBehind(String),
}

impl From<Obstacle> for NotDone {
    fn from(obstacle: Obstacle) -> Self {
        Self::Blocked(obstacle)
    }
}

impl<E: Into<AttachError>> From<E> for NotDone {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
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

impl WantedDevice {
    pub fn of(record: &Record) -> Self {
        Self {
            parent: record.parent.clone(),
            name: Some(record.host_name().clone()),
        }
    }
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

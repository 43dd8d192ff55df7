//! Why a call failed, under which code, and what to do about it. docs/errors.md lists them all.

use std::path::PathBuf;

use super::config::ConfigError;
use crate::error::Error;
use crate::types::bus::BusId;
use crate::types::device::DeviceName;

#[derive(Debug, thiserror::Error)]
pub(super) enum CniError {
    #[error(transparent)]
    Input(#[from] ConfigError),
    #[error(transparent)]
    System(#[from] Error),
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Whatever makes STATUS say no.
    #[error(transparent)]
    NotReady(Error),
}

/// The request is sound, but the node or the pod does not allow it.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("CNI_NETNS {} is the host's own network namespace", .0.display())]
    OwnNamespace(PathBuf),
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
        "interface {ifname} is only stacked on {lower}, whose RDMA device {device} needs moveParentDevice"
    )]
    Stacked {
        ifname: String,
        lower: String,
        device: DeviceName,
    },
    #[error("moving RDMA device {device} would destroy the pod's IPoIB interface {ifname}")]
    Ipoib { ifname: String, device: DeviceName },
    #[error("{device} is held by {holder}")]
    Held { device: String, holder: String },
    #[error("{device} has not come back from {holder}")]
    Away { device: String, holder: String },
    #[error("the name {name} is {reason}")]
    NameClash { name: DeviceName, reason: String },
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

const NAME_REMEDY: &str = "Device names are unique on a node. Put {container} or {ifname} in rdmaDeviceName, \
                           as in \"rdma_{container}_{ifname}\".";

impl CniError {
    /// The CNI error code and the remedy.
    pub fn explain(&self) -> (i32, &'static str) {
        match self {
            Self::Input(ConfigError::Version(_)) => (
                1,
                "Set cniVersion to 0.1.0, 0.2.0, 0.3.0, 0.3.1, 0.4.0, 1.0.0 or 1.1.0.",
            ),
            Self::Input(ConfigError::Variable { .. }) => {
                (4, "The runtime sets this variable; correct its call.")
            }
            Self::Input(ConfigError::Undecodable(_)) => {
                (6, "Send the plugin's configuration as one JSON object.")
            }
            Self::Input(ConfigError::Key { .. }) => {
                (7, "Correct that key in the network's configuration.")
            }
            Self::System(error) => explain_system(error),
            Self::Refused(refusal) => refusal.explain(),
            Self::NotReady(error) => (50, explain_system(error).1),
        }
    }
}

fn explain_system(error: &Error) -> (i32, &'static str) {
    match error {
        Error::NoNamespace(_) | Error::NotANamespace(_) => (
            8,
            "CNI_NETNS must be the network namespace of a running pod, such as /run/netns/NAME.",
        ),
        Error::Busy(_) => (
            11,
            "Try again. If it lasts, find the stuck holder with lslocks.",
        ),
        Error::NoSubsystem => (
            100,
            "Load the adapter's RDMA driver, with `options ib_core netns_mode=0` in /etc/modprobe.d.",
        ),
        Error::SharedMode => (
            101,
            "Put `options ib_core netns_mode=0` in /etc/modprobe.d, rebuild the initramfs and reboot; \
             or set \"onSharedMode\": \"pass\" to let pods share devices.",
        ),
        Error::Immovable(_) => (
            102,
            "Drivers such as efa, qedr, cxgb4, hfi1, rxe and siw cannot isolate a device. \
             Run the node in shared mode, with \"onSharedMode\": \"pass\".",
        ),
        Error::NameTaken(_) => (108, NAME_REMEDY),
        Error::Netlink { .. } => (
            111,
            "Run the plugin as root, and see the kernel's log for the driver's reason.",
        ),
        _ => (
            5,
            "Run the plugin as root, and see that the file system is writable and has room.",
        ),
    }
}

impl Refusal {
    fn explain(&self) -> (i32, &'static str) {
        match self {
            Self::ForeignDeviceId { .. } => (
                7,
                "Remove the deviceID from the pod's annotation, or set it in the network.",
            ),
            Self::OwnNamespace(_) => (
                8,
                "Give the pod a namespace of its own: a hostNetwork pod already has the devices.",
            ),
            Self::Away { .. } => (
                11,
                "Try again. If it lasts, a process or descriptor keeps a dead pod's namespace alive: run rdmactl doctor.",
            ),
            Self::UnknownDevice(_) => (
                103,
                "Compare with rdmactl list, and see that the RDMA driver is bound to the device.",
            ),
            Self::NoInterface(_) | Self::NoDeviceBehind(_) => (
                103,
                "Chain rdma after the plugin that gives the pod an RDMA-capable interface, or set deviceID or rdmaDevice.",
            ),
            Self::Ambiguous { .. } => (104, "Choose one with rdmaDevice."),
            Self::Stacked { .. } => (
                105,
                "Set \"moveParentDevice\": true if the host and all other pods may lose the device.",
            ),
            Self::Ipoib { .. } => (
                106,
                "Put rdma first in the chain, with deviceID or rdmaDevice; or let ib-sriov move the device, with rdmaIsolation.",
            ),
            Self::Held { .. } => (
                107,
                "One device serves one pod. Delete that pod, or give this one another device.",
            ),
            Self::RecordInUse { .. } => (107, "Run DEL for that attachment first."),
            Self::NameClash { .. } => (108, NAME_REMEDY),
            Self::NotInPod(_) => (109, "Find it with rdmactl list, and re-create the pod."),
            Self::NoConnectionManager(_) => (110, "Run modprobe rdma_cm, or remove rdmaQoS.tos."),
        }
    }
}

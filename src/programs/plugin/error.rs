//! The code and the remedy of each way in which a call can fail. docs/errors.md lists them all.

use super::config::ConfigError;
use crate::attach::AttachError;
use crate::error::{Error, Refusal};
use crate::kernel::sysfs::Sysfs;

/// A call's failure, as its caller is told.
#[derive(Debug)]
pub(super) struct CniError {
    pub code: i32,
    pub message: String,
    pub remedy: &'static str,
}

impl CniError {
    pub fn nri_plugin_away() -> Self {
        Self {
            code: code_of_refusal(Refusal::NoNriPlugin),
            message:
                "this node's NRI plugin rdma-cni is not connected to the container runtime, so \
                      the pod's containers would start without their RDMA device files"
                    .into(),
            remedy: "Try again. If it lasts, read the log of the node's rdma-nri pod. If the node is \
                     no longer to run that, remove it and delete /var/lib/cni/rdma-nri/mark.",
        }
    }

    /// Whatever makes STATUS say no.
    pub fn not_ready(error: Error) -> Self {
        Self {
            code: 50,
            ..error.into()
        }
    }
}

impl From<Error> for CniError {
    fn from(error: Error) -> Self {
        AttachError::System(error).into()
    }
}

impl From<AttachError> for CniError {
    fn from(error: AttachError) -> Self {
        let (message, remedy) = (error.to_string(), remedy_for_attach(&error));
        let code = match error {
            AttachError::System(error) => code_of_system(&error),
            refusal => code_of(&refusal.into()),
        };
        Self {
            code,
            message,
            remedy,
        }
    }
}

impl From<ConfigError> for CniError {
    fn from(error: ConfigError) -> Self {
        let (code, remedy) = match error {
            ConfigError::Version(_) => (
                1,
                "Set cniVersion to 0.1.0, 0.2.0, 0.3.0, 0.3.1, 0.4.0, 1.0.0 or 1.1.0.",
            ),
            ConfigError::Variable { .. } => {
                (4, "The runtime sets this variable; correct its call.")
            }
            ConfigError::Undecodable(_) => {
                (6, "Send the plugin's configuration as one JSON object.")
            }
            ConfigError::Key { .. } => (7, "Correct that key in the network's configuration."),
        };
        Self {
            code,
            message: error.to_string(),
            remedy,
        }
    }
}

const NAME_REMEDY: &str = "On this kernel a device's name must be unique on the whole node. Leave \
                           rdmaDeviceName out, or put {hash} in it, as in \"mlx5_{hash}\".";

/// The one table of codes, for the plugin's errors and for those of `Node::attach` and `Node::detach`.
pub fn code_of(error: &Error) -> i32 {
    match error {
        Error::CannotAttach { reason, .. } => code_of_refusal(*reason),
        Error::Invalid { .. } | Error::Refused(_) => 7,
        Error::NoNamespace(_) | Error::NotANamespace(_) | Error::NotHost => 8,
        Error::Busy(_) | Error::NotBack { .. } => 11,
        Error::NoSubsystem => 100,
        Error::SharedMode => 101,
        Error::Immovable(_) => 102,
        Error::NoDevice(_) => 103,
        Error::Held { .. } => 107,
        Error::NameTaken(_) => 108,
        Error::Netlink { .. } => 111,
        Error::HasSubDevice { .. } => 112,
        _ => 5,
    }
}

/// In the middle of a call, a value that is invalid or a device that is missing is the kernel's doing.
/// The network's configuration is not to blame.
fn code_of_system(error: &Error) -> i32 {
    match error {
        Error::Invalid { .. } | Error::Refused(_) | Error::NoDevice(_) => 5,
        _ => code_of(error),
    }
}

fn code_of_refusal(reason: Refusal) -> i32 {
    match reason {
        Refusal::HostNamespace => 8,
        Refusal::Unhealthy | Refusal::NoNriPlugin => 11,
        Refusal::NoDevice => 103,
        Refusal::Ambiguous => 104,
        Refusal::Stacked => 105,
        Refusal::WouldDestroyInterface => 106,
        Refusal::RecordInUse => 107,
        Refusal::NameTaken => 108,
        Refusal::NotInPod => 109,
        Refusal::NoConnectionManager => 110,
        Refusal::UsedByHost | Refusal::WouldHang => 113,
        Refusal::OutsideNode => 114,
    }
}

fn remedy_for_attach(error: &AttachError) -> &'static str {
    match error {
        AttachError::System(error) => remedy_for_system(error),
        AttachError::ForeignDeviceId { .. } => {
            "That is runtimeConfig.deviceID. Remove the deviceID from the pod's annotation, or set it in \
             the network."
        }
        AttachError::PodIsHost(_) => {
            "CNI_NETNS must be a namespace of the pod's own: a hostNetwork pod already has the devices."
        }
        AttachError::Returning { .. } => {
            "Try again. If it lasts, a process or descriptor keeps a dead pod's namespace alive: \
             rdmactl doctor names it."
        }
        AttachError::NoGid { .. } => {
            "Try again. If it lasts, the kernel's log gives the driver's reason after \"unable to add \
             gid\". Error -28 means that the port's GID table is full: give the port fewer addresses."
        }
        AttachError::UnknownDevice(_) => {
            "Compare with rdmactl list, and see that the RDMA driver is bound to the device."
        }
        AttachError::NoInterface(_) | AttachError::NoDeviceBehind(_) => {
            "Chain rdma after the plugin that gives the pod an RDMA-capable interface, or set \
             pciBusID."
        }
        AttachError::Ambiguous { .. } => "Choose one with rdmaDevice.",
        AttachError::Stacked { .. } => {
            "Set \"moveParentDevice\": true if the host and all other pods may lose the device."
        }
        AttachError::Ipoib { .. } => {
            "Put rdma first in the chain, with pciBusID unless multus gives it a deviceID. If \
             ib-sriov sets the VF's GUID, that cannot work: rdmactl validate says what does."
        }
        AttachError::UsedByHost { .. } => {
            "Give the pod another device, such as a VF, or stop those users if they can be \
             stopped. Set \"evictHostUsers\": true only if they may lose the device."
        }
        AttachError::MoveWouldHang { .. } => {
            "Give the pod another device, such as a VF, or take this one out of the file system's \
             configuration. No key overrides this."
        }
        AttachError::OutsideNode(_) | AttachError::LeftNode(_) => {
            "On the machine that runs this node, move the device into the node's namespace, with \
             `rdma dev set DEVICE netns NODE` or rdmactl attach."
        }
        AttachError::Held { .. } => {
            "One device serves one pod. Delete that pod, or give this one another device."
        }
        AttachError::RecordInUse { .. } => "Run DEL for that attachment first.",
        AttachError::NameClash { .. } => NAME_REMEDY,
        AttachError::NameTakenInPod(_) => {
            "Each of a pod's devices needs its own name. Leave rdmaDeviceName out, or put {ifname} in it."
        }
        AttachError::NotInPod(_) => "Find it with rdmactl list, and re-create the pod.",
        AttachError::NoConnectionManager(_) => {
            "Run modprobe rdma_cm, or remove rdmaQoS.tos. Where rdma_cm is built in, the kernel \
             also needs CONFIG_INFINIBAND_ADDR_TRANS_CONFIGFS."
        }
    }
}

fn remedy_for_system(error: &Error) -> &'static str {
    match error {
        Error::NoNamespace(_) | Error::NotANamespace(_) => {
            "CNI_NETNS must be the network namespace of a running pod, such as /run/netns/NAME."
        }
        Error::NotHost => "Call the plugin from the namespace that the runtime runs in.",
        Error::Busy(_) => "Try again. If it lasts, rdmactl doctor names the call that is stuck.",
        Error::NoSubsystem => {
            "Load the adapter's RDMA driver, with `options ib_core netns_mode=0` in \
             /etc/modprobe.d/ib_core.conf."
        }
        Error::SharedMode if is_built_in() => {
            "ib_core is built into this kernel, so put `ib_core.netns_mode=0` on the kernel's \
             command line and reboot; or set \"onSharedMode\": \"pass\" to let pods share devices."
        }
        Error::SharedMode => {
            "Put `options ib_core netns_mode=0` in /etc/modprobe.d/ib_core.conf, rebuild the \
             initramfs and reboot; or set \"onSharedMode\": \"pass\" to let pods share devices."
        }
        Error::Immovable(_) => {
            "Drivers such as efa, qedr, cxgb4, hfi1 and siw cannot isolate a device, and on older \
             kernels only mlx4, mlx5 and hns can. Use a later kernel, or run the node in shared \
             mode with \"onSharedMode\": \"pass\"."
        }
        Error::HasSubDevice { .. } => {
            "Delete the sub-device with `rdma dev delete NAME`, in its namespace, if the host \
             does not need it to manage the fabric; or give the pod a VF instead."
        }
        Error::NameTaken(_) => NAME_REMEDY,
        Error::Netlink { .. } => {
            "Run the plugin as root, and see the kernel's log for the driver's reason."
        }
        _ => "Run the plugin as root, and see that the file system is writable and has room.",
    }
}

/// If sysfs cannot be read, the remedy for a module is the likelier one.
fn is_built_in() -> bool {
    let answer = Sysfs::open("/sys").and_then(|sysfs| sysfs.is_built_in());
    answer.unwrap_or(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_that_vanishes_during_a_call_is_not_the_networks_fault() {
        let error = CniError::from(Error::NoDevice("mlx5_0".into()));
        assert_eq!(error.code, 5);
    }
}

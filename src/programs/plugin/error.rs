//! The code and the remedy of each way in which a call can fail. docs/errors.md lists them all.

use super::config::ConfigError;
use crate::attach::AttachError;
use crate::error::{Error, Refusal};
use crate::kernel::sysfs::Sysfs;

#[derive(Debug, thiserror::Error)]
pub(super) enum CniError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Attach(#[from] AttachError),
    #[error(
        "this node's NRI plugin rdma-cni is not connected to the container runtime, so the pod's \
         containers would start without their RDMA device files"
    )]
    NriPluginAway,
    /// Whatever makes STATUS say no.
    #[error(transparent)]
    NotReady(Error),
    /// All that went wrong in a GC. The first error gives the code.
    #[error("{first}{}", list_further(others))]
    Several { first: Error, others: Vec<Error> },
}

fn list_further(errors: &[Error]) -> String {
    errors.iter().map(|error| format!("; {error}")).collect()
}

impl From<Error> for CniError {
    fn from(error: Error) -> Self {
        Self::Attach(error.into())
    }
}

/// A CNI error code, and what to do about the error.
pub(super) type Explanation = (i32, &'static str);

const NAME_REMEDY: &str = "On this kernel a device's name must be unique on the whole node. Leave \
                           rdmaDeviceName out, or put {hash} in it, as in \"mlx5_{hash}\".";

impl CniError {
    pub fn explain(&self) -> Explanation {
        match self {
            Self::Config(error) => explain_config(error),
            Self::Attach(error) => explain_attach(error),
            Self::NriPluginAway => (
                11,
                "Try again. If it lasts, read the log of the node's rdma-nri pod. If the node is no \
                 longer to run that, remove it and delete /var/lib/cni/rdma-nri/mark.",
            ),
            Self::Several { first, .. } => explain_system(first),
            Self::NotReady(error) => {
                let (_, remedy) = explain_system(error);
                (50, remedy)
            }
        }
    }
}

fn explain_config(error: &ConfigError) -> Explanation {
    match error {
        ConfigError::Version(_) => (
            1,
            "Set cniVersion to 0.1.0, 0.2.0, 0.3.0, 0.3.1, 0.4.0, 1.0.0 or 1.1.0.",
        ),
        ConfigError::Variable { .. } => (4, "The runtime sets this variable; correct its call."),
        ConfigError::Undecodable(_) => (6, "Send the plugin's configuration as one JSON object."),
        ConfigError::Key { .. } => (7, "Correct that key in the network's configuration."),
    }
}

fn explain_attach(error: &AttachError) -> Explanation {
    match error {
        AttachError::System(error) => explain_system(error),
        AttachError::ForeignDeviceId { .. } => (
            7,
            "That is runtimeConfig.deviceID. Remove the deviceID from the pod's annotation, or set it in \
             the network.",
        ),
        AttachError::PodIsHost(_) => (
            8,
            "CNI_NETNS must be a namespace of the pod's own: a hostNetwork pod already has the devices.",
        ),
        AttachError::Returning { .. } => (
            11,
            "Try again. If it lasts, a process or descriptor keeps a dead pod's namespace alive: \
             rdmactl doctor names it.",
        ),
        AttachError::NoGid { .. } => (
            11,
            "Try again. If it lasts, the kernel's log gives the driver's reason after \"unable to add \
             gid\". Error -28 means that the port's GID table is full: give the port fewer addresses.",
        ),
        AttachError::UnknownDevice(_) => (
            103,
            "Compare with rdmactl list, and see that the RDMA driver is bound to the device.",
        ),
        AttachError::NoInterface(_) | AttachError::NoDeviceBehind(_) => (
            103,
            "Chain rdma after the plugin that gives the pod an RDMA-capable interface, or set \
             pciBusID.",
        ),
        AttachError::Ambiguous { .. } => (104, "Choose one with rdmaDevice."),
        AttachError::Stacked { .. } => (
            105,
            "Set \"moveParentDevice\": true if the host and all other pods may lose the device.",
        ),
        AttachError::Ipoib { .. } => (
            106,
            "Put rdma first in the chain, with pciBusID unless multus gives it a deviceID. If \
             ib-sriov sets the VF's GUID, that cannot work: rdmactl validate says what does.",
        ),
        AttachError::UsedByHost { .. } => (
            113,
            "Give the pod another device, such as a VF, or stop those users if they can be \
             stopped. Set \"evictHostUsers\": true only if they may lose the device.",
        ),
        AttachError::MoveWouldHang { .. } => (
            113,
            "Give the pod another device, such as a VF, or take this one out of the file system's \
             configuration. No key overrides this.",
        ),
        AttachError::OutsideNode(_) | AttachError::LeftNode(_) => (
            114,
            "On the machine that runs this node, move the device into the node's namespace, with \
             `rdma dev set DEVICE netns NODE` or rdmactl attach.",
        ),
        AttachError::Held { .. } => (
            107,
            "One device serves one pod. Delete that pod, or give this one another device.",
        ),
        AttachError::RecordInUse { .. } => (107, "Run DEL for that attachment first."),
        AttachError::NameClash { .. } => (108, NAME_REMEDY),
        AttachError::NameTakenInPod(_) => (
            108,
            "Each of a pod's devices needs its own name. Leave rdmaDeviceName out, or put {ifname} in it.",
        ),
        AttachError::NotInPod(_) => (109, "Find it with rdmactl list, and re-create the pod."),
        AttachError::NoConnectionManager(_) => (
            110,
            "Run modprobe rdma_cm, or remove rdmaQoS.tos. Where rdma_cm is built in, the kernel \
             also needs CONFIG_INFINIBAND_ADDR_TRANS_CONFIGFS.",
        ),
    }
}

/// The code that the plugin would have given for an error of `Node::attach` or `Node::detach`.
pub fn code_of(error: &Error) -> i32 {
    match error {
        Error::CannotAttach { reason, .. } => match reason {
            Refusal::HostNamespace => 8,
            Refusal::Ambiguous => 104,
            Refusal::WouldDestroyInterface => 106,
            Refusal::NameTaken => 108,
            Refusal::NoConnectionManager => 110,
            Refusal::UsedByHost | Refusal::WouldHang => 113,
            Refusal::OutsideNode => 114,
            Refusal::Unhealthy | Refusal::NoNriPlugin => 11,
        },
        Error::Invalid { .. } | Error::Refused(_) => 7,
        Error::NotBack { .. } => 11,
        Error::NoDevice(_) => 103,
        Error::Held { .. } => 107,
        _ => explain_system(error).0,
    }
}

/// If sysfs cannot be read, the remedy for a module is the likelier one.
fn is_built_in() -> bool {
    let answer = Sysfs::open("/sys").and_then(|sysfs| sysfs.is_built_in());
    answer.unwrap_or(false)
}

fn explain_system(error: &Error) -> Explanation {
    match error {
        Error::NoNamespace(_) | Error::NotANamespace(_) => (
            8,
            "CNI_NETNS must be the network namespace of a running pod, such as /run/netns/NAME.",
        ),
        Error::NotHost => (
            8,
            "Call the plugin from the namespace that the runtime runs in.",
        ),
        Error::Busy(_) => (
            11,
            "Try again. If it lasts, rdmactl doctor names the call that is stuck.",
        ),
        Error::NoSubsystem => (
            100,
            "Load the adapter's RDMA driver, with `options ib_core netns_mode=0` in \
             /etc/modprobe.d/ib_core.conf.",
        ),
        Error::SharedMode if is_built_in() => (
            101,
            "ib_core is built into this kernel, so put `ib_core.netns_mode=0` on the kernel's \
             command line and reboot; or set \"onSharedMode\": \"pass\" to let pods share devices.",
        ),
        Error::SharedMode => (
            101,
            "Put `options ib_core netns_mode=0` in /etc/modprobe.d/ib_core.conf, rebuild the \
             initramfs and reboot; or set \"onSharedMode\": \"pass\" to let pods share devices.",
        ),
        Error::Immovable(_) => (
            102,
            "Drivers such as efa, qedr, cxgb4, hfi1 and siw cannot isolate a device, and on older \
             kernels only mlx4, mlx5 and hns can. Use a later kernel, or run the node in shared \
             mode with \"onSharedMode\": \"pass\".",
        ),
        Error::HasSubDevice { .. } => (
            112,
            "Delete the sub-device with `rdma dev delete NAME`, in its namespace, if the host \
             does not need it to manage the fabric; or give the pod a VF instead.",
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

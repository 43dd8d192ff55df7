//! The library's error type.

use std::io;
use std::path::PathBuf;

/// A result whose error is this library's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and on what. The message is complete: it includes any cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A value breaks the rule for its kind.
    #[error("{value:?} is not a valid {what}: it must be {rule}")]
    Invalid {
        /// The kind of value, such as "device name".
        what: &'static str,
        /// The value, cut short if it was long.
        value: String,
        /// What a valid one looks like.
        rule: &'static str,
    },
    /// A file operation failed.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// The operation, such as "read".
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// The kernel refused a netlink request, or its answer could not be decoded.
    #[error("cannot {request} over netlink: {cause}")]
    Netlink {
        /// What was asked for.
        request: String,
        /// The kernel's error number, or [`io::ErrorKind::InvalidData`].
        cause: io::Error,
    },
    /// The `ib_core` module is not loaded.
    #[error("this kernel has no RDMA subsystem loaded")]
    NoSubsystem,
    /// Devices cannot move, because every namespace shares them.
    #[error("the RDMA subsystem is in shared mode, so devices cannot move")]
    SharedMode,
    /// The device's driver does not support moves.
    #[error("the driver of RDMA device {0} cannot move it between namespaces")]
    Immovable(String),
    /// The device has an SMI sub-device, so a move would never end.
    #[error(
        "RDMA device {device} cannot move, because the kernel would wait for ever for its \
         sub-device {}",
        sub_device.as_deref().unwrap_or("in another namespace")
    )]
    #[non_exhaustive]
    HasSubDevice {
        /// The device's name.
        device: String,
        /// The sub-device's name, unless that is in neither of the move's namespaces.
        sub_device: Option<String>,
    },
    /// Another device has the name.
    #[error("another RDMA device is already named {0}")]
    NameTaken(String),
    /// Devices in different namespaces have the name, as Linux 7.3 allows, and the interface that
    /// was to be read cannot tell them apart.
    #[error("several RDMA devices on this node are named {0}, so the name does not say which one")]
    SharedName(String),
    /// The namespace has no such RDMA device.
    #[error("there is no RDMA device {0} here")]
    NoDevice(String),
    /// A device that a running pod was given has been removed, re-created or taken from it.
    #[error("the pod has lost its RDMA device {0}, so it has to be re-created")]
    Lost(String),
    /// The namespace has no such network interface.
    #[error("there is no network interface {0:?} here")]
    NoInterface(String),
    /// Nothing is at the namespace's path, or the namespace that was there has ended.
    #[error("the network namespace {} does not exist", .0.display())]
    NoNamespace(PathBuf),
    /// Something other than a network namespace is at the path.
    #[error("{} is not a network namespace", .0.display())]
    NotANamespace(PathBuf),
    /// No running container's ID starts with the prefix.
    #[error("no running container has an ID that starts with {0:?}")]
    NoContainer(String),
    /// No running pod is known by the name.
    #[error("no running pod on this node is known as {0:?}")]
    NoPod(String),
    /// Several running pods have the name; these are those pods, in words.
    #[error("several pods have that name: {}", .0.join(", "))]
    AmbiguousPod(Vec<String>),
    /// Several containers' IDs start with the prefix; these are the IDs.
    #[error("several containers match: {}", .0.join(", "))]
    AmbiguousContainer(Vec<String>),
    /// Another process has one of the plugin's locks, and makes no progress.
    #[error("another process holds the lock {}", .0.display())]
    Busy(PathBuf),
    /// The caller is inside a pod, or in some other namespace from which it cannot judge the
    /// plugin's records.
    #[error(
        "this is not the host's network namespace, and only the host can tell which pods are gone"
    )]
    NotHost,
    /// The device moved each time that it was being read.
    #[error("RDMA device {0} kept moving while it was being read")]
    KeptMoving(String),
    /// Somebody else has the device, and is still running.
    #[error("{device} is held by {holder}")]
    #[non_exhaustive]
    Held {
        /// The device, in words.
        device: String,
        /// The pod or the namespace that has it, in words.
        holder: String,
    },
    /// The device is in a namespace that is ending, or that nothing leads to. Try again later.
    #[error("{device} has not come back from {holder}")]
    #[non_exhaustive]
    NotBack {
        /// The device, in words.
        device: String,
        /// The pod or the namespace that had it, in words.
        holder: String,
    },
    /// A device cannot be attached as asked. Nothing was changed.
    #[error("{message}")]
    #[non_exhaustive]
    CannotAttach {
        /// The kind of obstacle.
        reason: Refusal,
        /// The obstacle in words.
        message: String,
    },
    /// The caller's deadline has passed. Nothing was changed.
    #[error("the devices could not be read in time")]
    DeadlinePassed,
    /// Any other request is refused, for the reason given. Nothing was changed.
    #[error("{0}")]
    Refused(String),
}

/// Why a device cannot be attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// The namespace is the host's own.
    HostNamespace,
    /// The bus device has several RDMA devices.
    Ambiguous,
    /// The name that the device was to get is taken.
    NameTaken,
    /// The move would cut off the device's users on the host. `force` overrides this.
    UsedByHost,
    /// A kernel module would hold the move for ever.
    WouldHang,
    /// The move would destroy an IPoIB interface of the namespace.
    WouldDestroyInterface,
    /// A type of service was asked for, and the `rdma_cm` module is not loaded.
    NoConnectionManager,
    /// The node is itself a namespace, and the device is outside it.
    OutsideNode,
    /// The device has no link, no node GUID, no `uverbsN`, or no GID for one of the pod's addresses.
    Unhealthy,
    /// The NRI plugin is not connected, so containers would not get the device's files.
    NoNriPlugin,
    /// The configuration and the pod's interface lead to no device.
    NoDevice,
    /// The pod's interface is only stacked on the device's, so the device is not the pod's alone.
    Stacked,
    /// The attachment's record is still in use for another device.
    RecordInUse,
    /// The device should be in the pod already, and is not.
    NotInPod,
}

impl Error {
    pub(crate) fn invalid(what: &'static str, value: &str, rule: &'static str) -> Self {
        let value = value.chars().take(100).collect();
        Self::Invalid { what, value, rule }
    }

    pub(crate) fn io(
        action: &'static str,
        path: impl Into<PathBuf>,
        cause: impl Into<io::Error>,
    ) -> Self {
        Self::Io {
            action,
            path: path.into(),
            cause: cause.into(),
        }
    }

    pub(crate) fn netlink(request: impl ToString, cause: io::Error) -> Self {
        Self::Netlink {
            request: request.to_string(),
            cause,
        }
    }

    /// The system's error, if this error has one.
    pub fn io_error(&self) -> Option<&io::Error> {
        match self {
            Self::Io { cause, .. } | Self::Netlink { cause, .. } => Some(cause),
            _ => None,
        }
    }

    pub(crate) fn is(&self, errno: nix::errno::Errno) -> bool {
        self.io_error().and_then(io::Error::raw_os_error) == Some(errno as i32)
    }
}

/// Turns one expected error number into `None`, and leaves every other error an error.
pub(crate) trait Unless<T> {
    fn unless(self, errno: nix::errno::Errno) -> Result<Option<T>>;
}

impl<T> Unless<T> for Result<T> {
    fn unless(self, errno: nix::errno::Errno) -> Result<Option<T>> {
        match self {
            Err(error) if error.is(errno) => Ok(None),
            other => other.map(Some),
        }
    }
}

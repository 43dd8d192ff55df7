//! Why a command failed.

use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use nix::unistd::geteuid;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}{hint}", hint = hint(.0))]
    Library(#[from] crate::Error),
    #[error("{0} needs the running kernel, so it does not work with --sysfs")]
    NeedsKernel(&'static str),
    #[error("{0}")]
    Usage(&'static str),
    #[error("{0} has no RDMA device behind it")]
    Unmapped(String),
    #[error("no interface in this namespace has an RDMA device behind it")]
    NoneMapped,
    #[error(
        "this namespace has no RDMA device that a job could use; on the host, rdmactl list shows who has which"
    )]
    NoRails,
    #[error("that pod has no RDMA device {0}; see rdmactl list")]
    NotInPod(String),
    #[error("cannot run {}: {cause}", program.display())]
    Exec { program: OsString, cause: io::Error },
    #[error("{0} is in a namespace that is out of reach{hint}", hint = root_or_doctor())]
    OutOfReach(crate::DeviceName),
    #[error("{0} is in a pod, whose devices the host's sysfs does not show")]
    NotInTree(crate::DeviceName),
    #[error(
        "several devices fit: {}; choose one by its name or its bus ID, or its pod with \
         --pod, --container or --netns",
        .0.join(", ")
    )]
    SeveralDevices(Vec<String>),
    #[error("{0} manages NVSwitches, and reading its counters would fill the kernel's log")]
    NvSwitchCounters(crate::DeviceName),
    #[error("{0}")]
    Verify(String),
    #[error("{0} needs the node's own files, so run it on the node or with kubectl debug node")]
    NeedsNode(&'static str),
    #[error(transparent)]
    Helper(io::Error),
    #[error("{0} of the checks failed")]
    Unhealthy(usize),
    #[error("the networks have errors ({0} in all)")]
    InvalidNetworks(usize),
    #[error("no network in these files has a plugin whose type is rdma")]
    NoNetwork,
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("gc could not finish, because of the errors above ({0} in all)")]
    NotAllReleased(usize),
    #[error("cannot write {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("cannot serve on {address}: {cause}")]
    Serve {
        address: SocketAddr,
        cause: io::Error,
    },
    #[error("cannot follow the kernel's device events: {0}")]
    Events(io::Error),
    #[error("cannot start the NRI plugin: {0}")]
    Start(io::Error),
    #[error("the NRI plugin fails its probe: {0}")]
    Probe(String),
    #[error("cannot write the output: {0}")]
    Stdout(io::Error),
}

/// What to do about a library error, to follow its message.
fn hint(error: &crate::Error) -> &'static str {
    let cause = error.io_error().map(io::Error::kind);

    match error {
        crate::Error::NoSubsystem => "; see rdmactl doctor",
        crate::Error::NotHost => "; run rdmactl on the host",
        crate::Error::SharedMode => "; see rdmactl doctor, or use --allow-shared",
        crate::Error::NotBack { .. } => "; try again, or see rdmactl doctor",
        crate::Error::NoDevice(_) | crate::Error::NoPod(_) => "; see rdmactl list",
        _ if cause == Some(io::ErrorKind::PermissionDenied) && !geteuid().is_root() => {
            "; run as root"
        }
        _ => "",
    }
}

fn root_or_doctor() -> &'static str {
    if geteuid().is_root() {
        "; see rdmactl doctor"
    } else {
        "; run as root"
    }
}

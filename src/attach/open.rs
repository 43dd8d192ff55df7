//! Opens the two namespaces of a call.

use std::path::Path;

use super::error::AttachError;
use crate::kernel::netns::Netns;
use crate::survey::{Host, Pod};

/// Whether the pod's namespace may be the host's own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HostNetns {
    Refuse,
    Allow,
}

/// Opens the pod's namespace before it asks the RDMA subsystem anything, so that a bad path is
/// refused in the same way on any node.
pub(crate) fn open_host_and_pod(
    pod_path: &Path,
    host_netns: HostNetns,
) -> Result<(Host, Pod), AttachError> {
    let pod_netns = Netns::open(pod_path)?;
    if pod_netns.inode() == Netns::current()?.inode() && host_netns == HostNetns::Refuse {
        return Err(AttachError::PodIsHost(pod_path.into()));
    }

    Ok((Host::open()?, Pod::of(pod_netns)?))
}

//! A pod's network namespace.

use std::path::Path;

use super::error::AttachError;
use super::host::Host;
use crate::error::{Error, Result};
use crate::kernel::namespace::Namespace;
use crate::kernel::netns::{Netns, NetnsId, search};

/// A pod's namespace. While this exists the namespace cannot die, and so cannot return its devices.
pub(crate) struct Pod {
    pub namespace: Namespace,
    pub id: NetnsId,
}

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

    Ok((Host::open()?, Pod::of(Namespace::of(pod_netns))?))
}

impl Pod {
    pub(crate) fn of(namespace: Namespace) -> Result<Self> {
        Ok(Self {
            id: namespace.id()?,
            namespace,
        })
    }

    pub(super) fn path(&self) -> Result<&Path> {
        Ok(self.namespace.netns()?.path())
    }

    /// Fails if the runtime has deleted the pod since we opened it.
    pub(super) fn ensure_alive(&self) -> Result<()> {
        let path = self.path()?;
        if search::inode_at(path)? != Some(self.id.inode) {
            return Err(Error::NoNamespace(path.into()));
        }
        Ok(())
    }
}

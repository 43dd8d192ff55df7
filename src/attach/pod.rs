//! A pod's network namespace, and the moves into it and out of it.

use std::path::Path;

use log::{debug, warn};

use super::error::AttachError;
use super::host::Host;
use crate::error::{Error, Result};
use crate::kernel::moves;
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::Device;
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

    /// Moves a device from the host into the pod.
    pub(super) fn take_from(&self, host: &Host, device: &Device) -> Result<()> {
        let send = || {
            host.namespace
                .netlink()?
                .send_move(device, self.namespace.netns()?)
        };
        move_and_confirm(device, &host.namespace, &self.namespace, send)
    }

    /// Moves a device from the pod to the host. The kernel wants that request sent from inside.
    pub(super) fn return_to(&self, host: &Host, device: &Device) -> Result<()> {
        let pod_netns = self.namespace.netns()?;
        let host_netns = host.namespace.netns()?;
        let send = || moves::send_on_new_thread(device, pod_netns, host_netns);
        move_and_confirm(device, &self.namespace, &host.namespace, send)
    }
}

fn move_and_confirm(
    device: &Device,
    from: &Namespace,
    to: &Namespace,
    send: impl FnOnce() -> Result<()>,
) -> Result<()> {
    debug!("moving {} to {}", device.name, to.netns()?.path().display());
    let verbs_before = from.netlink()?.verbs_name(device.index)?;
    send()?;

    // This fails if the device has not arrived.
    let verbs_after = to.netlink()?.verbs_name(device.index)?;
    if let (Some(before), Some(after)) = (verbs_before, verbs_after)
        && before != after
    {
        warn!(
            "the move changed the character device of {} from {before} to {after}, because the \
             kernel gives it the lowest free number. If a device plugin has given the pod \
             {before}, re-create the pod; a CDI spec that names {before} must be written again",
            device.name
        );
    }
    Ok(())
}

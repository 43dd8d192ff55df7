//! Refuses a move that would do harm. This runs before anything is changed.

mod hardware;
pub(crate) mod host_users;
pub(super) mod losses;
mod nfs;
mod used_interfaces;

pub(crate) use self::hardware::Hardware;
use self::host_users::{HostUsers, describe};
pub(crate) use self::nfs::NfsMounts;
use super::error::AttachError;
use super::request::Selector;
use super::select::devices_behind;
use crate::error::Error;
use crate::kernel::moves::ensure_no_sub_device;
use crate::kernel::netlink::nldev::Device;
use crate::resolve::Location;
use crate::state::reservation::{DeviceClaims, ReservedPod};
use crate::survey::{Host, Pod};
use crate::types::bus::Parent;

/// Fails if the device may not leave the host for this pod, or with `None` for any pod. Returns the
/// users whom the selector allows the move to cut off.
pub(crate) fn ensure_may_leave_host(
    host: &Host,
    mounts: &NfsMounts,
    parent: &Parent,
    device: &Device,
    hardware: Hardware,
    pod: Option<&Pod>,
    selector: &Selector,
) -> Result<HostUsers, AttachError> {
    let destination = pod.map_or(&host.namespace, |pod| &pod.namespace);
    ensure_no_sub_device(device, parent, [&host.namespace, destination])?;
    if let Some(pod) = pod {
        ensure_pod_keeps_its_interfaces(host, pod, device)?;
    }
    if hardware.can_move == Some(false) {
        return Err(Error::Immovable(device.name.to_string()).into());
    }

    let mut users = HostUsers::read(host, mounts, parent, device, pod)?;
    users.add_nvswitch_manager(hardware);
    ensure_users_allow(selector, device, &users)?;
    Ok(users)
}

pub(super) fn ensure_no_pod_has_it_on_host(
    claims: &DeviceClaims,
    device: &Device,
) -> Result<(), AttachError> {
    match &claims.holder_on_host {
        None => Ok(()),
        Some(ReservedPod { namespace, name }) => Err(AttachError::Held {
            device: format!("RDMA device {}", device.name),
            holder: format!("pod {namespace}/{name}, which has claimed it on the host's network"),
        }),
    }
}

/// The part of [`ensure_may_leave_host`] that can change while ADD waits for its turn. `device` is as it
/// was then, so that a message shows no private name.
pub(super) fn ensure_may_still_leave_host(
    host: &Host,
    parent: &Parent,
    device: &Device,
    pod: &Pod,
    selector: &Selector,
) -> Result<(), AttachError> {
    // A rebind makes a new device.
    let Some(now) = host.namespace.netlink()?.device(device.index)? else {
        let words = format!(
            "RDMA device {} since it was removed or rebound during this call",
            device.name
        );
        return Err(AttachError::UnknownDevice(words));
    };
    ensure_no_sub_device(&now, parent, [&host.namespace, &pod.namespace])?;

    // A mount that is so new is not idle yet, and shows as a connection.
    let users = HostUsers::read(host, &NfsMounts::default(), parent, &now, Some(pod))?;
    ensure_users_allow(selector, device, &users)
}

fn ensure_users_allow(
    selector: &Selector,
    device: &Device,
    users: &HostUsers,
) -> Result<(), AttachError> {
    let device = device.name.clone();

    if let Some(module) = users.holder_of_the_move() {
        return Err(AttachError::MoveWouldHang { device, module });
    }
    if !users.all.is_empty() && !selector.may_evict {
        let users = describe(&users.all);
        return Err(AttachError::UsedByHost { device, users });
    }
    Ok(())
}

/// A move destroys the device's IPoIB interfaces and makes new ones, so the pod would lose its own.
fn ensure_pod_keeps_its_interfaces(
    host: &Host,
    pod: &Pod,
    device: &Device,
) -> Result<(), AttachError> {
    // This saves the usual device, which cannot have IPoIB, a look at the interfaces.
    if !device.may_have_ipoib() {
        return Ok(());
    }

    for link in pod.namespace.links()? {
        if !link.is_ipoib {
            continue;
        }
        let mappings = devices_behind(host, pod, &link)?;
        if mappings
            .iter()
            .any(|mapping| mapping.device == device.name && mapping.location == Location::Host)
        {
            return Err(AttachError::Ipoib {
                ifname: link.name,
                device: device.name.clone(),
            });
        }
    }
    Ok(())
}

/// Everybody who would lose the device in a move, in words, if anybody would.
pub(crate) fn users_in_words(host: &Host, device: &Device) -> Result<Option<String>, Error> {
    let parent = host.namespace.sysfs()?.parent_of(&device.name)?;
    let mut users = HostUsers::read(host, &NfsMounts::read(host)?, &parent, device, None)?;

    users.add_nvswitch_manager(Hardware::before_a_move(host, device)?);
    users.all.extend(host_users::openers_of(
        host.namespace.netlink()?,
        device.index,
    )?);
    Ok((!users.all.is_empty()).then(|| describe(&users.all)))
}

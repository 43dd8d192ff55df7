//! Refuses a move that would do harm. This runs before anything is changed.

pub(crate) mod host_users;
pub(super) mod losses;
mod nfs;
mod used_interfaces;

use std::path::Path;

use self::host_users::{HostUser, HostUsers, describe};
pub(crate) use self::nfs::NfsMounts;
use super::error::AttachError;
use super::request::Selector;
use super::select::devices_behind;
use crate::error::Error;
use crate::kernel::movable::can_move;
use crate::kernel::moves::ensure_no_sub_device;
use crate::kernel::netlink::nldev::Device;
use crate::kernel::sysfs::Managed;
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
    pod: Option<&Pod>,
    selector: &Selector,
) -> Result<HostUsers, AttachError> {
    let destination = pod.map_or(&host.namespace, |pod| &pod.namespace);
    ensure_no_sub_device(device, parent, [&host.namespace, destination])?;
    match pod {
        Some(pod) => ensure_pod_keeps_its_interfaces(host, pod, device)?,
        // An ADD learns this from the move itself.
        None => ensure_driver_can_move(host, device)?,
    }

    let mut users = HostUsers::read(host, mounts, device)?;
    users
        .all
        .extend(used_interfaces::find(host, parent, device, pod)?);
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

fn ensure_driver_can_move(host: &Host, device: &Device) -> Result<(), Error> {
    let driver = host.namespace.sysfs()?.device(&device.name)?.driver;
    let verbs_name = host.namespace.netlink()?.verbs_name(device.index)?;
    let verbs_file = verbs_name.map(|name| Path::new("/dev/infiniband").join(name));

    match can_move(driver.as_deref(), verbs_file.as_deref()) {
        Some(false) => Err(Error::Immovable(device.name.to_string())),
        _ => Ok(()),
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
        let words = format!("RDMA device {} any more", device.name);
        return Err(AttachError::UnknownDevice(words));
    };
    ensure_no_sub_device(&now, parent, [&host.namespace, &pod.namespace])?;

    let mut users = HostUsers::of_resources(host, &now)?;
    if now.may_have_ipoib() && host.namespace.sysfs()?.runs_subnet_manager(&now.name)? {
        users.all.insert(HostUser::Manager(Managed::Subnet));
    }
    users
        .all
        .extend(used_interfaces::find(host, parent, &now, Some(pod))?);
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
    let mut users = HostUsers::read(host, &NfsMounts::read(host)?, device)?;

    users
        .all
        .extend(used_interfaces::find(host, &parent, device, None)?);
    users.all.extend(host_users::openers_of(
        host.namespace.netlink()?,
        device.index,
    )?);
    Ok((!users.all.is_empty()).then(|| describe(&users.all)))
}

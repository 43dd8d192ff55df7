//! Moves a device into a pod or out of it, in its turn.
//!
//! A move also makes the device's IPoIB interfaces anew. The turn lasts until those have their names
//! again, since the next device's could take them.

use std::time::{Duration, Instant};

use log::{debug, warn};
use nix::errno::Errno;

use super::ipoib::IpoibInterfaces;
use super::locked::LockedParent;
use super::{names, udev};
use crate::attach::error::AttachError;
use crate::error::Result;
use crate::kernel::moves::ensure_no_sub_device;
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::{Device, Netlink};
use crate::kernel::netns::Netns;
use crate::state::lock_file::Access;
use crate::state::record::InterfaceNames;
use crate::state::turn::Turn;
use crate::survey::Pod;
use crate::types::device::DeviceName;

/// Moves a device from the host into the pod, and returns how long the kernel took. If the move had
/// to wait for its turn, `check_again` can still refuse it.
pub(crate) fn into_pod(
    locked: &LockedParent<'_>,
    pod: &Pod,
    device: &Device,
    interfaces: &InterfaceNames,
    check_again: impl Fn() -> Result<(), AttachError>,
) -> Result<Duration, AttachError> {
    let host = &locked.host.namespace;
    let ipoib = IpoibInterfaces::read(locked.host, &locked.parent, device)?;
    let access = access_to_turn(locked, device);
    let verbs_before = verbs_to_keep(host, device, access)?;
    debug!("moving {} to {}", device.name, pod.path()?.display());

    let turn = Turn::take(&locked.lock, access)?;
    if turn.was_awaited {
        check_again()?;
    }
    let took = timed_move(host.netlink()?, device, pod.namespace.netns()?)?;
    ipoib.fetch_from(pod, locked.host)?;
    ipoib.restore_names(locked.host, interfaces);
    drop(turn);

    confirm_arrival(&pod.namespace, device, verbs_before)?;
    Ok(took)
}

/// Moves a device from the pod to the host, and returns how long the kernel took. Returns `None` if
/// the device is no longer in the pod, because it was removed or the pod moved it since we located it.
pub(crate) fn to_host(
    locked: &LockedParent<'_>,
    pod: &Pod,
    device: &mut Device,
) -> Result<Option<Duration>> {
    let ends = [&locked.host.namespace, &pod.namespace];
    ensure_no_sub_device(device, &locked.parent, ends)?;

    // A function that is bound meanwhile could take a name that is given up, so the device keeps its
    // own if it can. If the host has a twin of it, the kernel refuses before it changes anything.
    let moved = if udev::would_rename(&device.name) {
        move_home_privately(locked, pod, device)
    } else {
        match move_home(locked, pod, device) {
            Err(error) if error.is(Errno::EEXIST) => move_home_privately(locked, pod, device),
            moved => moved,
        }
    };

    match moved {
        Ok(took) => Ok(Some(took)),
        Err(error) if error.is(Errno::EINVAL) || error.is(Errno::ENODEV) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The device has a private name afterwards, unless the move fails.
fn move_home_privately(
    locked: &LockedParent<'_>,
    pod: &Pod,
    device: &mut Device,
) -> Result<Duration> {
    // The request goes by the index, and a message should not show a private name.
    let as_located = device.clone();
    let turn = names::turn_to_rename(&locked.lock)?;
    names::rename(&pod.namespace, device, &DeviceName::private(device.index))?;
    drop(turn);

    let moved = move_home(locked, pod, &as_located);
    if moved.is_err()
        && let Err(error) = names::rename(&pod.namespace, device, &as_located.name)
    {
        debug!("{error}");
    }
    moved
}

fn move_home(locked: &LockedParent<'_>, pod: &Pod, device: &Device) -> Result<Duration> {
    let host = &locked.host.namespace;
    let ipoib = IpoibInterfaces::read(locked.host, &locked.parent, device)?;
    let access = access_to_turn(locked, device);
    let verbs_before = verbs_to_keep(&pod.namespace, device, access)?;
    debug!("moving {} to the host", device.name);

    // The kernel wants this request sent from inside the pod.
    let (lock, target, has_ipoib) = (&locked.lock, host.netns()?, device.may_have_ipoib());
    let (turn, took) = pod.namespace.netns()?.enter(|| {
        let netlink = Netlink::open()?;
        let turn = Turn::take(lock, access)?;
        let took = timed_move(&netlink, device, target)?;
        Ok((has_ipoib.then_some(turn), took))
    })?;
    ipoib.restore_names(locked.host, &ipoib.names());
    drop(turn);

    confirm_arrival(host, device, verbs_before)?;
    Ok(took)
}

/// A device plugin and a CDI spec read a device's `uverbsN` before its move, and the next plugin looks for
/// an IPoIB interface by name. A claimed device's files come from the NRI plugin, after the move.
fn access_to_turn(locked: &LockedParent<'_>, device: &Device) -> Access {
    if !device.may_have_ipoib() && locked.claims().is_claimed {
        Access::Shared
    } else {
        Access::Alone
    }
}

fn verbs_to_keep(namespace: &Namespace, device: &Device, access: Access) -> Result<Option<String>> {
    match access {
        Access::Alone => namespace.netlink()?.verbs_name(device.index),
        Access::Shared => Ok(None),
    }
}

fn timed_move(netlink: &Netlink, device: &Device, to: &Netns) -> Result<Duration> {
    let start = Instant::now();
    netlink.send_move(device, to)?;
    Ok(start.elapsed())
}

/// Fails if the device is not in the namespace, and warns if its `uverbsN` has changed.
fn confirm_arrival(to: &Namespace, device: &Device, verbs_before: Option<String>) -> Result<()> {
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

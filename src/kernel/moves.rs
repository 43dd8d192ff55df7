//! Moves a device, unless the kernel could never finish the move.

use std::collections::BTreeMap;

use super::namespace::Namespace;
use super::netlink::nldev::{Device, Netlink};
use super::netns::Netns;
use crate::error::{Error, Result};
use crate::types::bus::Parent;
use crate::types::device::DeviceIndex;

/// Moves a device from one namespace to another. The calling thread stays where it is.
///
/// A device that has a sub-device is refused with [`Error::HasSubDevice`]. Otherwise this is the
/// bare kernel operation. It closes whatever is open on the device, the kernel's own connections
/// included, and resets its RoCE type of service. Moves that run side by side can swap their
/// devices' `uverbsN` numbers.
pub fn move_device(index: DeviceIndex, from: &Netns, to: &Netns) -> Result<()> {
    let source = Namespace::of(from.try_clone()?);
    let Some(device) = source.netlink()?.device(index)? else {
        return Err(Error::NoDevice(format!("with index {index}")));
    };

    // The kernel would close the device's users even for a move to where it already is.
    if from.inode() == to.inode() {
        return Ok(());
    }

    let parent = source.sysfs()?.parent_of(&device.name)?;
    let target = Namespace::of(to.try_clone()?);
    ensure_no_sub_device(&device, &parent, [&source, &target])?;

    // The kernel wants the request sent from inside the device's namespace.
    from.enter(|| Netlink::open()?.send_move(&device, to))
}

/// A sub-device holds a reference to its device, and a move waits for every reference. It would
/// wait for ever, with the device hidden, and no signal can end that wait.
///
/// `ends` are the two namespaces of the move, in either order.
pub(crate) fn ensure_no_sub_device(
    device: &Device,
    parent: &Parent,
    ends: [&Namespace; 2],
) -> Result<()> {
    // A sub-device sits on the same bus device, so a device that is alone there has none.
    let [first, _] = ends;
    let sysfs = first.sysfs()?;
    if parent.bus().is_none() {
        return Ok(());
    }
    let total = sysfs.count_on(parent)?;
    if total < 2 {
        return Ok(());
    }

    let refuse = |sub_device: Option<&Device>| {
        Err(Error::HasSubDevice {
            device: device.name.to_string(),
            sub_device: sub_device.map(|found| found.name.to_string()),
        })
    };
    // A device that moves meanwhile can be seen at both ends.
    let mut management_devices = BTreeMap::new();
    for namespace in ends {
        for other in namespace.netlink()?.devices()? {
            if other.is_management && namespace.sysfs()?.parent_of(&other.name)? == *parent {
                management_devices.insert(other.index, other);
            }
        }
    }
    for other in management_devices.values() {
        if other.sub_device_of.as_ref() == Some(&device.name) {
            return refuse(Some(other));
        }
    }

    // A sub-device in a third namespace shows only as one more device that has no verbs device.
    // Only InfiniBand has them.
    let accounted_for = management_devices.len() + sysfs.verbs_owners_on(parent)?.len();
    if device.protocol.as_deref() == Some("ib") && accounted_for < total {
        return refuse(None);
    }
    Ok(())
}

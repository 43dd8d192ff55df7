//! Deletes the SMI sub-devices that a pod has made.
//!
//! A move waits for its device's sub-devices for ever. If that is the kernel's own return of a dead
//! pod's device, no other dead pod's device returns either. ADD refuses a device that has one, so one
//! that DEL finds is the pod's.

use log::warn;

use crate::error::Result;
use crate::survey::Host;
use crate::types::bus::Parent;
use crate::types::device::DeviceName;

/// Deletes those on a parent whose own device `is_the_pods`, by its current name.
pub(super) fn delete(
    host: &Host,
    parent: &Parent,
    is_the_pods: impl Fn(&DeviceName) -> bool,
) -> Result<()> {
    // A sub-device starts on the host, on its device's bus device.
    let (sysfs, netlink) = (host.namespace.sysfs()?, host.namespace.netlink()?);
    if *parent == Parent::Software || sysfs.count_on(parent)? < 2 {
        return Ok(());
    }

    for device in netlink.devices()? {
        if device.sub_device_of.as_ref().is_some_and(&is_the_pods)
            && sysfs.parent_of(&device.name)? == *parent
        {
            netlink.delete_sub_device(&device)?;
            warn!(
                "deleted the pod's sub-device {}, which would keep its device from moving",
                device.name
            );
        }
    }
    Ok(())
}

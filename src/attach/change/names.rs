//! Renames a device, also to the names that nobody asks for.
//!
//! A *neutral* name is for a device whose own is taken. A *private* name lasts only for a part of
//! one call. Where devices can be twins, configfs takes the first device of a name in any
//! namespace, so only a name that no other device has is sure to reach the right one. Such a
//! name also lets a device move where a twin of it is, and udev leaves it alone. The device must
//! have a record, which gives it a proper name again if we are killed.
//!
//! A rename waits for any device that is arriving, and every new namespace and every RDMA request on
//! the node then waits for the rename. So a call that has not just had the turn takes it first.

use log::debug;

use crate::error::{Error, Result};
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::Device;
use crate::state::lock::ParentLock;
use crate::state::lock_file::Access;
use crate::state::turn::Turn;
use crate::types::device::{DeviceIndex, DeviceName};

pub(crate) fn rename(namespace: &Namespace, device: &mut Device, name: &DeviceName) -> Result<()> {
    if device.name != *name {
        debug!("renaming {} to {name}", device.name);
        namespace.netlink()?.rename(device.index, name)?;
        device.name = name.clone();
    }
    Ok(())
}

/// Renames share the turn. If each took it alone, claimed devices could not move side by side.
pub(crate) fn turn_to_rename(lock: &ParentLock) -> Result<Turn> {
    Turn::take(lock, Access::Shared)
}

/// Waits until a device can be used, which takes a rename to its own name.
pub(crate) fn await_arrival(
    lock: &ParentLock,
    namespace: &Namespace,
    index: DeviceIndex,
) -> Result<Option<Device>> {
    let _turn = Turn::take(lock, Access::Alone)?;
    namespace.netlink()?.await_arrival(index)
}

/// Gives a device this name, or a neutral one if it is taken, so that the pod's name does not stay.
pub(crate) fn rename_or_make_neutral(
    namespace: &Namespace,
    device: &mut Device,
    name: &DeviceName,
) -> Result<()> {
    for name in [name.clone()]
        .into_iter()
        .chain(DeviceName::neutrals(device.index))
    {
        match rename(namespace, device, &name) {
            Err(Error::NameTaken(_)) => {}
            result => return result,
        }
    }
    Err(Error::NameTaken(name.to_string()))
}

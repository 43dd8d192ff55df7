//! The names that a device gets when nobody has asked for one.
//!
//! A *neutral* name is for a device whose own is taken. A *private* name lasts only for a part of
//! one call, on a kernel where devices can be twins. configfs takes the first device of a name in
//! any namespace, so only a name that no other device has is sure to reach the right one. Such a
//! name also lets a device move where a twin of it is.

use std::time::SystemTime;

use log::{debug, warn};

use super::host::Host;
use crate::error::{Error, Result};
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::Device;
use crate::state::record::{Record, Role};
use crate::state::store::LockedStore;
use crate::types::device::{DeviceIndex, DeviceName};

/// How many neutral names to try. A pod can take any name, but it has few devices to take them
/// with.
const NEUTRAL_NAMES: u32 = 1000;

const PRIVATE_PREFIX: &str = "rdma-cni-busy-";

/// `ibdev<index>`, as Linux 7.3 itself names a device that returns to find its name taken. Later
/// attempts add a number.
pub(crate) fn neutral_name(index: DeviceIndex, attempt: u32) -> DeviceName {
    match attempt {
        0 => DeviceName::from_kernel(&format!("ibdev{index}")),
        _ => DeviceName::from_kernel(&format!("ibdev{index}_{attempt}")),
    }
}

pub(super) fn neutral_names(index: DeviceIndex) -> impl Iterator<Item = DeviceName> {
    (0..NEUTRAL_NAMES).map(move |attempt| neutral_name(index, attempt))
}

/// A device has a private name only if a call was killed, or is running.
pub(super) fn is_private(name: &DeviceName) -> bool {
    name.as_str().starts_with(PRIVATE_PREFIX)
}

/// The device must have a record, which gives it a proper name again if we are killed.
pub(super) fn make_private(namespace: &Namespace, device: &mut Device) -> Result<()> {
    // The time is there so that no pod can take the name beforehand.
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let name = format!("{PRIVATE_PREFIX}{}-{}", device.index, now.subsec_nanos());
    rename(namespace, device, &DeviceName::from_kernel(&name))
}

pub(super) fn rename(namespace: &Namespace, device: &mut Device, name: &DeviceName) -> Result<()> {
    if device.name != *name {
        debug!("renaming {} to {name}", device.name);
        namespace.netlink()?.rename(device.index, name)?;
        device.name = name.clone();
    }
    Ok(())
}

/// Returns false if the name is taken.
fn try_rename(namespace: &Namespace, device: &mut Device, name: &DeviceName) -> Result<bool> {
    match rename(namespace, device, name) {
        Ok(()) => Ok(true),
        Err(Error::NameTaken(_)) => Ok(false),
        Err(error) => Err(error),
    }
}

fn make_neutral(namespace: &Namespace, device: &mut Device) -> Result<()> {
    for name in neutral_names(device.index) {
        if try_rename(namespace, device, &name)? {
            return Ok(());
        }
    }
    Err(Error::NameTaken(neutral_name(device.index, 0).to_string()))
}

/// Gives a device its name back. If another device has a right to that name by now, this one gets a
/// neutral name instead, so that the pod's name does not stay on the host.
pub(super) fn restore(
    host: &Host,
    store: &mut LockedStore,
    namespace: &Namespace,
    device: &mut Device,
    name: &DeviceName,
) -> Result<()> {
    if try_rename(namespace, device, name)? {
        return Ok(());
    }

    // That device's own record gives it its host name later, whatever it is called meanwhile.
    if let Some(mut other) = named_by_a_dead_pod(host, store, name)? {
        make_neutral(&host.namespace, &mut other)?;
        if try_rename(namespace, device, name)? {
            return Ok(());
        }
    }

    make_neutral(namespace, device)?;
    warn!(
        "another RDMA device is already named {name}, so the device that had that name is now {}",
        device.name
    );
    Ok(())
}

/// The device on the host that has this name only because a dead pod called it so. That is common
/// where every pod's device has a name that is also a host name, such as `mlx5_0`.
pub(super) fn named_by_a_dead_pod(
    host: &Host,
    store: &mut LockedStore,
    name: &DeviceName,
) -> Result<Option<Device>> {
    let parent = host.namespace.sysfs()?.parent_of(name)?;
    let mut records = store.records_on(&parent);
    records.retain(|record| record.identity_in(&host.boot_id).is_some());
    records.retain(|record| record.role() != Role::Shared);

    // This saves the usual device, which has no record, a dump.
    if records.iter().all(|record| record.host_name() == name) {
        return Ok(None);
    }
    let Some(device) = host.namespace.netlink()?.device_named(name)? else {
        return Ok(None);
    };

    // Of several records, the oldest has the true host name.
    records.retain(|record| record.index() == Some(device.index));
    let oldest: Option<&Record> = records.iter().min_by_key(|record| record.written);
    let has_another_host_name = oldest.is_some_and(|record| record.host_name() != name);
    Ok(has_another_host_name.then_some(device))
}

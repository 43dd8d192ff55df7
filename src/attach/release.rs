//! The one procedure that gives a device back, for DEL, GC and a failed ADD.
//!
//! It moves the device to the host, restores its name and QoS, and removes the record last. A call
//! can be killed or fail at any point: the record is then still there, and the next call does the
//! rest.

use std::cmp::Reverse;
use std::path::PathBuf;

use log::{debug, warn};
use nix::errno::Errno;

use super::host::Host;
use super::ipoib::IpoibInterfaces;
use super::locate::Located;
use super::pod::Pod;
use crate::error::{Error, Result};
use crate::kernel::moves::ensure_no_sub_device;
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::Device;
use crate::qos::{self, Change};
use crate::state::record::{DeviceState, Record, Role};
use crate::state::store::LockedStore;
use crate::types::bus::BusId;
use crate::types::device::{DeviceIndex, DeviceName};
use crate::types::qos::QosRequest;

/// How many neutral names to try. A pod can take any name, but it has few devices to take them
/// with.
const NEUTRAL_NAMES: u32 = 1000;

/// Moves a device out of a pod. Returns false if it is no longer there, because it was removed or
/// the pod moved it since we located it.
pub(super) fn move_to_host(
    host: &Host,
    pod: &Pod,
    parent: &Option<BusId>,
    device: &Device,
) -> Result<bool> {
    // The pod may have made a sub-device.
    ensure_no_sub_device(device, parent, [&host.namespace, &pod.namespace])?;
    let ipoib = IpoibInterfaces::read(host, parent, device)?;

    match pod.return_to(host, device) {
        Ok(()) => {}
        Err(error) if error.is(Errno::EINVAL) || error.is(Errno::ENODEV) => return Ok(false),
        Err(error) => return Err(error),
    }
    ipoib.restore_names(host);
    Ok(true)
}

/// Restores a device that is on the host, and removes its records. The paths of those that it
/// removed are added to `released`, even if it then fails.
///
/// A device has records of several pods if another plugin gave it to a new pod while a dead one's
/// record was still there. That plugin then took the dead pod's settings for the host's. So the
/// records are undone from the newest to the oldest, which has the true ones.
pub(super) fn release_on_host(
    host: &Host,
    store: &mut LockedStore,
    device: &mut Device,
    mut records: Vec<Located>,
    released: &mut Vec<PathBuf>,
) -> Result<()> {
    records.retain(|located| located.record.role() != Role::Shared);
    records.sort_by_key(|located| Reverse(located.record.written));

    for Located { record, .. } in records {
        debug!("releasing {}", record.path.display());
        if !record.is_outdated_go_record() {
            let original = DeviceState {
                name: host_name_after(&record, &device.name).clone(),
                ports: record.settings.original.ports.clone(),
            };
            restore(
                store,
                &host.namespace,
                device,
                &original,
                record.settings.requested.qos,
            )?;
        }
        store.remove(&record)?;
        released.push(record.path);
    }
    Ok(())
}

/// The name that a stale record gives back to a device that is on the host as `current`.
pub(crate) fn host_name_after<'a>(record: &'a Record, current: &'a DeviceName) -> &'a DeviceName {
    // A Go record has no index, so the device may be a successor of the one that it was about. Its
    // name counts only while the device still has the pod's.
    if record.index().is_none() && current != record.name_in_pod() {
        return current;
    }
    record.host_name()
}

/// Gives a device the name and QoS in `state`. `changed` is the QoS that may have been set since.
///
/// A step that fails does not keep the others from being tried.
pub(super) fn restore(
    store: &mut LockedStore,
    namespace: &Namespace,
    device: &mut Device,
    state: &DeviceState,
    changed: QosRequest,
) -> Result<()> {
    store.mark_busy(device.index)?;

    let name = restore_name(namespace, device, &state.name);
    let traffic_class = match changed.tc {
        Some(_) => restore_traffic_class(namespace, device, state),
        None => Ok(()),
    };
    let connection_settings = restore_connection_settings(store, device, state, changed);

    name.and(traffic_class).and(connection_settings)
}

/// Renames a device. If another device has taken the name, this one gets a neutral name instead, so
/// that the pod's name does not stay on the host.
fn restore_name(namespace: &Namespace, device: &mut Device, name: &DeviceName) -> Result<()> {
    if device.name == *name || try_rename(namespace, device, name)? {
        return Ok(());
    }

    for attempt in 0..NEUTRAL_NAMES {
        let neutral = neutral_name(device.index, attempt);
        if try_rename(namespace, device, &neutral)? {
            warn!(
                "another RDMA device is already named {name}, so the device that had that name is \
                 now {neutral}"
            );
            return Ok(());
        }
    }
    Err(Error::NameTaken(name.to_string()))
}

/// Returns false if the name is taken.
fn try_rename(namespace: &Namespace, device: &mut Device, name: &DeviceName) -> Result<bool> {
    match namespace.netlink()?.rename(device.index, name) {
        Ok(()) => {
            device.name = name.clone();
            Ok(true)
        }
        Err(Error::NameTaken(_)) => Ok(false),
        Err(error) => Err(error),
    }
}

/// `ibdev<index>`, as Linux 7.3 itself names a device that returns to find its name taken. Later
/// attempts add a number.
pub(crate) fn neutral_name(index: DeviceIndex, attempt: u32) -> DeviceName {
    match attempt {
        0 => DeviceName::from_kernel(&format!("ibdev{index}")),
        _ => DeviceName::from_kernel(&format!("ibdev{index}_{attempt}")),
    }
}

fn restore_traffic_class(
    namespace: &Namespace,
    device: &Device,
    state: &DeviceState,
) -> Result<()> {
    // A driver that has no traffic class has none to restore, either.
    let _: Change = qos::set_traffic_class(namespace.sysfs()?, &device.name, &state.ports)?;
    Ok(())
}

fn restore_connection_settings(
    store: &LockedStore,
    device: &Device,
    state: &DeviceState,
    changed: QosRequest,
) -> Result<()> {
    let change =
        qos::set_connection_settings(store.note_file(), &device.name, &state.ports, changed)?;

    // These settings go when the module does, so a later try would have nothing more to restore.
    if change == Change::Unsupported {
        warn!(
            "the type of service and RoCE mode of {} are not restored, because the rdma_cm module \
             is not loaded",
            device.name
        );
    }
    Ok(())
}

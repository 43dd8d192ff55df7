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
use super::ipoib::{self, IpoibInterfaces};
use super::locate::Located;
use super::names;
use super::pod::Pod;
use crate::error::Result;
use crate::kernel::moves::ensure_no_sub_device;
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::{Device, NameScope};
use crate::qos::{self, Change};
use crate::state::record::{DeviceState, Record, Role};
use crate::state::store::LockedStore;
use crate::types::bus::Parent;
use crate::types::device::DeviceName;
use crate::types::qos::QosRequest;

/// Moves a device out of a pod. Returns false if it is no longer there, because it was removed or
/// the pod moved it since we located it.
pub(super) fn move_to_host(
    host: &Host,
    pod: &Pod,
    parent: &Parent,
    device: &mut Device,
) -> Result<bool> {
    // The pod may have made a sub-device.
    ensure_no_sub_device(device, parent, [&host.namespace, &pod.namespace])?;
    let ipoib = IpoibInterfaces::read(host, parent, device)?;

    // If the host has a twin of the device, the kernel refuses before it changes anything.
    let mut moved = pod.return_to(host, device);
    if moved.as_ref().is_err_and(|error| error.is(Errno::EEXIST)) {
        // The request goes by the index, and a message should not show a private name.
        let before_renaming = device.clone();
        names::make_private(&pod.namespace, device)?;
        moved = pod.return_to(host, &before_renaming);
    }

    match moved {
        Ok(()) => {}
        Err(error) if error.is(Errno::EINVAL) || error.is(Errno::ENODEV) => return Ok(false),
        Err(error) => return Err(error),
    }
    ipoib.restore_names(host, &ipoib.names());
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
                ..record.settings.original.clone()
            };
            restore(
                host,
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
    let has_the_pods_name = current == record.name_in_pod() || names::is_private(current);
    if record.index().is_none() && !has_the_pods_name {
        return current;
    }
    record.host_name()
}

/// Gives a device the names and QoS in `state`. `changed` is the QoS that may have been set since.
///
/// A step that fails does not keep the others from being tried.
pub(super) fn restore(
    host: &Host,
    store: &mut LockedStore,
    namespace: &Namespace,
    device: &mut Device,
    state: &DeviceState,
    changed: QosRequest,
) -> Result<()> {
    store.mark_busy(device.index)?;

    let name = names::restore(host, store, namespace, device, &state.name);
    let traffic_class = match changed.tc {
        Some(_) => restore_traffic_class(namespace, device, state),
        None => Ok(()),
    };
    let connection_settings =
        restore_connection_settings(host, store, namespace, device, state, changed);
    let interfaces = ipoib::restore_recorded_names(host, store, device, &state.interfaces);

    name.and(traffic_class)
        .and(connection_settings)
        .and(interfaces)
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
    host: &Host,
    store: &mut LockedStore,
    namespace: &Namespace,
    device: &mut Device,
    state: &DeviceState,
    changed: QosRequest,
) -> Result<()> {
    if !qos::has_connection_settings_to_write(&state.ports, changed) {
        return Ok(());
    }

    let name = device.name.clone();
    if namespace.netlink()?.name_scope(device)? == NameScope::Namespace {
        names::make_private(namespace, device)?;
    }
    let change =
        qos::set_connection_settings(store.note_file(), &device.name, &state.ports, changed);

    // A device that registers meanwhile takes the lowest free name, which can be this one.
    names::restore(host, store, namespace, device, &name)?;

    // These settings go when the module does, so a later try would have nothing more to restore.
    if change? == Change::Unsupported {
        warn!(
            "the type of service and RoCE mode of {} are not restored, because the rdma_cm module \
             is not loaded",
            device.name
        );
    }
    Ok(())
}

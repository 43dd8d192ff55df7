//! The one procedure that gives a device back, for DEL, GC and ADD.
//!
//! It restores the device's name and QoS, and removes the records last. A call can be killed or
//! fail at any point: the records are then still there, and the next call does the rest.

use std::path::PathBuf;

use log::{debug, warn};

use super::locked::LockedParent;
use super::{ipoib, names, udev};
use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::{Device, NameScope};
use crate::qos::{self, Change};
use crate::state::history;
use crate::state::record::{DeviceSettings, Record};
use crate::types::device::DeviceName;

/// What came of a release.
#[must_use]
pub(crate) enum Release {
    /// The records at these paths are removed.
    Done(Vec<PathBuf>),
    /// A pod's device has this name for now. The device has a neutral one, and one record stays to
    /// give it its own later.
    AwaitsName(DeviceName),
}

/// Restores a device that is on the host, under `host_name`, and removes its records.
pub(crate) fn on_host(
    locked: &mut LockedParent<'_>,
    device: &mut Device,
    records: &[&Record],
    host_name: &DeviceName,
) -> Result<Release> {
    let host = locked.host;
    let mut records = history::newest_first(records, &device.name);
    let current = records
        .iter()
        .filter(|record| !record.is_outdated_go_record());
    let settings: Vec<_> = current.map(|record| &record.settings).collect();
    let awaits_udev = device.name == *host_name && udev::may_yet_rename(host_name);
    restore(locked, &host.namespace, device, host_name, &settings)?;

    if awaits_udev {
        warn!("udev is busy, and may yet rename {host_name}, so a record stays to undo that");
    }
    let mut awaits_name = false;
    if device.name != *host_name {
        awaits_name = host.is_name_borrowed(&locked.store.load(), host_name)?;
        if !awaits_name {
            warn_of_neutral_name(device, host_name);
        }
    }
    if (awaits_name || awaits_udev)
        && let Some(oldest) = records.pop()
    {
        locked.save(&oldest.only_for_name(host_name, &device.name))?;
    }

    let mut removed = Vec::new();
    for record in records {
        debug!("releasing {}", record.path.display());
        locked.remove(record)?;
        removed.push(record.path.clone());
    }

    if awaits_name {
        return Ok(Release::AwaitsName(host_name.clone()));
    }
    Ok(Release::Done(removed))
}

/// Undoes the QoS of dead pods on a device that an earlier plugin has moved into a new pod.
///
/// That plugin takes the device out again by the name that it saw. So a record that has a host name
/// to give back stays, until the device is seen on the host.
pub(crate) fn dead_pods_in(
    locked: &mut LockedParent<'_>,
    pod: &Namespace,
    device: &mut Device,
    records: &[&Record],
) -> Result<()> {
    let records = history::newest_first(records, &device.name);
    let settings: Vec<_> = records.iter().map(|record| &record.settings).collect();
    restore(locked, pod, device, &device.name.clone(), &settings)?;

    for record in records {
        if record.host_name() == record.name_in_pod() && *record.host_name() == device.name {
            locked.remove(record)?;
        } else {
            locked.save(&record.only_for_name(record.host_name(), record.name_in_pod()))?;
        }
    }
    Ok(())
}

/// As [`restore`], for one set of settings that nothing will try again.
pub(crate) fn restore_for_good(
    locked: &LockedParent<'_>,
    namespace: &Namespace,
    device: &mut Device,
    settings: &DeviceSettings,
) -> Result<()> {
    let name = &settings.original.name;
    restore(locked, namespace, device, name, &[settings])?;

    if device.name != *name {
        warn_of_neutral_name(device, name);
    }
    Ok(())
}

fn warn_of_neutral_name(device: &Device, name: &DeviceName) {
    warn!(
        "another RDMA device is already named {name}, so the device that had that name is now {}",
        device.name
    );
}

/// Undoes each of `settings` in turn, and gives the device `name` or else a neutral one.
fn restore(
    locked: &LockedParent<'_>,
    namespace: &Namespace,
    device: &mut Device,
    name: &DeviceName,
    settings: &[&DeviceSettings],
) -> Result<()> {
    let needs_configfs = settings.iter().any(|settings| {
        qos::has_connection_settings_to_write(&settings.original.ports, settings.requested.qos)
    });

    // The QoS is reached by the name, so first the device needs one that leads to it alone.
    if needs_configfs && namespace.netlink()?.name_scope(device)? == NameScope::Namespace {
        names::rename(namespace, device, &DeviceName::private(device.index))?;
    } else {
        names::rename_or_make_neutral(namespace, device, name)?;
    }

    let undone = settings
        .iter()
        .try_for_each(|settings| undo(locked, namespace, device, settings));
    if device.name.is_private() {
        names::rename_or_make_neutral(namespace, device, name)?;
    }

    // Once the record is gone, no DEL comes back for a directory that could not be removed.
    undone.and_then(|()| qos::remove_leftover(&locked.lock))
}

fn undo(
    locked: &LockedParent<'_>,
    namespace: &Namespace,
    device: &Device,
    settings: &DeviceSettings,
) -> Result<()> {
    let (original, changed) = (&settings.original, settings.requested.qos);

    // A driver that has no traffic class has none to restore, either.
    if settings.sets_traffic_class() {
        let _: Change = qos::set_traffic_class(namespace.sysfs()?, &device.name, &original.ports)?;
    }
    ipoib::restore_recorded_names(locked, device, &original.interfaces)?;

    // These settings go when the module does, so a later try would have nothing more to restore.
    let change =
        qos::set_connection_settings(&locked.lock, &device.name, &original.ports, changed)?;
    if change == Change::Unsupported {
        warn!(
            "the type of service and RoCE mode of {} are not restored, because the rdma_cm module \
             is not loaded",
            original.name
        );
    }
    Ok(())
}

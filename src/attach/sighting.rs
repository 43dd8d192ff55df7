//! Looks for a device that DEL has waited for in vain. This is done without the lock.

use std::path::Path;

use super::host::Host;
use crate::error::Result;
use crate::kernel::netlink::nldev::Device;
use crate::kernel::scan::{KnownParents, NetnsDevices};
use crate::state::record::Record;
use crate::types::device::DeviceIndex;

/// What a look into all namespaces has shown of a device that is out of reach.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Sighting {
    /// Nothing, or there has been no look yet.
    None,
    /// It is in a namespace that is not the record's.
    InAnotherNamespace(Device),
    /// Every device of its parent was found, and it is not among them.
    Gone,
}

/// Looks for the record's device in every namespace that can be found.
pub(super) fn look_everywhere(
    host: &Host,
    record: &Record,
    callers_path: Option<&Path>,
) -> Result<Sighting> {
    let Some(index) = record.index() else {
        return Ok(Sighting::None);
    };
    let count = || host.namespace.sysfs()?.count_on(&record.parent);

    let count_before = count()?;
    let mut scan = host.scan_pods_of([record]);
    if let Some(path) = callers_path {
        scan.visit(path);
    }
    scan.visit_all()?;
    let on_host = NetnsDevices::read(&host.namespace, &KnownParents::new())?;

    let mut seen: Vec<DeviceIndex> = on_host
        .devices_on(&record.parent)
        .map(|device| device.index)
        .collect();
    for (namespace, device) in scan.devices_on(&record.parent) {
        let is_another_pod = record
            .identity()
            .is_some_and(|identity| !identity.netns.is_same_as(namespace.id));
        if device.index == index && is_another_pod {
            return Ok(Sighting::InAnotherNamespace(device.clone()));
        }
        if !seen.contains(&device.index) {
            seen.push(device.index);
        }
    }

    let saw_them_all = seen.len() >= count_before.max(count()?);
    if saw_them_all && !seen.contains(&index) {
        return Ok(Sighting::Gone);
    }
    Ok(Sighting::None)
}

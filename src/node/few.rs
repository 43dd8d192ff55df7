//! Finds and reads a few parents, without reading other pods' records or entering their namespaces.

use super::DeviceRef;
use crate::attach::Host;
use crate::attach::locate::ParentDevices;
use crate::error::Result;
use crate::state::cache_view::CacheView;
use crate::state::record::{Record, Role};
use crate::state::store::{ParentRecords, Store};
use crate::types::bus::BusId;

/// A parent's records, and its devices as the host sees them.
pub(super) struct ParentOnHost {
    pub devices: ParentDevices,
    pub records: Vec<Record>,
}

/// Returns `None` if these parents cannot be judged without the rest of the node.
pub(super) fn read_few_parents(
    host: &Host,
    store: &Store,
    parents: &[Option<BusId>],
) -> Result<Option<Vec<ParentOnHost>>> {
    let Some(cache) = CacheView::open(store) else {
        return Ok(None);
    };
    let mut few = Vec::new();

    for parent in parents {
        let Some(ParentRecords {
            records,
            index_hints,
        }) = cache.records_on(parent)
        else {
            return Ok(None);
        };

        // Which name a stale record gives back depends on the names of all other devices.
        let devices = ParentDevices::read(host, None, parent, &records, &index_hints)?;
        let were_moved = records.iter().any(|record| record.role() != Role::Shared);
        if were_moved && !devices.on_host.is_empty() {
            return Ok(None);
        }
        // The record of a device in a pod may have been written behind the cache's back.
        if !host.is_shared() && devices.hidden > records.len() {
            return Ok(None);
        }
        few.push(ParentOnHost { devices, records });
    }

    // Only the host may judge. Any one record can prove that we are that, but it takes all of them
    // to show that we are not.
    let mut records = few.iter().flat_map(|parent| &parent.records);
    let is_host = records.any(|record| host.has_written(record))
        || store
            .first_record()
            .is_some_and(|record| host.has_written(&record));
    Ok(is_host.then_some(few))
}

/// The parents that can have this device, by its current name, its host name or its bus ID. Returns
/// `None` if the cache cannot tell.
pub(super) fn parents_of(
    host: &Host,
    store: &Store,
    device: &DeviceRef,
) -> Result<Option<Vec<Option<BusId>>>> {
    let name = match device {
        DeviceRef::Bus(bus) => return Ok(Some(vec![Some(bus.clone())])),
        DeviceRef::Name(name) => name,
    };
    let cache = CacheView::open(store);
    let Some(mut parents) = cache.and_then(|cache| cache.parents_with_host_name(name)) else {
        return Ok(None);
    };

    // A management device has no verbs device, but any pod's other devices show through theirs.
    let sysfs = host.namespace.sysfs()?;
    if sysfs.has_device(name)? {
        parents.push(sysfs.bus_of(name)?);
    }
    parents.extend(sysfs.parents_of_verbs_owner(name)?);
    Ok(Some(parents))
}

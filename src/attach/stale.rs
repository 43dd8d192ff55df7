//! Releases the stale records that are in an ADD's way. Runtimes seldom send GC to a secondary
//! network, so ADD cannot wait for that.

use log::{info, warn};

use super::gc::{self, GcReport};
use super::host::Host;
use super::locate::{Located, ParentState};
use super::pod::Pod;
use super::request::AttachRequest;
use crate::error::Result;
use crate::kernel::netlink::nldev::NameScope;
use crate::kernel::netns::search::inode_at;
use crate::state::record::Identity;
use crate::state::record_file::Content;
use crate::state::store::{LockedStore, Store};
use crate::types::bus::Parent;

/// Releases a parent's stale records. Returns its devices, and the records that are left.
pub(super) fn release_on(
    host: &Host,
    pod: &Pod,
    store: &mut LockedStore,
    parent: &Parent,
) -> Result<ParentState> {
    let mut state = ParentState::read(host, store, Some(pod), parent)?;
    let mut report = GcReport::default();
    gc::release_stale(host, store, &mut state, |_| true, &mut report);
    log_released(&report);

    // A device that is not restored would have the dead pod's settings taken for the host's.
    match report.errors.pop() {
        Some(error) => Err(error),
        None => Ok(state),
    }
}

/// Releases the stale records of other parents than `own`, as far as those have the file name or
/// the device name that the request needs. Returns the records that are left, also those of `own`.
pub(super) fn release_in_the_way(
    host: &Host,
    pod: &Pod,
    store: &mut LockedStore,
    request: &AttachRequest,
    name_scope: NameScope,
    own: ParentState,
) -> Result<Vec<Located>> {
    let mut parents = Vec::new();

    // A container ID that recurs may have had another device before.
    let own_path = store.path_of(&request.attachment);
    if own
        .records
        .iter()
        .all(|located| located.record.path != own_path)
        && let Content::Record(record) = store.read(&request.attachment)?
    {
        parents.push(record.parent);
    }

    // A dead pod's device may have the name, or a device in a pod may need it back. Neither
    // matters where a name has to be unique only in the pod.
    if let Some(name) = &request.name_in_pod
        && !host.is_shared()
        && name_scope == NameScope::Node
    {
        let sysfs = host.namespace.sysfs()?;
        if sysfs.has_device(name)? {
            parents.push(sysfs.bus_of(name)?.into());
        }
        for record in store.records_with_host_name(name) {
            parents.push(record.parent);
        }
    }

    let mut done = vec![own.devices.parent];
    let mut records = own.records;
    for parent in parents {
        if !done.contains(&parent) {
            records.extend(release_on(host, pod, store, &parent)?.records);
            done.push(parent);
        }
    }
    Ok(records)
}

/// Removes the records of a shared device's dead pods. They are in no pod's way, but would pile up.
/// The caller must not hold the lock.
pub(super) fn release_dead_sharers(host: &Host, store: &Store, records: Vec<Located>) {
    // Entering each sharer's namespace would slow ADD down as the node fills. So one whose path
    // looks unchanged is left to GC.
    let mut suspects = Vec::new();
    for Located { record, .. } in records {
        if record.identity().is_some_and(path_has_changed) {
            suspects.push(record);
        }
    }
    let report = gc::release_dead_sharers(host, store, &suspects);

    log_released(&report);
    for error in report.errors {
        warn!("{error}");
    }
}

fn path_has_changed(identity: &Identity) -> bool {
    let inode = inode_at(&identity.netns_path);
    inode.is_ok_and(|inode| inode != Some(identity.netns.inode))
}

fn log_released(report: &GcReport) {
    for path in &report.released {
        info!("released the stale record {}", path.display());
    }
}

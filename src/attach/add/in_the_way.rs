//! Finds and releases the records of dead pods that are in an ADD's way.

use log::warn;

use crate::attach::change::locked::{LockedParent, Operation};
use crate::attach::change::release;
use crate::attach::error::{Leftovers, NotDone};
use crate::attach::gc::stale::{self, GcReport, GcScope};
use crate::attach::request::AttachRequest;
use crate::attach::select::Selected;
use crate::error::Result;
use crate::kernel::netlink::nldev::NameScope;
use crate::kernel::netns::search::inode_at;
use crate::state::record::Record;
use crate::state::record_file::Content;
use crate::survey::locate::{DeviceLocation, Located, ParentState, locate_alone};
use crate::survey::{Pod, PodFinder};

/// Whether ADD has just released other parents' records. Any that are left then cannot be released.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Clearing {
    NotTried,
    Tried,
}

/// The caller must hold no lock.
pub(super) fn release_leftovers(call: &Operation<'_>, leftovers: &Leftovers) -> Result<()> {
    let mut report = GcReport::default();
    match leftovers {
        Leftovers::On(parent) => stale::release_on(call, parent, GcScope::ALL, &mut report),
        Leftovers::WithName(name) => stale::hand_over(call, name, &mut report)?,
    }
    report.finish()
}

/// Releases the locked parent's stale records. Returns its devices, and the records that are left.
pub(super) fn release_own(
    locked: &mut LockedParent<'_>,
    pod: &Pod,
    request: &AttachRequest,
    clearing: Clearing,
) -> Result<ParentState, NotDone> {
    let scope = GcScope {
        needs_host_name: &|_, host_name| request.selector.host_name.as_ref() == Some(host_name),
        ..GcScope::ALL
    };
    let mut state = locked.locate(Some(pod))?;
    let mut report = GcReport::default();
    stale::release(locked, &mut state, scope, &mut report);
    // The record of a device that a running pod has lost stays, but is in nobody's way.
    state
        .records
        .retain(|located| located.location != DeviceLocation::Gone);

    // A device that is not restored would have the dead pod's settings taken for the host's.
    let awaited_name = report.awaited_names.pop();
    report.finish()?;
    match awaited_name {
        Some(name) if clearing == Clearing::NotTried => {
            Err(NotDone::Behind(Leftovers::WithName(name)))
        }
        _ => Ok(state),
    }
}

/// Releases the records of the pods that had a device before an earlier plugin moved it into ours.
pub(super) fn release_in_pod(
    locked: &mut LockedParent<'_>,
    pod: &Pod,
    container_id: &str,
    selected: &Selected,
    mut state: ParentState,
) -> Result<ParentState> {
    let mut of_dead_pods = Vec::new();
    for located in &state.records {
        if located.index() != Some(selected.device.index) {
            continue;
        }
        if located.location == DeviceLocation::Elsewhere {
            of_dead_pods.push(&located.record);
        } else if located.record.is_of_container(container_id) {
            // A Go plugin has recorded a dead pod's settings as the host's. DEL needs both records.
            return Ok(state);
        }
    }

    if !of_dead_pods.is_empty() {
        let mut device = selected.device.clone();
        release::dead_pods_in(locked, &pod.namespace, &mut device, &of_dead_pods)?;
        state.follow(&locked.records);
    }
    Ok(state)
}

/// The records of other parents that have the file name or the device name which the request needs.
pub(super) fn of_other_parents(
    locked: &LockedParent<'_>,
    pod: &Pod,
    request: &AttachRequest,
    name_scope: NameScope,
    clearing: Clearing,
) -> Result<Vec<Located>, NotDone> {
    let (host, store) = (locked.host, locked.store);
    let mut in_the_way: Vec<(Record, Leftovers)> = Vec::new();

    // A container ID that recurs may have had another device before.
    if let Content::Record(record) = store.read(&request.attachment)? {
        let leftovers = Leftovers::On(record.parent.clone());
        in_the_way.push((record, leftovers));
    }

    // A dead pod's device may have the name, or a device in a pod may need it back. Neither
    // matters where a name has to be unique only in the pod.
    if let Some(name) = &request.name_in_pod
        && !host.is_shared()
        && name_scope == NameScope::Node
    {
        let mut concerned = store.load_with_host_name(name);
        let sysfs = host.namespace.sysfs()?;
        if sysfs.has_device(name)? {
            concerned.extend(store.load_on(&sysfs.parent_of(name)?).all);
        }
        for record in concerned {
            in_the_way.push((record, Leftovers::WithName(name.clone())));
        }
    }

    let mut found = Vec::new();
    for (record, leftovers) in in_the_way {
        if record.parent == locked.parent {
            continue;
        }
        let located = locate_alone(host, pod, &record)?;
        if located.is_stale() && clearing == Clearing::NotTried {
            return Err(NotDone::Behind(leftovers));
        }
        if located.location != DeviceLocation::Gone {
            found.push(located);
        }
    }
    Ok(found)
}

/// Removes the records of a shared device's dead pods. They are in no pod's way, but would pile up.
pub(super) fn release_dead_sharers(locked: &mut LockedParent<'_>, records: &[Located]) {
    let mut pods = PodFinder::default();

    for Located { record, .. } in records {
        let Some(identity) = record.identity() else {
            continue;
        };
        // Entering each sharer's namespace would slow ADD down as the node fills. So one whose path
        // looks unchanged is left to GC.
        let inode = inode_at(&identity.netns_path);
        let has_changed = inode.is_ok_and(|inode| inode != Some(identity.netns.inode));
        if !has_changed
            || locked.records.at(&record.path) != Some(record)
            || record.parent != locked.parent
        {
            continue;
        }

        let removed = match pods.running_or_kept(identity) {
            Ok(Some(_)) => Ok(()),
            Ok(None) => locked.remove(record),
            Err(error) => Err(error),
        };
        if let Err(error) = removed {
            warn!("{error}");
        }
    }
}

//! Decides what DEL does with a record. This does no I/O.

use crate::kernel::netlink::nldev::Device;
use crate::state::record::{Origin, Record, Role};
use crate::survey::locate::{DeviceLocation, Located};
use crate::types::device::DeviceName;

/// What a look into all namespaces has shown of a device that is out of reach.
#[derive(Debug)]
pub(super) enum Sighting {
    /// Nothing, or there has been no look yet.
    None,
    /// It is in a namespace that is not the record's, under this name.
    InAnotherNamespace(DeviceName),
    OutsideNode,
    /// Every device of its parent was found, and it is not among them.
    Gone,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum DetachStep {
    /// Move the device out of the pod, restore it, and remove the record.
    MoveToHost(Device),
    /// Restore the device where it is, and remove the record.
    RestoreOnHost(Device),
    /// The same, for a device that an earlier plugin moved in and expects to find there.
    RestoreInPod(Device),
    /// Remove the record, and leave the device alone.
    RemoveRecord(NothingToRestore),
    /// A newer pod has the device. The record stays until the device is on the host, because it
    /// knows a name or QoS that has to be restored then.
    KeepRecord,
    /// The device is out of reach, and may be on its way back.
    Wait,
    /// The device has left the node, and only an operator can bring it back.
    GiveUp,
}

/// Why a record can go although DEL restores nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NothingToRestore {
    /// The device no longer exists.
    Gone,
    /// In shared mode nothing was changed.
    Shared,
    /// Another attachment of the pod has the device, and its record has the same settings.
    StillInUse,
    /// A newer pod has the device, and there is nothing to restore.
    NewerOwner,
}

/// `others` are the other records of the same device.
pub(super) fn decide(
    own: &Located,
    container_id: &str,
    others: &[Located],
    sighting: &Sighting,
) -> DetachStep {
    match &own.location {
        DeviceLocation::Gone => DetachStep::RemoveRecord(NothingToRestore::Gone),
        DeviceLocation::Host(device) => DetachStep::RestoreOnHost(device.clone()),
        DeviceLocation::Pod(device) => decide_in_pod(&own.record, container_id, others, device),
        DeviceLocation::Elsewhere => decide_elsewhere(&own.record, container_id, others, sighting),
    }
}

fn decide_in_pod(
    own: &Record,
    container_id: &str,
    others: &[Located],
    device: &Device,
) -> DetachStep {
    if others
        .iter()
        .any(|other| is_of_same_pod(other, own, container_id))
    {
        return DetachStep::RemoveRecord(NothingToRestore::StillInUse);
    }

    // Without proof that the namespace is the record's own, any sign of a newer owner wins. If the
    // sign is wrong, the kernel still returns the device when the namespace dies.
    if !own.proves_its_namespace() && others.iter().any(|other| is_newer_owner(other, own)) {
        return leave_to_newer_owner(own);
    }

    match own.role() {
        Role::Found => DetachStep::RestoreInPod(device.clone()),
        Role::Moved | Role::Shared => DetachStep::MoveToHost(device.clone()),
    }
}

/// The device may be on its way back, or it may have come back long ago and gone to a newer pod.
fn decide_elsewhere(
    own: &Record,
    container_id: &str,
    others: &[Located],
    sighting: &Sighting,
) -> DetachStep {
    // A record that names its namespace can be checked against the kernel. For any other, only
    // another container's newer record shows that the device has moved on.
    let has_moved_on =
        |other: &Located| !other.record.is_of_container(container_id) && is_newer_owner(other, own);
    let is_superseded = own.identity().is_none() && others.iter().any(has_moved_on);

    match sighting {
        Sighting::Gone => DetachStep::RemoveRecord(NothingToRestore::Gone),
        Sighting::InAnotherNamespace(name) if name == own.host_name() => leave_to_newer_owner(own),
        // Our pod may have renamed the device itself, and then only this record has the host name.
        Sighting::InAnotherNamespace(_) => DetachStep::KeepRecord,
        _ if is_superseded => leave_to_newer_owner(own),
        Sighting::OutsideNode => DetachStep::GiveUp,
        Sighting::None => DetachStep::Wait,
    }
}

/// Whether `other` is another attachment of the pod whose device is being detached.
fn is_of_same_pod(other: &Located, own: &Record, container_id: &str) -> bool {
    let is_in_this_pod = matches!(other.location, DeviceLocation::Pod(_));
    let both_prove_it = own.proves_its_namespace() && other.record.proves_its_namespace();

    is_in_this_pod && (both_prove_it || other.record.is_of_container(container_id))
}

/// Whether `other` is a sign that the device has gone to a later pod than that of `own`.
fn is_newer_owner(other: &Located, own: &Record) -> bool {
    // Two files that were written within one tick of the clock have the same rank.
    if other.record.age_rank() >= own.age_rank() {
        return true;
    }

    // An older file counts too if its pod is the one at hand, and the files' times cannot be
    // trusted over that: it has proof, or our own time is only that of the damage.
    let is_in_this_pod = matches!(other.location, DeviceLocation::Pod(_));
    let own_is_damaged = matches!(own.origin, Origin::Damaged(_));
    is_in_this_pod && (other.record.proves_its_namespace() || own_is_damaged)
}

fn leave_to_newer_owner(record: &Record) -> DetachStep {
    if record.has_nothing_to_restore() {
        DetachStep::RemoveRecord(NothingToRestore::NewerOwner)
    } else {
        DetachStep::KeepRecord
    }
}

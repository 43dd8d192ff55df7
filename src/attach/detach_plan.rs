//! Decides what DEL does with a record. This does no I/O.

use super::locate::{DeviceLocation, Located};
use super::sighting::Sighting;
use crate::kernel::netlink::nldev::Device;
use crate::state::record::{Origin, Record, Role};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Move the device out of the pod, restore it, and remove the record.
    MoveToHost(Device),
    /// Restore the device where it is, and remove the record.
    RestoreOnHost(Device),
    /// The same, for a device that an earlier plugin moved in and expects to find there.
    RestoreInPod(Device),
    /// Remove the record, and leave the device alone.
    RemoveRecord(Reason),
    /// A newer pod has the device. The record stays until the device is on the host, because it
    /// knows a name or QoS that has to be restored then.
    KeepRecord,
    /// The device is out of reach, and may be on its way back.
    Wait,
}

/// Why a record can go although DEL restores nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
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
) -> Step {
    let record = &own.record;

    // Without proof that the namespace is the record's own, any sign of a newer owner wins. If the
    // sign is wrong, the kernel still returns the device when the namespace dies.
    let may_have_a_newer_owner =
        !record.proves_its_namespace() && others.iter().any(|other| is_newer_owner(other, record));

    match (&own.location, sighting) {
        (DeviceLocation::Gone, _) => Step::RemoveRecord(Reason::Gone),
        (DeviceLocation::Host(device), _) => Step::RestoreOnHost(device.clone()),

        (DeviceLocation::Pod(device), _) => {
            if others
                .iter()
                .any(|other| is_of_same_pod(other, record, container_id))
            {
                Step::RemoveRecord(Reason::StillInUse)
            } else if may_have_a_newer_owner {
                leave_to_newer_owner(record)
            } else if record.role() == Role::Found {
                Step::RestoreInPod(device.clone())
            } else {
                Step::MoveToHost(device.clone())
            }
        }

        (DeviceLocation::Elsewhere, Sighting::Gone) => Step::RemoveRecord(Reason::Gone),
        // Our pod may have renamed the device itself, and the newer pod got it under that name.
        (DeviceLocation::Elsewhere, Sighting::InAnotherNamespace(device))
            if device.name != *record.host_name() =>
        {
            Step::KeepRecord
        }
        (DeviceLocation::Elsewhere, Sighting::InAnotherNamespace(_)) => {
            leave_to_newer_owner(record)
        }
        (DeviceLocation::Elsewhere, Sighting::None) => {
            let is_newer_pods = |other: &Located| {
                !other.record.is_of_container(container_id) && is_newer_owner(other, record)
            };
            // A record that names its namespace waits for the look, which can find that namespace.
            if record.identity().is_none() && others.iter().any(is_newer_pods) {
                leave_to_newer_owner(record)
            } else {
                Step::Wait
            }
        }
    }
}

/// Whether `other` is another attachment of the pod whose device is being detached.
fn is_of_same_pod(other: &Located, own: &Record, container_id: &str) -> bool {
    let is_in_this_pod = matches!(other.location, DeviceLocation::Pod(_));
    let both_prove_it = own.proves_its_namespace() && other.record.proves_its_namespace();

    is_in_this_pod && (both_prove_it || other.record.is_of_container(container_id))
}

fn is_newer_owner(other: &Located, own: &Record) -> bool {
    let is_in_this_pod = matches!(other.location, DeviceLocation::Pod(_));
    // A damaged file's time is that of the damage, and says nothing of its pod's age.
    let own_age_is_unknown = matches!(own.origin, Origin::Damaged(_));

    other.record.written >= own.written
        || (is_in_this_pod && (own_age_is_unknown || other.record.proves_its_namespace()))
}

fn leave_to_newer_owner(record: &Record) -> Step {
    if record.has_nothing_to_restore() {
        Step::RemoveRecord(Reason::NewerOwner)
    } else {
        Step::KeepRecord
    }
}

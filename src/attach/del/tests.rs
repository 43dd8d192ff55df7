use super::plan::{DetachStep, NothingToRestore, Sighting, decide};
use crate::attach::fixture::*;
use crate::state::record::{Record, Role};
use crate::survey::locate::{DeviceLocation, Located};

const STILL_IN_USE: DetachStep = DetachStep::RemoveRecord(NothingToRestore::StillInUse);
const LEFT_TO_NEWER_OWNER: DetachStep = DetachStep::RemoveRecord(NothingToRestore::NewerOwner);

fn take_back() -> DetachStep {
    DetachStep::MoveToHost(device("mlx5_0"))
}

/// The record of another container.
fn other() -> Record {
    record_of("c2", "net1")
}

/// The record of the same container's second attachment.
fn sibling() -> Record {
    record_of("c1", "net2")
}

#[track_caller]
fn assert_steps<const N: usize>(rows: [(Located, Option<Located>, DetachStep); N]) {
    for (own, other, expected) in rows {
        let step = decide(&own, "c1", other.as_slice(), &Sighting::None);
        assert_eq!(step, expected, "for {own:#?} beside {other:#?}");
    }
}

#[test]
fn a_record_alone_goes_by_where_its_device_is() {
    let on_host = DeviceLocation::Host(device("mlx5_0"));
    let found = || record().with_role(Role::Found);

    assert_steps([
        (record().in_pod(), None, take_back()),
        (record().by_go().in_pod(), None, take_back()),
        (record().damaged().in_pod(), None, take_back()),
        (record().without_cookie().in_pod(), None, take_back()),
        (
            found().in_pod(),
            None,
            DetachStep::RestoreInPod(device("mlx5_0")),
        ),
        (
            found().at(on_host.clone()),
            None,
            DetachStep::RestoreOnHost(device("mlx5_0")),
        ),
        (
            record().at(on_host),
            None,
            DetachStep::RestoreOnHost(device("mlx5_0")),
        ),
        (
            record().at(DeviceLocation::Gone),
            None,
            DetachStep::RemoveRecord(NothingToRestore::Gone),
        ),
        (record().elsewhere(), None, DetachStep::Wait),
        (record().by_go().elsewhere(), None, DetachStep::Wait),
    ]);
}

#[test]
fn a_device_stays_for_another_attachment_of_its_pod() {
    let go = || record().by_go().in_pod();
    let without_cookie = || record().without_cookie().in_pod();

    assert_steps([
        (
            record().in_pod(),
            Some(sibling().older().in_pod()),
            STILL_IN_USE,
        ),
        (
            record().in_pod(),
            Some(sibling().by_go().in_pod()),
            STILL_IN_USE,
        ),
        (go(), Some(sibling().older().in_pod()), STILL_IN_USE),
        (
            without_cookie(),
            Some(sibling().without_cookie().in_pod()),
            STILL_IN_USE,
        ),
        // Two container IDs, whose cookies prove that they have one namespace.
        (record().in_pod(), Some(other().in_pod()), STILL_IN_USE),
        // The same container ID in an earlier namespace.
        (
            record().in_pod(),
            Some(sibling().older().elsewhere()),
            take_back(),
        ),
    ]);
}

#[test]
fn a_record_that_proves_its_namespace_ignores_other_pods_records() {
    assert_steps([
        (
            record().in_pod(),
            Some(other().older().elsewhere()),
            take_back(),
        ),
        (
            record().in_pod(),
            Some(other().newer().elsewhere()),
            take_back(),
        ),
        (
            record().in_pod(),
            Some(other().by_go().newer().in_pod()),
            take_back(),
        ),
        (
            record().elsewhere(),
            Some(other().by_go().newer().elsewhere()),
            DetachStep::Wait,
        ),
    ]);
}

#[test]
fn a_record_without_proof_yields_to_any_sign_of_a_newer_owner() {
    let go = || record().by_go().in_pod();
    let damaged = || record().damaged().in_pod();
    let without_cookie = || record().without_cookie().in_pod();

    assert_steps([
        (
            go(),
            Some(other().by_go().newer().in_pod()),
            LEFT_TO_NEWER_OWNER,
        ),
        // Written within the same tick of the clock.
        (go(), Some(other().by_go().in_pod()), LEFT_TO_NEWER_OWNER),
        // The clock was set back, but the cookie proves whose the namespace is.
        (go(), Some(other().older().in_pod()), LEFT_TO_NEWER_OWNER),
        (go(), Some(other().newer().elsewhere()), LEFT_TO_NEWER_OWNER),
        (
            damaged(),
            Some(other().by_go().older().in_pod()),
            LEFT_TO_NEWER_OWNER,
        ),
        (
            without_cookie(),
            Some(other().without_cookie().newer().in_pod()),
            LEFT_TO_NEWER_OWNER,
        ),
        (
            record().by_go().elsewhere(),
            Some(other().newer().elsewhere()),
            LEFT_TO_NEWER_OWNER,
        ),
    ]);
}

#[test]
fn a_dead_pods_record_is_no_sign_of_a_newer_owner() {
    let go = || record().by_go().in_pod();
    let without_cookie = || record().without_cookie().in_pod();

    assert_steps([
        (go(), Some(other().older().elsewhere()), take_back()),
        (go(), Some(other().by_go().older().in_pod()), take_back()),
        (
            without_cookie(),
            Some(other().without_cookie().older().in_pod()),
            take_back(),
        ),
    ]);
}

#[test]
fn a_record_with_something_to_restore_outlives_a_newer_owner() {
    let newer = || Some(other().newer().in_pod());
    let go = || record().by_go();

    assert_steps([
        (
            go().renamed("rail").in_pod(),
            newer(),
            DetachStep::KeepRecord,
        ),
        (
            go().with_qos(None, Some(8)).in_pod(),
            newer(),
            DetachStep::KeepRecord,
        ),
        (
            go().with_host_tos(106).in_pod(),
            newer(),
            DetachStep::KeepRecord,
        ),
        // The move to the newer pod has undone this already.
        (
            go().with_qos(Some(96), None).in_pod(),
            newer(),
            LEFT_TO_NEWER_OWNER,
        ),
    ]);
}

#[test]
fn a_look_into_all_namespaces_ends_the_wait() {
    let seen_as = |text| Sighting::InAnotherNamespace(name(text));

    for (record, sighting, expected) in [
        (
            record(),
            Sighting::Gone,
            DetachStep::RemoveRecord(NothingToRestore::Gone),
        ),
        (record(), Sighting::OutsideNode, DetachStep::GiveUp),
        (record(), seen_as("mlx5_0"), LEFT_TO_NEWER_OWNER),
        (
            record(),
            seen_as("chosen-by-the-pod"),
            DetachStep::KeepRecord,
        ),
        (
            record().with_host_tos(106),
            seen_as("mlx5_0"),
            DetachStep::KeepRecord,
        ),
    ] {
        let step = decide(&record.elsewhere(), "c1", &[], &sighting);
        assert_eq!(step, expected, "after {sighting:?}");
    }
}

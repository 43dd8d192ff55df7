//! Tables of what the reader makes of a parent's devices and records.

use super::locate::DeviceLocation;
use super::matching;
use super::place::Place;
use super::snapshot::{NodeSnapshot, ParentSnapshot, Seen};
use crate::kernel::netns::NetnsId;
use crate::kernel::sysfs::VerbsDevice;
use crate::state::fixture::*;
use crate::state::record::{Record, Role};

/// Where the parent's only device is, under which name.
#[derive(Clone, Copy, Debug)]
enum At {
    Host(&'static str),
    RunningPod(&'static str),
    /// In the recorded namespace, which only a process keeps.
    DeadPod(&'static str),
    AnotherNamespace(&'static str),
    /// Only its verbs device shows.
    OutOfReach(&'static str),
    /// Not even that shows.
    HungMove,
    Removed,
}

fn snapshot(at: At, records: Vec<Record>) -> ParentSnapshot {
    let mut read = ParentSnapshot {
        count: usize::from(!matches!(at, At::Removed)),
        records,
        ..ParentSnapshot::default()
    };
    let another = NetnsId {
        cookie: Some(9),
        ..POD_NETNS
    };
    let (current, netns) = match at {
        At::Host(current) => (current, Some(HOST_NETNS)),
        At::RunningPod(current) | At::DeadPod(current) => (current, Some(POD_NETNS)),
        At::AnotherNamespace(current) => (current, Some(another)),
        At::OutOfReach(current) => (current, None),
        At::HungMove | At::Removed => return read,
    };

    read.verbs.push(VerbsDevice::of(name(current)));
    read.seen.extend(netns.map(|netns| Seen {
        device: device(current),
        place: match at {
            At::Host(_) => Place::Host,
            _ => Place::Namespace {
                path: "/run/netns/pod".into(),
                inode: netns.inode,
            },
        },
        netns,
        pod_runs: matches!(at, At::RunningPod(_)),
    }));
    read
}

/// Each device's host name, its holders' containers, and whether it is stranded.
fn describe(at: At, records: Vec<Record>) -> String {
    let parent = record().parent;
    let read = snapshot(at, records);
    let node = NodeSnapshot {
        looked_everywhere: true,
        ..NodeSnapshot::default()
    };
    let from_the_host = read.as_seen_from_the_host(&parent);
    let locate = |record: &Record| from_the_host.locate("boot", None, record.clone());
    let located = Vec::from_iter(read.records.iter().map(locate));

    let mut words = Vec::new();
    for device in matching::devices(&parent, &read, &node, &located) {
        words.push(device.host_name.to_string());
        words.extend(
            device
                .holders
                .iter()
                .map(|holder| holder.attachment().unwrap().container_id),
        );
        words.extend(device.is_stranded.then(|| "stranded".to_owned()));
    }
    words.join(" ")
}

#[test]
fn a_device_gets_its_host_name_and_its_holders_from_the_records() {
    let rail = || record().renamed("rail");
    let go = || record_of("go", "net1").by_go().newer();
    let sharer = |id| record_of(id, "net1").with_role(Role::Shared);

    for (at, records, expected) in [
        (At::Host("mlx5_0"), vec![], "mlx5_0"),
        (At::Host("rail"), vec![rail()], "mlx5_0"),
        (At::Host("ibdev1"), vec![rail()], "mlx5_0"),
        (At::Host("operators"), vec![rail()], "operators"),
        (
            At::Host("mlx5_0"),
            vec![sharer("a"), sharer("b")],
            "mlx5_0 a b",
        ),
        (At::RunningPod("rail"), vec![rail()], "mlx5_0 c1"),
        (At::RunningPod("mine"), vec![rail()], "mlx5_0 c1"),
        (
            At::RunningPod("mlx5_0"),
            vec![record(), record_of("c1", "net2")],
            "mlx5_0 c1 c1",
        ),
        (At::DeadPod("rail"), vec![rail()], "mlx5_0 c1 stranded"),
        (At::AnotherNamespace("mlx5_0"), vec![], "mlx5_0"),
        (At::AnotherNamespace("rail"), vec![rail()], "mlx5_0"),
        (
            At::AnotherNamespace("mlx5_0"),
            vec![record(), go()],
            "mlx5_0 go",
        ),
        (
            At::AnotherNamespace("mlx5_0"),
            vec![record().newer().newer(), go()],
            "mlx5_0",
        ),
        (At::OutOfReach("mine"), vec![rail()], "mlx5_0 c1 stranded"),
        (At::OutOfReach("mlx5_0"), vec![], "mlx5_0 stranded"),
        (At::HungMove, vec![rail()], "mlx5_0 c1 stranded"),
        (At::HungMove, vec![], ""),
        (At::Removed, vec![rail()], ""),
    ] {
        assert_eq!(
            describe(at, records.clone()),
            expected,
            "{at:?} with {records:#?}"
        );
    }
}

#[test]
fn a_record_is_stale_only_if_its_device_is_seen_on_the_host_or_is_gone() {
    let on_host = DeviceLocation::Host(device("mlx5_0"));

    for (at, record, expected) in [
        (At::Host("mlx5_0"), record(), on_host.clone()),
        (
            At::Host("mlx5_0"),
            record().of_device(2, "mlx5_0"),
            DeviceLocation::Gone,
        ),
        (
            At::Host("mlx5_0"),
            record().of_an_earlier_boot(),
            DeviceLocation::Gone,
        ),
        (
            At::RunningPod("mlx5_0"),
            record(),
            DeviceLocation::Elsewhere,
        ),
        (
            At::OutOfReach("mine"),
            record().by_go(),
            DeviceLocation::Elsewhere,
        ),
        (At::HungMove, record(), DeviceLocation::Elsewhere),
        (At::Removed, record(), DeviceLocation::Gone),
        (At::Removed, record().by_go(), DeviceLocation::Gone),
    ] {
        let devices = snapshot(at, Vec::new()).as_seen_from_the_host(&record.parent);
        assert_eq!(
            devices.locate("boot", None, record).location,
            expected,
            "{at:?}"
        );
    }
}

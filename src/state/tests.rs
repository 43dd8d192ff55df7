//! Tables of the lookups among the records, and of their order.

use nix::errno::Errno;

use super::fixture::*;
use super::history;
use super::record::{Record, Role};
use super::records::Records;
use super::store::Store;
use crate::error::Error;
use crate::kernel::netns::NetnsId;
use crate::types::bus::Parent;

fn records(all: Vec<Record>) -> Records {
    Records {
        all,
        own_directory: "/own".into(),
        ..Records::default()
    }
}

#[test]
fn each_lookup_gives_only_the_records_that_fit() {
    let software = Record {
        parent: Parent::Software,
        ..record_of("soft", "net1").of_device(2, "rxe0")
    };
    let go = record_of("go", "net1").by_go();
    let old = record_of("old", "net1").of_an_earlier_boot();
    let records = records(vec![record(), software, go, old]);
    let ids = |found: Vec<&Record>| {
        Vec::from_iter(
            found
                .iter()
                .map(|record| record.attachment().unwrap().container_id),
        )
    };
    let of_pod = |netns| Vec::from_iter(records.of_pod("boot", netns));
    let heir = NetnsId {
        cookie: Some(9),
        ..POD_NETNS
    };

    for (found, expected) in [
        (Vec::from_iter(records.at(&record().path)), &["c1"][..]),
        (records.with_host_name(&name("rxe0")).collect(), &["soft"]),
        (of_pod(POD_NETNS), &["c1", "soft"]),
        (of_pod(heir), &[]),
    ] {
        assert_eq!(ids(found), expected);
    }
}

#[test]
fn a_load_of_some_records_keeps_every_file_that_may_be_one_of_them() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store {
        directory: directory.path().into(),
    };
    let sample = include_str!("../../tests/data/records/go-1.0.json");
    for (file, text) in [
        ("usual", sample.into()),
        ("long", sample.replace(',', &format!(",{:3000}", ""))),
        ("no-domain", sample.replace("0000:", "")),
        (
            "other",
            sample.replace("10.0", "10.1").replace("mlx5_0", "mlx5_1"),
        ),
        ("soft", sample.replace("0000:00:10.0", "")),
        ("damaged", "{".into()),
    ] {
        std::fs::write(directory.path().join(file), text).unwrap();
    }
    let files = |found: Vec<Record>| {
        let paths = found
            .iter()
            .filter_map(|record| record.path.strip_prefix(&directory).ok());
        Vec::from_iter(paths.map(|path| path.display().to_string()))
    };

    let on_parent = store.load_on(&Parent::Bus("0000:00:10.0".parse().unwrap()));
    assert!(
        on_parent
            .damaged
            .iter()
            .any(|file| file.path.ends_with("damaged"))
    );
    assert_eq!(files(on_parent.all), ["long", "no-domain", "usual"]);
    assert_eq!(files(store.load_on(&Parent::Software).all), ["soft"]);
    assert_eq!(files(store.load_with_host_name(&name("mlx5_1"))), ["other"]);
}

#[test]
fn only_what_may_hide_a_containers_own_record_stops_its_call() {
    for (unreadable, stops_it) in [
        ("/own", true),
        ("/own/rail-c1-net2", true),
        ("/other/rail-c1-net2", true),
        ("/own/rail-c2-net1", false),
        ("/own/rail-c11-net1", false),
        ("/other", false),
    ] {
        let mut records = records(Vec::new());
        records
            .unreadable
            .push(Error::io("read", unreadable, Errno::EIO));

        assert_eq!(
            records.ensure_has_all_of("c1").is_err(),
            stops_it,
            "{unreadable}"
        );
    }
}

#[test]
fn a_name_is_borrowed_only_if_a_record_of_this_boot_gives_the_device_another() {
    for (record, is_borrowed) in [
        (record().renamed("rail"), true),
        (record(), true),
        (record().of_device(1, "rail"), false),
        (record().of_device(2, "mlx5_1"), false),
        (record().of_an_earlier_boot(), false),
        (record().with_role(Role::Shared), false),
    ] {
        let answer = records(vec![record.clone()]).is_borrowed_by("boot", &device("rail"));
        assert_eq!(answer, is_borrowed, "{record:#?}");
    }
}

#[test]
fn a_pods_own_choice_of_name_is_undone_if_another_device_needs_that() {
    let own = record();
    let other = record_of("c2", "net1").of_device(2, "mlx5_1");
    let records = records(vec![own.clone(), other]);

    for (current, expected) in [("mlx5_1", "mlx5_0"), ("mine", "mine")] {
        assert_eq!(
            records.host_name_of("boot", &device(current), &[&own]),
            name(expected)
        );
    }
}

#[test]
fn records_are_undone_in_their_true_order_whatever_the_clock_says() {
    let first = || record().renamed("one").newer();
    let second = || record_of("c2", "net1").of_device(1, "one").renamed("two");

    for (first, second) in [
        (first(), second()),
        (first().by_go(), second().by_go()),
        (
            record().with_sequence(1).newer(),
            record_of("c2", "net1").with_sequence(2),
        ),
        (
            record().with_sequence(1).newer(),
            record_of("c2", "net1").by_go(),
        ),
    ] {
        let current = second.name_in_pod();
        for records in [[&first, &second], [&second, &first]] {
            assert_eq!(history::newest_first(&records, current), [&second, &first]);
            assert_eq!(history::host_name(&records, current), name("mlx5_0"));
        }
    }
}

//! ADD among other pods, living and dead.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::process::Child;

use crate::fixture::*;

#[test]
fn a_repeated_add_keeps_the_originals() {
    tuned_node(1);
    let pod = Pod::new("a");
    let call = pod.attach(
        0,
        json!({"rdmaDevice": "mlx5_0", "rdmaDeviceName": "rail1", "rdmaQoS": {"tos": 96}}),
    );
    call.add().quietly();
    call.with(json!({"deviceID": null})).add().quietly();
    assert_eq!(pod.devices(), ["rail1"]);
    assert_eq!(
        [DATA_DIR, &pod.record_path()].map(|path| fs::metadata(path).unwrap().mode() & 0o777),
        [0o700, 0o600]
    );

    call.del().ok();
    assert_clean(&["mlx5_0"]);
    assert_eq!(roce("mlx5_0", 1, "tos"), "106");
}

#[test]
fn add_waits_for_a_device_on_its_way_home() {
    for (keys, lower, device) in [
        (json!({"deviceID": pci(0)}), "vf0", "mlx5_0"),
        (json!({"rdmaDevice": "mlx5_0"}), "vf0", "mlx5_0"),
        (json!({"moveParentDevice": true}), "vf0", "mlx5_0"),
        (json!({"moveParentDevice": true}), "ens2", "rxe0"),
    ] {
        fresh_node(1);
        add_soft_roce();
        let pods = Pod::many(2);

        for pod in &pods {
            pod.stack_on(lower, "macvlan");
        }
        pods[0]
            .call(keys.clone())
            .with(json!({"rdmaDeviceName": "old"}))
            .add()
            .ok();
        pods[1]
            .call(keys.clone())
            .add()
            .fails(107, &[device, "team/p0", &pods[0].id]);

        let descriptor = File::open(&pods[0].path).unwrap();
        pods[0].delete();
        let mut add = pods[1]
            .call(keys)
            .with(json!({"args": {"cni": {"debug": true}}}))
            .start("ADD");
        let mut log = BufReader::new(add.stderr.take().unwrap()).lines();
        assert!(log.any(|line| line.unwrap().contains("waited")));

        drop(descriptor);
        for line in log {
            line.unwrap();
        }
        finish(add).ok();
        assert_eq!(pods[1].devices(), [device]);
        assert_eq!(records().len(), 1);
    }
}

#[test]
fn add_says_try_again_when_the_device_stays_away() {
    fresh_node(1);
    let old = Pod::new("a");
    old.attach(0, json!({}));
    let _descriptor = File::open(&old.path).unwrap();
    old.delete();
    Pod::new("a").wants(0).add().fails(11, &["mlx5_0", &old.id]);
}

#[test]
fn add_names_the_namespace_of_a_device_that_something_else_moved() {
    fresh_node(1);
    Pod::new("a").grab("mlx5_0");
    Pod::new("b")
        .wants(0)
        .add()
        .fails(107, &["mlx5_0", "/run/netns/a"]);
}

#[test]
fn networks_with_different_data_directories_see_each_others_pods() {
    fresh_node(1);
    let old = Pod::new("a");
    old.attach(
        0,
        json!({"dataDir": format!("{SCRATCH}/records"), "rdmaDeviceName": "rail1"}),
    );
    let new = Pod::new("b");
    new.wants(0).add().fails(107, &["team/a"]);
    old.delete();
    new.attach(0, json!({})).del().ok();
    assert_clean(&["mlx5_0"]);
    assert_eq!(entries(&format!("{SCRATCH}/records")), NOTHING);
}

#[test]
fn a_full_or_read_only_disk_fails_add_and_status_and_changes_nothing() {
    fresh_node(1);
    let call = Pod::new("a")
        .wants(0)
        .with(json!({"dataDir": "/run/scratch/disk/rdma", "rdmaDeviceName": "rail1"}));
    sh("mkdir /run/scratch/disk; mount -t tmpfs -o size=4k tmpfs /run/scratch/disk");
    let _unmount = Afterwards("umount /run/scratch/disk");

    for (spoil, cause) in [
        ("echo >/run/scratch/disk/filler", "No space"),
        ("mount -o remount,ro /run/scratch/disk", "Read-only"),
    ] {
        sh(spoil);
        call.add().fails(5, &["/run/scratch/disk/rdma", cause]);
        call.run("STATUS").fails(50, &[cause]);
        assert_eq!(entries("/run/scratch/disk/rdma"), NOTHING);
        assert_clean(&["mlx5_0"]);

        call.del().quietly();
    }
}

#[test]
#[ignore = "not on 5.10: the kernel has no auxiliary bus, and the lab only 16 PCI functions; slow on 6.1 newest"]
fn sixty_four_pods_start_and_stop_at_once_ten_times() {
    fresh_node(64);
    let pods = Pod::many(64);
    let owners_before = verbs_owners(64);

    for _ in 0..10 {
        for (verb, on_host) in [("ADD", 0), ("DEL", 64)] {
            let calls: Vec<_> = (0..64)
                .map(|number| pods[number].wants(number).start(verb))
                .collect();
            for call in calls {
                finish(call).quietly();
            }

            assert_eq!(devices().len(), on_host);
            assert_eq!(records().len(), 64 - on_host);
            assert_eq!(verbs_owners(64), owners_before);
        }
    }
}

#[test]
fn eight_pods_that_race_for_one_device_give_one_winner() {
    fresh_node(1);
    let pods = Pod::many(8);

    // The lock lines them up, so that they all start from the same state.
    pods[0].wants(0).del().ok();
    let gate = lock_device(0);
    let calls: Vec<_> = pods.iter().map(|pod| pod.wants(0).start("ADD")).collect();

    // A call starts a second thread to wait for the lock.
    let is_waiting = |call: &Child| entries(&format!("/proc/{}/task", call.id())).len() == 2;
    eventually("all eight queue", || calls.iter().all(is_waiting));
    drop(gate);

    let mut winners = Vec::new();
    let mut refusals = Vec::new();

    for (pod, call) in pods.iter().zip(calls) {
        match finish(call) {
            add if add.exit == Some(0) => winners.push(pod),
            add => refusals.push(add),
        }
    }

    let [winner] = winners.as_slice() else {
        panic!("{} winners", winners.len())
    };
    for refusal in refusals {
        refusal.fails(107, &[&winner.id]);
    }
    assert_eq!(winner.devices(), ["mlx5_0"]);
    assert_eq!(records().len(), 1);
}

#[test]
fn a_changed_verbs_number_is_explained() {
    fresh_node(2);
    remove_device(0);
    Pod::new("a").wants(1).add().warns(&[
        "from uverbs1 to uverbs0",
        "lowest free number",
        "re-create the pod",
    ]);
}

#[test]
fn an_add_that_its_del_has_overtaken_blocks_no_later_pod() {
    for dies_while_add_queues in [true, false] {
        fresh_node(1);
        let pod = Pod::new("a");
        let call = pod.wants(0).with(json!({"rdmaDeviceName": "rail1"}));
        call.del().ok();
        let gate = lock_device(0);
        let add = call.start("ADD");
        eventually("ADD queues", || read("/proc/locks").contains("->"));
        if dies_while_add_queues {
            pod.delete();
            drop(gate);
            finish(add).fails(8, &[&pod.path]);
        } else {
            drop(gate);
            finish(add).ok();
            pod.delete();
        }
        Pod::new("b")
            .attach(0, json!({"rdmaDeviceName": "rail1"}))
            .del()
            .ok();
        assert_clean(&["mlx5_0"]);
    }
}

#[test]
fn a_recreated_device_and_a_recurring_container_id_start_afresh() {
    fresh_node(1);
    let old = Pod::new("a");
    let call = old.attach(0, json!({}));
    old.delete();
    remove_device(0);
    add_device(0);
    let new = Pod::new("a");
    call.add().quietly();
    assert_eq!(new.devices(), ["mlx5_0"]);

    call.del().ok();
    assert_clean(&["mlx5_0"]);
}

/// ADD is held up after each of its netlink requests in turn, and the device returns meanwhile.
#[test]
fn a_device_that_returns_in_the_middle_of_add_is_restored_first() {
    for nth in 1..=6 {
        tuned_node(1);
        let old = Pod::new("a");
        let new = Pod::new("b");
        old.attach(0, json!({"rdmaQoS": {"tos": 96, "tc": 8}}));
        let descriptor = File::open(&old.path).unwrap();
        old.delete();

        let call = new.wants(0);
        let add = Stopped::start("recvfrom", nth, |strace| {
            call.start_as("ADD", &format!("{strace} {PLUGIN}"))
        });
        drop(descriptor);
        await_home("mlx5_0");
        add.resume().ok();

        assert_eq!(new.qos("mlx5_0"), ["106", ""], "stopped at answer {nth}");
        call.del().quietly();
        assert_restored(&["mlx5_0"]);
    }
}

#[test]
fn a_waiting_add_searches_again_only_when_the_device_has_moved() {
    fresh_node(1);
    let [dead, pod, winner, bystander] = Pod::several();
    dead.attach_as_go(0, "mlx5_0");
    let descriptor = std::fs::File::open(&dead.path).unwrap();
    dead.delete();

    // The ADD is held after its fifth pause, while a running pod gets the device.
    let trace = format!("{SCRATCH}/stopped");
    let add = Stopped::start("clock_nanosleep", 5, |strace| {
        let strace = strace.replace("trace=clock_nanosleep", "trace=clock_nanosleep,openat");
        pod.wants(0).start_as("ADD", &format!("{strace} {PLUGIN}"))
    });
    assert_eq!(read(&trace).matches(&bystander.path).count(), 1);

    drop(descriptor);
    await_home("mlx5_0");
    winner.attach(0, json!({}));
    add.resume().fails(107, &[&winner.id]);
}

//! A move that is slow, or never ends, is that device's trouble alone.
//!
//! A hold ends only when the test ends it. So a call that succeeds beside one has not waited for it.

use crate::fixture::*;

/// Starts pod `stuck`'s ADD or DEL of device 0, and holds its move.
fn hung_call(verb: &str, hang: Hang) -> (Call, HungCall) {
    let call = Pod::new("stuck").wants(0).with(tuned("rail"));
    if verb == "DEL" {
        call.add().ok();
    }

    let hung = HungCall::start(&call, verb, 0, hang);
    (call, hung)
}

fn assert_stuck_call_is_named(verb: &str) {
    let mut metrics = Value::Null;
    eventually("the metric has the call", || {
        metrics = rdmactl("metrics");
        !samples(&metrics, "rdma_cni_stuck_call_seconds").is_empty()
    });
    let [stuck] = samples(&metrics, "rdma_cni_stuck_call_seconds")[..] else {
        panic!("{metrics}")
    };
    let labels = ["device", "bus_id", "verb", "pod"].map(|label| &stuck["labels"][label]);
    assert_eq!(labels, ["mlx5_0", &pci(0), verb, "stuck"]);
    assert!(stuck["value"].as_u64().unwrap() >= 10, "{stuck}");

    let doctor = attempt("rdmactl --json doctor").json();
    let words = ["fail", "mlx5_0", verb, "team/stuck", "PID"];
    assert_has(&finding(&doctor, "lock").to_string(), &words);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn other_devices_go_on_beside_a_hung_call_which_is_named() {
    for (verb, hang) in [("ADD", Hang::Late), ("DEL", Hang::Early)] {
        tuned_node(3);
        let [leaving, coming, without_record] = Pod::several();
        let leaving = leaving.attach(1, tuned("leaving"));
        let (call, mut hung) = hung_call(verb, hang);

        without_record.wants(0).del().quietly();
        let add = coming.wants(2).with(tuned("coming"));
        for child in [leaving.start("DEL"), add.start("ADD")] {
            let log = finish(child).ok().stderr;
            assert!(!log.contains("could not finish"), "{log}");
        }
        coming.assert_tuned("coming");
        add.del().ok();
        assert_eq!(devices(), ["mlx5_1", "mlx5_2"]);
        run("rdmactl gc");
        assert_stuck_call_is_named(verb);

        assert!(hung.finish());
        call.del().ok();
        assert_restored(&["mlx5_0", "mlx5_1", "mlx5_2"]);
        assert!(samples(&rdmactl("metrics"), "rdma_cni_stuck_call_seconds").is_empty());
    }
}

#[test]
#[ignore = "slow on 5.10 6.1 6.12"]
fn the_calls_that_pass_a_hung_one_still_move_one_at_a_time() {
    fresh_node(9);
    let pods = Pod::many(9);
    let owners_before = verbs_owners(9);
    let (_, mut hung) = hung_call("ADD", Hang::Early);
    set_pace(200);

    let start = |number: usize| pods[number].wants(number).start("ADD");
    for add in Vec::from_iter((1..9).map(start)) {
        assert!(!finish(add).ok().stderr.contains("changed the character"));
    }
    assert_eq!(verbs_owners(9)[1..], owners_before[1..]);

    assert!(hung.finish());
}

/// A waiting call looks at the turn once a second, so its reads count the seconds on any machine.
fn assert_waits_ten_seconds_at_most(call: &Call) {
    let strace = format!("strace -qq -P {TURN} -e trace=pread64 -o {SCRATCH}/looks");
    finish(call.start_as("ADD", &format!("{strace} {PLUGIN}"))).ok();

    let looks = read(&format!("{SCRATCH}/looks")).lines().count();
    assert!(looks < 24, "{looks}");
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_call_that_renames_and_moves_waits_for_ten_seconds_in_all() {
    fresh_node(1);
    let _a_hung_move_in_every_round = lock_bytes(TURN, 100);

    let named = Pod::new("a")
        .wants(0)
        .with(json!({"rdmaDeviceName": "rail"}));
    assert_waits_ten_seconds_at_most(&named);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_call_waits_for_ten_seconds_however_many_moves_hang() {
    fresh_node(5);
    let pods = Pod::many(5);
    let hold = Hold::of_each(&[0, 1, 2, 3], Hang::Early);
    let hung = Vec::from_iter((0..4).map(|number| pods[number].wants(number).start("ADD")));
    eventually("three calls queue", || {
        read("/proc/locks").matches("->").count() == 3
    });

    assert_waits_ten_seconds_at_most(&pods[4].wants(4));
    drop(hold);
    hung.into_iter().for_each(|call| drop(finish(call).ok()));
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn calls_for_the_hung_device_itself_give_up_and_are_counted() {
    tuned_node(1);
    let (call, mut hung) = hung_call("ADD", Hang::Late);
    // The runtime's time-out cannot end a call that is in the kernel.
    hung.child.kill().unwrap();

    let add = Pod::new("b").wants(0).start("ADD");
    call.del().warns(&["next ADD or GC"]);
    finish(add).fails(11, &[&pci(0), "rdmactl doctor"]);

    let failed = rdmactl("events --failed")["events"].take();
    assert!(column(&failed, "verb").contains(&json!("DEL")), "{failed}");
    let metrics = rdmactl("metrics");
    let mut calls = samples(&metrics, "rdma_cni_calls_total");
    calls.retain(|sample| sample["labels"]["verb"] == "DEL" && sample["labels"]["code"] == "11");
    assert_eq!(column(&json!(calls), "value"), [1]);

    hung.finish();
    call.del().quietly();
    assert_restored(&["mlx5_0"]);
}

/// The queue lasts longer than any call waits for one that makes no progress.
#[test]
#[ignore = "not on 5.10: the kernel has no auxiliary bus, and the lab only 16 PCI functions; slow on 6.1 6.12 newest"]
fn none_of_sixty_four_pods_fails_while_the_queue_advances() {
    fresh_node(64);
    let pods = Pod::many(64);
    let owners_before = verbs_owners(64);
    set_pace(750);

    for (verb, on_host) in [("ADD", 0), ("DEL", 64)] {
        // Each call is repeated, so one of each pair waits behind one that waits for its turn.
        let start = |number: usize| pods[number].wants(number).start(verb);
        let calls = Vec::from_iter((0..64).chain(0..64).map(start));

        at_last("half of the devices have moved", || {
            devices().len().abs_diff(on_host) <= 32
        });
        assert!(samples(&rdmactl("metrics"), "rdma_cni_stuck_call_seconds").is_empty());
        for call in calls {
            finish(call).quietly();
        }

        assert_eq!(devices().len(), on_host);
        assert_eq!(records().len(), 64 - on_host);
        assert_eq!(verbs_owners(64), owners_before);
    }
}

/// `list` and a scrape answer for devices 1 and 2, of which pod `other` has the first.
fn assert_others_are_answered_for() {
    let listed = rdmactl("list")["devices"].take();
    let mut host_names = column(&listed, "host_name");
    host_names.sort_by_key(Value::to_string);
    assert_eq!(host_names, ["mlx5_0", "mlx5_1", "mlx5_2"]);
    assert_eq!(
        rdmactl("list mlx5_1")["devices"][0]["holders"][0]["pod"],
        "other"
    );

    let metrics = rdmactl("metrics");
    let received = samples(&metrics, "rdma_port_receive_bytes_total");
    for device in ["mlx5_1", "mlx5_2"] {
        let is_its_own = |sample: &&Value| sample["labels"]["device"] == device;
        assert!(received.iter().any(is_its_own), "{metrics}");
    }
}

#[test]
#[ignore = "slow on 5.10 6.1 6.12"]
fn readers_answer_for_every_other_device_beside_a_hung_move() {
    for (verb, hang) in [
        ("ADD", Hang::Early),
        ("ADD", Hang::Late),
        ("DEL", Hang::Late),
    ] {
        fresh_node(3);
        Pod::new("other").attach(1, json!({}));
        let (_, mut hung) = hung_call(verb, hang);

        assert_others_are_answered_for();
        assert_eq!(rdmactl("gc --dry-run")["records"], json!([]));
        assert!(hung.finish());
    }
}

#[test]
#[ignore = "slow on 5.10 6.1 6.12"]
fn readers_and_calls_go_on_beside_a_hung_return() {
    for hang in [Hang::Early, Hang::Late] {
        fresh_node(3);
        Pod::new("other").attach(1, json!({}));
        let [dead, new] = Pod::several();
        dead.attach(0, json!({}));
        let hold = Hold::new(0, hang);
        dead.delete();
        hold.await_move();

        assert_others_are_answered_for();
        assert_eq!(rdmactl("list")["devices"][0]["stranded"], true);
        new.attach(2, json!({})).del().ok();
        assert_eq!(devices(), ["mlx5_2"]);
    }
}

/// A rename waits for any device that is arriving, and every new namespace then waits for the rename.
#[test]
#[ignore = "slow on 5.10 6.1"]
fn calls_beside_a_slow_arrival_hold_up_no_new_namespace() {
    tuned_node(4);
    let [plain, named, dead] = Pod::several();
    let late_del = dead.attach(3, tuned("dead"));
    dead.delete();
    await_home("dead");
    let (_, mut hung) = hung_call("ADD", Hang::Arriving);

    let mut calls = Vec::new();
    let queues = || read("/proc/locks").contains("->");
    for (call, verb) in [
        (plain.wants(1), "ADD"),
        (named.wants(2).with(tuned("named")), "ADD"),
        (late_del, "DEL"),
    ] {
        let child = call.start(verb);
        eventually("the call queues for its turn", queues);
        // So it cannot lose its patience, however slow this test is.
        run(&format!("kill -STOP {}", child.id()));
        eventually("the call has stopped", || !queues());
        calls.push(child);
    }
    assert_eq!(Pod::new("new").devices(), NOTHING);

    assert!(hung.finish());
    for child in calls {
        run(&format!("kill -CONT {}", child.id()));
        finish(child).ok();
    }
    named.assert_tuned("named");
    assert_eq!(devices(), ["mlx5_3"]);
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_device_that_is_removed_while_its_rename_queues_is_missing() {
    fresh_node(2);
    let (_, mut hung) = hung_call("ADD", Hang::Early);
    let named = Pod::new("a")
        .wants(1)
        .with(json!({"rdmaDeviceName": "rail"}));

    let add = named.start("ADD");
    eventually("the call queues", || read("/proc/locks").contains("->"));
    run(&format!("kill -STOP {}", add.id()));
    remove_device(1);
    assert!(hung.finish());
    run(&format!("kill -CONT {}", add.id()));

    finish(add).fails(103, &["mlx5_1"]);
}

//! An error is not evidence: whatever fails, no record is lost before its device is restored.

use std::fs;

use crate::fixture::*;

/// Fails each system call of `verb` in turn with ENOMEM. One clean DEL must then restore
/// everything.
///
/// `prepare` must bring the node to the same state each time, so that the calls are the same.
/// `judge` sees how the call with the fault ended.
fn fail_everywhere(
    scene: &Scene,
    call: &Call,
    verb: &str,
    prepare: impl Fn(),
    judge: impl Fn(&str, Ran),
) {
    prepare();
    let points = call.fault_points(verb);
    call.del().ok();
    assert!(points.iter().any(|point| point.name == "sendto"));

    for FaultPoint { line, name, nth } in points {
        // The C library tries for ever to exit.
        if name.starts_with("exit") {
            continue;
        }
        println!("failing {verb} at {line}");
        prepare();
        judge(&line, call.run_with_fault(verb, &name, "error=ENOMEM", nth));

        call.del().quietly();
        (scene.assert_restored)();
    }
}

/// A tuned attachment that has been added and deleted once, so that its directories exist.
fn tuned_call() -> (Pod, Call) {
    let pod = Pod::new("a");
    let runtime = json!({"runtimeConfig": {"CNIDeviceInfoFile": format!("{SCRATCH}/info")}});
    let call = pod.wants(0).with(tuned("rail")).with(runtime);
    call.add().ok();
    call.del().ok();
    (pod, call)
}

/// An ADD that says it succeeded has done all its work, and one that gives an error has undone it.
fn judge_add(pod: &Pod, add: &Ran, assert_undone: impl Fn()) {
    if add.exit == Some(0) {
        pod.assert_tuned("rail");
    } else if add.stdout.contains("\"code\"") {
        assert_eq!(pod.devices(), NOTHING, "{add:?}");
        assert_undone();
    }
}

fn fail_add_everywhere(scene: &Scene) {
    let _scene = (scene.set_up)();
    let (pod, call) = tuned_call();
    fail_everywhere(
        scene,
        &call,
        "ADD",
        || (),
        |_, add| judge_add(&pod, &add, scene.assert_restored),
    );
}

fn fail_del_everywhere(scene: &Scene) {
    let _scene = (scene.set_up)();
    let (_, call) = tuned_call();
    let add = || {
        call.add().quietly();
    };
    fail_everywhere(scene, &call, "DEL", add, |line, del| {
        // DEL may only fail if it cannot start or read its input.
        let has_error = del.stdout.contains("\"code\"");
        assert!(!has_error || line.starts_with("read(0,"), "{del:?}");
    });
}

/// This ADD releases a stale record.
fn fail_recovering_add_everywhere(scene: &Scene) {
    let _scene = (scene.set_up)();
    let (pod, call) = tuned_call();
    let leave_a_stale_record = || {
        let dead = Pod::new("dead");
        dead.attach(0, tuned("old"));
        dead.delete();
        await_home("old");
    };
    fail_everywhere(scene, &call, "ADD", leave_a_stale_record, |_, add| {
        let own_record = pod.record_path();
        judge_add(&pod, &add, || assert!(!fs::exists(&own_record).unwrap()));
        // The stale record is not this attachment's, so it takes a GC to finish with it.
        network_call(json!({})).run("GC").ok();
    });
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn one_error_anywhere_in_add_on_a_plain_node() {
    fail_add_everywhere(&ALONE);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn one_error_anywhere_in_del_on_a_plain_node() {
    fail_del_everywhere(&ALONE);
}

#[test]
#[ignore = "slow on 5.10 6.1 6.12 newest"]
fn one_error_anywhere_in_a_recovering_add_on_a_plain_node() {
    fail_recovering_add_everywhere(&ALONE);
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn one_error_anywhere_in_add_beside_twins() {
    fail_add_everywhere(&BESIDE_TWINS);
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn one_error_anywhere_in_del_beside_twins() {
    fail_del_everywhere(&BESIDE_TWINS);
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3; slow on newest"]
fn one_error_anywhere_in_a_recovering_add_beside_twins() {
    fail_recovering_add_everywhere(&BESIDE_TWINS);
}

#[test]
#[ignore = "slow on 5.10 6.1 6.12 newest"]
fn one_error_anywhere_with_slow_moves_beside_a_hung_one() {
    fail_add_everywhere(&BESIDE_A_HUNG_MOVE);
    fail_del_everywhere(&BESIDE_A_HUNG_MOVE);
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_part_of_sysfs_that_cannot_be_seen_costs_no_live_pod_its_record() {
    tuned_node(1);
    let pod = Pod::new("a");
    let call = pod.attach(0, tuned("rail"));
    let script = format!("{SCRATCH}/masked");

    for masked in [
        "/sys/module",
        "/sys/class",
        "/sys/bus",
        "/sys/devices",
        "/sys",
    ] {
        fs::write(
            &script,
            format!("mount -t tmpfs tmpfs {masked} && exec \"$@\""),
        )
        .unwrap();
        let behind_the_mask = format!("unshare --mount sh {script}");
        finish(network_call(json!({})).start_as("GC", &format!("{behind_the_mask} {PLUGIN}")));
        attempt(&format!("{behind_the_mask} rdmactl gc"));
        assert_eq!(records().len(), 1, "with {masked} masked");
    }

    call.del().quietly();
    assert_restored(&["mlx5_0"]);
}

/// Runs a call that cannot open the file at `path`.
fn run_without_reading(call: &Call, verb: &str, path: &str) -> Ran {
    // A file is also opened by its name alone, from its directory.
    let (_, name) = path.rsplit_once('/').unwrap();
    let strace = format!("strace -o /dev/null -P {path} -P {name} -e inject=openat:error=EIO");
    finish(call.start_as(verb, &format!("{strace} {PLUGIN}")))
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn another_pods_unreadable_record_stops_no_call() {
    tuned_node(2);
    let [pod, other] = Pod::several();
    let others_call = other.attach(1, json!({}));
    let call = pod.wants(0).with(tuned("rail"));

    run_without_reading(&call, "ADD", &other.record_path()).warns(&[&other.record_path()]);
    pod.assert_tuned("rail");
    run_without_reading(&call, "DEL", &other.record_path()).ok();
    assert_eq!(devices(), ["mlx5_0"]);

    others_call.del().quietly();
    assert_restored(&["mlx5_0", "mlx5_1"]);
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn an_unreadable_record_of_the_same_pod_is_not_taken_for_none() {
    tuned_node(1);
    let pod = Pod::new("a");
    let first = pod.attach(0, tuned("rail"));
    let second = first.env("CNI_IFNAME", "net2");

    for unreadable in [&pod.record_path(), DATA_DIR] {
        run_without_reading(&second, "ADD", unreadable).fails(5, &[unreadable]);
        second.add().quietly();
        run_without_reading(&second, "DEL", unreadable).warns(&[unreadable, "record stays"]);
        pod.assert_tuned("rail");
        second.del().quietly();
    }

    first.del().quietly();
    assert_restored(&["mlx5_0"]);
}

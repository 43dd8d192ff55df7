//! SIGKILL at each system call in turn. One DEL must then leave the node clean.

use std::fs;

use crate::fixture::*;

/// Kills `verb` at each of its system calls in turn. One DEL must then restore everything.
///
/// `prepare` must bring the node to the same state each time, so that the calls are the same.
fn kill_everywhere(scene: &Scene, call: &Call, verb: &str, prepare: impl Fn()) {
    prepare();
    let points = call.fault_points(verb);
    call.del().ok();
    assert!(points.iter().any(|point| point.name == "sendto"));
    assert_eq!(points.last().unwrap().name, "exit_group");

    for FaultPoint { line, name, nth } in points {
        println!("killing {verb} at {line}");
        prepare();
        assert!(call.kill_at(verb, &name, nth));

        call.del().quietly();
        (scene.assert_restored)();
        assert!(entries(SCRATCH).iter().all(|name| !name.contains("draft")));
    }
}

/// An attachment that has been added and deleted once, so that its directories exist.
fn used_call(keys: Value) -> Call {
    let call = Pod::new("a").attach(0, keys);
    call.del().ok();
    call
}

fn everything() -> Value {
    let runtime = json!({"CNIDeviceInfoFile": format!("{SCRATCH}/info")});
    json!({"rdmaDeviceName": "rail", "rdmaQoS": {"tos": 96, "tc": 96}, "runtimeConfig": runtime})
}

fn kill_the_nodes_first_add(scene: &Scene) {
    let _scene = (scene.set_up)();
    let call = used_call(json!({}));
    kill_everywhere(scene, &call, "ADD", || {
        for directory in [DATA_DIR, LOCK_DIR] {
            let _ = fs::remove_dir_all(directory);
        }
    });
}

fn kill_a_tuned_add(scene: &Scene) {
    let _scene = (scene.set_up)();
    kill_everywhere(scene, &used_call(everything()), "ADD", || ());
}

fn kill_a_tuned_del(scene: &Scene) {
    let _scene = (scene.set_up)();
    let call = used_call(everything());
    kill_everywhere(scene, &call, "DEL", || {
        call.add().quietly();
    });
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn the_nodes_first_add_on_a_plain_node() {
    kill_the_nodes_first_add(&ALONE);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn an_add_that_renames_and_sets_qos_on_a_plain_node() {
    kill_a_tuned_add(&ALONE);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_del_that_restores_the_name_and_qos_on_a_plain_node() {
    kill_a_tuned_del(&ALONE);
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn the_nodes_first_add_beside_twins() {
    kill_the_nodes_first_add(&BESIDE_TWINS);
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn an_add_that_renames_and_sets_qos_beside_twins() {
    kill_a_tuned_add(&BESIDE_TWINS);
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn a_del_that_restores_the_name_and_qos_beside_twins() {
    kill_a_tuned_del(&BESIDE_TWINS);
}

#[test]
#[ignore = "slow on 5.10 6.1 6.12 newest"]
fn an_add_and_a_del_with_slow_moves_beside_a_hung_one() {
    kill_a_tuned_add(&BESIDE_A_HUNG_MOVE);
    kill_a_tuned_del(&BESIDE_A_HUNG_MOVE);
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_call_that_waits_for_its_turn_or_is_in_its_move() {
    tuned_node(2);
    let [moving, waiting] = Pod::several();
    let calls = [
        moving.wants(0).with(tuned("one")),
        waiting.wants(1).with(tuned("two")),
    ];

    for verb in ["ADD", "DEL"] {
        if verb == "DEL" {
            calls.iter().for_each(|call| drop(call.add().quietly()));
        }
        let mut hung = HungCall::start(&calls[0], verb, 0, Hang::Late);
        let mut queued = calls[1].start(verb);
        eventually("the second call queues", || {
            read("/proc/locks").contains("->")
        });

        queued.kill().unwrap();
        finish(queued);
        hung.child.kill().unwrap();
        assert!(!hung.finish());
        calls.iter().for_each(|call| drop(call.del().quietly()));
        assert_restored(&["mlx5_0", "mlx5_1"]);
    }
}

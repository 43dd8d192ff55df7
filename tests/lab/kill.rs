//! SIGKILL at each system call in turn. One DEL must then leave the node clean.

use std::fs;

use crate::fixture::*;

/// Kills `verb` at each of its system calls in turn. One DEL must then restore everything.
///
/// `prepare` must bring the node to the same state each time, so that the calls are the same.
fn kill_everywhere(call: &Call, verb: &str, prepare: impl Fn()) {
    prepare();
    let trace = call.trace(verb);
    call.del().ok();
    let system_calls = system_calls_of(&trace);
    assert!(system_calls.contains(&("sendto", 1)), "{trace:?}");
    assert_eq!(system_calls.last(), Some(&("exit_group", 1)));

    for (line, (name, nth)) in trace.iter().zip(system_calls) {
        println!("killing {verb} at {line}");
        prepare();
        assert!(call.kill_at(verb, name, nth));

        call.del().quietly();
        assert_restored(&["mlx5_0"]);
        assert!(entries(SCRATCH).iter().all(|name| !name.contains("draft")));
    }
}

fn node_and_call(keys: Value) -> Call {
    tuned_node(1);
    let call = Pod::new("a").attach(0, keys);
    call.del().ok();
    call
}

fn everything() -> Value {
    let runtime = json!({"CNIDeviceInfoFile": format!("{SCRATCH}/info")});
    json!({"rdmaDeviceName": "rail1", "rdmaQoS": {"tos": 96, "tc": 96}, "runtimeConfig": runtime})
}

#[test]
fn the_nodes_first_add() {
    kill_everywhere(&node_and_call(json!({})), "ADD", || {
        fs::remove_dir_all(RUN_DIR).unwrap()
    });
}

#[test]
fn an_add_that_renames_and_sets_qos() {
    kill_everywhere(&node_and_call(everything()), "ADD", || ());
}

#[test]
fn a_del_that_restores_the_name_and_qos() {
    let call = node_and_call(everything());
    kill_everywhere(&call, "DEL", || {
        call.add().quietly();
    });
}

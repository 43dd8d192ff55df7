//! SIGKILL at each system call in turn. One DEL must then leave the node clean.

use std::fs;

use crate::fixture::*;

/// `prepare` must bring the node to the same state each time, so that the calls are the same.
fn kill_everywhere(call: &Call, verb: &str, prepare: impl Fn()) {
    prepare();
    let trace = call.trace(verb);
    call.del().ok();
    let names: Vec<_> = trace
        .iter()
        .map(|line| line.split('(').next().unwrap())
        .collect();
    assert!(
        names.contains(&"sendto") && names.ends_with(&["exit_group"]),
        "{trace:?}"
    );
    for (at, name) in names.iter().enumerate() {
        println!("killing {verb} at {}", trace[at]);
        prepare();
        assert!(
            call.kill_at(
                verb,
                name,
                names[..=at]
                    .iter()
                    .filter(|earlier| *earlier == name)
                    .count()
            )
        );
        call.del().quietly();
        assert_clean(&["mlx5_0"]);
        assert_eq!(
            [roce("mlx5_0", 1, "tos"), read(&tc_file("mlx5_0", 1))],
            ["106", ""]
        );
        assert!(entries(SCRATCH).iter().all(|name| !name.contains("draft")));
    }
}

fn node_and_call(keys: Value) -> Call {
    fresh_node(1);
    set_roce("mlx5_0", 1, "tos", "106");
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
        fs::remove_dir_all("/run/rdma-cni").unwrap()
    });
}

#[test]
fn an_add_that_renames_and_sets_qos() {
    kill_everywhere(&node_and_call(everything()), "ADD", || ());
}

#[test]
fn a_del_that_restores_the_name_and_qos() {
    let call = node_and_call(everything());
    kill_everywhere(&call, "DEL", || _ = call.add().quietly());
}

//! A device that has an SMI sub-device cannot move: the kernel would wait for ever.

use rdma_cni::{DeviceIndex, Netns, move_device};

use crate::fixture::*;

fn adapter_with_sub_device() {
    fresh_node(0);
    add_adapter("infiniband");
    add_sub_device("mlx5_0", "smi0");
}

#[test]
#[ignore = "not on 5.10 6.1: sub-devices came with Linux 6.11"]
fn add_refuses_before_anything_changes() {
    adapter_with_sub_device();
    let pod = Pod::new("a");

    for keys in [json!({"deviceID": pci(0)}), json!({"rdmaDevice": "mlx5_0"})] {
        let call = pod.call(keys).with(json!({"rdmaDeviceName": "rail"}));
        call.with(json!({"moveParentDevice": true}))
            .add()
            .fails(112, &["mlx5_0", "smi0", "rdma dev delete"]);
        assert_clean(&["mlx5_0", "smi0"]);
    }

    // The remedy works.
    run("rdma dev delete smi0");
    pod.attach(0, json!({})).del().quietly();
}

#[test]
#[ignore = "not on 5.10 6.1: sub-devices came with Linux 6.11"]
fn one_that_is_made_while_add_waits_for_its_turn_counts_too() {
    fresh_node(0);
    add_adapter("infiniband");
    let turn = take_lock(TURN);
    let call = Pod::new("a").wants(0);
    let add = call.with(json!({"rdmaDeviceName": "rail"})).start("ADD");
    eventually("ADD queues", || read("/proc/locks").contains("->"));

    add_sub_device(&devices()[0], "smi0");
    drop(turn);
    finish(add).fails(112, &["smi0"]);
    assert_clean(&["mlx5_0", "smi0"]);
}

#[test]
#[ignore = "not on 5.10 6.1: sub-devices came with Linux 6.11"]
fn the_refusal_does_not_wait_for_another_devices_move() {
    adapter_with_sub_device();
    let _turn = take_lock(TURN);

    let with_log = json!({"args": {"cni": {"debug": true}}});
    let refusal = Pod::new("a").wants(0).with(with_log).add();

    assert!(!refusal.stderr.contains("another device's move"));
    refusal.fails(112, &["smi0"]);
}

#[test]
#[ignore = "not on 5.10 6.1: sub-devices came with Linux 6.11"]
fn a_sub_device_in_another_namespace_counts_too() {
    adapter_with_sub_device();
    let [pod, other] = Pod::several();
    other.grab("smi0");

    pod.wants(0)
        .add()
        .fails(112, &["mlx5_0", "another namespace"]);
    assert_clean(&["mlx5_0"]);
}

#[test]
#[ignore = "not on 5.10 6.1: sub-devices came with Linux 6.11"]
fn another_devices_sub_device_is_no_reason() {
    adapter_with_sub_device();
    add_adapter("infiniband");
    let pod = Pod::new("a");

    let call = pod.attach(0, json!({"rdmaDevice": "mlx5_1"}));
    assert_eq!(pod.devices(), ["mlx5_1"]);
    call.del().quietly();
    assert_clean(&["mlx5_0", "mlx5_1", "smi0"]);
}

#[test]
#[ignore = "not on 5.10 6.1: sub-devices came with Linux 6.11"]
fn move_device_refuses_too() {
    adapter_with_sub_device();
    let pod = Pod::new("a");
    let index = DeviceIndex(index_of("mlx5_0"));

    let host = Netns::current().unwrap();
    let error = move_device(index, &host, &Netns::open(&pod.path).unwrap()).unwrap_err();
    assert_has(&error.to_string(), &["mlx5_0", "smi0"]);
    assert_clean(&["mlx5_0", "smi0"]);
}

#[test]
#[ignore = "not on 5.10 6.1: sub-devices came with Linux 6.11"]
fn del_deletes_a_sub_device_that_the_pod_made() {
    for dies_first in [false, true] {
        fresh_node(0);
        add_adapter("infiniband");
        add_device(1);
        let [pod, other] = Pod::several();
        let call = pod.attach(0, json!({}));
        let others_call = other.attach(1, json!({}));
        pod.inside(|| add_sub_device("mlx5_0", "smi0"));
        let _unblock = Afterwards("rdma dev delete smi0 2>/dev/null || true");

        // The kernel's one clean-up thread then waits for the sub-device.
        if dies_first {
            pod.delete();
            eventually("the return hangs", || {
                entries("/sys/class/infiniband_verbs").len() == 2
            });
        }
        other.delete();

        call.del().warns(&["smi0"]);
        others_call.del().quietly();
        assert_clean(&["mlx5_0", "mlx5_1"]);
    }
}

#[test]
#[ignore = "not on 5.10 6.1: sub-devices came with Linux 6.11"]
fn a_late_del_spares_the_next_pods_sub_device() {
    fresh_node(0);
    add_adapter("infiniband");
    let [old, new] = Pod::several();
    let late = old.attach(0, json!({}));
    old.delete();
    await_home("mlx5_0");
    new.grab("mlx5_0");
    new.inside(|| add_sub_device("mlx5_0", "smi0"));
    let _unblock = Afterwards("rdma dev delete smi0");

    late.del().quietly();
    assert_eq!(devices(), ["smi0"]);
}

#[test]
#[ignore = "not on 5.10 6.1: sub-devices came with Linux 6.11"]
fn doctor_names_the_sub_device_that_keeps_a_device_on_the_host() {
    fresh_node(0);
    add_adapter("infiniband");
    add_sub_device("mlx5_0", "smi0");

    let movable = finding(&rdmactl("doctor"), "movable").to_string();
    assert_has(&movable, &["warn", "mlx5_0 (it has the sub-device smi0)"]);
}

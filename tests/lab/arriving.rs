//! A dead pod's device that can be looked up already, while the kernel has not begun to tell the
//! connection manager or IPoIB of it. The stand-in's option `stalls` keeps it so for a while.

use std::fs;

use rdma_cni::{DeviceIndex, Namespace};

use crate::fixture::*;

const STALLED: &str = "/sys/module/standin/parameters/stalled";

/// Deletes the pod. For a second after this returns, the host can look up its device by the index,
/// and does not list it.
fn delete_and_await_stall(pod: &Pod, device: &str) {
    let index = DeviceIndex(pod.inside(|| index_of(device)));
    pod.delete();
    eventually("the device's return stalls", || read(STALLED) == "Y");

    let host = Namespace::current();
    assert!(host.netlink().unwrap().device(index).unwrap().is_some());
    assert!(!devices().contains(&device.to_owned()));
    fs::write(STALLED, "N").unwrap();
}

fn tuned_node_that_stalls() {
    fresh_node(0);
    add_adapter("netdev=vf0 stalls");
    set_roce("mlx5_0", 1, "tos", "106");
}

#[test]
fn del_waits_before_it_restores_the_device() {
    tuned_node_that_stalls();
    let pod = Pod::new("a");
    let call = pod.attach(0, tuned("rail"));
    delete_and_await_stall(&pod, "rail");

    call.del().quietly();
    assert_restored(&["mlx5_0"]);
}

#[test]
fn the_next_add_waits_before_it_clears_the_dead_pods_record() {
    tuned_node_that_stalls();
    let [old, new] = Pod::several();
    old.attach(0, tuned("rail"));
    delete_and_await_stall(&old, "rail");

    let call = new.attach(0, json!({}));
    assert_eq!(new.qos("mlx5_0"), ["106", ""]);
    call.del().quietly();
    assert_restored(&["mlx5_0"]);
}

#[test]
fn gc_leaves_the_record_until_the_device_can_be_restored() {
    tuned_node_that_stalls();
    let pod = Pod::new("a");
    pod.attach(0, tuned("rail"));
    delete_and_await_stall(&pod, "rail");

    eventually("gc releases the record", || {
        run("rdmactl gc");
        records().is_empty()
    });
    assert_restored(&["mlx5_0"]);
}

#[test]
fn a_device_that_has_no_record_gets_the_pods_type_of_service() {
    tuned_node_that_stalls();
    let [old, new] = Pod::several();

    old.grab("mlx5_0");
    delete_and_await_stall(&old, "mlx5_0");

    new.attach(0, tuned("rail"));
    new.assert_tuned("rail");
}

#[test]
fn add_does_not_take_the_functions_other_device_meanwhile() {
    fresh_node(1);
    add_adapter("name=second netdev=vf1 stalls");
    let [old, new] = Pod::several();
    new.take("vf1", "net1");
    new.await_own_port("second");
    old.attach(0, json!({"rdmaDevice": "second"}));
    delete_and_await_stall(&old, "second");

    new.attach(0, json!({}));
    assert_eq!(new.devices(), ["second"]);
}

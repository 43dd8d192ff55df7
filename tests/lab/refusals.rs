//! Each thing that can be wrong has its own error, and changes nothing.

use crate::fixture::*;

#[test]
fn a_driver_that_cannot_move_leaves_the_device_as_it_was() {
    fresh_node(0);
    add_adapter("name=efa0 immovable");
    set_roce("efa0", 1, "tos", "106");
    let keys = json!({"rdmaDeviceName": "rail1", "rdmaQoS": {"tos": 96, "tc": 96}});
    Pod::new("a")
        .wants(0)
        .with(keys)
        .add()
        .fails(102, &["driver", "onSharedMode"]);
    assert_clean(&["efa0"]);
    assert_eq!(
        [roce("efa0", 1, "tos"), read(&tc_file("efa0", 1))],
        ["106", ""]
    );
}

#[test]
fn an_unknown_device_is_named() {
    fresh_node(1);
    let pod = Pod::new("a");

    for (keys, words) in [
        (
            json!({"deviceID": "10000:3B:00.2"}),
            "no pci device 10000:3b:00.2",
        ),
        (
            json!({"deviceID": "mlx5_core.sf.9"}),
            "no auxiliary device mlx5_core.sf.9",
        ),
        (
            json!({"deviceID": pci(5)}),
            "no RDMA device on 0000:00:10.5",
        ),
        (json!({"rdmaDevice": "mlx5_9"}), "no RDMA device mlx5_9"),
        (
            json!({"deviceID": pci(0), "rdmaDevice": "mlx5_9"}),
            "no RDMA device mlx5_9 on 0000:00:10.0",
        ),
        (json!({}), "no interface net1"),
    ] {
        pod.call(keys).add().fails(103, &[words]);
    }

    assert_clean(&["mlx5_0"]);
}

#[test]
fn whatever_is_no_pods_network_namespace_is_refused() {
    fresh_node(1);
    sh(&format!("cd {SCRATCH}; mkfifo fifo; touch file"));
    let call = Pod::new("a").wants(0);

    for path in [
        "/run/scratch/fifo",
        "/run/scratch/file",
        "/run/scratch/gone",
        "/proc/1/ns/uts",
        "/proc/1/ns/net",
        "/",
    ] {
        call.env("CNI_NETNS", path).add().fails(8, &[path]);
        call.env("CNI_NETNS", path).check().fails(8, &[path]);
    }

    assert_clean(&["mlx5_0"]);
}

#[test]
fn the_hosts_namespace_is_allowed_by_the_override() {
    fresh_node(1);
    let call = Pod::new("a")
        .wants(0)
        .env("CNI_NETNS", "/proc/1/ns/net")
        .env("CNI_NETNS_OVERRIDE", "true");

    for verb in ["ADD", "CHECK", "DEL"] {
        call.run(verb).quietly();
    }
    assert_clean(&["mlx5_0"]);
}

#[test]
fn two_attachments_that_spell_one_file_name_are_told_apart() {
    fresh_node(2);
    let pods = Pod::many(2);
    let first = pods[0]
        .wants(0)
        .with(json!({"name": "a-b"}))
        .env("CNI_CONTAINERID", "c");
    let second = pods[1]
        .wants(1)
        .with(json!({"name": "a"}))
        .env("CNI_CONTAINERID", "b-c");
    first.add().ok();
    second.add().fails(107, &["a-b-c-net1", "team/p0"]);
    second.del().ok();
    assert_eq!(pods[0].devices(), ["mlx5_0"]);

    first.del().ok();
    assert_clean(&["mlx5_0", "mlx5_1"]);
}

#[test]
fn in_exclusive_mode_a_device_id_must_be_a_bus_id() {
    fresh_node(1);
    let pod = Pod::new("a");
    pod.take("vf0", "net1");

    pod.call(json!({"deviceID": "17", "onSharedMode": "pass"}))
        .add()
        .fails(7, &["deviceID", "17"]);
    assert_clean(&["mlx5_0"]);
}

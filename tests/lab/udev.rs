//! rdma-core's naming rule renames each device that arrives on the host, whoever had named it.

use std::thread::sleep;
use std::time::Duration;

use crate::fixture::*;

const UDEVS_NAME: &str = "rocep0s16f0";

/// The real udev with that one rule, under this policy. Debian's is `NAME_FALLBACK`.
fn start_udev(policy: &str) -> (Background, Afterwards) {
    fresh_node(0);
    sh(&format!(
        "cd {SCRATCH}; mkdir rules
        cp /usr/lib/udev/rules.d/60-rdma-persistent-naming.rules rules
        sed -i 's/%k NAME_FALLBACK/%k {policy}/' rules/*
        mount --bind rules /usr/lib/udev/rules.d"
    ));
    let cleanup = Afterwards("umount /usr/lib/udev/rules.d; rm -rf /run/udev");
    let udevd = Background::start("/usr/lib/systemd/systemd-udevd");
    eventually("udev runs", || {
        attempt("udevadm control --ping").exit == Some(0)
    });
    (udevd, cleanup)
}

/// A device that udev has named, and that an operator has named `gpu_rail0` since.
fn node_with_udev() -> (Background, Afterwards) {
    let udev = start_udev("NAME_FALLBACK");
    add_device(0);
    assert_eq!(settled_devices(), [UDEVS_NAME]);
    run(&format!("rdma dev set {UDEVS_NAME} name gpu_rail0"));
    udev
}

fn settled_devices() -> Vec<String> {
    run("udevadm settle");
    devices()
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn the_operators_name_outlasts_add_and_del() {
    let _udev = node_with_udev();
    let pod = Pod::new("a");

    for keys in [
        json!({}),
        json!({"rdmaDeviceName": "rail"}),
        json!({"rdmaQoS": {"dscp": 26}}),
    ] {
        let call = pod.call(keys).with(json!({"rdmaDevice": "gpu_rail0"}));
        call.add().quietly();
        call.del().quietly();
        assert_eq!(settled_devices(), ["gpu_rail0"]);
    }
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn the_operators_name_outlasts_a_pod_that_dies_first() {
    let _udev = node_with_udev();

    // The kernel returns the device, and udev renames it before we come.
    let pod = Pod::new("a");
    pod.attach(0, json!({}));
    pod.delete();
    await_home(UDEVS_NAME);
    run("rdmactl gc");
    assert_eq!(settled_devices(), ["gpu_rail0"]);

    // This time udev is busy, and would come after us.
    let pod = Pod::new("b");
    let call = pod.attach(0, json!({}));
    run("udevadm control --stop-exec-queue");
    pod.delete();
    await_home("gpu_rail0");
    let del = call.start("DEL");
    sleep(Duration::from_millis(300));
    run("udevadm control --start-exec-queue");
    finish(del).quietly();
    assert_eq!(settled_devices(), ["gpu_rail0"]);
    assert_clean(&["gpu_rail0"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn the_operators_name_outlasts_a_udev_that_is_far_behind() {
    let _udev = node_with_udev();
    let [dead, next, last] = Pod::several();
    let by_name = json!({"rdmaDevice": "gpu_rail0"});

    let call = dead.attach(0, json!({}));
    run("udevadm control --stop-exec-queue");
    dead.delete();
    await_home("gpu_rail0");
    call.del().warns(&["udev"]);

    // A pod that comes meanwhile is served.
    next.call(by_name.clone()).add().ok();
    next.delete();
    await_home("gpu_rail0");
    run("rdmactl gc");

    run("udevadm control --start-exec-queue");
    assert_eq!(settled_devices(), [UDEVS_NAME]);
    let call = last.call(by_name);
    call.add().ok();
    call.del().ok();
    assert_clean(&["gpu_rail0"]);
}

/// Red Hat ships the rule so. A function that is bound takes the kernel's lowest free name.
#[test]
#[ignore = "not on newest: a device in a pod leaves its name free anyway; slow on 5.10 6.1"]
fn where_udev_keeps_the_kernels_names_del_never_leaves_one_free() {
    let _udev = start_udev("NAME_KERNEL");
    add_adapter("");
    let call = Pod::new("a").attach(0, json!({}));

    let mut del = HungCall::start(&call, "DEL", 0, Hang::Late);
    add_adapter(&format!("pci={}", pci(1)));
    assert!(del.finish());

    assert_clean(&["mlx5_0", "mlx5_1"]);
    assert_eq!(rdmactl("list")["devices"][0]["bus_id"], pci(0));
}

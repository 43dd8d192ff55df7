//! The type of service and RoCE mode, which a move resets, and the traffic class.

use std::fs;

use crate::fixture::*;

#[test]
fn every_port_keeps_the_hosts_values_unless_the_network_sets_one() {
    for (keys, in_pod) in [
        (json!({}), ["106", "32"]),
        (json!({"rdmaQoS": {"tos": 0, "tc": 0}}), ["106", "32"]),
        (json!({"rdmaQoS": {"tos": 96}}), ["96", "96"]),
    ] {
        fresh_node(0);
        add_adapter("name=mlx4_0 ports=2");
        set_roce("mlx4_0", 1, "tos", "106");
        set_roce("mlx4_0", 2, "tos", "32");
        set_roce("mlx4_0", 2, "mode", "IB/RoCE v1");
        let each_port = |setting| [1, 2].map(|port| roce("mlx4_0", port, setting));
        let call = Pod::new("a").attach(0, keys);
        assert_eq!(
            [each_port("tos"), each_port("mode")],
            [in_pod, ["RoCE v2", "IB/RoCE v1"]]
        );

        call.del().quietly();
        assert_eq!(
            [each_port("tos"), each_port("mode")],
            [["106", "32"], ["RoCE v2", "IB/RoCE v1"]]
        );
        assert_clean(&["mlx4_0"]);
    }
}

#[test]
fn the_traffic_class_is_restored_port_by_port() {
    fresh_node(0);
    add_adapter("ports=3");
    fs::write(tc_file("mlx5_0", 1), "106").unwrap();
    fs::write(tc_file("mlx5_0", 2), "0").unwrap();
    let pod = Pod::new("a");
    let call = pod.attach(0, json!({"rdmaQoS": {"tc": 96}}));

    for port in 1..=3 {
        assert_eq!(
            run(&pod.exec(&format!("cat {}", tc_file("mlx5_0", port)))),
            "Global tclass=96"
        );
    }

    call.del().quietly();
    assert_eq!(
        [1, 2, 3].map(|port| read(&tc_file("mlx5_0", port))),
        ["Global tclass=106", "Global tclass=0", ""]
    );
}

/// NVIDIA's driver puts a global class in the place of every queue pair's own.
#[test]
fn a_class_that_the_host_forces_gives_way_to_the_networks_dscp() {
    for dies in [false, true] {
        fresh_node(0);
        add_adapter("ports=2");
        fs::write(tc_file("mlx5_0", 1), "106").unwrap();
        let pod = Pod::new("a");
        let in_pod =
            || [1, 2].map(|port| run(&pod.exec(&format!("cat {}", tc_file("mlx5_0", port)))));

        let first = pod.attach(0, json!({"rdmaQoS": {"dscp": 46}}));
        assert_eq!(in_pod(), ["Global tclass=184", ""]);
        let second = first
            .with(json!({"rdmaQoS": {"dscp": 10}}))
            .env("CNI_IFNAME", "net2");
        second.add().quietly();
        assert_eq!(in_pod(), ["Global tclass=40", ""]);

        if dies {
            pod.delete();
            await_home("mlx5_0");
            run("rdmactl gc");
        } else {
            first.del().quietly();
            second.del().quietly();
        }
        assert_eq!(
            [1, 2].map(|port| read(&tc_file("mlx5_0", port))),
            ["Global tclass=106", ""]
        );
    }
}

#[test]
fn the_traffic_class_is_never_written_unasked() {
    fresh_node(1);
    let pod = Pod::new("a");

    for (qos, writes) in [(json!({"tos": 96}), 0), (json!({"tc": 96}), 2)] {
        let call = pod.wants(0).with(json!({"rdmaQoS": qos}));
        let trace = [call.trace("ADD"), call.trace("DEL")].concat();
        assert_eq!(
            trace
                .iter()
                .filter(|line| line.contains("traffic_class\", O_WRONLY"))
                .count(),
            writes
        );
    }
}

#[test]
fn what_cannot_be_applied_is_a_warning() {
    for (adapter, keys, words) in [
        ("no_tc", json!({"rdmaQoS": {"tc": 96}}), "traffic_class"),
        (
            "infiniband",
            json!({"rdmaQoS": {"tos": 96}}),
            "no RoCE port",
        ),
        (
            "",
            json!({"args": {"cni": {"rdmaQoS": {"tos": 96}}}}),
            "top level",
        ),
    ] {
        fresh_node(0);
        add_adapter(adapter);
        let call = Pod::new("a").wants(0).with(keys);
        call.add().warns(&[words]);
        assert_eq!(roce("mlx5_0", 1, "tos"), "0");

        call.del().quietly();
        assert_clean(&["mlx5_0"]);
    }
}

#[test]
fn an_operators_configfs_directory_stays() {
    fresh_node(1);
    fs::create_dir(format!("{CONFIGFS}/mlx5_0")).unwrap();
    let call = Pod::new("a").attach(0, json!({"rdmaQoS": {"tos": 96}}));
    let tos = || read(&format!("{CONFIGFS}/mlx5_0/ports/1/default_roce_tos"));
    assert_eq!(tos(), "96");

    call.del().ok();
    assert_eq!(tos(), "0");
}

#[test]
fn configfs_need_not_be_mounted() {
    fresh_node(1);
    let remount = Afterwards("mount -t configfs configfs /sys/kernel/config");
    run("umount /sys/kernel/config");
    Pod::new("a").attach(0, json!({"rdmaQoS": {"tos": 96}}));
    drop(remount);
    assert_eq!(roce("mlx5_0", 1, "tos"), "96");
}

#[test]
fn without_rdma_cm_only_a_type_of_service_is_refused() {
    fresh_node(1);
    let _reload = Afterwards("modprobe rdma_ucm");
    run("rmmod rdma_ucm rdma_cm");
    let pod = Pod::new("a");
    pod.wants(0)
        .with(json!({"rdmaQoS": {"tos": 96}}))
        .add()
        .fails(110, &["modprobe rdma_cm"]);
    assert_clean(&["mlx5_0"]);

    pod.attach(0, json!({})).del().quietly();
}

#[test]
fn a_device_that_is_still_arriving_gets_its_type_of_service() {
    fresh_node(0);
    add_adapter("slow");
    set_roce("mlx5_0", 1, "tos", "106");
    let pods = Pod::many(3);
    let call = pods[0].attach(0, json!({}));
    pods[0].delete();
    call.del().quietly();
    assert_eq!(roce("mlx5_0", 1, "tos"), "106");

    // With no record to clear on the way.
    pods[1].grab("mlx5_0");
    pods[1].delete();
    eventually("the device is listed", || devices() == ["mlx5_0"]);
    pods[2].attach(0, json!({"rdmaQoS": {"tos": 96}}));
    assert_eq!(roce("mlx5_0", 1, "tos"), "96");
}

#[test]
fn a_type_of_service_that_cannot_be_set_is_reported() {
    tuned_node(1);
    let pod = Pod::new("a");

    // On arm64 every directory is made with mkdirat, so the plugin's own must exist beforehand.
    pod.attach(0, json!({})).del().ok();

    // configfs says ENODEV of a device that the connection manager does not know. The first mkdirat
    // of ADD is to read the host's value, and the second to set the pod's.
    let add = |keys| {
        pod.wants(0)
            .with(keys)
            .run_with_fault("ADD", "mkdirat", "error=ENODEV", 2)
    };
    add(tuned("rail")).fails(110, &["mlx5_0"]);
    assert_restored(&["mlx5_0"]);

    add(json!({})).warns(&["type of service", "mlx5_0"]);

    let _reload = Afterwards("modprobe rdma_ucm");
    run("rmmod rdma_ucm rdma_cm");
    pod.wants(0)
        .del()
        .warns(&["type of service", "mlx5_0", "rdma_cm"]);
    assert_clean(&["mlx5_0"]);
}

#[test]
fn a_built_in_rdma_cm_takes_a_type_of_service() {
    tuned_node(1);
    let _modules = pretend_modules_are_built_in();
    let pod = Pod::new("a");

    let call = pod.attach(0, tuned("rail"));
    assert_eq!(roce("rail", 1, "tos"), "96");
    call.del().quietly();
    assert_restored(&["mlx5_0"]);
}

/// While a reader's `mkdir` or `rmdir` is under way, the directory exists and its files do not. No
/// test can hold a process there, but the directory of a device with fewer ports looks the same.
#[test]
#[ignore = "not on newest: ADD gives the device a private name, which has no directory yet"]
fn an_add_waits_a_little_for_a_configfs_directory_that_lacks_its_files() {
    fresh_node(0);
    add_adapter(&format!("name=dual pci={} netdev=vf0 ports=2", pci(0)));
    add_adapter(&format!("name=hca pci={}", pci(1)));
    let directory = format!("{CONFIGFS}/hca");
    fs::create_dir(&directory).unwrap();
    sh("rdma dev set hca name single; rdma dev set dual name hca");
    let call = Pod::new("a").wants(0).with(json!({"rdmaQoS": {"tos": 96}}));

    call.add().fails(5, &["hca/ports/2"]);

    // The directory goes away during the next ADD's first pause.
    let add = Stopped::start("clock_nanosleep", 1, |strace| {
        call.start_as("ADD", &format!("{strace} {PLUGIN}"))
    });
    fs::remove_dir(&directory).unwrap();
    add.resume().ok();
    assert_eq!([1, 2].map(|port| roce("hca", port, "tos")), ["96", "96"]);
}

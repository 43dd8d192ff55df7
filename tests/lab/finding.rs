//! ADD finds the right device, however it is named.

use crate::fixture::*;

#[track_caller]
fn assert_round_trip(pod: &Pod, call: &Call, device: &str) {
    let at_home = devices();
    call.add().quietly();
    assert_eq!(pod.devices(), [device], "{}", call.config);
    assert!(!devices().iter().any(|name| name == device));
    call.add().quietly();
    call.check().quietly();
    call.del().quietly();
    assert_clean(&at_home.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn every_spec_version_moves_the_device_and_passes_the_result_on() {
    fresh_node(1);
    let pod = Pod::new("a");

    for version in [
        "0.1.0", "0.2.0", "0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0",
    ] {
        let mut previous = json!({
            "interfaces": [{"name": "net1", "mtu": 9000, "socketPath": "/s"}],
            "ips": [{"address": "198.51.100.2/24", "interface": 0}],
            "novel": [null, 1.5],
        });
        let call = pod
            .wants(0)
            .with(json!({"cniVersion": version, "prevResult": previous}));
        let added = call.add().quietly();
        previous["cniVersion"] = version.into();
        assert_eq!(added.json(), previous);
        assert_eq!(added.stderr.lines().count(), 1);
        assert_has(&added.stderr, &["mlx5_0", "team/a"]);
        assert_eq!((devices().len(), pod.devices().len()), (0, 1));
        assert_eq!(call.del().quietly().stdout, "");
        assert_clean(&["mlx5_0"]);
    }
}

#[test]
fn each_key_names_the_device() {
    fresh_node(3);
    let pod = Pod::new("a");

    for keys in [
        json!({"deviceID": pci(1)}),
        json!({"DEVICEID": " 00:10.1 "}),
        json!({"pciBusID": pci(1)}),
        json!({"prevResult": {"interfaces": [{"name": "net1", "pciID": pci(1)}]}}),
        json!({"rdmaDevice": "mlx5_1"}),
    ] {
        assert_round_trip(&pod, &pod.call(keys), "mlx5_1");
    }

    assert_round_trip(
        &pod,
        &pod.wants(1)
            .env("CNI_CONTAINERID", "UPPER_case.1")
            .env("CNI_ARGS", ";=;x"),
        "mlx5_1",
    );
}

#[test]
#[ignore = "not on 5.10: the kernel has no auxiliary bus"]
fn a_scalable_functions_id_names_its_device() {
    fresh_node(0);
    add_device(16);
    let pod = Pod::new("a");
    let info = format!("{SCRATCH}/info");
    let keys = json!({"deviceID": "standin.sf.16", "runtimeConfig": {"CNIDeviceInfoFile": info}});

    assert_round_trip(&pod, &pod.call(keys), "mlx5_16");
    assert_has(&run("rdmactl resolve standin.sf.16"), &["mlx5_16"]);

    // The device-info format has no type for such a device.
    assert_eq!(entries(SCRATCH), NOTHING);
}

#[test]
fn two_pods_that_both_have_net1_each_get_their_own_device() {
    for options in ["", "orphan"] {
        fresh_node(0);
        let pods = Pod::many(2);

        for (number, pod) in pods.iter().enumerate() {
            add_adapter(&format!("pci={} netdev=ens1 {options}", pci(number)));
            pod.take("ens1", "net1");
            pod.await_own_port(&format!("mlx5_{number}"));
        }

        assert_round_trip(&pods[1], &pods[1].call(json!({})), "mlx5_1");
        for pod in &pods {
            pod.call(json!({})).add().quietly();
        }
        assert_eq!(
            [pods[0].devices(), pods[1].devices()],
            [["mlx5_0"], ["mlx5_1"]]
        );
    }
}

#[test]
fn a_veth_with_a_host_interfaces_name_and_mac_gets_no_device() {
    fresh_node(1);
    add_soft_roce();
    let pod = Pod::new("a");

    for name in ["vf0", "ens2"] {
        let mac = read(&format!("/sys/class/net/{name}/address"));
        ip(&format!(
            "link add peer-{name} type veth peer name {name} address {mac} netns a"
        ));
        pod.call(json!({"moveParentDevice": true}))
            .env("CNI_IFNAME", name)
            .add()
            .fails(103, &[name]);
    }

    assert_clean(&["mlx5_0", "rxe0"]);
}

#[test]
fn a_stacked_interface_takes_its_parents_device_only_when_told_to() {
    fresh_node(1);
    add_soft_roce();
    ip("link set vf0 up");

    for (lower, kind, device) in [
        ("vf0", "macvlan", "mlx5_0"),
        ("vf0", "ipvlan", "mlx5_0"),
        ("vf0", "vlan id 7", "mlx5_0"),
        ("ens2", "macvlan", "rxe0"),
    ] {
        let pod = Pod::new("a");
        pod.stack_on(lower, kind);
        pod.call(json!({}))
            .add()
            .fails(105, &["net1", lower, "moveParentDevice"]);
        assert_round_trip(&pod, &pod.call(json!({"moveParentDevice": true})), device);

        pod.inside(|| ip("link del net1"));
        pod.delete();
    }
}

#[test]
fn a_pods_author_cannot_name_another_interfaces_device() {
    fresh_node(2);
    let pod = Pod::new("a");
    pod.take("vf0", "net1");
    pod.call(json!({"runtimeConfig": {"deviceID": pci(1)}}))
        .add()
        .fails(7, &["runtimeConfig.deviceID", "net1"]);
    assert_round_trip(
        &pod,
        &pod.call(json!({"runtimeConfig": {"deviceID": pci(0)}})),
        "mlx5_0",
    );
}

#[test]
fn a_pods_author_cannot_name_a_device_before_the_pod_has_an_interface() {
    fresh_node(1);
    let keys = json!({"runtimeConfig": {"deviceID": pci(0)}, "prevResult": null});

    let added = Pod::new("a").call(keys).add();
    added.fails(7, &["runtimeConfig.deviceID", "net1"]);
    assert_clean(&["mlx5_0"]);
}

#[test]
fn check_names_a_device_that_has_left_the_pod() {
    fresh_node(1);
    let pod = Pod::new("a");
    let other = Pod::new("b");
    pod.wants(0).check().fails(109, &["mlx5_0"]);
    let call = pod.attach(0, json!({}));
    pod.inside(|| run("rdma dev set mlx5_0 name mine"));
    call.check().ok();
    call.env("CNI_NETNS", &other.path)
        .check()
        .fails(109, &["mlx5_0"]);
    pod.inside(|| other.grab("mine"));
    call.check().fails(109, &["mlx5_0"]);
}

#[test]
fn the_log_file_gets_each_step_when_asked() {
    fresh_node(1);
    let log = format!("{SCRATCH}/log");
    Pod::new("a")
        .attach(0, json!({"logFile": log, "args": {"cni": {"debug": true}}}))
        .del()
        .ok();
    assert_has(
        &read(&log),
        &[
            "DEBUG moving mlx5_0",
            "INFO ADD moved mlx5_0",
            "INFO DEL released mlx5_0",
        ],
    );

    Pod::new("b")
        .wants(0)
        .with(json!({"logFile": "/nowhere/log"}))
        .add()
        .warns(&["/nowhere/log"]);
}

#[test]
fn a_dead_pod_is_not_blamed_for_an_interface_that_may_have_no_device() {
    fresh_node(0);
    add_soft_roce();
    let [dead, pod] = Pod::several();
    dead.call(json!({"rdmaDevice": "rxe0"})).add().ok();
    let _descriptor = std::fs::File::open(&dead.path).unwrap();
    dead.delete();
    pod.inside(|| ip("link add net1 type veth peer other"));

    let refusal = pod.call(json!({})).add();
    assert!(!refusal.stdout.contains(&dead.id), "{refusal:?}");
    refusal.fails(11, &["rxe0", "net1"]);
}

#[test]
fn add_warns_if_the_pods_interface_is_of_another_adapter() {
    fresh_node(2);
    let pod = Pod::new("a");
    pod.take("vf0", "net1");

    let call = pod.wants(1);
    call.add().warns(&["net1", &pci(0), &pci(1)]);
    call.del().quietly();
    pod.wants(0).add().quietly();
}

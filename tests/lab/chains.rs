//! Whole chains: run with cnitool where the plugins are packaged, and else replayed.

use crate::fixture::*;

fn with_cnitool(network: &str, device: &str, in_the_pod: impl Fn(&Pod)) {
    let pod = Pod::new("a");
    assert_has(
        &cnitool("add", network, &pod).ok().stdout,
        &["net1", "\"address\""],
    );
    cnitool("check", network, &pod).ok();
    assert_eq!(pod.devices(), [device]);
    assert_eq!(devices(), NOTHING);
    in_the_pod(&pod);
    cnitool("del", network, &pod).ok();
    assert_clean(&[device]);
}

#[test]
fn host_device_then_rdma() {
    fresh_node(0);
    let _unbind = bind_a_driver();
    add_adapter("netdev=ens1f0v0");
    with_cnitool("host-device", "mlx5_0", |pod| {
        assert_has(&pod.inside(|| run("rdma link")), &["netdev net1"])
    });
}

#[test]
fn the_holder_of_a_rail_is_found_by_its_interfaces_host_name() {
    fresh_node(0);
    add_adapter("netdev=ens1f0v0");
    add_device(1);
    let [first, second] = Pod::several();
    let by_interface = read("conf/host-device.conflist")
        .replace(r#""pciBusID": "0000:3b:00.2""#, r#""device": "ens1f0v0""#);
    cnitool_on("add", &by_interface, &first).ok();
    assert_has(
        &cnitool_on("add", &by_interface, &second).stderr,
        &["Link not found"],
    );

    let listed = rdmactl("list ens1f0v0")["devices"].take();
    assert_eq!(column(&listed, "netns"), [first.path.as_str()]);
    assert_eq!(listed[0]["ports"][0]["host_interface"], "ens1f0v0");
    assert_has(&run("rdmactl list"), &["ens1f0v0"]);
    assert_has(
        &run("rdmactl show ens1f0v0"),
        &["host interface", "ens1f0v0"],
    );
    assert_eq!(rdmactl("show vf1")["name"], "mlx5_1");
}

fn assert_macvlan_chain_carries(kind: &str) {
    fresh_node(0);
    add_soft_roce();
    with_cnitool("macvlan", "rxe0", |pod| {
        assert_has(&pod.pingpong(kind, "-n 20"), &["20 iters"]);
    });
}

#[test]
fn macvlan_then_rdma_carries_rc_traffic() {
    assert_macvlan_chain_carries("rc");
}

#[test]
#[ignore = "not on 5.10: UD fails on a Soft-RoCE device that has moved"]
fn macvlan_then_rdma_carries_ud_traffic() {
    assert_macvlan_chain_carries("ud");
}

#[test]
fn first_in_the_chain_replies_with_an_empty_result() {
    fresh_node(0);
    add_adapter("name=efa0");
    let pod = Pod::new("a");
    assert_eq!(
        pod.wants(0)
            .with(json!({"prevResult": null}))
            .add()
            .quietly()
            .json(),
        json!({"cniVersion": "1.1.0"})
    );
    assert_eq!(pod.devices(), ["efa0"]);
}

#[test]
fn a_device_that_ib_sriov_moved_stays_for_its_del() {
    for keys in [
        json!({}),
        json!({"deviceID": null}),
        json!({"rdmaDeviceName": "rail1"}),
    ] {
        fresh_node(0);
        add_adapter("infiniband");
        let pod = Pod::new("a");
        pod.grab("mlx5_0");
        // From Linux 6.16.1 the move makes the new interface in the pod.
        match attempt("ip link show ib0").exit {
            Some(0) => pod.take("ib0", "net1"),
            _ => pod.inside(|| ip("link set ib0 name net1")),
        }
        let call = pod.wants(0).with(keys.clone());
        call.check().quietly();
        call.add().quietly();
        call.check().quietly();
        assert_eq!(
            pod.devices(),
            [keys["rdmaDeviceName"].as_str().unwrap_or("mlx5_0")]
        );

        call.del().quietly();
        assert_eq!(pod.devices(), ["mlx5_0"]);

        pod.inside(|| run("ip link show net1"));
        assert_clean(&[]);
    }
}

#[test]
fn a_dpdk_result_lists_an_interface_that_does_not_exist() {
    fresh_node(1);
    let pod = Pod::new("a");
    let call = pod.attach(0, json!({"runtimeConfig": {"deviceID": pci(0)}}));
    call.check().ok();
    assert_eq!(pod.devices(), ["mlx5_0"]);
}

/// Our part of the example, with what multus writes into each plugin of a list.
#[test]
fn multus_replayed_on_our_network_attachment_definition() {
    fresh_node(1);
    let definition: Value =
        serde_norway::from_str(&read("conf/kubernetes/network-attachment.yaml")).unwrap();
    let list: Value = serde_json::from_str(definition["spec"]["config"].as_str().unwrap()).unwrap();
    let pod = Pod::new("a");
    let info = format!("{SCRATCH}/info.json");
    pod.take("vf0", "net1");
    let call = pod.call(list["plugins"][1].clone()).with(json!({
        "cniVersion": list["cniVersion"],
        "name": list["name"],
        "deviceID": pci(0),
        "pciBusID": pci(0),
        "args": {"cni": {"spoofchk": "off", "ips": ["198.51.100.7"]}},
        "runtimeConfig": {"CNIDeviceInfoFile": info},
    }));
    call.add().quietly();
    assert_eq!(pod.devices(), ["mlx5_0"]);
    assert_has(&read(&info), &[r#""rdma-device":"mlx5_0""#]);

    for _ in 0..2 {
        call.with(json!({"deviceID": null, "pciBusID": null, "prevResult": null}))
            .del()
            .quietly();
        assert_clean(&["mlx5_0"]);
    }
}

/// VERSION, STATUS, CHECK straight after ADD, GC with `null` while the pod runs, and one DEL.
#[test]
fn cri_o_replayed() {
    fresh_node(1);
    let pod = Pod::new("a");
    let network =
        network_call(json!({"cni.dev/valid-attachments": null, "cni.dev/attachments": null}));
    let network = network
        .env("CNI_CONTAINERID", "")
        .env("CNI_NETNS", "")
        .env("CNI_IFNAME", "")
        .env("CNI_ARGS", "");
    assert_has(&network.run("VERSION").ok().stdout, &["0.3.1", "1.0.0"]);

    let call = pod.wants(0).env(
        "CNI_ARGS",
        "IgnoreUnknown=1;K8S_POD_NAMESPACE=ns;K8S_POD_NAME=a;K8S_POD_UID=1-2;IgnoreUnknown=1",
    );
    for (call, verb) in [
        (&network, "STATUS"),
        (&call, "ADD"),
        (&call, "CHECK"),
        (&network, "GC"),
        (&network, "STATUS"),
    ] {
        call.run(verb).quietly();
    }

    assert_eq!(pod.devices(), ["mlx5_0"]);
    call.del().quietly();
    assert_clean(&["mlx5_0"]);
}

#[test]
fn a_recurring_container_id_takes_over_its_record_of_a_device_that_ib_sriov_moved() {
    fresh_node(1);
    let old = Pod::new("a");
    old.grab("mlx5_0");
    let call = old.attach(0, json!({"rdmaQoS": {"tc": 8}}));
    old.delete();
    await_home("mlx5_0");

    let new = Pod::new("a");
    new.grab("mlx5_0");
    call.add().quietly();
    call.del().quietly();
    assert_eq!(new.qos("mlx5_0"), ["0", ""]);
    assert_clean(&[]);
}

//! Adapters that are more than one device with one interface.

use crate::fixture::*;

#[test]
fn of_two_data_devices_the_interface_or_rdma_device_chooses() {
    fresh_node(1);
    add_adapter("name=second netdev=vf1");
    let pods = Pod::many(2);
    pods[0]
        .wants(0)
        .add()
        .fails(104, &["mlx5_0, second", "rdmaDevice"]);
    pods[0].take("vf1", "net1");
    pods[0].await_own_port("second");
    let listed = rdmactl("list")["devices"].take();
    let host_interface = |number: usize| listed[number]["ports"][0]["host_interface"].clone();
    assert_eq!([0, 1].map(host_interface), [json!("vf0"), Value::Null]);

    pods[0].attach(0, json!({}));
    pods[1].wants(0).add().fails(104, &["mlx5_0, second"]);
    pods[1].attach(0, json!({"rdmaDevice": "mlx5_0"}));
    assert_eq!(
        [pods[0].devices(), pods[1].devices()],
        [["second"], ["mlx5_0"]]
    );
}

#[test]
fn a_dual_port_device_stays_until_the_last_del() {
    for first_out in [0, 1] {
        fresh_node(0);
        add_adapter("name=mlx4_0 netdev=vf0 ports=2");
        set_roce("mlx4_0", 2, "tos", "106");
        let pod = Pod::new("a");
        pod.take("vf0", "net1");
        pod.take("vf0p2", "net2");
        let second =
            json!({"name": "other", "rdmaDeviceName": "rail1", "rdmaQoS": {"tos": 96, "tc": 96}});
        let calls = [
            pod.call(json!({})),
            pod.call(second).env("CNI_IFNAME", "net2"),
        ];

        for call in &calls {
            call.add().quietly();
        }
        calls[first_out].del().quietly();
        assert_eq!(pod.devices(), ["rail1"]);
        assert_eq!(roce("rail1", 2, "tos"), "96");

        calls[1 - first_out].check().ok();
        calls[1 - first_out].del().quietly();
        assert_clean(&["mlx4_0"]);
        assert_eq!(
            [roce("mlx4_0", 2, "tos"), read(&tc_file("mlx4_0", 2))],
            ["106", ""]
        );
    }
}

#[test]
fn one_network_attaches_sixteen_times_to_one_pod() {
    fresh_node(16);
    let pod = Pod::new("a");
    let attachment = |n| {
        pod.wants(n)
            .with(json!({"rdmaDeviceName": "rdma_{ifname}"}))
            .env("CNI_IFNAME", &format!("net{n}"))
    };

    for n in 0..16 {
        attachment(n).add().quietly();
    }
    for n in 0..16 {
        assert!(pod.devices().contains(&format!("rdma_net{n}")));
        attachment(n).del().quietly();
        assert!(devices().contains(&format!("mlx5_{n}")));
        assert_eq!(records().len(), 15 - n);
    }
}

#[test]
fn a_bond_of_several_devices_lists_them() {
    fresh_node(2);
    let pod = Pod::new("a");
    pod.take_bare("vf0", "vf0");
    pod.take_bare("vf1", "vf1");
    pod.inside(|| {
        ip("link add net1 type bond; link set vf0 master net1; link set vf1 master net1")
    });
    pod.call(json!({"moveParentDevice": true}))
        .add()
        .fails(104, &["net1", "mlx5_0, mlx5_1"]);
    assert_clean(&["mlx5_0", "mlx5_1"]);

    pod.inside(|| ip("link set vf1 nomaster; link del net1"));
}

#[test]
#[ignore = "not on 5.10: the kernel has no auxiliary bus"]
fn a_scalable_function_never_resolves_to_its_parents_device() {
    fresh_node(1);
    add_adapter("name=sf4 sf=4 netdev=sf4");
    let pods = Pod::many(2);
    pods[0].take("sf4", "net1");
    pods[0].call(json!({})).add().quietly();
    pods[1]
        .call(json!({"deviceID": "standin.sf.4"}))
        .add()
        .fails(107, &["sf4"]);
    pods[1].attach(0, json!({}));
    assert_eq!(
        [pods[0].devices(), pods[1].devices()],
        [["sf4"], ["mlx5_0"]]
    );
}

#[test]
fn an_all_zero_node_guid_has_the_remedy_of_its_fabric() {
    for (options, remedy, not_the_remedy) in [
        ("netdev=vf0", "MAC address", "ip link set"),
        ("infiniband", "ip link set PF vf N node_guid", "MAC"),
    ] {
        fresh_node(0);
        add_adapter(&format!("zero_guid {options}"));

        let doctor = attempt("rdmactl doctor").stdout;
        let add = Pod::new("a").wants(0).add().ok().stderr;
        for text in [doctor, add] {
            assert_has(&text, &["node GUID", remedy, "rebind"]);
            assert!(!text.contains(not_the_remedy), "{text}");
        }
    }
}

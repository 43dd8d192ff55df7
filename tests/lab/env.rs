//! `rdmactl env` and `rdmactl exec`.

use crate::fixture::*;

/// A pod with the devices 0, 1 and 2 behind `net10`, `net2` and `net1`, each with an address.
fn pod_with_three_rails(keys: Value) -> Pod {
    fresh_node(4);
    let pod = Pod::new("a");

    for (number, interface) in ["net10", "net2", "net1"].into_iter().enumerate() {
        let address = format!("10.{number}.0.5");
        pod.take_bare(&format!("vf{number}"), interface);
        pod.address(interface, &address);
        pod.call(keys.clone())
            .env("CNI_IFNAME", interface)
            .add()
            .ok();
        pod.await_gid(&format!("mlx5_{number}"), &address);
    }
    pod
}

#[test]
#[ignore = "slow on 5.10"]
fn the_variables_name_every_rail_in_the_order_of_the_interfaces() {
    let pod = pod_with_three_rails(json!({"rdmaQoS": {"tos": 96}}));
    let rails = "mlx5_2:1,mlx5_1:1,mlx5_0:1";
    let mut expected = json!({
        "RDMA_DEVICES": rails,
        "RDMA_GID_INDEX": "3",
        "NVSHMEM_HCA_LIST": rails,
        "NVSHMEM_IB_GID_INDEX": "3",
        "NCCL_IB_HCA": format!("={rails}"),
        "NCCL_IB_GID_INDEX": "3",
        "UCX_NET_DEVICES": rails,
        "UCX_IB_GID_INDEX": "3",
    });

    // A user inside the pod can read neither the record nor configfs.
    let inside = pod.as_user("rdmactl env --json").ok();
    assert_eq!(
        (inside.json(), inside.stderr),
        (expected.clone(), "".into())
    );

    for name in [
        "RDMA_TYPE_OF_SERVICE",
        "NCCL_IB_TC",
        "UCX_IB_TRAFFIC_CLASS",
        "NVSHMEM_IB_TRAFFIC_CLASS",
    ] {
        expected[name] = "96".into();
    }
    assert_eq!(rdmactl(&format!("env --netns {}", pod.path)), expected);
    assert_eq!(rdmactl(&format!("env --container {}", pod.id)), expected);
    let told = pod.as_user("env RDMA_TYPE_OF_SERVICE=96 rdmactl env --json");
    assert_eq!(told.ok().json(), expected);

    let script = format!(
        "eval \"$(rdmactl env --netns {})\"; printenv NCCL_IB_HCA",
        pod.path
    );
    assert_eq!(sh(&script), format!("={rails}"));
}

#[test]
#[ignore = "slow on 5.10"]
fn rails_whose_gid_indexes_differ_get_a_warning_instead() {
    let pod = pod_with_three_rails(json!({}));
    pod.inside(|| ip("address add 10.7.0.5/24 dev net2; address del 10.1.0.5/24 dev net2"));
    pod.await_gid("mlx5_1", "10.7.0.5");

    let ran = pod.as_user("rdmactl env").ok();
    assert_has(&ran.stdout, &["NCCL_IB_HCA", "UCX_NET_DEVICES"]);
    assert!(!ran.stdout.contains("GID_INDEX"), "{ran:?}");
    assert_has(&ran.stderr, &["mlx5_2:1 has 3", "mlx5_1:1 has 5"]);
}

#[test]
#[ignore = "slow on 5.10"]
fn a_users_own_way_to_choose_the_gid_wins() {
    let pod = pod_with_three_rails(json!({}));

    for command in ["env", "exec printenv"] {
        let line = format!("env NCCL_IB_ADDR_RANGE=10.1.0.0/16 rdmactl {command}");
        let printed = pod.as_user(&line).ok().stdout;
        assert_has(&printed, &["RDMA_GID_INDEX=3", "UCX_IB_GID_INDEX=3"]);
        assert!(!printed.contains("NCCL_IB_GID_INDEX"), "{printed}");
    }
}

#[test]
#[ignore = "slow on 5.10"]
fn no_library_gets_the_index_of_a_link_local_gid() {
    fresh_node(1);
    let pod = Pod::new("a");
    pod.take_bare("vf0", "net1");
    pod.wants(0).add().ok();

    eventually("the port has its default GID", || {
        pod.as_user("rdmactl env")
            .stdout
            .contains("RDMA_GID_INDEX=1")
    });
    let ran = pod.as_user("rdmactl env").ok();
    assert!(!ran.stdout.contains("_IB_GID_INDEX"), "{ran:?}");
    assert_has(&ran.stderr, &["left to the libraries", "link-local"]);
}

#[test]
#[ignore = "slow on 5.10"]
fn a_rail_is_the_port_of_its_interface_and_needs_no_interface() {
    fresh_node(0);
    add_adapter("name=dual netdev=dual0 ports=2");
    add_adapter(&format!("name=a_hca pci={} infiniband", pci(1)));
    let pod = Pod::new("a");
    pod.grab("a_hca");
    let alone = pod.as_user("rdmactl env --json").ok();
    assert_eq!(alone.json()["RDMA_DEVICES"], "a_hca:1");
    assert_eq!(alone.stderr, "", "InfiniBand needs no GID index");

    pod.take("dual0p2", "eth1");
    pod.grab("dual");
    let variables = pod.as_user("rdmactl env --json").ok().json();
    assert_eq!(variables["RDMA_DEVICES"], "dual:2,a_hca:1");
}

#[test]
#[ignore = "slow on 5.10"]
fn on_the_hosts_network_only_active_ports_are_rails() {
    fresh_node(0);
    add_adapter("name=dual netdev=dual0 ports=2");
    add_vf(1);
    assert_eq!(attempt("rdmactl env").exit, Some(1));

    ip("link set dual0p2 up");
    assert_eq!(rdmactl("env")["RDMA_DEVICES"], "dual:2");

    // A container there may have the files of only some devices.
    ip("link set vf1 up");
    assert_eq!(rdmactl("env")["RDMA_DEVICES"], "dual:2,mlx5_1:1");
    let contained = with_only_file("uverbs1", "rdmactl env --json");
    assert_eq!(contained.json()["RDMA_DEVICES"], "mlx5_1:1");
}

#[test]
#[ignore = "slow on 5.10"]
fn the_host_learns_the_type_of_service_of_a_device_that_has_no_record() {
    fresh_node(1);
    let pod = Pod::new("a");
    pod.grab("mlx5_0");
    set_roce("mlx5_0", 1, "tos", "106");

    let variables = rdmactl(&format!("env --netns {}", pod.path));
    assert_eq!(variables["NCCL_IB_TC"], "106");
}

#[test]
#[ignore = "slow on 5.10"]
fn exec_runs_the_command_with_the_variables_and_keeps_the_users_own() {
    fresh_node(1);
    let [pod, without] = Pod::several();
    pod.attach(0, json!({}));

    let printed =
        pod.as_user("env UCX_NET_DEVICES=all rdmactl exec -- printenv NCCL_IB_HCA UCX_NET_DEVICES");
    assert_eq!(printed.ok().stdout, "=mlx5_0:1\nall");
    assert_eq!(
        pod.as_user("rdmactl exec echo --json -n").ok().stdout,
        "--json -n"
    );

    for (command, exit) in [("ls /absent", 2), ("absent", 127), ("/etc/passwd", 126)] {
        let ran = pod.as_user(&format!("rdmactl exec -- {command}"));
        assert_eq!(ran.exit, Some(exit), "{ran:?}");
    }
    for line in ["rdmactl env", "rdmactl exec -- echo ran"] {
        let ran = without.as_user(line);
        assert_eq!((ran.exit, ran.stdout.as_str()), (Some(1), ""));
        assert_has(&ran.stderr, &["no RDMA device"]);
    }
}

#[test]
#[ignore = "slow on 5.10"]
fn ucx_accepts_the_variables() {
    fresh_node(0);
    add_soft_roce();
    let pod = Pod::new("a");
    pod.stack_bare_on("ens2", "macvlan");
    pod.address("net1", "192.0.2.100");
    let keys = json!({"moveParentDevice": true, "rdmaQoS": {"tos": 96}});
    pod.call(keys).add().ok();
    pod.await_gid("rxe0", "192.0.2.100");
    let index =
        rdmactl(&format!("resolve net1 --netns {}", pod.path))["matches"][0]["gid_index"].take();

    let settings = run(&pod.exec("rdmactl exec -- ucx_info -c"));
    for setting in [
        "NET_DEVICES=rxe0:1",
        &format!("IB_GID_INDEX={index}"),
        "RC_VERBS_TRAFFIC_CLASS=96",
    ] {
        assert!(
            settings
                .lines()
                .any(|line| line == format!("UCX_{setting}")),
            "no {setting} in {settings}"
        );
    }

    // UCX warns of a variable that it does not know, and of a device that it does not find.
    let context = run(&pod.exec("rdmactl exec -- ucx_info -p -w -u t"));
    assert_has(&context, &["rc_verbs/rxe0:1"]);
    assert!(!context.contains("WARN"), "{context}");
}

#[test]
#[ignore = "slow on 5.10"]
fn ucx_finds_a_device_of_the_recommended_name_and_add_warns_of_a_longer_one() {
    for (template, is_found) in [
        ("mlx5_{hash}", true),
        ("rdma_1_{hash}", true),
        ("rdma_10_{hash}", false),
    ] {
        fresh_node(0);
        add_soft_roce();
        let pod = Pod::new("a");
        pod.stack_bare_on("ens2", "macvlan");
        pod.address("net1", "192.0.2.100");
        let keys = json!({"moveParentDevice": true, "rdmaDeviceName": template});
        let log = pod.call(keys).add().ok().stderr;
        assert_eq!(log.contains("UCX will not find"), !is_found, "{log}");

        let name = &pod.devices()[0];
        pod.await_gid(name, "192.0.2.100");
        let context = attempt(&pod.exec("rdmactl exec -- ucx_info -p -w -u t")).stdout;
        let transport = format!("rc_verbs/{name}:1");
        assert_eq!(context.contains(&transport), is_found, "{context}");
    }
}

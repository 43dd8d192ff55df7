//! What a container gets.

use super::protobuf::Proto;
use super::runtime::*;
use crate::fixture::*;

#[test]
fn a_container_gets_its_pods_current_files_and_nobody_elses() {
    fresh_node(4);
    let [pod, other, neighbour] = Pod::several();
    other.attach(1, json!({}));
    // The gap makes the next move change uverbs3 to uverbs0.
    remove_device(0);
    pod.attach_alone(3, json!({"rdmaDeviceName": "rail"}));
    pod.grab("mlx5_2");
    let mut runtime = Runtime::start("");

    let got = runtime.create_in(&pod).unwrap();
    assert_eq!(got.files, ["uverbs2", "rdma_cm", "uverbs0"].map(host_file));
    assert_eq!(json!(got.env), json!({"RDMA_DEVICES": "mlx5_2:1,rail:1"}));
    assert_eq!(got.memlock, Some(u64::MAX));

    assert_eq!(runtime.create_in(&neighbour), Ok(Adjustment::default()));
}

#[test]
fn a_pod_on_the_hosts_network_gets_nothing() {
    fresh_node(1);
    let pod = Pod::new("a");
    ip("netns attach host 1");
    let mut runtime = Runtime::start("");

    // containerd names no namespace for it, and CRI-O the host's.
    let pinned = Pod {
        path: "/run/netns/host".into(),
        ..pod.clone()
    };
    for sandbox in [sandbox_without_netns(&pod), sandbox(&pinned)] {
        assert_eq!(
            runtime.create(&sandbox, &container("main")),
            Ok(Adjustment::default())
        );
    }
}

#[test]
fn with_a_flag_a_container_that_has_its_files_already_gets_the_rest_and_no_file() {
    fresh_node(3);
    ip("link set vf0 up; link set vf1 up");
    let pod = Pod::new("a");
    let on_host = sandbox_without_netns(&pod);
    let listing = with_verbs_file(container("main"), 1);
    let nothing = Ok(Adjustment::default());
    assert_eq!(Runtime::start("").create(&on_host, &listing), nothing);

    let mut runtime = Runtime::start("--any-uverbs --env nccl");
    assert_eq!(runtime.create(&on_host, &container("main")), nothing);
    let got = runtime.create(&on_host, &listing).unwrap();
    assert_eq!((got.files.len(), got.memlock), (0, Some(u64::MAX)));
    assert_eq!(got.env["NCCL_IB_HCA"], "=mlx5_1:1");

    // A port that is down is no rail, and nor is a device in another namespace.
    for (sandbox, number) in [(on_host, 2), (sandbox(&pod), 1)] {
        let got = runtime.create(&sandbox, &with_verbs_file(container("main"), number));
        let only_memory = Adjustment {
            memlock: Some(u64::MAX),
            ..Adjustment::default()
        };
        assert_eq!(got, Ok(only_memory));
    }
}

#[test]
fn a_namespace_that_the_runtime_does_not_name_is_found_by_the_pods_record() {
    fresh_node(2);
    let pod = Pod::new("a");
    pod.attach(1, json!({}));

    let got = Runtime::start("").create(&sandbox_without_netns(&pod), &container("main"));
    assert_eq!(got.unwrap().file_names(), ["uverbs1", "rdma_cm"]);
}

#[test]
fn only_the_operator_can_add_management_devices_and_they_have_the_hosts_mode() {
    fresh_node(0);
    add_soft_roce();
    let pod = Pod::new("a");
    pod.grab("rxe0");
    sh("chgrp 44 /dev/infiniband/umad0; chmod 660 /dev/infiniband/umad0");

    let asking = sandbox(&pod).pair(6, "rdma-cni.local/management-devices", "true");
    let got = Runtime::start("")
        .create(&asking, &container("main"))
        .unwrap();
    assert_eq!(got.file_names(), ["uverbs0", "rdma_cm"]);

    let mut runtime = Runtime::start("--management-devices --memlock 64MiB");
    let mut got = runtime.create_in(&pod).unwrap();
    got.files.sort();
    let all = entries("/dev/infiniband");
    assert_eq!(
        got.files,
        Vec::from_iter(all.iter().map(|name| host_file(name)))
    );
    assert_has(&got.files.concat(), &["umad0 231:0 660 0:44"]);
    assert_eq!(got.memlock, Some(64 << 20));

    // A plugin that cannot see the host's file gives it to root alone.
    run("rm /dev/infiniband/umad0");
    let files = runtime.create_in(&pod).unwrap().files;
    assert_has(&files.concat(), &["umad0 231:0 600 0:0"]);
}

#[test]
fn the_libraries_variables_come_on_request_and_never_override_the_users() {
    fresh_node(1);
    let pod = Pod::new("a");
    pod.take_bare("vf0", "net1");
    pod.address("net1", "10.1.0.5");
    set_roce("mlx5_0", 1, "tos", "96");
    pod.attach(0, json!({}));
    pod.await_gid("mlx5_0", "10.1.0.5");
    let mut runtime = Runtime::start("--env ucx");
    let mut variables = |annotation: Option<&str>, container: Proto| {
        let sandbox = match annotation {
            Some(value) => sandbox(&pod).pair(6, "rdma-cni.local/env", value),
            None => sandbox(&pod),
        };
        runtime
            .create(&sandbox, &container)
            .map(|got| json!(got.env))
    };

    assert_eq!(
        variables(None, container("main")),
        Ok(json!({
            "RDMA_DEVICES": "mlx5_0:1",
            "RDMA_GID_INDEX": "3",
            "RDMA_TYPE_OF_SERVICE": "96",
            "UCX_NET_DEVICES": "mlx5_0:1",
            "UCX_IB_GID_INDEX": "3",
            "UCX_IB_TRAFFIC_CLASS": "96",
        }))
    );
    assert_eq!(
        variables(Some("none"), container("main")),
        Ok(
            json!({"RDMA_DEVICES": "mlx5_0:1", "RDMA_GID_INDEX": "3", "RDMA_TYPE_OF_SERVICE": "96"})
        )
    );

    for (choice, left_out) in [
        ("NCCL_IB_ADDR_FAMILY=AF_INET6", "NCCL_IB_GID_INDEX"),
        ("NCCL_IB_ADDR_RANGE=10.2.0.0/16", "NCCL_IB_GID_INDEX"),
        ("NVSHMEM_IB_ADDR_FAMILY=AF_INET6", "NVSHMEM_IB_GID_INDEX"),
        ("NVSHMEM_IB_ADDR_RANGE=10.2.0.0/16", "NVSHMEM_IB_GID_INDEX"),
        ("UCX_IB_ROCE_SUBNETS=10.2.0.0/16", "UCX_IB_GID_INDEX"),
    ] {
        let mut expected = variables(Some("nccl,ucx,nvshmem"), container("main")).unwrap();
        assert_eq!(
            expected.as_object_mut().unwrap().remove(left_out).unwrap(),
            "3"
        );

        let choosing = container("main").with(8, choice);
        assert_eq!(variables(Some("nccl,ucx,nvshmem"), choosing), Ok(expected));
    }

    let with_its_own = container("main")
        .with(8, "RDMA_DEVICES=")
        .with(8, "NCCL_IB_TC=4")
        .with(8, "NCCL_IB_HCA_NOT=1")
        .with(8, b"LATIN1=\xe9");
    assert_eq!(
        variables(Some("nccl"), with_its_own),
        Ok(json!({
            "RDMA_GID_INDEX": "3",
            "RDMA_TYPE_OF_SERVICE": "96",
            "NCCL_IB_HCA": "=mlx5_0:1",
            "NCCL_IB_GID_INDEX": "3",
        }))
    );

    let refusal = variables(Some("nccl+ucx"), container("main")).unwrap_err();
    assert_has(&refusal, &["rdma-cni.local/env", "nccl+ucx", "pod team/a"]);
}

#[test]
fn a_class_that_the_network_asks_for_reaches_every_library_unless_the_user_has_one() {
    for qos in [json!({"dscp": 26}), json!({"tc": 104})] {
        fresh_node(1);
        let pod = Pod::new("a");
        pod.attach_alone(0, json!({"rdmaQoS": qos}));
        let mut runtime = Runtime::start("");
        let mut expected = json!({
            "RDMA_DEVICES": "mlx5_0:1",
            "RDMA_TYPE_OF_SERVICE": "104",
            "NCCL_IB_TC": "104",
            "UCX_IB_TRAFFIC_CLASS": "104",
            "NVSHMEM_IB_TRAFFIC_CLASS": "104",
        });
        assert_eq!(json!(runtime.create_in(&pod).unwrap().env), expected);

        let got = runtime.create(
            &sandbox(&pod).pair(6, "rdma-cni.local/env", "none"),
            &container("main").with(8, "NCCL_IB_TC=4"),
        );
        expected.as_object_mut().unwrap().remove("NCCL_IB_TC");
        assert_eq!(json!(got.unwrap().env), expected);
    }
}

#[test]
fn an_annotation_limits_the_containers_and_never_adds_one() {
    fresh_node(1);
    let [pod, neighbour] = Pod::several();
    pod.attach(0, json!({}));
    let mut runtime = Runtime::start("");

    for (pod, list, name, is_served) in [
        (&pod, "setup, trainer", "trainer", true),
        (&pod, "setup, trainer", "train", false),
        (&pod, "", "trainer", false),
        (&neighbour, "trainer", "trainer", false),
    ] {
        let annotated = sandbox(pod).pair(6, "rdma-cni.local/containers", list);
        let got = runtime.create(&annotated, &container(name)).unwrap();
        assert_eq!(
            got != Adjustment::default(),
            is_served,
            "{name} with {list:?}"
        );
    }
}

#[test]
fn what_a_container_has_already_is_not_added_again() {
    fresh_node(1);
    let pod = Pod::new("a");
    pod.attach(0, json!({}));
    let mut runtime = Runtime::start("");

    for (minor, expected) in [(192, vec!["rdma_cm"]), (199, vec!["uverbs0", "rdma_cm"])] {
        let file = Proto::new()
            .with(1, "/dev/infiniband/uverbs0")
            .number(3, 231)
            .number(4, minor);
        let limit = Proto::new()
            .with(1, "RLIMIT_MEMLOCK")
            .number(2, 9)
            .number(3, 9);
        let listing = container("main")
            .with(11, Proto::new().with(2, file))
            .with(13, limit);

        let got = runtime.create(&sandbox(&pod), &listing).unwrap();
        assert_eq!((got.file_names(), got.memlock), (expected, None));
    }
}

/// A pod's author can give a block volume any path.
#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_file_that_is_only_named_like_a_verbs_device_gets_nothing() {
    fresh_node(1);
    let pod = sandbox_without_netns(&Pod::new("a"));
    let mut runtime = Runtime::start("--any-uverbs");

    for (kind, major, minor) in [("c", 1, 3), ("c", 231, 200), ("b", 231, 192)] {
        let file = Proto::new()
            .with(1, "/dev/infiniband/uverbs0")
            .with(2, kind);
        let files = Proto::new().with(2, file.number(3, major).number(4, minor));
        let got = runtime.create(&pod, &container("main").with(11, files));
        assert_eq!(got, Ok(Adjustment::default()), "{kind} {major}:{minor}");
    }
}

//! From Linux 7.3 a name is unique only within a namespace. *Twins* are devices with one name.

use rdma_cni::{Error, Namespace, Netns, move_device, resolve};

use crate::fixture::*;

/// A pod has `mlx5_0`, and so the next device that registers, on function 1, is `mlx5_0` too.
fn pod_and_twin_on_the_host(keys: Value) -> (Pod, Call) {
    tuned_node(1);
    let pod = Pod::new("a");
    let call = pod.call(keys);
    call.add().quietly();

    add_adapter(&format!("pci={} netdev=vf1", pci(1)));
    assert_eq!([devices(), pod.devices()], [["mlx5_0"], ["mlx5_0"]]);
    (pod, call)
}

/// The first of a device's series, by a label that tells it from its twin.
fn value_of(metrics: &Value, metric: &str, label: &str, value: Value) -> Value {
    let mut series = samples(metrics, metric);
    series.retain(|sample| sample["labels"][label] == value);
    assert_eq!(series.len(), 1, "{metric} with {label}={value}: {metrics}");
    series[0]["value"].clone()
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn del_succeeds_though_the_host_has_a_device_of_that_name() {
    let (pod, call) = pod_and_twin_on_the_host(json!({"deviceID": pci(0)}));
    let neutral = format!("ibdev{}", pod.inside(|| index_of("mlx5_0")));

    call.del().warns(&["already named mlx5_0", &neutral]);
    assert_clean(&[&neutral, "mlx5_0"]);
    assert_eq!([own_tos(&neutral), own_tos("mlx5_0")], ["106", "0"]);
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn the_type_of_service_is_read_and_set_on_the_right_twin() {
    for (keys, in_pod) in [(json!({"rdmaQoS": {"tos": 96}}), "96"), (json!({}), "32")] {
        let (first, _) = pod_and_twin_on_the_host(json!({"deviceID": pci(0)}));
        set_own_tos("mlx5_0", "32");

        let second = Pod::new("b");
        let call = second.attach(1, keys);
        assert_eq!(second.devices(), ["mlx5_0"]);
        assert_eq!(second.inside(|| own_tos("mlx5_0")), in_pod);
        assert_eq!(first.inside(|| own_tos("mlx5_0")), "106");

        call.del().quietly();
        assert_eq!(own_tos("mlx5_0"), "32");
        assert_eq!(first.inside(|| own_tos("mlx5_0")), "106");
    }
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn readers_show_each_twin_with_its_own_holder() {
    let (first, _) = pod_and_twin_on_the_host(json!({"deviceID": pci(0)}));
    let holders = || {
        let listed = rdmactl("list")["devices"].take();
        assert_eq!(column(&listed, "bus_id"), [pci(0), pci(1)]);
        [0, 1].map(|number| listed[number]["holders"][0]["pod"].clone())
    };
    assert_eq!(holders(), [json!("a"), Value::Null]);
    assert_eq!(rdmactl("show mlx5_0")["bus_id"], pci(1));

    // configfs can only reach the pod's device, so the host's twin has no such series.
    let metrics = rdmactl("metrics");
    assert_eq!(samples(&metrics, "rdma_port_type_of_service").len(), 1);

    Pod::new("b").attach(1, json!({"rdmaQoS": {"tos": 96}}));
    assert_eq!(holders(), [json!("a"), json!("b")]);

    let metrics = rdmactl("metrics");
    for (pod, bus, tos) in [("a", pci(0), 106), ("b", pci(1), 96)] {
        let of_pod = |metric| value_of(&metrics, metric, "pod", json!(pod));
        assert_eq!(of_pod("rdma_port_type_of_service"), tos);
        assert_eq!(of_pod("rdma_port_receive_bytes_total"), 4000);
        assert_eq!(
            value_of(&metrics, "rdma_device_info", "bus_id", json!(bus)),
            1
        );
    }
    assert_eq!(samples(&metrics, "rdma_read_errors")[0]["value"], 0);

    let ambiguous = attempt("rdmactl show mlx5_0");
    assert_eq!(ambiguous.exit, Some(1));
    assert_has(&ambiguous.stderr, &["team/a", "team/b", "--netns"]);
    let shown = rdmactl(&format!("show mlx5_0 --netns {}", first.path));
    assert_eq!(shown["bus_id"], pci(0));
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn the_library_gives_no_twins_type_of_service_for_the_others() {
    pod_and_twin_on_the_host(json!({"deviceID": pci(0)}));

    let read = rdma_cni::type_of_service(&"mlx5_0".parse().unwrap(), &[1]);
    assert!(
        read.as_ref()
            .is_err_and(|error| error.to_string().contains("several")),
        "{read:?}"
    );
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn a_repeated_add_by_name_means_the_device_that_the_pod_has() {
    let keys = json!({"rdmaDevice": "mlx5_0"});
    let (first, call) = pod_and_twin_on_the_host(keys.clone());
    let index = first.inside(|| index_of("mlx5_0"));

    call.add().quietly();
    assert_eq!(devices(), ["mlx5_0"]);
    let second = Pod::new("b");
    second.call(keys).add().quietly();

    assert_eq!(records().len(), 2);
    assert_eq!(first.inside(|| index_of("mlx5_0")), index);
    assert_eq!(second.devices(), ["mlx5_0"]);
    call.check().quietly();
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn every_pod_can_have_the_same_name_with_its_own_qos() {
    tuned_node(3);
    let pods = Pod::many(3);
    let mut calls = Vec::new();
    for (number, pod) in pods.iter().enumerate() {
        let qos = json!({"tos": 32 * (number + 1), "tc": number + 1});
        let call = pod
            .wants(number)
            .with(json!({"rdmaDeviceName": "rdma0", "rdmaQoS": qos}));
        call.add().quietly();
        calls.push(call);
    }

    calls[1].add().quietly();
    for (pod, tos, tc) in [(0, "32", 1), (1, "64", 2), (2, "96", 3)] {
        assert_eq!(pods[pod].devices(), ["rdma0"]);
        let class = format!("Global tclass={tc}");
        assert_eq!(pods[pod].qos("rdma0"), [tos, &class]);
    }

    // The kernel returns the second of these as ibdevN, because the first has the name by then.
    for pod in &pods[..2] {
        pod.delete();
    }
    eventually("both devices are back", || devices().len() == 2);
    for call in calls.iter().rev() {
        call.del().quietly();
    }
    assert_restored(&["mlx5_0", "mlx5_1", "mlx5_2"]);
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn one_pod_can_have_both_twins() {
    let (pod, first) = pod_and_twin_on_the_host(json!({"deviceID": pci(0)}));
    let neutral = format!("ibdev{}", index_of("mlx5_0"));
    let info = format!("{SCRATCH}/info");
    let second = pod
        .wants(1)
        .with(json!({"runtimeConfig": {"CNIDeviceInfoFile": info}}))
        .env("CNI_IFNAME", "net2");

    second.add().warns(&["mlx5_0", &neutral]);
    second.add().quietly();
    assert_eq!(pod.devices(), [&neutral, "mlx5_0"]);
    assert_has(&read(&info), &[&neutral]);

    second.del().quietly();
    assert_eq!([pod.devices(), devices()], [["mlx5_0"], ["mlx5_0"]]);
    first.del().ok();
    assert_eq!(devices().len(), 2);
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn a_name_is_refused_only_if_the_pod_itself_has_it() {
    tuned_node(2);
    let pod = Pod::new("a");
    pod.attach(0, tuned("mlx5_1"));
    pod.assert_tuned("mlx5_1");

    let second = pod.wants(1).with(tuned("mlx5_1")).env("CNI_IFNAME", "net2");
    second.add().fails(108, &["mlx5_1", "this pod", "{ifname}"]);
    assert_eq!((devices(), records().len()), (vec!["mlx5_1".into()], 1));
    assert_eq!(host_qos("mlx5_1"), ["106", ""]);
}

/// Each pod calls its device `mlx5_0`, as on bare metal. The second dies, and so the kernel returns
/// its device under the first one's host name.
fn running_pod_and_dead_pod() -> [Call; 2] {
    tuned_node(2);
    let pods: [Pod; 2] = Pod::several();
    let calls = [0, 1].map(|number| pods[number].attach(number, tuned("mlx5_0")));
    pods[1].delete();
    await_home("mlx5_0");
    calls
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn a_dead_pods_device_does_not_cost_another_its_host_name() {
    let [running, dead] = running_pod_and_dead_pod();

    running.del().quietly();
    dead.del().quietly();
    assert_restored(&["mlx5_0", "mlx5_1"]);
    assert_eq!(rdmactl("show mlx5_0")["bus_id"], pci(0));
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn a_dead_pods_device_is_not_taken_for_the_one_whose_name_it_has() {
    running_pod_and_dead_pod();

    let by_name = Pod::new("c").call(json!({"rdmaDevice": "mlx5_0"}));
    by_name.add().fails(107, &["team/p0"]);

    ip("netns del p0");
    eventually("both devices are back", || devices().len() == 2);
    let listed = rdmactl("list")["devices"].take();
    assert_eq!(column(&listed, "host_name"), ["mlx5_0", "mlx5_1"]);

    by_name.add().quietly();
    assert_eq!(
        rdmactl("show mlx5_0 --netns /run/netns/c")["bus_id"],
        pci(0)
    );
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn a_device_that_registers_in_the_middle_of_del_leaves_no_private_name_behind() {
    tuned_node(1);
    let neutral = format!("ibdev{}", index_of("mlx5_0"));
    let call = Pod::new("a").attach(0, tuned("rail"));

    let del = Stopped::start("mkdirat", 1, |strace| {
        call.start_as("DEL", &format!("{strace} {PLUGIN}"))
    });
    add_adapter(&format!("pci={}", pci(1)));
    del.resume().warns(&[&neutral]);

    assert_clean(&[&neutral, "mlx5_0"]);
    assert_eq!(host_qos(&neutral), ["106", ""]);
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn a_refused_move_has_the_kernels_own_words() {
    let (pod, _) = pod_and_twin_on_the_host(json!({"deviceID": pci(0)}));
    let index = rdma_cni::DeviceIndex(index_of("mlx5_0"));

    let host = Netns::current().unwrap();
    let error = move_device(index, &host, &Netns::open(&pod.path).unwrap()).unwrap_err();
    assert_has(&error.to_string(), &["already exists in the target"]);
    assert!(matches!(error, Error::Netlink { .. }));
    assert_eq!(
        error.io_error().unwrap().kind(),
        std::io::ErrorKind::AlreadyExists
    );
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn a_bond_of_twins_leads_to_both() {
    let (pod, _) = pod_and_twin_on_the_host(json!({"deviceID": pci(0)}));
    pod.take_bare("vf0", "vf0");
    pod.take_bare("vf1", "vf1");
    pod.inside(|| {
        ip("link add net2 type bond; link set vf0 master net2; link set vf1 master net2")
    });

    let namespace = Namespace::of(Netns::open(&pod.path).unwrap());
    assert_eq!(resolve::interface(&namespace, "net2").unwrap().len(), 2);
    pod.call(json!({"moveParentDevice": true}))
        .env("CNI_IFNAME", "net2")
        .add()
        .fails(104, &["net2"]);

    pod.inside(|| ip("link set vf1 nomaster; link del net2"));
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn two_pods_exchange_rc_traffic_each_on_its_own_soft_roce_device() {
    fresh_node(0);
    let pods: [Pod; 2] = Pod::several();
    ip("link add net1 netns p0 type veth peer name net1 netns p1");

    let mut calls = Vec::new();
    for (number, pod) in pods.iter().enumerate() {
        pod.inside(|| {
            ip(&format!(
                "link set net1 addrgenmode none; \
                 address add 192.0.2.{}/24 dev net1; \
                 link set net1 up",
                number + 1
            ));
            // The device starts on the host, though its interface is in the pod.
            run(&format!("rdma link add rxe{number} type rxe netdev net1"));
        });
        let call = pod.call(json!({"rdmaDeviceName": "rdma0"}));
        call.add().quietly();
        assert_eq!(pod.devices(), ["rdma0"]);
        calls.push(call);
    }

    let pingpong = "timeout 60 ibv_rc_pingpong -d rdma0 -g 1 -n 20";
    let server = start_with_input(&mut command(&pods[0].exec(pingpong)), "");
    eventually("the server listens", || {
        pods[0].inside(|| run("ss -ltn")).contains(":18515")
    });
    let client = run(&pods[1].exec(&format!("{pingpong} 192.0.2.1")));
    assert_has(&client, &["20 iters", "192.0.2.1", "192.0.2.2"]);
    finish(server).ok();

    // Software devices have no bus device that would tell them apart.
    let listed = rdmactl("list")["devices"].take();
    assert_eq!(column(&listed, "host_name"), ["rxe0", "rxe1"]);
    let spec = rdmactl("cdi --management-devices");
    for (number, call) in calls.iter().enumerate() {
        let nodes = &spec["devices"][number]["containerEdits"]["deviceNodes"];
        let expected = [
            format!("/dev/infiniband/umad{number}"),
            format!("/dev/infiniband/uverbs{number}"),
            "/dev/infiniband/rdma_cm".to_owned(),
        ];
        assert_eq!(column(nodes, "path"), expected);
        call.add().quietly();
    }

    for call in calls {
        call.del().quietly();
    }
    assert_clean(&["rxe0", "rxe1"]);
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn a_software_device_in_a_pod_is_not_taken_for_its_twin_on_the_host() {
    fresh_node(0);
    add_soft_roce();
    let pod = Pod::new("a");
    pod.stack_on("ens2", "macvlan");
    let call = pod.call(json!({"moveParentDevice": true}));
    call.add().quietly();
    ip("link add ens3 type veth peer wire3");
    run("rdma link add rxe0 type rxe netdev ens3");

    call.add().quietly();
    assert_eq!([pod.devices(), devices()], [["rxe0"], ["rxe0"]]);

    // Out of reach, it shows only as a second verbs device with that name.
    let _descriptor = std::fs::File::open(&pod.path).unwrap();
    pod.delete();
    let listed = rdmactl("list")["devices"].take();
    assert_eq!(column(&listed, "location"), ["unreachable", "host"]);
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn an_add_that_has_nothing_to_change_renames_nothing() {
    tuned_node(1);
    let pod = Pod::new("a");
    let first = pod.attach(0, tuned("rail"));
    let debug = json!({"args": {"cni": {"debug": true}}});

    let plain = pod.wants(0).env("CNI_IFNAME", "net3");
    for call in [&first, &first.env("CNI_IFNAME", "net2"), &plain] {
        let log = call.with(debug.clone()).add().ok().stderr;
        assert!(log.contains("DEBUG") && !log.contains("renaming"), "{log}");
    }
    pod.assert_tuned("rail");
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: names are unique on the node before Linux 7.3"]
fn no_variable_gets_a_private_name_and_a_kill_leaves_none() {
    tuned_node(1);
    let pod = Pod::new("a");
    let first = pod.attach(0, tuned("rail"));
    let second = first.with(json!({"rdmaQoS": {"tos": 32}}));
    let second = second.env("CNI_IFNAME", "net2");

    let add = Stopped::start("mkdirat", 1, |strace| {
        second.start_as("ADD", &format!("{strace} {PLUGIN}"))
    });
    assert_has(&pod.devices()[0], &["rdma-cni-busy"]);
    for line in [
        format!("rdmactl env --netns {}", pod.path),
        pod.exec("rdmactl env"),
    ] {
        let env = attempt(&line);
        assert_eq!((env.exit, env.stdout.as_str()), (Some(1), ""), "{env:?}");
    }

    drop(add);
    second.del().quietly();
    assert_eq!(pod.devices(), ["rail"]);
    first.del().quietly();
    assert_restored(&["mlx5_0"]);
}

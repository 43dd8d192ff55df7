//! A node in shared mode. These tests have a boot of their own.

use crate::fixture::*;
use crate::nri::containerd;
use crate::nri::runtime::{Adjustment, Runtime, container, sandbox, with_verbs_file};

fn passing() -> Value {
    json!({"onSharedMode": "pass"})
}

#[test]
fn is_refused_with_the_remedy() {
    fresh_node(1);
    let call = Pod::new("a").wants(0);
    call.add()
        .fails(101, &["shared mode", "options ib_core netns_mode=0"]);
    call.run("STATUS")
        .fails(50, &["shared mode", "options ib_core netns_mode=0"]);
    call.del().quietly();
    assert_clean(&["mlx5_0"]);

    let doctor = attempt("rdmactl doctor");
    assert_eq!(doctor.exit, Some(1));
    assert_has(&doctor.stdout, &["FAIL", "options ib_core netns_mode=0"]);

    ip("link set vf0 up");
    run("rdmactl doctor --allow-shared");
    let home = rdma_cni::Netns::current().unwrap();
    let pod = rdma_cni::Netns::open("/run/netns/a").unwrap();
    let index = rdma_cni::Namespace::current()
        .netlink()
        .unwrap()
        .devices()
        .unwrap()[0]
        .index;
    assert!(matches!(
        rdma_cni::move_device(index, &home, &pod),
        Err(rdma_cni::Error::SharedMode)
    ));
}

#[test]
#[ignore = "slow on 5.10"]
fn is_right_for_a_node_whose_devices_cannot_move() {
    fresh_node(0);
    add_adapter("name=efa_0 efa zero_guid");

    let report = rdmactl("doctor");
    assert_has(
        &finding(&report, "mode").to_string(),
        &["ok", "onSharedMode"],
    );
    assert!(
        column(&report["checks"], "remedy")
            .iter()
            .all(Value::is_null)
    );

    let _remove = Afterwards("rm /etc/modprobe.d/ib_core.conf");
    run("cp conf/modprobe.d/ib_core.conf /etc/modprobe.d");
    let next_boot = finding(&rdmactl("doctor"), "mode_after_reboot").to_string();
    assert_has(&next_boot, &["warn", "netns_mode=1"]);
}

#[test]
fn passes_and_changes_nothing_when_told_to() {
    fresh_node(1);
    add_soft_roce();
    let pods = Pod::many(3);
    pods[1].stack_on("vf0", "macvlan");
    pods[2].stack_on("ens2", "macvlan");
    let calls = [
        pods[0].wants(0).with(passing()),
        pods[1].call(passing()),
        pods[2].call(passing()),
    ];
    let calls = calls.map(|call| call.with(tuned("rail1")));

    for call in calls.iter().chain(&calls) {
        call.add()
            .warns(&["not named rail1", "class 96 is not set", "RDMA CM"]);
    }
    for verb in ["CHECK", "STATUS", "GC"] {
        for call in &calls {
            call.run(verb).quietly();
        }
    }

    assert_eq!(records().len(), 3);
    assert_eq!(devices(), ["mlx5_0", "rxe0"]);
    assert_eq!(
        [roce("mlx5_0", 1, "tos"), read(&tc_file("mlx5_0", 1))],
        ["0", ""]
    );

    pods[0].delete();
    calls[1].run("GC").quietly();
    assert_eq!(records().len(), 2);

    for call in &calls {
        call.del().quietly();
    }
    assert_clean(&["mlx5_0", "rxe0"]);
}

#[test]
fn each_sharers_class_reaches_its_libraries() {
    fresh_node(1);
    let [lossless, other, plain] = Pod::several();
    let with_dscp = |pod: &Pod, dscp: u8| {
        let call = pod.wants(0).with(passing());
        call.with(json!({"rdmaQoS": {"dscp": dscp}}))
    };
    with_dscp(&lossless, 26).add().ok();
    with_dscp(&other, 46).add().ok();
    plain.attach(0, passing());
    let mut runtime = Runtime::start("");

    for (pod, class) in [
        (&lossless, Some("104")),
        (&other, Some("184")),
        (&plain, None),
    ] {
        let variables = runtime.create_in(pod).unwrap().env;
        assert_eq!(variables.get("NCCL_IB_TC").map(String::as_str), class);
        let from_host = rdmactl(&format!("env --netns {}", pod.path));
        assert_eq!(from_host["UCX_IB_TRAFFIC_CLASS"], json!(class));
    }

    std::fs::write(tc_file("mlx5_0", 1), "106").unwrap();
    with_dscp(&other, 46)
        .add()
        .warns(&["184 is not applied", "forces the traffic class 106"]);
}

#[test]
fn a_shared_devices_totals_are_no_pods() {
    fresh_node(2);
    let pods = Pod::many(2);

    for pod in &pods {
        pod.attach(0, passing());
    }
    assert_has(
        &run("rdmactl list"),
        &["team/p0 (shared)", "team/p1 (shared)"],
    );

    let stats = run(&format!("rdmactl stats --container {}", pods[0].id));
    assert_has(&stats, &["mlx5_0", "(shared)", "port_rcv_data"]);
    assert!(
        !stats.contains("team/") && !stats.contains("mlx5_1"),
        "{stats}"
    );

    let as_json = attempt("rdmactl stats --pod team/p0 --json").ok();
    assert_has(&as_json.stderr, &["all its users"]);
    assert!(!as_json.stdout.contains("p0"), "{as_json:?}");

    let metrics = run("rdmactl metrics");
    let with_pod: Vec<_> = metrics
        .lines()
        .filter(|line| line.contains("pod="))
        .collect();
    assert!(
        with_pod.len() == 2
            && with_pod
                .iter()
                .all(|line| line.starts_with("rdma_device_sharers")),
        "{with_pod:?}"
    );
    assert_has(
        &metrics,
        &["rdma_port_receive_bytes_total{device=\"mlx5_0\",port=\"1\"} 4000"],
    );
}

#[test]
fn a_dead_pod_does_not_live_on_in_the_namespace_that_got_its_inode() {
    for name in ["a", "b"] {
        dead_pod_and_its_heir(passing(), name);

        assert_eq!(rdmactl("list")["devices"][0]["holders"], json!([]));
        assert_eq!(records().len(), 1);
        run("rdmactl gc");
        assert_eq!(records(), NOTHING);
    }
}

#[test]
fn add_removes_the_records_of_a_devices_dead_pods() {
    fresh_node(1);
    let [dead, running, new] = Pod::several();
    dead.attach(0, passing());
    running.attach(0, passing());
    dead.delete();

    new.attach(0, passing());
    assert_eq!(records().len(), 2);
    assert!(!records().iter().any(|name| name.contains(&dead.id)));
}

#[test]
fn a_name_that_the_function_lacks_is_unknown_and_not_held() {
    fresh_node(1);
    let call = Pod::new("a").wants(0).with(passing());

    let refusal = call.with(json!({"rdmaDevice": "mlx5_9"})).add();
    refusal.fails(103, &["mlx5_9"]);
}

/// A parent's link count has each device once for each namespace, as if more were in mid-move.
#[test]
fn readers_wait_for_no_device() {
    fresh_node(1);
    Pod::new("a").attach(0, passing());

    for reader in ["list", "metrics", "stats --pod a", "show mlx5_0"] {
        let strace = "strace -f -qq -e signal=none -e trace=clock_nanosleep";
        let traced = attempt(&format!("{strace} rdmactl {reader}")).ok();
        assert!(!traced.stderr.contains("sleep"), "{reader}: {traced:?}");
    }
}

#[test]
fn del_removes_a_damaged_record_without_being_told_the_namespace() {
    fresh_node(1);
    let pod = Pod::new("a");
    let call = pod.attach(0, passing());
    pod.write_record("{");

    call.env("CNI_NETNS", "").del().ok();
    assert_clean(&["mlx5_0"]);
}

/// multus injects whatever ID the device plugin gave, and a shared device's is no bus ID.
#[test]
fn a_device_id_that_is_no_bus_id_falls_back_to_the_interface() {
    fresh_node(2);
    let pod = Pod::new("a");
    pod.stack_on("vf1", "macvlan");
    let call = pod.call(passing()).with(json!({
        "deviceID": "17",
        "pciBusID": "17",
        "runtimeConfig": {"deviceID": "17"},
    }));

    call.check().quietly();
    assert_has(&call.add().quietly().stderr, &["shared mlx5_1"]);
    call.del().quietly();
    assert_clean(&["mlx5_0", "mlx5_1"]);
}

#[test]
fn the_remedy_for_a_built_in_ib_core_is_the_kernels_command_line() {
    fresh_node(1);
    let _modules = pretend_modules_are_built_in();

    let refusal = Pod::new("a").wants(0).add();
    for text in [&refusal.stdout, &attempt("rdmactl doctor").stdout] {
        assert_has(text, &["ib_core.netns_mode=0", "command line"]);
        assert!(!text.contains("options ib_core"), "{text}");
    }
}

#[test]
#[ignore = "not on 5.10: a pod's view has had those counters only since Linux 5.14"]
fn a_devices_own_counters_are_never_read_through_a_pods_view() {
    fresh_node(0);
    add_adapter("netdev=vf0 wild_counters");
    let pod = Pod::new("a");
    pod.attach(0, passing());
    let own_counters = |stats: Value| stats["devices"][0]["hw_counters"].clone();

    let from_host = rdmactl(&format!("stats --netns {}", pod.path));
    assert_eq!(own_counters(from_host), json!({"submitted_cmds": 1}));

    let inside = pod.as_user("rdmactl --json stats").ok().json();
    assert_eq!(own_counters(inside), json!({}));
    pod.as_user("rdmactl metrics").ok();
    run(&pod.exec("rdmactl bundle --output /dev/null"));

    let view = rdma_cni::Namespace::of(rdma_cni::Netns::open(&pod.path).unwrap());
    let counters = view.sysfs().unwrap().counters(&"mlx5_0".parse().unwrap());
    assert!(counters.unwrap().hw_counters.is_empty());
}

#[test]
fn an_efa_device_needs_no_node_guid() {
    fresh_node(0);
    add_adapter("name=efa0 efa zero_guid");

    Pod::new("a").wants(0).with(passing()).add().quietly();
    run("rdmactl doctor --allow-shared");
}

#[test]
fn inside_a_pod_a_macvlan_leads_to_its_own_device_and_not_to_a_lookalikes() {
    fresh_node(2);
    let pods = Pod::many(2);
    for (number, pod) in pods.iter().enumerate() {
        ip(&format!("link set vf{number} up"));
        pod.stack_bare_on(&format!("vf{number}"), "macvlan");
        pod.address("net1", "10.1.0.5");
        pod.address("net1", &format!("10.2.0.{}", number + 1));
        pod.await_gid(&format!("mlx5_{number}"), &format!("10.2.0.{}", number + 1));
    }

    for (pod, device) in pods.iter().zip(["mlx5_0", "mlx5_1"]) {
        let matches = &pod.as_user("rdmactl --json resolve net1").ok().json()["matches"];
        assert_eq!(column(matches, "device"), [device]);
        assert_eq!(column(matches, "gid"), ["::ffff:10.1.0.5"]);
    }
}

#[test]
fn env_names_only_the_pods_own_devices() {
    fresh_node(3);
    let [pod, without] = Pod::several();
    ip("link set vf1 up");
    pod.stack_bare_on("vf1", "macvlan");
    pod.address("net1", "10.1.0.5");
    pod.call(passing()).add().ok();
    pod.wants(0)
        .with(passing())
        .env("CNI_IFNAME", "net2")
        .add()
        .ok();
    pod.await_gid("mlx5_1", "10.1.0.5");

    let from_host = rdmactl(&format!("env --netns {}", pod.path));
    assert_eq!(from_host["RDMA_DEVICES"], "mlx5_1:1,mlx5_0:1");

    // Inside, only the interfaces show which devices are the pod's, unless it is told.
    let inside = pod.as_user("rdmactl env --json").ok().json();
    assert_eq!(inside["NCCL_IB_HCA"], "=mlx5_1:1");
    let told = pod.as_user("env RDMA_DEVICES=mlx5_1:1,mlx5_0:1 rdmactl env --json");
    assert_eq!(told.ok().json(), from_host);

    assert_eq!(without.as_user("rdmactl env").exit, Some(1));
    assert_eq!(
        attempt(&format!("rdmactl env --netns {}", without.path)).exit,
        Some(1)
    );
}

#[test]
fn a_device_that_needs_no_interface_is_found_by_the_file_that_the_container_can_open() {
    for kind in ["infiniband", "efa"] {
        fresh_node(0);
        for number in 0..2 {
            add_adapter(&format!("name=hca{number} pci={} {kind}", pci(number)));
        }
        let pod = Pod::new("a");

        let env = with_only_file("uverbs1", &pod.exec("rdmactl env --json"));
        assert_eq!(env.ok().json()["RDMA_DEVICES"], "hca1:1");
        let doctor = with_only_file("uverbs1", &pod.exec("rdmactl doctor --json")).json();
        assert_eq!(
            finding(&doctor, "devices")["message"],
            "this pod has hca1/1"
        );

        let without = with_only_file("rdma_cm", &pod.exec("rdmactl env"));
        assert_eq!(without.exit, Some(1));
    }
}

#[test]
fn attach_only_records_and_detach_asks_which_sharer_is_meant() {
    fresh_node(1);
    let pods = Pod::many(2);
    let attach = |pod: &Pod| format!("rdmactl attach mlx5_0 --netns {}", pod.path);
    assert_has(
        &attempt(&attach(&pods[0])).stderr,
        &["shared mode", "--allow-shared"],
    );

    for pod in &pods {
        run(&(attach(pod) + " --allow-shared"));
    }
    assert_eq!(
        rdmactl(&format!("env --netns {}", pods[0].path))["RDMA_DEVICES"],
        "mlx5_0:1"
    );
    assert_eq!(
        samples(&rdmactl("metrics"), "rdma_device_sharers")[0]["value"],
        2
    );
    assert_has(
        &attempt("rdmactl detach mlx5_0").stderr,
        &[&pods[0].path, &pods[1].path],
    );

    pods[0].delete();
    run(&format!("rdmactl detach mlx5_0 --netns {}", pods[0].path));
    assert_eq!(records().len(), 1);
    run("rdmactl detach mlx5_0");
    assert_clean(&["mlx5_0"]);
}

#[test]
fn the_nri_plugin_goes_by_the_records_alone() {
    fresh_node(3);
    let [pod, neighbour, damaged, orphaned] = Pod::several();
    neighbour.stack_on("vf1", "macvlan");
    pod.attach(1, passing());
    damaged.attach(1, passing());
    damaged.write_record("{");
    orphaned.attach(2, passing());
    remove_device(2);
    let mut runtime = Runtime::start("");

    let got = runtime.create_in(&pod).unwrap();
    assert_eq!(got.file_names(), ["uverbs1", "rdma_cm"]);
    assert_eq!(got.env["RDMA_DEVICES"], "mlx5_1:1");
    assert_eq!(runtime.create_in(&neighbour), Ok(Adjustment::default()));

    assert_has(
        &runtime.create_in(&damaged).unwrap_err(),
        &["the record is damaged"],
    );
    assert_has(
        &runtime.create_in(&orphaned).unwrap_err(),
        &["lost its RDMA device mlx5_2"],
    );
}

#[test]
fn with_a_flag_the_nri_plugin_completes_what_a_shared_device_plugin_gives() {
    fresh_node(2);
    add_adapter(&format!("name=efa0 pci={} efa", pci(2)));
    let pod = Pod::new("a");
    ip("link set vf1 up");
    pod.stack_bare_on("vf1", "macvlan");
    pod.address("net1", "10.1.0.5");
    pod.await_gid("mlx5_1", "10.1.0.5");
    let mut runtime = Runtime::start("--any-uverbs");

    for (number, rails) in [(0, None), (1, Some("mlx5_1:1")), (2, Some("efa0:1"))] {
        let listing = with_verbs_file(container("main"), number);
        let got = runtime.create(&sandbox(&pod), &listing).unwrap();
        assert_eq!(got.env.get("RDMA_DEVICES").map(String::as_str), rails);
        assert_eq!((got.files.len(), got.memlock), (0, Some(u64::MAX)));
    }
}

#[test]
fn the_nri_plugin_gives_a_dead_pods_device_to_no_heir() {
    let (_, heir) = dead_pod_and_its_heir(passing(), "a");
    assert_eq!(
        Runtime::start("").create_in(&heir),
        Ok(Adjustment::default())
    );
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn nri_under_containerd() {
    containerd::a_pod_runs_rdma_and_its_neighbours_get_nothing();
}

#[test]
fn doctor_says_that_a_reboot_is_due_and_which_namespaces_are_in_the_way() {
    fresh_node(1);
    let _pod = Pod::new("a");
    let _mend = Afterwards("rm /etc/modprobe.d/ib_core.conf");
    run("cp conf/modprobe.d/ib_core.conf /etc/modprobe.d");

    let mode = finding(&attempt("rdmactl doctor --json").json(), "mode").to_string();
    assert_has(
        &mode,
        &[
            "fail",
            "ib_core.conf",
            "reboot is due",
            "initramfs",
            "in the way: /run/netns/a\"",
        ],
    );
    assert!(!mode.contains("put `options"), "{mode}");
}

#[test]
fn doctor_says_which_file_nvidias_driver_container_reads() {
    fresh_node(1);
    let _vendor = pretend_ib_core_is_out_of_tree();
    let _mend = Afterwards("rm -r /etc/modprobe.d/* /run/mellanox");
    sh(
        "mkdir -p /run/mellanox/drivers; touch /etc/modprobe.d/ib_core.conf
        cp conf/modprobe.d/ib_core.conf /etc/modprobe.d/rdma-cni.conf",
    );
    let mode = || finding(&attempt("rdmactl doctor --json").json(), "mode").to_string();

    assert_has(
        &mode(),
        &["NVIDIA's driver container", "/etc/modprobe.d/ib_core.conf"],
    );
    assert!(!mode().contains("initramfs"), "{}", mode());

    run("cp conf/modprobe.d/ib_core.conf /etc/modprobe.d");
    assert_has(&mode(), &["reboot is due"]);
    assert!(!mode().contains("initramfs"), "{}", mode());
}

#[test]
fn each_resource_belongs_to_the_pod_of_its_process() {
    fresh_node(0);
    add_soft_roce();
    let [a, b, idle, unattached] = Pod::several();
    for pod in [&a, &b, &idle] {
        pod.call(json!({"onSharedMode": "pass", "rdmaDevice": "rxe0"}))
            .add()
            .ok();
    }
    let serve = |pod: &Pod, options: &str| {
        pod.inside(|| Background::start(&format!("ibv_rc_pingpong -d rxe0 -g 1 {options}")))
    };
    let _servers = [
        serve(&a, "-s 8192"),
        serve(&a, "-s 4096 -p 18516"),
        serve(&b, "-s 65536"),
        serve(&unattached, "-s 4096"),
    ];
    let list = |arguments: &str, field: &str| {
        rdmactl(&format!("res {arguments}"))["devices"][0][field].take()
    };
    eventually("all have a queue pair", || list("", "counts")["qp"] == 5);

    let pods_of = |resources: Value| column(&json!(column(&resources, "holder")), "pod");
    assert_eq!(pods_of(list("qp --pod team/p0", "qps")), ["p0", "p0"]);
    assert_eq!(
        pods_of(list(&format!("qp --container {}", b.id), "qps")),
        ["p1"]
    );
    assert_eq!(
        pods_of(list("qp --netns /run/netns/p3", "qps")),
        [Value::Null]
    );
    assert_eq!(list("qp --pod p2", "qps"), json!([]));
    assert_has(
        &run("rdmactl res qp"),
        &["team/p0", "team/p1", "net:[", "(host)"],
    );

    assert_eq!(list("mr --pod p0", "pinned_bytes"), 8192 + 4096);
    assert_has(
        &run("rdmactl res mr --pod p1"),
        &["team/p1", " 65536 ", "ibv_rc_pingpong"],
    );
    assert_eq!(list("--pod p0", "counts")["cq"], 2);
    assert_eq!(list("--pod p2", "counts")["cq"], 0);

    let pod = r#"device="rxe0",namespace="team",pod="p0",network="rail",interface="net1""#;
    assert_has(
        &run("rdmactl metrics"),
        &[
            &format!("rdma_pod_resources{{{pod},kind=\"qp\"}} 2\n"),
            &format!(
                "rdma_pod_resources{{{},kind=\"mr\"}} 1\n",
                pod.replace("p0", "p1")
            ),
            "rdma_subsystem_mode{mode=\"shared\"} 1\n",
            "rdma_read_errors 0\n",
        ],
    );
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_vf_whose_interface_a_pod_has_is_neither_free_nor_down_by_design() {
    fresh_node(0);
    add_vf(1);
    add_vf(2);
    let pod = Pod::new("a");
    pod.take_bare("vf2", "net1");

    let metrics = rdmactl("metrics");
    let values = |name| column(&json!(samples(&metrics, name)), "value");
    assert_eq!(values("rdma_port_state"), [1, 1]);
    assert_eq!(values("rdma_device_free_vf"), [1, 0]);
    assert_eq!(values("rdma_device_healthy"), [1, 0]);
}

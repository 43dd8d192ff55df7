//! Unprivileged containers run RDMA under the real containerd, with no device plugin.

use std::fs::File;

use super::absence::{at_uptime, imitate_a_boot};
use super::cri::{Containerd, exec, stop};
use super::protobuf::Proto;
use super::unserved::await_unserved;
use crate::fixture::*;

/// A pingpong server registers its buffer and then listens on port 18515, which is 4853 in
/// hexadecimal. Soft-RoCE would refuse a message of 64 MiB, so the traffic has a smaller one.
const USE_RDMA: &str = r#"
    listens() { until grep -qi ':4853 0*:0000 0A' /proc/net/tcp /proc/net/tcp6; do kill -0 $1; sleep 0.2; done; }
    echo "user $(id -u) with $(grep CapEff /proc/self/status)"
    (ulimit -l 8192; ibv_rc_pingpong -g 1 -s 67108864 2>&1) || true

    ibv_rc_pingpong -g 1 -s 67108864 >/dev/null &
    listens $!
    grep VmPin /proc/$!/status
    kill $!
    wait $! || true

    ibv_rc_pingpong -g $gid -n 20 >/dev/null &
    listens $!
    ibv_rc_pingpong -g $gid -n 20 127.0.0.1
    wait"#;

const HOLDINGS: &str = "echo $(ls /dev/infiniband 2>/dev/null) $(ulimit -l) $RDMA_DEVICES";

#[track_caller]
fn assert_uses_rdma(container: &str) {
    assert_eq!(
        exec(container, HOLDINGS),
        "rdma_cm uverbs1 unlimited rxe0:1"
    );

    route_soft_roce_of_pods();
    let printed = exec(container, &format!("gid=$({PRINT_OWN_GID})\n{USE_RDMA}"));
    let unprivileged = "user 1000 with CapEff:\t0000000000000000";
    assert_has(
        &printed,
        &[unprivileged, "Couldn't register MR", "20 iters"],
    );
    let (_, pinned) = printed.split_once("VmPin:").unwrap();
    let kilobytes: u32 = pinned.split_whitespace().next().unwrap().parse().unwrap();
    assert!(kilobytes >= 64 << 10, "{printed}");
}

#[track_caller]
fn assert_has_nothing(container: &str) {
    assert_eq!(exec(container, HOLDINGS), sh("ulimit -l"));
}

/// conf/macvlan.conflist, which also serves a node in shared mode, and the same without our line.
fn networks() -> [Value; 2] {
    let mut with_rdma: Value = serde_json::from_str(&read("conf/macvlan.conflist")).unwrap();
    with_rdma["plugins"][1]["onSharedMode"] = "pass".into();

    let mut plain = with_rdma.clone();
    plain["name"] = "plain".into();
    plain["plugins"].as_array_mut().unwrap().pop();
    plain["plugins"][0]["ipam"]["rangeStart"] = "192.0.2.200".into();
    [with_rdma, plain]
}

/// The whole story, in whichever mode the node is.
pub fn a_pod_runs_rdma_and_its_neighbours_get_nothing() {
    fresh_node(1);
    add_soft_roce();
    let log = format!("{SCRATCH}/nri.log");
    let plugin = command("rdmactl nri")
        .stderr(File::create(&log).unwrap())
        .spawn();
    let _plugin = Background(plugin.unwrap());
    let await_connection = |count: usize| {
        at_last("the plugin serves", || {
            read(&log).matches("serving containerd").count() == count
        });
    };
    let mut containerd = Containerd::start();
    await_connection(1);

    let [with_rdma, plain] = networks();
    containerd.use_network(&plain);
    let neighbour = containerd.run_pod("neighbour", Proto::new());
    assert_has_nothing(&neighbour.start("main", Proto::new()).unwrap());

    // In a LinuxPodSandboxConfig's security context, the network namespace mode 2 is the node's.
    let on_the_node = Proto::new().with(2, Proto::new().with(1, Proto::new().number(1, 2)));
    let on_host = containerd.run_pod("on-host", Proto::new().with(8, on_the_node));
    assert_has_nothing(&on_host.start("main", Proto::new()).unwrap());

    containerd.use_network(&with_rdma);
    let annotations = Proto::new()
        .pair(7, "rdma-cni.local/containers", "first,listed,later")
        .pair(7, "rdma-cni.local/env", "nccl");
    let pod = containerd.run_pod("trainer", annotations);
    let first = pod.start("first", Proto::new()).unwrap();
    assert_uses_rdma(&first);
    assert_has_nothing(&pod.start("sidecar", Proto::new()).unwrap());

    // The container itself finds what the plugin has told it.
    let told = exec(&first, "echo $NCCL_IB_HCA $NCCL_IB_GID_INDEX");
    let found = exec(
        &first,
        "rdmactl exec -- sh -c 'echo =$UCX_NET_DEVICES $UCX_IB_GID_INDEX'",
    );
    assert_eq!((told.split(' ').count(), &told), (2, &found));

    // A device plugin lists a file, and the user sets a variable.
    let verbs = "/dev/infiniband/uverbs1";
    let file = Proto::new().with(1, verbs).with(2, verbs).with(3, "rw");
    let listed = pod.start(
        "listed",
        Proto::new().with(8, file).pair(6, "NCCL_IB_HCA", "mine"),
    );
    let script = "ibv_devinfo -d rxe0; ls /dev/infiniband; echo hca=$NCCL_IB_HCA";
    assert_has(
        &exec(&listed.unwrap(), script),
        &["PORT_ACTIVE", "rdma_cm", "hca=mine"],
    );

    containerd.restart();
    await_connection(2);
    assert_uses_rdma(&pod.start("later", Proto::new()).unwrap());
    assert_has_nothing(&neighbour.start("later", Proto::new()).unwrap());

    // Our refusal reaches the runtime's caller.
    drop(pod);
    let mistaken = containerd.run_pod("typo", Proto::new().pair(7, "rdma-cni.local/env", "ncll"));
    let refusal = mistaken.start("main", Proto::new()).unwrap_err();
    assert_has(
        &refusal,
        &[
            "rdma-cni: cannot give container main of pod team/typo",
            "ncll",
        ],
    );

    drop((mistaken, neighbour, on_host));
    assert_clean(&["mlx5_0", "rxe0"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn in_exclusive_mode() {
    a_pod_runs_rdma_and_its_neighbours_get_nothing();
}

#[track_caller]
fn assert_is_refused(containerd: &Containerd, name: &str) {
    let Err(refusal) = containerd.try_pod(name, Proto::new()) else {
        panic!("{name} has started")
    };
    assert_has(&refusal, &["NRI plugin rdma-cni is not connected"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn no_pod_starts_without_the_plugin_after_a_crash_a_restart_or_a_boot() {
    fresh_node(0);
    add_soft_roce();
    let start_plugin = || Background::start("rdmactl nri");
    let served = "rdma_cm uverbs0 unlimited rxe0:1";
    let [with_rdma, plain] = networks();
    let plugin = start_plugin();
    let mut containerd = Containerd::start();
    containerd.use_network(&with_rdma);

    // A crash. Only a container of a pod that runs already gets through, and that one is named.
    let pod = containerd.run_pod("running", Proto::new());
    pod.start("early", Proto::new()).unwrap();
    drop(plugin);
    let missed = pod.start("late", Proto::new()).unwrap();
    assert_has_nothing(&missed);
    assert_is_refused(&containerd, "after-crash");
    let mut plugin = start_plugin();
    await_unserved(&["running late missed"]);
    stop(&missed);
    await_unserved(&[]);
    drop(pod);

    // The runtime restarts, and a pod comes before the plugin has connected again.
    containerd.restart();
    let pod = containerd.run_pod("after-restart", Proto::new());
    assert_eq!(
        exec(&pod.start("main", Proto::new()).unwrap(), HOLDINGS),
        served
    );
    drop(pod);

    // A boot, in which kubelet takes up the workloads first.
    plugin.stop();
    let _boot = imitate_a_boot();
    containerd.restart_behind(&at_uptime(30));
    assert_is_refused(&containerd, "after-boot");
    containerd.use_network(&plain);
    drop(containerd.run_pod("without-rdma", Proto::new()));

    containerd.use_network(&with_rdma);
    let _plugin = start_plugin();
    let pod = containerd.run_pod("after-boot", Proto::new());
    assert_eq!(
        exec(&pod.start("main", Proto::new()).unwrap(), HOLDINGS),
        served
    );
    drop(pod);
    assert_clean(&["rxe0"]);
}

/// The plugin has the flags of the chart's no-moves.yaml, and the pods' network lacks our entry.
fn start_without_moves() -> (Background, Containerd) {
    fresh_node(2);
    add_soft_roce();
    let plugin = Background::start("rdmactl nri --optional --any-uverbs");
    let containerd = Containerd::start();
    let [_, plain] = networks();
    containerd.use_network(&plain);
    at_last("the plugin serves", || {
        run("rdmactl metrics").contains("rdma_nri_connected 1")
    });
    (plugin, containerd)
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn an_optional_plugin_serves_others_devices_and_holds_no_pod_back() {
    let (plugin, containerd) = start_without_moves();

    // As the Go plugin and dranet do, somebody moves a device into the pod before its first container.
    let pod = containerd.run_pod("moved", Proto::new());
    run(&format!(
        "rdma dev set mlx5_1 netns {}",
        entries("/run/netns").concat()
    ));
    let container = pod.start("main", Proto::new()).unwrap();
    assert_eq!(
        exec(&container, HOLDINGS),
        "rdma_cm uverbs1 unlimited mlx5_1:1"
    );
    assert_has(&run("rdmactl list mlx5_1"), &["team/moved"]);
    assert_has(
        &run("rdmactl metrics"),
        &[
            r#"rdma_port_receive_bytes_total{device="mlx5_1",namespace="team",pod="moved",port="1"}"#,
        ],
    );

    // Otherwise a wrong annotation fails a container, and our CNI plugin waits for a plugin that is away.
    let [with_rdma, _] = networks();
    containerd.use_network(&with_rdma);
    let mistaken = containerd.run_pod("typo", Proto::new().pair(7, "rdma-cni.local/env", "ncll"));
    assert_has_nothing(&mistaken.start("main", Proto::new()).unwrap());
    drop((mistaken, plugin));
    containerd.run_pod("without-us", Proto::new());
}

mod shared_mode {
    use super::*;

    #[test]
    #[ignore = "slow on 5.10 6.1 newest"]
    fn an_optional_plugin_serves_a_container_that_a_device_plugin_gave_a_file() {
        let (_plugin, containerd) = start_without_moves();
        let pod = containerd.run_pod("sharer", Proto::new());
        assert_has_nothing(&pod.start("sidecar", Proto::new()).unwrap());

        let verbs = "/dev/infiniband/uverbs2";
        let file = Proto::new().with(1, verbs).with(2, verbs).with(3, "rw");
        let container = pod.start("main", Proto::new().with(8, file)).unwrap();
        assert_eq!(exec(&container, HOLDINGS), "uverbs2 unlimited rxe0:1");
    }

    #[test]
    #[ignore = "slow on 5.10 6.1 newest"]
    fn doctor_asks_for_no_cni_plugin_and_no_reboot_beside_an_optional_plugin() {
        let _running = start_without_moves();
        let examine = |plugins: &str| {
            attempt(&format!("rdmactl doctor --json --cni-bin-dir {plugins}")).json()
        };
        let assert_accepts = |report: Value| {
            let checks = column(&report["checks"], "check");
            for check in ["plugin", "mode"] {
                assert_eq!(finding(&report, check)["status"], "ok", "{report}");
            }
            for only_for_moves in ["movable", "host_users"] {
                assert!(!checks.contains(&json!(only_for_moves)), "{report}");
            }
        };
        assert_accepts(examine(SCRATCH));

        // An operator has installed the Go plugin, which no network uses.
        let go_plugin = r#"#!/bin/sh
            [ "$1" != --version ] || exec echo rdma-cni cni version:v1.5.0
            echo '{"supportedVersions": ["1.0.0"]}'"#;
        std::fs::write(format!("{SCRATCH}/rdma"), go_plugin).unwrap();
        run(&format!("chmod +x {SCRATCH}/rdma"));
        assert_accepts(examine(SCRATCH));

        // Ours is there to move devices.
        assert_eq!(finding(&examine("/opt/cni/bin"), "mode")["status"], "fail");
    }
}

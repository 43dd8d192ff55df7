//! A pod does not start while the NRI plugin is away, and a node does not wait for one that is gone.

use std::fs;

use super::runtime::Runtime;
use crate::fixture::*;

const AWAY: [&str; 2] = ["NRI plugin rdma-cni", "not connected"];

/// The words that make a command see the node's uptime as this many seconds.
pub fn at_uptime(seconds: i64) -> String {
    format!(
        "unshare --fork --kill-child --time --boottime={}",
        seconds - uptime()
    )
}

fn uptime() -> i64 {
    read("/proc/uptime")
        .split('.')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

/// Gives the node another boot ID, until the result is dropped.
pub fn imitate_a_boot() -> Afterwards {
    sh(&format!(
        "cd /proc/sys/kernel/random; cat uuid >{SCRATCH}/boot; mount --bind {SCRATCH}/boot boot_id
        rm -rf /run/rdma-cni*"
    ));
    Afterwards("umount /proc/sys/kernel/random/boot_id")
}

/// The value of `rdma_nri_connected` at this uptime.
fn connected_at(seconds: i64) -> Option<u64> {
    let metrics = attempt(&format!("{} rdmactl metrics --json", at_uptime(seconds))).json();
    samples(&metrics, "rdma_nri_connected").first()?["value"].as_u64()
}

fn connected_in(seconds: i64) -> Option<u64> {
    connected_at(uptime() + seconds)
}

fn serving(flags: &str) -> Runtime {
    let runtime = Runtime::start(flags);
    eventually("it has told the node", || connected_in(0) == Some(1));
    runtime
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn only_a_kubernetes_pod_waits_and_only_on_a_node_that_runs_the_plugin() {
    fresh_node(3);
    let [early, pod, plain] = Pod::several();
    early.wants(0).add().quietly();
    assert_eq!(connected_in(0), None);
    drop(serving(""));

    let call = pod.wants(1);
    call.add().fails(11, &AWAY);
    assert_eq!(pod.devices(), NOTHING);
    let doctor = attempt("rdmactl doctor --json").json();
    assert_eq!(finding(&doctor, "nri")["status"], "fail");

    // CRI-O would stop every pod of the node for a STATUS that fails.
    call.run("STATUS").ok();
    early.wants(0).check().ok();
    early.wants(0).del().quietly();
    plain
        .wants(2)
        .env("CNI_ARGS", "K8S_POD_NAME=podman")
        .add()
        .quietly();
    run(&format!("rdmactl attach mlx5_0 --netns {}", plain.path));

    let waiting = Stopped::start("clock_nanosleep", 1, |strace| {
        call.start_as("ADD", &format!("{strace} {PLUGIN}"))
    });
    let _runtime = serving("");
    waiting.resume().quietly();
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_crash_does_not_lapse_but_a_stop_does_after_ten_minutes() {
    fresh_node(1);
    drop(serving(""));
    assert_eq!(connected_in(86_400), Some(0));

    serving("").plugin.stop();
    assert_eq!([connected_in(540), connected_in(610)], [Some(0), None]);
    let _boot = imitate_a_boot();
    assert_eq!([connected_at(540), connected_at(610)], [Some(0), None]);

    // Once an ADD has seen that, a later boot does not bring the expectation back.
    let late = format!("{} {PLUGIN}", at_uptime(610));
    finish(Pod::new("a").wants(0).start_as("ADD", &late)).warns(&["NRI plugin has left"]);
    assert_eq!(connected_at(30), None);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn under_kubelet_it_is_expected_while_its_daemon_set_has_a_pod_however_it_has_ended() {
    for crashes in [true, false] {
        fresh_node(0);
        let _logs = Afterwards("rm -rf /var/log/pods");
        let [own, successor, other] = ["a_nri-11111_uid", "a_nri-22222_uid", "b_nri-33333_uid"]
            .map(|name| format!("/var/log/pods/{name}"));
        run(&format!("mkdir -p {own} {other}"));
        let mut runtime = serving("--daemon-set a/nri");
        if !crashes {
            runtime.plugin.stop();
        }
        drop(runtime);
        assert_eq!(connected_in(86_400), Some(0));

        // The pod's successor cannot pull its image.
        fs::rename(own, &successor).unwrap();
        assert_eq!(connected_in(86_400), Some(0));

        // The exporter's container does not have kubelet's directory.
        run("mv /var/log/pods /var/log/hidden");
        assert_eq!(connected_in(86_400), Some(0));
        run("mv /var/log/hidden /var/log/pods");

        fs::remove_dir(successor).unwrap();
        assert_eq!([connected_in(0), connected_in(70)], [Some(0), None]);

        // A node that shuts down can lose the pod, and get another after its boot.
        let _boot = imitate_a_boot();
        assert_eq!([connected_at(540), connected_at(610)], [Some(0), None]);
    }
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_new_nodes_pods_wait_for_a_plugin_that_has_yet_to_start() {
    fresh_node(2);
    let _logs = Afterwards("rm -rf /var/log/pods");
    let install = format!("{PLUGIN} --no-sleep --cni-bin-dir={SCRATCH} --nri-daemon-set=a/nri");
    let [early, pod] = Pod::several();
    run("mkdir -p /var/log/pods/b_nri-11111_uid");
    run(&install);
    early.wants(0).add().quietly();
    assert_eq!(connected_in(0), None);

    run("mkdir /var/log/pods/a_nri-22222_uid");
    pod.wants(1).add().fails(11, &AWAY);

    let runtime = serving("--daemon-set a/nri");
    pod.wants(1).add().quietly();

    // An installer that restarts does not shorten the wait for a plugin that has run.
    drop(runtime);
    run("rmdir /var/log/pods/a_nri-22222_uid");
    run(&install);
    assert_eq!(connected_in(0), Some(0));
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_plugin_that_runs_but_is_not_connected_is_away() {
    fresh_node(0);
    let _plugin = Background::start(&format!("rdmactl nri --socket {SCRATCH}/absent"));
    eventually("the node expects it", || connected_in(0) == Some(0));
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn the_end_of_the_old_copy_does_not_hide_the_new_one() {
    fresh_node(1);
    let mut old = serving("");
    let _new = Runtime::start("");
    old.plugin.stop();

    Pod::new("a").wants(0).add().quietly();
    assert_eq!(connected_in(0), Some(1));
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_frozen_plugin_is_away_within_half_a_minute() {
    fresh_node(1);
    let runtime = serving("");
    run(&format!("kill -STOP {}", runtime.plugin.0.id()));
    let later = at_uptime(uptime() + 23);

    let call = Pod::new("a").wants(0);
    finish(call.start_as("ADD", &format!("{later} {PLUGIN}"))).fails(11, &AWAY);
    assert_eq!(connected_in(23), Some(0));
    let doctor = attempt(&format!("{later} rdmactl doctor --json")).json();
    assert_eq!(finding(&doctor, "nri")["status"], "fail");
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_plugin_gives_its_signs_of_life_on_a_full_disk() {
    fresh_node(0);
    let directory = "/var/lib/cni/rdma-nri";
    sh(&format!(
        "mkdir -p {directory}; mount -t tmpfs -o size=4k tmpfs {directory}; echo >{directory}/filler"
    ));
    let _unmount = Afterwards("umount -l /var/lib/cni/rdma-nri");

    let _runtime = serving("");
    let lapsed = uptime() + 22;
    eventually("it gives another", || connected_at(lapsed) == Some(1));
    assert!(!entries(directory).contains(&"mark".into()));
}

/// It locks the first byte, and gives no other sign.
#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn the_last_releases_plugin_holds_no_pod_back() {
    fresh_node(1);
    drop(serving(""));
    let _lock = take_lock("/var/lib/cni/rdma-nri/serving");

    Pod::new("a").wants(0).add().quietly();
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn pods_wait_after_a_power_cut_and_after_a_reinstall_in_another_namespace() {
    fresh_node(0);
    let _logs = Afterwards("rm -rf /var/log/pods");
    let install = |daemon_set| {
        run(&format!(
            "{PLUGIN} --no-sleep --cni-bin-dir={SCRATCH} --nri-daemon-set={daemon_set}"
        ))
    };
    run("mkdir -p /var/log/pods/a_nri-11111_uid");
    drop(serving("--daemon-set a/nri"));

    fs::write("/var/lib/cni/rdma-nri/mark", "").unwrap();
    assert_eq!(connected_in(86_400), Some(0));
    install("a/nri");
    assert_eq!(connected_in(86_400), Some(0));

    run("mv /var/log/pods/a_nri-11111_uid /var/log/pods/b_nri-22222_uid");
    assert_eq!(connected_in(86_400), None);
    install("b/nri");
    assert_eq!(connected_in(86_400), Some(0));
}

/// A container's mount stays on the deleted directory, where no record will ever be.
#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_container_whose_directories_are_deleted_ends_so_that_it_is_restarted() {
    for program in ["nri", "metrics --listen 127.0.0.1:24791"] {
        fresh_node(0);
        let script = format!(
            "mkdir -p {DATA_DIR} {SCRATCH}/kept
            mount --bind {DATA_DIR} {SCRATCH}/kept
            mount -t tmpfs tmpfs /var/lib/cni
            mkdir {DATA_DIR}
            mount --bind {SCRATCH}/kept {DATA_DIR}
            touch {SCRATCH}/mounted
            exec rdmactl {program}"
        );
        fs::write(format!("{SCRATCH}/container"), script).unwrap();
        let mut container = Background::start(&format!("unshare -m sh -e {SCRATCH}/container"));
        eventually("it runs", || entries(SCRATCH).contains(&"mounted".into()));

        sh("rm -rf /var/lib/cni/*");

        eventually("it has ended", || container.0.try_wait().unwrap().is_some());
    }
}

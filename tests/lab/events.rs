//! The journal, `rdmactl events`, and the metrics of the plugin's calls.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::fixture::*;

fn events(arguments: &str) -> Value {
    rdmactl(&format!("events {arguments}"))["events"].take()
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_failure_can_be_explained_after_its_pod_is_gone() {
    fresh_node(2);
    let [first, second] = Pod::several();
    let log = format!("{SCRATCH}/log");
    let held = first.attach_alone(0, json!({"rdmaDeviceName": "rail", "tos": 96}));
    second.take("vf0", "net1");
    second.call(json!({"logFile": log})).add().fails(107, &[]);
    second.delete();
    held.env("CNI_ARGS", "").del().ok();

    let mut failure = events("--failed")[0].take();
    assert_has(
        &failure["message"].take().to_string(),
        &["held by pod team/p0"],
    );
    assert!(failure["time"].take().as_str().unwrap().ends_with('Z'));
    assert!(failure["seconds"].take().as_f64().unwrap() > 0.0);
    let expected = json!({
        "verb": "ADD", "code": 107, "namespace": "team", "pod": "p1", "container_id": second.id,
        "netns": second.path, "network": "rail", "interface": "net1", "device": "mlx5_0",
        "name_in_pod": null, "bus_id": pci(0), "warnings": [],
        "message": null, "time": null, "seconds": null, "move_seconds": null,
    });
    assert_eq!(failure, expected);
    assert_has(
        &read(&log),
        &[
            "ADD failed with code 107 for net1 of pod team/p1",
            "on network rail",
        ],
    );

    for (filter, codes) in [
        ("", json!([0, 107, 0])),
        ("--pod team/p0", json!([0, 0])),
        (&format!("--container {}", &second.id[..12]), json!([107])),
        ("--netns /var/run/netns/p1", json!([107])),
        ("mlx5_0", json!([0, 107, 0])),
        ("rail", json!([0, 0])),
        ("00:10.0 --failed", json!([107])),
        ("mlx5_1", json!([])),
    ] {
        assert_eq!(json!(column(&events(filter), "code")), codes, "{filter}");
    }
    assert_has(
        &run("rdmactl events --pod p0"),
        &["ADD moved mlx5_0 as rail", "warning: ", "rdmaQoS.tos"],
    );
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn the_kernels_move_is_timed_apart_from_the_call() {
    fresh_node(1);
    set_pace(100);
    let call = Pod::new("a").attach(0, json!({}));
    call.check().ok();
    call.del().ok();

    let all = events("");
    assert_eq!(all[1]["move_seconds"], Value::Null);
    for event in [&all[0], &all[2]] {
        let [call, of_move] =
            ["seconds", "move_seconds"].map(|field| event[field].as_f64().unwrap());
        assert!(0.2 <= of_move && of_move < call, "{event}");
    }
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_call_that_cannot_be_understood_is_there_too() {
    fresh_node(0);
    let call = Pod::new("a").wants(0);
    call.run("VERSION").ok();
    call.run("add").fails(4, &[]);
    finish(start_with_input(&mut call.command("ADD", PLUGIN), "{")).fails(6, &[]);

    let all = events("");
    assert_eq!(column(&all, "verb"), ["INVALID", "ADD"]);
    assert_eq!(column(&all, "pod"), ["a", "a"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn follow_shows_old_calls_and_then_new_ones() {
    fresh_node(1);
    let call = Pod::new("a").attach(0, json!({}));
    let mut follow = command("timeout 60 rdmactl events --follow --json");
    let mut follower = Background(follow.stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(follower.0.stdout.take().unwrap()).lines();
    let mut next_verb =
        || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap()["verb"].take();

    assert_eq!(next_verb(), "ADD");
    call.del().ok();
    assert_eq!(next_verb(), "DEL");
    // Unlike the SIGKILL of a dropped process, this reaches the child of `timeout`.
    run(&format!("kill {}", follower.0.id()));
    follower.0.wait().unwrap();
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_journal_that_cannot_be_written_fails_no_call() {
    for spoil in [
        "touch $dir",
        "mkdir $dir; mkfifo $dir/calls",
        "mkdir $dir; ln -s /dev/full $dir/calls",
    ] {
        fresh_node(1);
        let _mend = Afterwards("rm -r /run/rdma-cni-journal");
        sh(&format!("dir={JOURNAL_DIR}; {spoil}"));

        let call = Pod::new("a").wants(0);
        assert_has(&call.add().quietly().stderr, &["not in the journal"]);
        call.del().quietly();
        assert_clean(&["mlx5_0"]);
    }
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn the_counts_of_calls_outlast_the_entries_and_the_run_directory() {
    fresh_node(1);
    let [pod, late] = Pod::several();
    pod.attach(0, json!({}));
    let fail = || late.wants(0).add().fails(107, &[]);

    // Padding fills each file at once.
    for _ in 0..3 {
        fail();
        sh(&format!("head -c 1048576 /dev/zero >>{JOURNAL_DIR}/calls"));
        fail();
    }
    assert_eq!(entries(JOURNAL_DIR), ["calls", "calls.2"]);
    assert_eq!(column(&events(""), "code"), [107, 107]);

    let file = format!("{SCRATCH}/rdma.prom");
    run(&format!("rdmactl metrics --output {file}"));
    sh(&format!("promtool check metrics <{file}"));
    let text = read(&file);
    assert_has(
        &text,
        &[
            "rdma_cni_calls_total{verb=\"ADD\",code=\"0\"} 1\n",
            "rdma_cni_calls_total{verb=\"ADD\",code=\"107\"} 6\n",
            "rdma_cni_calls_total{verb=\"DEL\",code=\"0\"} 0\n",
            "rdma_cni_call_duration_seconds_count{verb=\"ADD\"} 7",
            "rdma_cni_call_duration_seconds_bucket{verb=\"ADD\",le=\"60\"} 7\n",
            r#"rdma_cni_failing_adds{namespace="team",pod="p1",network="rail",interface="net1",code="107"} 2"#,
        ],
    );
    let samples = rdmactl("metrics")["samples"].as_array().unwrap().len();
    assert_eq!(
        samples,
        text.lines().filter(|line| !line.starts_with('#')).count()
    );
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn the_plugins_log_escapes_what_a_terminal_would_act_on() {
    fresh_node(1);
    let call = Pod::new("a").wants(0);
    let call = call.env("CNI_ARGS", "K8S_POD_NAME=a\x1b[2J\u{202e}\u{200f}b");

    assert_has(&call.add().ok().stderr, &[r"a\u001b[2J\u202e\u200fb"]);
}

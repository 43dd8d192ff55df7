//! Every step can fail, and then says why and what to do.

use super::*;

#[track_caller]
fn assert_fails_only(command: &str, step: &str, words: &[&str]) {
    let ran = attempt(command);
    let report = ran.json();
    assert_eq!(steps_that("failed", &report), [step], "{report}");
    assert_eq!((ran.exit, &report["ok"]), (Some(1), &json!(false)));

    let mut steps = report["devices"][0]["steps"].as_array().unwrap().iter();
    let failure = steps.find(|other| other["step"] == step).unwrap();
    assert!(failure["remedy"].is_string());
    assert_has(&failure.to_string(), words);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_device_that_a_pod_or_the_host_uses_is_refused() {
    fresh_node(2);
    let refuses = |device: &str, words| {
        assert_fails_only(&format!("{WITHOUT_TOOLS} {device}"), "free", words);
    };
    let pod = Pod::new("a");

    pod.attach(0, json!({}));
    refuses("mlx5_0", &["team/a"]);
    pod.take("vf1", "net2");
    refuses("mlx5_1", &["a pod has its interface"]);

    add_soft_roce();
    let _server = Background::start("ibv_rc_pingpong -d rxe0 -g 1");
    eventually("the server listens", || run("ss -ltn").contains(":18515"));
    refuses("rxe0", &["the host uses it"]);

    add_adapter(&format!("name=ib infiniband pci={}", pci(2)));
    ip("link add link ib0 name ib0.8002 type ipoib pkey 0x8002");
    refuses("ib", &["ib0 has a partition"]);
    ip("link set ib0.8002 netns a");
    refuses("ib", &["a pod's interface"]);
    pod.inside(|| ip("link del ib0.8002"));
    run("tc qdisc add dev ib0 root tbf rate 1gbit burst 1m limit 1m");
    refuses("ib", &["ib0 has a queueing discipline"]);
    ip("address add 203.0.113.1/24 dev ib0; link set ib0 up; route add default via 203.0.113.9");
    refuses("ib", &["ib0 has the default route"]);
    assert_eq!(rdmactl("events")["events"].as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn each_fault_of_an_adapter_fails_its_step() {
    let with_class = || network(json!([{"type": "rdma", "rdmaQoS": {"tc": 106}}]));

    for (fault, has_class, step, words) in [
        ("immovable", false, "add", "code 102"),
        ("no_verbs", false, "open", "no uverbsN"),
        ("no_carrier", false, "port", "cable"),
        ("deaf_tc", true, "settings", "traffic class 106"),
        ("sticky_tc", true, "del", "traffic class 106"),
    ] {
        fresh_node(0);
        add_adapter(&format!("netdev=vf0 {fault}"));
        let chain = if has_class {
            with_class()
        } else {
            String::new()
        };

        assert_fails_only(
            &format!("{WITHOUT_TOOLS} mlx5_0 --wait 1 {chain}"),
            step,
            &[words],
        );
        assert_clean(&["mlx5_0"]);
        run("ip link show vf0");
    }
}

#[test]
#[ignore = "not on nvidia: ADD finds the loss before verify does; slow on 5.10 6.1 newest"]
fn a_lost_gid_fails() {
    fresh_node(1);
    let _mend = lose_gid_updates();

    assert_fails_only(
        &format!("{WITHOUT_TOOLS} vf0 --wait 1"),
        "gid",
        &["RoCE v2"],
    );
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_device_that_cannot_carry_a_packet_fails() {
    fresh_node(1);

    assert_fails_only("rdmactl verify --json mlx5_0", "traffic", &["provider"]);
    assert_clean(&["mlx5_0"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn traffic_that_was_asked_for_and_cannot_be_sent_fails() {
    fresh_node(1);

    assert_fails_only(
        &format!("{WITHOUT_TOOLS} mlx5_0 --tool rping"),
        "traffic",
        &["rping"],
    );
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn the_report_of_a_failure_names_no_pod_or_address() {
    fresh_node(2);
    Pod::new("llama").attach(1, json!({}));
    let chain = network(
        json!([script_plugin("echo 10.56.218.1 is taken by pod team/llama; false"), {"type": "rdma"}]),
    );
    let report = format!("{SCRATCH}/report.md");

    attempt(&format!(
        "{WITHOUT_TOOLS} mlx5_0 mlx5_1 {chain} --report {report}"
    ));
    attempt(&format!("{WITHOUT_TOOLS} nosuch --report {report}"));

    let text = read(&report);
    assert_has(&text, &["is taken by", "| free | failed |"]);
    assert!(!text.contains("llama") && !text.contains("10.56"), "{text}");
}

#[test]
#[ignore = "not on nvidia: verify cannot send from an interface that stays on the host; slow on 5.10 6.1 newest"]
fn counters_that_miss_the_traffic_fail() {
    fresh_node(0);
    add_soft_roce();
    sh(&format!(
        "cd {SCRATCH}; printf '#!/bin/sh\\nexec /usr/bin/ibv_rc_pingpong \"$@\" -n 1' >ibv_rc_pingpong; chmod +x *"
    ));

    let verify = format!("env PATH={SCRATCH}:/usr/local/bin rdmactl verify --json rxe0");
    assert_fails_only(&verify, "counters", &["2097152 bytes sent"]);
}

#[test]
#[ignore = "not on nvidia: verify cannot send from an interface that stays on the host; slow on 5.10 6.1 newest"]
fn a_second_device_in_the_namespace_fails() {
    fresh_node(2);
    ip("link set vf0 up");
    let thief = script_plugin(
        "ln -s $CNI_NETNS /run/netns/x; rdma dev set mlx5_1 netns x; rm /run/netns/x",
    );
    let chain = network(json!([{"type": "rdma"}, thief]));

    assert_fails_only(
        &format!("{WITHOUT_TOOLS} mlx5_0 {chain}"),
        "isolation",
        &["also has mlx5_1"],
    );
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_device_that_does_not_return_from_a_dead_namespace_fails_and_gc_restores_it() {
    fresh_node(0);
    add_adapter("netdev=vf0 stalls");

    let verify = format!("{WITHOUT_TOOLS} mlx5_0 --wait 1");
    assert_fails_only(&verify, "dead_namespace", &["rdmactl gc"]);

    sh(&format!("echo N >{STANDIN}/stalled"));
    eventually("the device is home", || !devices().is_empty());
    run("rdmactl gc");
    assert_clean(&["mlx5_0"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_bad_network_is_refused_before_anything_is_touched() {
    fresh_node(2);

    for (plugins, device, words) in [
        (
            json!([{"type": "rdma", "rdmaQoS": {"dscp": 99}}]),
            "mlx5_0",
            "dscp",
        ),
        (
            json!([{"type": "bridge"}]),
            "mlx5_0",
            "no plugin whose type is rdma",
        ),
        (json!([{"type": "rdma"}]), "", "names no device"),
        (
            json!([{"type": "rdma", "pciBusID": pci(1)}]),
            "mlx5_0",
            "only that one",
        ),
    ] {
        let ran = attempt(&format!("{WITHOUT_TOOLS} {device} {}", network(plugins)));
        assert_has(&ran.stderr, &[words]);
        assert_ne!(ran.exit, Some(0));
    }
    assert_eq!(entries(JOURNAL_DIR), NOTHING);
}

//! Every step can fail, and then says why and what to do.

use super::*;

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_device_that_a_pod_or_the_host_uses_is_refused() {
    fresh_node(2);
    let refuses = |device: &str, words| {
        assert_fails_only(&format!("{NO_TRAFFIC} {device}"), "free", words);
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
    refuses("ib", &["ib0.8002 (a partition)"]);
    ip("link set ib0.8002 netns a");
    refuses("ib", &["partition in another pod"]);
    pod.inside(|| ip("link del ib0.8002"));
    ip("address add 203.0.113.1/24 dev ib0");
    refuses("ib", &["ib0 (it has an IP address)"]);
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
            &format!("{NO_TRAFFIC} mlx5_0 --wait 1 {chain}"),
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

    assert_fails_only(&format!("{NO_TRAFFIC} vf0 --wait 1"), "gid", &["RoCE v2"]);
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
fn without_a_program_to_send_traffic_the_node_is_not_proven() {
    fresh_node(1);
    let verify = "env PATH=/usr/local/bin rdmactl verify --json mlx5_0";

    assert_fails_only(verify, "traffic", &["ibv_rc_pingpong", "--no-traffic"]);
    assert_fails_only(&format!("{verify} --tool rping"), "traffic", &["rping"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_vf_without_a_guid_is_named_as_by_doctor() {
    fresh_node(0);
    add_adapter("netdev=vf0 zero_guid");

    let verify = format!("{NO_TRAFFIC} --all");
    assert_fails_only(&verify, "node_guid", &["RDMA CM", "MAC address"]);
    assert_has(&step(&attempt(&verify).json(), "add"), &["warns", "GUID"]);
}

/// Debian's kernels lack Soft-iWARP, so this goes only as far as rping's look for a provider.
#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn iwarp_needs_no_gid_and_uses_rping() {
    fresh_node(0);
    add_adapter("netdev=vf0 iwarp");

    assert_fails_only("rdmactl verify --json --all", "traffic", &["rping fails"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn an_interface_that_the_test_would_take_from_its_users_is_refused() {
    fresh_node(1);
    let host_device = json!({"type": "host-device", "device": "vf0"});
    let chain = network(json!([host_device, {"type": "rdma"}]));

    for (spoil, mend, chain, words) in [
        (
            "address add 203.0.113.1/24 dev vf0",
            "address flush dev vf0",
            "",
            "vf0 has an IP address",
        ),
        (
            "link add vlan7 link vf0 type vlan id 7",
            "link del vlan7",
            "",
            "vf0 is below",
        ),
        (
            "link set vf0 up; address add 203.0.113.1/24 dev vf0",
            "address flush dev vf0 scope global",
            &chain,
            "vf0 has an IP address",
        ),
        (
            "route add default via inet6 fe80::1 dev vf0",
            "link set vf0 down",
            &chain,
            "vf0 has routes",
        ),
    ] {
        ip(spoil);
        assert_fails_only(&format!("{NO_TRAFFIC} mlx5_0 {chain}"), "free", &[words]);
        ip(mend);
    }
    assert_eq!(entries(JOURNAL_DIR), NOTHING);
}

#[test]
#[ignore = "not on newest: it cleans up dead namespaces beside such a move; slow on 5.10 6.1"]
fn beside_a_move_that_hangs_it_stops_and_strands_nothing() {
    fresh_node(3);
    let _hung = HungCall::start(&Pod::new("a").wants(0), "ADD", 0, Hang::Early);

    let verify = format!("{NO_TRAFFIC} mlx5_1 mlx5_2 --wait 1");
    assert_fails_only(&verify, "free", &["move hangs"]);

    assert_eq!(devices(), ["mlx5_1", "mlx5_2"]);
    run("ip link show vf1");
    run("ip link show vf2");
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn the_report_of_a_failure_names_no_pod_or_address() {
    fresh_node(2);
    Pod::new("llama").attach(1, json!({}));
    run("rdma dev set mlx5_0 name rocex0c42a10300172f6e");
    let chain = network(
        json!([script_plugin("echo 10.56.218.1 is taken by pod team/llama; false"), {"type": "rdma"}]),
    );
    let report = format!("{SCRATCH}/report.md");

    attempt(&format!(
        "{NO_TRAFFIC} vf0 mlx5_1 {chain} --report {report}"
    ));
    attempt(&format!("{NO_TRAFFIC} nosuch --report {report}"));

    let text = read(&report);
    assert_has(&text, &["is taken by", "| free | failed |"]);
    for secret in ["llama", "10.56", "172f6e"] {
        assert!(!text.contains(secret), "{text}");
    }
}

/// A command that tests Soft-RoCE with a pingpong which these options make smaller than it claims.
fn verify_with_less_traffic(options: &str) -> String {
    node_with_soft_roce();
    let script = format!("#!/bin/sh\nexec /usr/bin/ibv_rc_pingpong \"$@\" {options}");
    fs::write(format!("{SCRATCH}/ibv_rc_pingpong"), script).unwrap();
    run(&format!("chmod +x {SCRATCH}/ibv_rc_pingpong"));
    format!("env PATH={SCRATCH}:/usr/local/bin rdmactl verify --json rxe0")
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn counters_that_have_a_part_of_the_traffic_fail() {
    let verify = verify_with_less_traffic("-n 4");

    assert_fails_only(&verify, "counters", &["2097152 bytes sent"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn counters_that_have_only_a_stray_packet_are_not_judged() {
    let report = attempt(&verify_with_less_traffic("-n 1 -s 256"))
        .ok()
        .json();

    assert_eq!(steps_that("not_tested", &report), ["counters"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_second_device_in_the_namespace_fails() {
    fresh_node(2);
    ip("link set vf0 up");
    let thief = script_plugin(
        "ln -s $CNI_NETNS /run/netns/x; rdma dev set mlx5_1 netns x; rm /run/netns/x",
    );
    let macvlan = json!({"type": "macvlan", "master": "vf0", "ipam": {"type": "host-local", "subnet": "198.51.100.0/24"}});
    let chain = network(json!([macvlan, {"type": "rdma", "moveParentDevice": true}, thief]));

    assert_fails_only(
        &format!("{NO_TRAFFIC} mlx5_0 {chain}"),
        "isolation",
        &["also has mlx5_1"],
    );
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_device_that_does_not_return_from_a_dead_namespace_fails_and_gc_restores_it() {
    fresh_node(0);
    add_adapter("netdev=vf0 stalls");

    let verify = format!("{NO_TRAFFIC} mlx5_0 --wait 1");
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
        let ran = attempt(&format!("{NO_TRAFFIC} {device} {}", network(plugins)));
        assert_has(&ran.stderr, &[words]);
        assert_ne!(ran.exit, Some(0));
    }
    assert_eq!(entries(JOURNAL_DIR), NOTHING);
}

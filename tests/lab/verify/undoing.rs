//! However a test ends, the node is as it was.

use std::process::Child;

use super::*;

/// Starts a test whose chain takes the host's interface, and returns while that is away.
fn start_with_host_device() -> Child {
    fresh_node(1);
    set_roce("mlx5_0", 1, "tos", "106");

    let ours = json!({"type": "rdma", "pciBusID": pci(0), "rdmaDeviceName": "rail", "rdmaQoS": {"dscp": 8}});
    let ipam = json!({"type": "host-local", "subnet": "198.51.100.0/24"});
    let host_device = json!({"type": "host-device", "device": "vf0", "ipam": ipam});
    let pause = script_plugin(&format!(
        "touch {SCRATCH}/away; while [ -e {SCRATCH}/away ]; do sleep 0.1; done"
    ));
    let chain = network(json!([ours, host_device, pause]));

    let verify = start_with_input(&mut command(&format!("{NO_TRAFFIC} {chain}")), "");
    eventually("the interface is away", || {
        entries(SCRATCH).contains(&"away".into())
    });
    verify
}

fn signal_and_resume(verify: Child, signal: &str) -> Ran {
    run(&format!("kill -{signal} {}", verify.id()));
    fs::remove_file(format!("{SCRATCH}/away")).unwrap();
    finish(verify)
}

fn await_interface() {
    eventually("the interface is home", || {
        entries("/sys/class/net").contains(&"vf0".into())
    });
}

#[track_caller]
fn assert_is_as_before() {
    assert_has(&run("ip -br link show vf0"), &["DOWN"]);
    assert_clean(&["mlx5_0"]);
    assert_eq!(roce("mlx5_0", 1, "tos"), "106");
    assert_eq!(sh("find /var/lib/cni/networks -name '198*'"), "");
}

#[test]
#[ignore = "slow on 5.10"]
fn an_ipoib_interface_keeps_its_name() {
    fresh_node(0);
    add_adapter("infiniband");
    ip("link set ib0 name ibs1");

    let ran = attempt(&format!("{NO_TRAFFIC} --all")).ok();

    assert_has(&ran.stderr, &["made anew", "ibs1"]);
    run("ip link show ibs1");
}

#[test]
#[ignore = "slow on 5.10"]
fn after_ctrl_c() {
    let verify = start_with_host_device();

    let ran = signal_and_resume(verify, "INT");

    assert_eq!(ran.exit, Some(1));
    assert_has(&ran.stderr, &["interrupted"]);
    assert_is_as_before();
}

#[test]
#[ignore = "slow on 5.10"]
fn after_sigkill_and_gc() {
    let verify = start_with_host_device();
    assert_eq!(
        attempt("rdmactl gc").ok().stdout,
        "",
        "a running test is left alone"
    );

    signal_and_resume(verify, "KILL");

    let doctor = attempt("rdmactl doctor --json").json();
    assert_has(
        &finding(&doctor, "stale_records").to_string(),
        &["rdma-cni-verify"],
    );
    assert_has(&attempt("rdmactl gc").ok().stderr, &["undid"]);
    assert_is_as_before();
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn gc_leaves_what_the_host_has_done_with_the_interface_since() {
    fresh_node(0);
    add_adapter("netdev=vf0 link_ms=20000");
    let verify = Background::start(&format!("{NO_TRAFFIC} --all"));
    eventually("the device is away", || devices().is_empty());
    drop(verify);
    await_interface();
    ip("link set vf0 up; address add 203.0.113.1/24 dev vf0; route add default via 203.0.113.9");

    run("rdmactl gc");

    assert_has(&run("ip route"), &["default via 203.0.113.9"]);
    assert_clean(&["mlx5_0"]);
}

/// sriov's DEL resets the VF, whoever has that now.
#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_killed_chains_del_waits_until_the_device_is_free_and_is_kept_until_it_succeeds() {
    signal_and_resume(start_with_host_device(), "KILL");
    await_interface();
    let pod = Pod::new("a");
    pod.take("vf0", "net1");

    let waiting = attempt("rdmactl gc").ok();
    assert!(!entries(SCRATCH).contains(&"dels".into()));
    assert_has(&waiting.stderr, &["waits", "a pod has its interface"]);

    pod.inside(|| ip("link set net1 netns 1 name vf0"));
    ip("address add 203.0.113.1/24 dev vf0");
    let waiting = attempt("rdmactl gc").ok();
    assert_has(&waiting.stderr, &["waits", "vf0 has an IP address"]);

    ip("address flush dev vf0");
    fs::write(format!("{SCRATCH}/refuse"), "").unwrap();
    assert_eq!(attempt("rdmactl gc").exit, Some(1));

    fs::remove_file(format!("{SCRATCH}/refuse")).unwrap();
    assert_has(&attempt("rdmactl gc").ok().stderr, &["undid"]);
    assert_eq!(read(&format!("{SCRATCH}/dels")), "DEL\nDEL");
    assert_is_as_before();
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_plugin_that_fails_both_add_and_del_is_named_for_both() {
    fresh_node(1);
    let chain = network(json!([script_plugin("false"), {"type": "rdma"}]));
    fs::write(format!("{SCRATCH}/refuse"), "").unwrap();

    assert_fails_only(
        &format!("{NO_TRAFFIC} mlx5_0 {chain}"),
        "add",
        &["ADD of script fails", "DEL of script fails"],
    );
}

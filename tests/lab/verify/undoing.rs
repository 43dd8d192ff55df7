//! However a test ends, the node is as it was.

use std::process::Child;

use super::*;

/// Gives an interface all that the host would lose with it.
fn configure(interface: &str) {
    sh(&format!(
        "echo 2 >/proc/sys/net/ipv4/conf/{interface}/arp_ignore"
    ));
    let address = read(&format!("/sys/class/net/{interface}/address"));
    ip(&format!(
        "link set {interface} mtu 1400 txqueuelen 77 alias storage up; \
         address add 203.0.113.1/24 dev {interface}; \
         address add 2001:db8::1/64 dev {interface} nodad; \
         address add fe80::77/64 dev {interface} nodad; \
         link property add dev {interface} altname storage_network; \
         neighbour add 203.0.113.9 lladdr {address} dev {interface}; \
         route add 10.9.0.0/16 via 203.0.113.9 metric 7; \
         route add 10.8.0.0/16 via 203.0.113.9 table 100; \
         route add 2001:db8:9::/64 via 2001:db8::9"
    ));
}

/// It leaves out the operational state, which the kernel sets up to a second later.
fn configuration(interface: &str) -> String {
    sh(&format!(
        "cd /sys/class/net/{interface}; cat mtu ifalias flags tx_queue_len /proc/sys/net/ipv4/conf/{interface}/arp_ignore
        ip -br address show {interface} scope global | tr -s ' ' | cut -d' ' -f3-
        ip address show {interface} | grep -o -e 'fe80::77/64' -e 'altname .*'
        ip neighbour show dev {interface} nud permanent
        ip route show table all dev {interface} | grep via | sed 's/linkdown //'"
    ))
}

/// Starts a test whose chain takes the host's interface, and returns while that is away.
fn start_with_host_device() -> (Child, String) {
    fresh_node(1);
    set_roce("mlx5_0", 1, "tos", "106");
    configure("vf0");
    let before = configuration("vf0");

    let ours = json!({"type": "rdma", "pciBusID": pci(0), "rdmaDeviceName": "rail", "rdmaQoS": {"dscp": 8}});
    let ipam = json!({"type": "host-local", "subnet": "198.51.100.0/24"});
    let host_device = json!({"type": "host-device", "device": "vf0", "ipam": ipam});
    let pause = script_plugin(&format!(
        "touch {SCRATCH}/away; while [ -e {SCRATCH}/away ]; do sleep 0.1; done"
    ));
    let tuning = json!({"type": "tuning", "allmulti": true});
    let chain = network(json!([ours, host_device, tuning, pause]));

    let verify = start_with_input(&mut command(&format!("{WITHOUT_TOOLS} {chain}")), "");
    eventually("the interface is away", || {
        entries(SCRATCH).contains(&"away".into())
    });
    (verify, before)
}

fn signal_and_resume(verify: Child, signal: &str) -> Ran {
    run(&format!("kill -{signal} {}", verify.id()));
    fs::remove_file(format!("{SCRATCH}/away")).unwrap();
    finish(verify)
}

#[track_caller]
fn assert_is_as(before: &str) {
    assert_eq!(configuration("vf0"), before);
    assert_clean(&["mlx5_0"]);
    assert_eq!(roce("mlx5_0", 1, "tos"), "106");
    assert_eq!(sh("find /var/lib/cni/networks -name '198*'"), "");
}

#[test]
#[ignore = "slow on 5.10"]
fn an_ipoib_interface_gets_its_addresses_and_routes_back() {
    fresh_node(0);
    add_adapter("infiniband");
    configure("ib0");
    sh("echo connected >/sys/class/net/ib0/mode");
    let before = configuration("ib0");

    let unasked = attempt(&format!("{WITHOUT_TOOLS} --all"));
    assert_has(
        &unasked.stderr,
        &["mlx5_0 is left out", "ib0 has addresses"],
    );
    let ran = attempt(&format!("{WITHOUT_TOOLS} mlx5_0")).ok();

    assert_has(&ran.stderr, &["ib0 is made anew", "lacks its addresses"]);
    assert_eq!(configuration("ib0"), before);
    assert_eq!(read("/sys/class/net/ib0/mode"), "connected");
}

#[test]
#[ignore = "slow on 5.10"]
fn after_ctrl_c() {
    let (verify, before) = start_with_host_device();

    let ran = signal_and_resume(verify, "INT");

    assert_eq!(ran.exit, Some(1));
    assert_has(&ran.stderr, &["interrupted"]);
    assert_is_as(&before);
}

#[test]
#[ignore = "slow on 5.10"]
fn after_sigkill_and_gc() {
    let (verify, before) = start_with_host_device();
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
    assert_is_as(&before);
}

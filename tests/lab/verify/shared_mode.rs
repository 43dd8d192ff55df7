//! On a node in shared mode.

use super::*;

const MOVING: [&str; 3] = ["isolation", "settings", "dead_namespace"];

/// An interface takes either macvlans or ipvlans, and all its ipvlans have one mode.
#[test]
#[ignore = "slow on 5.10"]
fn traffic_passes_beside_any_pods_interface_and_leaves_that_as_it_is() {
    for kind in ["macvlan", "ipvlan mode l3"] {
        node_with_soft_roce();
        let pod = Pod::new("a");
        pod.stack_on("ens2", kind);
        let sharer = pod.call(json!({"onSharedMode": "pass"}));
        sharer.add().ok();

        let report = rdmactl("verify --all");

        assert_eq!(steps_that("not_tested", &report), MOVING, "{report}");
        let interface = pod.inside(|| run("ip -d link show net1"));
        assert_has(&interface.replace("  ", " "), &[kind]);
        sharer.del().ok();
        assert_clean(&["rxe0"]);
    }
}

#[test]
#[ignore = "slow on 5.10"]
fn an_interface_that_is_down_is_lent_and_comes_back() {
    fresh_node(1);

    let report = attempt(&format!("{NO_TRAFFIC} --all")).ok().json();

    assert_has(&step(&report, "gid"), &["passed", "IPv4"]);
    assert_has(&run("ip -br link show vf0"), &["DOWN"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn iwarp_sends_from_the_hosts_own_address() {
    fresh_node(0);
    add_adapter("netdev=vf0 iwarp");
    ip("link set vf0 up; address add 203.0.113.1/24 dev vf0");

    assert_fails_only("rdmactl verify --json --all", "traffic", &["rping fails"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn no_chain_runs_for_an_interface_that_a_pod_has() {
    fresh_node(1);
    let pod = Pod::new("a");
    pod.take("vf0", "net1");
    let chain = network(json!([{"type": "host-device"}, {"type": "rdma"}]));

    assert_fails_only(
        &format!("{NO_TRAFFIC} mlx5_0 {chain}"),
        "free",
        &["a pod has its interface"],
    );
}

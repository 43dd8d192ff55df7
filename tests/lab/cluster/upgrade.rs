//! From the last release to this one, through the chart and by the changelog's steps.

use std::fs;

use super::dra::{await_rail, create_pod, pod_network};
use super::test_pod::*;
use super::*;

#[test]
#[ignore = "slow on 5.10 6.1"]
fn pods_of_the_last_release_keep_their_devices_and_claims_and_give_them_back() {
    fresh_node(0);
    let _unbind = bind_a_driver();
    add_adapter("netdev=ens1f0v0");
    add_adapter(&format!("infiniband pci={}", pci(1)));
    fs::remove_file(PLUGIN).unwrap();
    let old = format!("{}/last-release/conf", cache());
    let host_device = for_the_lab(&read(&format!("{old}/host-device.conflist")));
    let for_claims = pod_network(&[json!({"type": "rdma", "claimedDevices": true})]);
    let _postmortem = start_cluster(&host_device);

    let values = "image.repository=localhost/rdma-cni,dra.enabled=true";
    helm(&format!(
        "install rdma-cni {old}/helm/rdma-cni --set {values},dra.devices={{{}}}",
        pci(1)
    ));
    assert!(!run(&format!("{PLUGIN} --version")).contains(VERSION));
    start_the_test_pod();
    use_network(&for_claims);
    create_pod("claimant", json!([]));
    assert_eq!(await_rail("claimant"), "mlx5_1:1");
    let processes = || run("pgrep --uid 1000 --exact sleep");
    let (old_processes, old_daemons) = (processes(), daemons());

    while_a_container_restarts(|| {
        helm(&format!("upgrade {} {}", release(), the_changelogs_flags()));
        await_the_successors_of(&old_daemons);
    });

    for program in [PLUGIN, RDMACTL] {
        assert_has(&run(&format!("{program} --version")), &[VERSION]);
    }
    assert_eq!(processes(), old_processes);
    assert_has(
        &run(&format!("{RDMACTL} list mlx5_1")),
        &["default/claimant"],
    );
    assert_the_node_sees_the_pod();

    // The new driver ends the old one's claim, and the device serves the next.
    create_pod("next", json!([]));
    kubectl("delete pod claimant");
    assert_eq!(await_rail("next"), "mlx5_1:1");
    kubectl("delete pod next");
    assert_eq!(entries(RESERVATIONS), NOTHING);

    use_network(&host_device);
    the_pods_process();
    kubectl("delete pod rdma-test");
    assert_clean(&["mlx5_0", "mlx5_1"]);
    start_the_test_pod();
}

/// The flags of the changelog's `helm upgrade`, but for those that every call here has.
fn the_changelogs_flags() -> String {
    let changelog = read("CHANGELOG.md");
    let command = changelog
        .lines()
        .find(|line| line.starts_with("helm upgrade"));
    let (_, flags) = command.unwrap().split_once("kube-system").unwrap();
    flags.into()
}

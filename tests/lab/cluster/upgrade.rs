//! From the last release to this one, through the chart and by the changelog's steps.

use std::fs;

use super::test_pod::*;
use super::*;

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_pod_of_the_last_release_keeps_its_device_and_gives_it_back() {
    fresh_node(0);
    add_adapter("netdev=ens1f0v0");
    add_vf(1);
    fs::remove_file(PLUGIN).unwrap();
    let old = format!("{}/last-release/conf", cache());
    let _postmortem = start_cluster(&read(&format!("{old}/host-device.conflist")));

    let values = "image.repository=localhost/rdma-cni,nri.probePort=9900";
    helm(&format!(
        "install rdma-cni {old}/helm/rdma-cni --set {values}"
    ));
    assert!(!run(&format!("{PLUGIN} --version")).contains(VERSION));
    start_the_test_pod();
    let (process, old_daemons) = (the_pods_process(), daemons());

    while_a_container_restarts(|| {
        helm(&format!("upgrade {} {}", release(), the_changelogs_flags()));
        await_the_successors_of(&old_daemons);
    });

    for program in [PLUGIN, RDMACTL] {
        assert_has(&run(&format!("{program} --version")), &[VERSION]);
    }
    assert_eq!(the_pods_process(), process);
    assert_the_node_sees_the_pod();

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
    let (_, flags) = command.unwrap().split_once("--wait").unwrap();
    let (_, rest) = changelog.split_once("which is gone, add `").unwrap();
    let (for_the_probe_port, _) = rest.split_once('`').unwrap();
    format!("{flags} {for_the_probe_port}")
}

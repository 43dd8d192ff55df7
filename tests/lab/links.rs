//! The stand-in's links are no kinder than a real adapter's.

use crate::fixture::*;

fn state_of(device: &str) -> String {
    read(&format!("/sys/class/infiniband/{device}/ports/1/state"))
}

#[test]
fn a_vf_has_a_link_only_while_its_pf_has_one_on_the_host_or_in_a_pod() {
    fresh_node(0);
    add_adapter(&format!("name=pf netdev=pf pci={}", pci(15)));
    add_vf(1);
    ip("link set vf1 up");
    assert_eq!(state_of("mlx5_1"), "1: DOWN");

    ip("link set pf up");
    assert_eq!(state_of("mlx5_1"), "4: ACTIVE");

    // An interface that changes its namespace is closed.
    let pod = Pod::new("a");
    pod.take_bare("pf", "net1");
    assert_eq!(state_of("mlx5_1"), "1: DOWN");
    pod.address("net1", "198.51.100.1");
    assert_eq!(state_of("mlx5_1"), "4: ACTIVE");
}

#[test]
fn a_pod_whose_link_comes_late_starts_with_its_gid_index() {
    fresh_node(0);
    add_adapter("netdev=vf0 link_ms=8000");
    let mut runtime = crate::nri::runtime::Runtime::start("");
    let pod = Pod::new("a");
    let state = || rdmactl("list")["devices"][0]["ports"][0]["state"].take();

    pod.attach(0, json!({}));
    assert_eq!(state(), "DOWN");
    assert_eq!(runtime.create_in(&pod).unwrap().env["RDMA_GID_INDEX"], "3");
    eventually("the link comes", || state() == "ACTIVE");
}

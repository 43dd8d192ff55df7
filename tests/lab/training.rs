//! The training guide's chain, with real traffic on two rails that share a subnet.

use crate::fixture::*;

/// The guide's network for one rail of one pod. host-device stands in for sriov.
fn network(rail: usize, interface: &str, address: &str) -> Value {
    let guide = read("docs/guides/training.md");
    let (_, rest) = guide.split_once("```json").unwrap();
    let (example, _) = rest.split_once("```").unwrap();

    let mut list: Value = serde_json::from_str(example).unwrap();
    let mut ipam = list["plugins"][0]["ipam"].take();
    for bound in ["rangeStart", "rangeEnd"] {
        assert!(
            ipam[bound].is_string(),
            "each rail needs a range of its own"
        );
        ipam[bound] = address.into();
    }
    list["name"] = format!("rail{rail}").into();
    list["plugins"][0] = json!({"type": "host-device", "device": interface, "ipam": ipam});
    list
}

/// Gives the pod `net<rail>` on the switch, and a Soft-RoCE device on that.
fn add_rail(pod: &Pod, number: usize, rail: usize) {
    let (interface, device) = (format!("vf{number}{rail}"), format!("rxe{number}{rail}"));
    let address = format!("198.51.100.{}{rail}", number + 1);
    ip(&format!(
        "link add {interface} type veth peer {interface}wire; link set {interface}wire master switch up"
    ));

    // A Soft-RoCE device dies if its interface moves, so it is made just before our turn in the chain.
    let mut list = network(rail, &interface, &address);
    let ours = list["plugins"].as_array_mut().unwrap().pop().unwrap();
    std::fs::write(format!("{SCRATCH}/rail.conflist"), list.to_string()).unwrap();
    run(&format!(
        "env NETCONFPATH={SCRATCH} CNI_IFNAME=net{rail} cnitool add rail{rail} {}",
        pod.path
    ));
    pod.inside(|| run(&format!("rdma link add {device} type rxe netdev net{rail}")));

    let call = pod.call(ours).env("CNI_IFNAME", &format!("net{rail}"));
    call.add().ok();
    pod.await_gid(&device, &address);
}

/// Without the guide's settings it is a race which interface a neighbour learns, so traffic can pass
/// by luck.
fn assert_only_its_own_interface_serves(pod: &Pod, rail: usize, address: &str) {
    let mac = run(&pod.exec(&format!("cat /sys/class/net/net{rail}/address")));
    let printed = run(&format!("busybox arping -b -c 2 -I switch {address}"));
    let mut replies = printed
        .lines()
        .filter(|line| line.contains("reply from"))
        .peekable();
    assert!(
        replies.peek().is_some() && replies.all(|line| line.contains(&mac)),
        "{printed}"
    );

    let route = run(&pod.exec(&format!("ip route get 198.51.100.254 from {address}")));
    assert_has(&route, &[&format!("dev net{rail}")]);
}

/// Soft-RoCE works in two namespaces only from Linux 7.3.
#[test]
#[ignore = "not on 5.10 6.1 6.12: Soft-RoCE works in only one namespace before Linux 7.3"]
fn each_rail_carries_traffic_between_two_namespaces() {
    fresh_node(0);
    let pods: [Pod; 2] = Pod::several();
    ip("link add switch up type bridge; link add eth0 netns p0 type veth peer name eth0 netns p1");
    ip("address add 198.51.100.254/24 dev switch");
    for (number, pod) in pods.iter().enumerate() {
        pod.address("eth0", &format!("192.0.2.{}", number + 1));
        for rail in [0, 1] {
            add_rail(pod, number, rail);
        }
    }

    for rail in [0, 1] {
        let address = format!("198.51.100.1{rail}");
        assert_only_its_own_interface_serves(&pods[0], rail, &address);

        let pingpong = |number: usize| {
            let found = rdmactl(&format!("resolve net{rail} --netns {}", pods[number].path));
            let gid = &found["matches"][0]["gid_index"];
            pods[number].exec(&format!(
                "timeout 60 ibv_rc_pingpong -d rxe{number}{rail} -g {gid} -n 20"
            ))
        };
        let server = start_with_input(&mut command(&pingpong(0)), "");
        eventually("the server listens", || {
            pods[0].inside(|| run("ss -ltn")).contains(":18515")
        });

        let client = run(&format!("{} 192.0.2.1", pingpong(1)));
        assert_has(&client, &["20 iters", &address]);
        finish(server).ok();
    }
}

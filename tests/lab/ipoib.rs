//! A move makes a device's IPoIB interfaces anew: on the host, or from Linux 6.16.1 in the pod.

use crate::fixture::*;

fn interfaces() -> Vec<Value> {
    let listed = attempt("ip -j link show type ipoib").ok().json();
    let mut names = column(&listed, "ifname");
    names.retain(|name| !name.is_null());
    names.sort_by_key(Value::to_string);
    names
}

#[test]
fn the_example_chain_gives_the_pod_its_interface_again_and_again() {
    fresh_node(0);
    let _unbind = bind_a_driver();
    add_adapter("infiniband");

    for name in ["a", "b"] {
        let pod = Pod::new(name);
        cnitool("add", "ipoib", &pod).ok();
        cnitool("check", "ipoib", &pod).ok();
        assert_eq!(pod.devices(), ["mlx5_0"]);
        assert_eq!(pod.inside(interfaces), ["net1"]);
        assert_has(
            &pod.inside(|| run("ip address show net1")),
            &["infiniband", "203.0.113."],
        );

        cnitool("del", "ipoib", &pod).ok();
        assert_clean(&["mlx5_0"]);
        assert_eq!(interfaces(), ["ib0"]);
    }
}

#[test]
fn rdmactl_lists_each_ports_interface() {
    fresh_node(0);
    add_adapter("infiniband ports=2");
    ip("link set ib0 name fabric");

    let ports = &rdmactl("list")["devices"][0]["ports"];
    assert_eq!(column(ports, "interface"), ["fabric", "ib1"]);
}

#[test]
fn the_interfaces_stay_on_the_host_under_their_names() {
    fresh_node(0);
    add_adapter("infiniband");
    add_adapter(&format!("infiniband ports=2 pci={}", pci(1)));
    let [pod, other] = Pod::several();

    // The kernel would give the lowest free names, which are ib0 and ib1 now.
    other.take("ib0", "net1");
    ip("link set ib2 name fabric");
    let address = |name: &str| read(&format!("/sys/class/net/{name}/address"))[12..].to_owned();
    let addresses = ["fabric", "ib1"].map(address);

    let call = pod.wants(1);
    for verb in ["ADD", "ADD", "DEL"] {
        call.run(verb).quietly();
        assert_eq!(interfaces(), ["fabric", "ib1"], "after {verb}");
        assert_eq!(["fabric", "ib1"].map(address), addresses);
        assert_eq!(pod.inside(interfaces), NOTHING);
    }
}

/// The end of an interface's address, which is its port's GUID.
fn port_of(interface: &str) -> String {
    read(&format!("/sys/class/net/{interface}/address"))[36..].to_owned()
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn the_next_call_restores_the_name_wherever_one_was_killed() {
    fresh_node(0);
    add_adapter("infiniband");
    ip("link set ib0 name ibp1");
    let call = Pod::new("a").wants(0);

    for (killed, next) in [("ADD", "ADD"), ("ADD", "DEL"), ("DEL", "DEL")] {
        for nth in 1.. {
            if killed == "DEL" {
                call.add().quietly();
            }
            let was_killed = call.kill_at(killed, "sendto", nth);
            call.run(next).quietly();
            assert_eq!(
                interfaces(),
                ["ibp1"],
                "{killed} killed at request {nth}, then {next}"
            );
            call.del().quietly();

            if !was_killed {
                assert!(nth > 5);
                break;
            }
        }
    }
}

#[test]
fn dead_pods_interfaces_get_their_own_names_back() {
    fresh_node(0);
    add_adapter("infiniband");
    add_adapter(&format!("infiniband pci={}", pci(1)));
    let ports = ["ib0", "ib1"].map(port_of);
    let pods = Pod::many(3);
    for (number, pod) in pods[..2].iter().enumerate() {
        pod.attach(number, json!({}));
        pod.take(&format!("ib{number}"), &format!("net{number}"));
    }

    // In this order the kernel gives each interface the other's name.
    for (number, name) in [(1, "ib0"), (0, "ib1")] {
        pods[number].delete();
        eventually("the interface is back", || {
            interfaces().contains(&name.into())
        });
    }
    assert_eq!(["ib1", "ib0"].map(port_of), ports);

    pods[2].attach(0, json!({}));
    assert_eq!(port_of("ib0"), ports[0]);
    run("rdmactl gc");
    assert_eq!(["ib0", "ib1"].map(port_of), ports);
}

#[test]
fn a_ports_name_does_not_go_to_the_port_whose_interface_was_elsewhere() {
    fresh_node(0);
    add_adapter("infiniband ports=2");
    let [pod, other] = Pod::several();
    other.take("ib1", "net1");
    ip("link set ib0 name ib1");
    let port = port_of("ib1");

    let call = pod.call(json!({"deviceID": pci(0), "evictHostUsers": true}));
    for verb in ["ADD", "DEL"] {
        call.run(verb).ok();
        assert_eq!(port_of("ib1"), port, "after {verb}");
    }
}

#[test]
fn a_repeated_add_leaves_the_pod_the_interface_that_it_was_given() {
    fresh_node(0);
    add_adapter("infiniband");
    let pod = Pod::new("a");
    let call = pod.attach(0, json!({}));
    pod.take("ib0", "net1");

    call.add().quietly();
    assert_eq!(pod.inside(interfaces), ["net1"]);
}

#[test]
fn a_pods_interface_is_not_destroyed() {
    fresh_node(0);
    add_adapter("infiniband");
    let pod = Pod::new("a");
    pod.take("ib0", "net1");

    for call in [
        pod.call(json!({})),
        pod.wants(0),
        pod.wants(0).env("CNI_IFNAME", "net2"),
    ] {
        call.add().fails(106, &["net1", "first in the chain"]);
    }
    assert_eq!(pod.inside(interfaces), ["net1"]);
    assert_clean(&["mlx5_0"]);
}

#[test]
fn an_interface_that_the_host_or_another_pod_relies_on_keeps_its_device() {
    for (commands, user) in [
        (
            "address add 203.0.113.1/24 dev ib1",
            "ib1 (it has an IP address)",
        ),
        (
            "link add link ib0 name storage type ipoib pkey 0x8002",
            "storage (a partition)",
        ),
        (
            "link add bond0 type bond mode active-backup; link set ib0 master bond0",
            "ib0 (a member of a bond)",
        ),
        ("link set ib1 netns other", "an interface in another pod"),
        (
            "link add link ib1 name net1 type ipoib pkey 0x8002; link set net1 netns other",
            "an IPoIB partition in another pod",
        ),
    ] {
        fresh_node(0);
        add_adapter("infiniband ports=2");
        let (pod, other) = (Pod::new("a"), Pod::new("other"));
        ip(commands);
        // An interface that is made anew has another index.
        let indexes = || column(&attempt("ip -j link").ok().json(), "ifindex");
        let links = || (indexes(), other.inside(indexes));
        let before = links();

        pod.wants(0).add().fails(113, &[user, "evictHostUsers"]);
        assert_eq!(links(), before);

        let evicting = json!({"deviceID": pci(0), "evictHostUsers": true});
        pod.call(evicting).add().warns(&["cut off", user]);
    }
}

#[test]
fn a_partition_that_was_made_in_a_pod_keeps_only_its_own_device() {
    fresh_node(0);
    add_adapter("infiniband");
    add_adapter(&format!("infiniband pci={}", pci(1)));
    let (pod, other) = (Pod::new("a"), Pod::new("other"));
    ip("link add link ib0 name net1 netns other type ipoib pkey 0x8002");

    pod.wants(0)
        .add()
        .fails(113, &["partition in another pod", &other.path]);
    pod.wants(1).add().quietly();
    assert_eq!(other.inside(interfaces), ["net1"]);
}

#[test]
fn an_interface_that_is_only_up_is_no_loss() {
    fresh_node(0);
    add_adapter("infiniband");
    ip("link set ib0 up; address add fe80::1/64 dev ib0");

    Pod::new("a").wants(0).add().quietly();
}

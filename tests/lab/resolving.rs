//! `rdmactl resolve`, as a pod uses it.

use crate::fixture::*;

#[test]
fn the_gid_is_that_of_the_routable_primary_address_whatever_its_slot() {
    // GIDs take the lowest free slot, so in the last case the secondary address comes first.
    let cases = [
        ("add 169.254.7.7/16; add 10.1.0.5/24", "::ffff:10.1.0.5"),
        (
            "add 10.9.0.9/32 scope link; add 10.1.0.5/24",
            "::ffff:10.1.0.5",
        ),
        (
            "add 169.254.7.7/16; add 2001:db8::5/64 nodad",
            "2001:db8::5",
        ),
        (
            "add 10.2.0.5/24 preferred_lft 0; add 10.1.0.5/24",
            "::ffff:10.1.0.5",
        ),
        ("add 169.254.7.7/16", "::ffff:169.254.7.7"),
        (
            "add 10.2.0.5/24; add 10.1.0.5/24; del 10.2.0.5/24; add 10.1.0.6/24",
            "::ffff:10.1.0.5",
        ),
    ];

    for (changes, expected) in cases {
        fresh_node(1);
        ip("link set vf0 addrgenmode none; link set vf0 up");
        for change in changes.split("; ") {
            ip(&format!("address {change} dev vf0"));
            let address = change[4..].split('/').next().unwrap();
            eventually("the GID table follows", || {
                run("rdmactl show mlx5_0").contains(address) == change.starts_with("add")
            });
        }

        let found = &rdmactl("resolve vf0")["matches"][0];
        assert_eq!(found["gid"], expected, "after {changes}");
    }
}

#[test]
fn inside_a_pod_a_stacked_interface_leads_to_its_device() {
    for kind in ["macvlan", "ipvlan", "vlan id 7"] {
        fresh_node(2);
        let pod = Pod::new("a");
        pod.stack_bare_on("vf1", kind);
        ip("link set vf1 up");
        pod.address("net1", "10.1.0.5");
        pod.call(json!({"moveParentDevice": true})).add().ok();
        pod.await_gid("mlx5_1", "10.1.0.5");

        let inside = pod.as_user("rdmactl --json resolve net1").ok().json();
        let found = &inside["matches"][0];
        let from_host = &rdmactl(&format!("resolve net1 --netns {}", pod.path))["matches"][0];

        assert_eq!(column(&inside["matches"], "device"), ["mlx5_1"], "{kind}");
        assert_eq!(found["gid"], "::ffff:10.1.0.5");
        assert_eq!(from_host["stacked_on"], "vf1");
        let lower = if is_nvidias_driver() {
            pci(1)
        } else {
            "vf1".into()
        };
        assert_eq!(found["stacked_on"], lower);
        for field in ["port", "gid_index", "bus_id", "location"] {
            assert_eq!(found[field], from_host[field], "the {field} of a {kind}");
        }
    }
}

#[test]
fn without_an_interface_it_lists_all_of_a_pods_in_order() {
    fresh_node(3);
    let pod = Pod::new("a");
    pod.inside(|| ip("link add eth0 type veth peer other"));
    assert_has(&pod.as_user("rdmactl resolve").stderr, &["no interface"]);

    for (number, interface) in ["net10", "net2", "net1"].into_iter().enumerate() {
        pod.take(&format!("vf{number}"), interface);
        pod.call(json!({})).env("CNI_IFNAME", interface).add().ok();
    }

    let inside = pod.as_user("rdmactl --json resolve").ok().json();
    let matches = &inside["matches"];
    assert_eq!(column(matches, "interface"), ["net1", "net2", "net10"]);
    assert_eq!(column(matches, "device"), ["mlx5_2", "mlx5_1", "mlx5_0"]);
    assert_has(
        &pod.as_user("rdmactl resolve").stdout,
        &["INTERFACE", "net10"],
    );

    let from_host = rdmactl(&format!("resolve --container {}", pod.id));
    assert_eq!(
        column(&from_host["matches"], "device"),
        column(matches, "device")
    );
}

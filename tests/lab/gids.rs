//! Some kernels drop a GID update that is still queued when its device moves.

use crate::fixture::*;

#[test]
fn the_pod_has_the_gid_of_each_address_that_was_added_just_before_add() {
    for kind in ["own", "macvlan", "ipvlan"] {
        fresh_node(0);
        add_adapter("netdev=vf0 slow_gids");
        let pod = Pod::new("a");
        if kind == "own" {
            pod.take("vf0", "net1");
        } else {
            ip("link set vf0 addrgenmode none; link set vf0 up");
            pod.stack_on("vf0", kind);
        }

        let addresses = ["198.51.100.1", "203.0.113.1", "2001:db8::1"];
        pod.inside(|| {
            let mut commands = "link set net1 addrgenmode none; link set net1 up".to_owned();
            for address in addresses {
                commands += &format!("; address add {address} dev net1");
            }
            ip(&commands);
        });
        pod.call(json!({"moveParentDevice": true})).add().quietly();

        eventually(&format!("the {kind} interface has its GIDs"), || {
            let table = rdmactl("show mlx5_0")["ports"][0]["gids"].to_string();
            addresses.iter().all(|address| table.contains(address))
        });
    }
}

#[test]
fn a_kernel_that_keeps_its_updates_pays_nothing_for_this() {
    fresh_node(1);
    let pod = Pod::new("a");
    pod.take("vf0", "net1");
    pod.inside(|| ip("link set net1 up; address add 198.51.100.1/24 dev net1"));

    let trace = pod.wants(0).trace("ADD").join("\n");
    assert_has(&trace, &["NETLINK_RDMA"]);
    assert!(
        !trace.contains("gids") && !trace.contains("NETLINK_ROUTE"),
        "{trace}"
    );
}

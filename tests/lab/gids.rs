//! Some kernels drop a GID update that is still queued when its device moves.

use std::thread::sleep;
use std::time::Duration;

use crate::fixture::*;

/// `give_interface` gives the pod its `net1`. The addresses come just before ADD, as in a chain.
fn assert_pod_gets_its_gids(give_interface: impl FnOnce(&Pod)) {
    fresh_node(0);
    add_adapter("netdev=vf0 slow_gids");
    ip("link set vf0 addrgenmode none; link set vf0 up");
    let pod = Pod::new("a");
    give_interface(&pod);

    // The update for a link that comes up adds whatever addresses it finds, so let that pass.
    pod.inside(|| ip("link set net1 addrgenmode none; link set net1 up"));
    sleep(Duration::from_secs(2));

    let addresses = ["198.51.100.1", "198.51.100.2", "203.0.113.1", "2001:db8::1"];
    let commands = addresses.map(|address| format!("address add {address} dev net1"));
    pod.inside(|| ip(&commands.join("; ")));
    pod.call(json!({"moveParentDevice": true})).add().quietly();

    eventually("the interface has its GIDs", || {
        let table = rdmactl("show mlx5_0")["ports"][0]["gids"].to_string();
        addresses.iter().all(|address| table.contains(address))
    });
}

#[test]
fn a_vfs_interface_has_the_gid_of_each_address() {
    assert_pod_gets_its_gids(|pod| pod.take_bare("vf0", "net1"));
}

#[test]
fn a_macvlan_has_the_gid_of_each_address() {
    assert_pod_gets_its_gids(|pod| pod.stack_bare_on("vf0", "macvlan"));
}

#[test]
fn an_ipvlan_has_the_gid_of_each_address() {
    assert_pod_gets_its_gids(|pod| pod.stack_bare_on("vf0", "ipvlan"));
}

#[test]
fn a_pod_that_has_its_gids_waits_for_none() {
    let ways: [fn(&Pod); 4] = [
        |pod| pod.take_bare("vf0", "net1"),
        |pod| pod.take("vf0", "net1"),
        |pod| pod.stack_on("vf0", "macvlan"),
        |pod| pod.stack_on("vf0", "ipvlan"),
    ];
    for give_interface in ways {
        fresh_node(0);
        add_adapter("netdev=vf0 link_ms=60000");
        ip("link set vf0 up");
        let _vendor = pretend_ib_core_is_out_of_tree();
        let pod = Pod::new("a");
        give_interface(&pod);
        // The kernel fills the table from a queue.
        sleep(Duration::from_millis(500));

        let keys = json!({"moveParentDevice": true, "args": {"cni": {"debug": true}}});
        let call = pod.call(keys);
        let log = call.add().quietly().stderr;
        assert!(!log.contains("lacks the GIDs"), "{log}");
        call.del().quietly();

        let attached = attempt(&format!("rdmactl attach mlx5_0 --netns {}", pod.path)).ok();
        assert!(!attached.stderr.contains("GID"), "{attached:?}");
        assert_eq!(pod.devices(), ["mlx5_0"]);
    }
}

/// The kernel makes such an address's GID from the peer's.
#[test]
fn an_address_with_a_peer_is_not_missed() {
    fresh_node(1);
    let _vendor = pretend_ib_core_is_out_of_tree();
    let pod = Pod::new("a");
    pod.take("vf0", "net1");
    pod.inside(|| ip("address add 198.51.100.1 peer 198.51.100.2 dev net1"));

    pod.wants(0).add().quietly();
}

#[test]
fn a_vendors_own_ib_core_gets_the_repair_whatever_the_kernels_version() {
    fresh_node(1);
    let _vendor = pretend_ib_core_is_out_of_tree();
    let pod = Pod::new("a");
    pod.take_bare("vf0", "net1");

    let mend = lose_gid_updates();
    pod.address("net1", "198.51.100.1");
    eventually("the update is lost", || run("dmesg").contains("c633:6401"));
    sleep(Duration::from_millis(500));
    drop(mend);

    pod.wants(0).add().quietly();
    assert_has(&rdmactl("show mlx5_0").to_string(), &["198.51.100.1"]);
}

#[test]
fn a_pod_whose_gid_cannot_be_repaired_does_not_start() {
    tuned_node(1);
    let _vendor = pretend_ib_core_is_out_of_tree();
    let pod = Pod::new("a");
    pod.take_bare("vf0", "net1");
    let mend = lose_gid_updates();
    pod.address("net1", "198.51.100.1");

    let call = pod.call(tuned("rail"));
    call.add().fails(11, &["net1", "198.51.100.1", "GID"]);
    assert_restored(&["mlx5_0"]);

    drop(mend);
    call.add().ok();
    assert_has(&rdmactl("show rail").to_string(), &["198.51.100.1"]);
}

#[test]
fn the_error_names_each_address_once_and_blames_no_kernel() {
    fresh_node(1);
    let _vendor = pretend_ib_core_is_out_of_tree();
    let _mend = lose_gid_updates();
    let pod = Pod::new("a");
    ip("link set vf0 address 02:00:00:00:00:01");
    pod.take("vf0", "net1");

    let refusal = pod.wants(0).add();
    assert_eq!(
        refusal.stdout.matches("fe80::ff:fe00:1").count(),
        1,
        "{refusal:?}"
    );
    assert!(!refusal.stdout.contains("6.12"), "{refusal:?}");
    refusal.fails(11, &["table is full", "unable to add gid"]);
}

#[test]
fn a_bond_needs_its_gids_only_on_the_active_port() {
    fresh_node(2);
    let _vendor = pretend_ib_core_is_out_of_tree();
    let pod = Pod::new("a");
    pod.take_bare("vf0", "one");
    pod.take_bare("vf1", "two");
    pod.inside(|| {
        ip("link add net1 type bond mode active-backup; link set one down; link set two down");
        ip("link set one master net1; link set two master net1");
    });
    pod.address("net1", "198.51.100.1");

    for number in [0, 1] {
        let keys = json!({"deviceID": pci(number), "name": format!("rail{number}")});
        let added = pod.call(keys).add().ok();
        assert!(!added.stderr.contains("198.51.100.1"), "{added:?}");
    }
    assert_eq!(pod.devices(), ["mlx5_0", "mlx5_1"]);

    // The kernel warns if the member whose MAC address the bond has goes first.
    pod.inside(|| ip("link del net1"));
}

#[test]
fn a_gid_that_another_device_lacks_fails_nothing() {
    fresh_node(2);
    let _vendor = pretend_ib_core_is_out_of_tree();
    let pod = Pod::new("a");
    pod.take_bare("vf0", "net1");
    pod.attach(0, json!({}));
    let _mend = lose_gid_updates();
    pod.address("net1", "198.51.100.1");

    run(&format!("rdmactl attach mlx5_1 --netns {}", pod.path));
    assert_eq!(pod.devices(), ["mlx5_0", "mlx5_1"]);
}

#[test]
#[ignore = "not on nvidia: this driver drops them; not on 5.10: this kernel drops them"]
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

//! The library, called as another program would.

use std::fs;

use rdma_cni::resolve::{self, Evidence, Location};
use rdma_cni::{
    CharDeviceKind, DeviceName, Error, Namespace, NamespaceMode, Netns, Node, move_device,
};

use crate::fixture::*;

fn name(text: &str) -> DeviceName {
    text.parse().unwrap()
}

#[test]
fn each_kind_of_interface_leads_to_its_devices() {
    fresh_node(3);
    add_soft_roce();
    add_adapter(&format!("name=dual pci={} netdev=dual0 ports=2", pci(3)));
    add_adapter(&format!("name=hca pci={} ports=2 infiniband", pci(4)));
    ip("link add vlan7 link vf0 type vlan id 7; \
         link add mac0 link vlan7 type macvlan; \
         link add bond1 type bond; \
        link set vf1 master bond1; link set vf2 master bond1");
    let host = Namespace::current();
    let found = |interface| {
        let mappings = resolve::interface(&host, interface).unwrap().into_iter();
        let describe = |m: resolve::Mapping| {
            format!(
                "{}/{} {:?} {}",
                m.device,
                m.port.unwrap(),
                m.evidence,
                m.stacked_on.unwrap_or_default()
            )
        };
        mappings
            .map(|mapping| describe(mapping).trim_end().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(found("vf0"), ["mlx5_0/1 BusDevice"]);
    assert_eq!(found("dual0p2"), ["dual/2 BusDevice"]);
    assert_eq!(found("mac0"), ["mlx5_0/1 BusDevice vf0"]);
    assert_eq!(
        found("bond1"),
        ["mlx5_1/1 BusDevice vf1", "mlx5_2/1 BusDevice vf2"]
    );
    assert_eq!(found("ens2"), ["rxe0/1 Netlink"]);
    assert_eq!(found("ib1"), ["hca/2 BusDevice"]);
    assert!(
        !resolve::has_device(&host, "wire").unwrap() && !resolve::has_device(&host, "lo").unwrap()
    );
    assert!(matches!(
        resolve::interface(&host, "absent"),
        Err(Error::NoInterface(_))
    ));

    // The same tree, read as a support bundle would be.
    let files = Namespace::from_sysfs("/sys").unwrap();

    for (interface, device, evidence) in [
        ("mac0", "mlx5_0", Evidence::BusDevice),
        ("ens2", "rxe0", Evidence::GidTable),
    ] {
        let mapping = resolve::interface(&files, interface).unwrap().remove(0);
        assert_eq!((mapping.device, mapping.evidence), (name(device), evidence));
    }

    ip("link set vf2 nomaster; link del bond1");
}

#[test]
fn the_gid_table_is_read_past_its_holes() {
    fresh_node(1);
    ip("link set vf0 addrgenmode none; \
         link set vf0 up; \
         link add vlan7 link vf0 type vlan id 7; \
         link set vlan7 addrgenmode none; \
         link set vlan7 up; \
        address add 198.51.100.1/24 dev vlan7");
    let host = Namespace::current();
    let table = || host.sysfs().unwrap().gids(&name("mlx5_0"), 1).unwrap();
    eventually("the first address has its GIDs", || table().len() == 4);
    ip("address add 203.0.113.1/24 dev vf0");
    eventually("the second address has its GIDs", || table().len() == 6);
    ip("address del 198.51.100.1/24 dev vlan7");
    eventually("there is a hole", || {
        table().iter().map(|gid| gid.index).eq([0, 1, 4, 5])
    });

    let best = |interface| {
        resolve::roce_v2_gid(&host, &resolve::interface(&host, interface).unwrap()[0]).unwrap()
    };
    assert_eq!(
        best("vf0").map(|gid| (gid.index, gid.gid.to_string())),
        Some((5, "::ffff:203.0.113.1".into()))
    );
    assert_eq!(best("vlan7"), None);
}

#[test]
fn a_pod_is_read_through_its_own_view_and_the_thread_stays() {
    fresh_node(2);
    let pod = Pod::new("a");
    pod.take("vf1", "net1");
    let own = fs::read_link("/proc/thread-self/ns/net").unwrap();
    let location =
        |namespace: &Namespace| resolve::interface(namespace, "net1").unwrap()[0].location;
    assert_eq!(
        location(&Namespace::of(Netns::open(&pod.path).unwrap())),
        Location::Host
    );

    pod.attach(1, json!({}));

    let inside = Namespace::of(Node::default().container(&pod.id[..14]).unwrap());
    let sysfs = inside.sysfs().unwrap();
    let netlink = inside.netlink().unwrap();
    assert_eq!(sysfs.devices().unwrap(), [name("mlx5_1")]);
    assert_eq!(
        sysfs.devices_of_bus(&pci(1).parse().unwrap()).unwrap(),
        [name("mlx5_1")]
    );
    assert_eq!(location(&inside), Location::Here);

    let counters = sysfs.counters(&name("mlx5_1")).unwrap();
    assert_eq!(
        (
            counters.hw_counters["submitted_cmds"],
            counters.ports[0].received_bytes()
        ),
        (1, Some(4000))
    );

    let index = netlink
        .device_named(&name("mlx5_1"))
        .unwrap()
        .unwrap()
        .index;
    assert_eq!(
        netlink.hardware_counters(index, 1).unwrap(),
        counters.ports[0].hw_counters
    );
    assert!(matches!(
        sysfs.counters(&name("mlx5_0")),
        Err(Error::NoDevice(_))
    ));
    assert_eq!(fs::read_link("/proc/thread-self/ns/net").unwrap(), own);
}

#[test]
fn devices_move_and_are_renamed() {
    fresh_node(2);
    let pod = Pod::new("a");
    let host = Namespace::current();
    let home = Netns::current().unwrap();
    let there = Netns::open(&pod.path).unwrap();
    let netlink = host.netlink().unwrap();
    assert_eq!(netlink.mode().unwrap(), NamespaceMode::Exclusive);

    let index = netlink.devices().unwrap()[0].index;
    assert!(matches!(
        netlink.rename(index, &name("mlx5_1")),
        Err(Error::NameTaken(_))
    ));

    netlink.rename(index, &name("rail1")).unwrap();
    move_device(index, &home, &there).unwrap();
    assert_eq!(pod.devices(), ["rail1"]);
    assert_eq!(netlink.device(index).unwrap(), None);

    move_device(index, &there, &home).unwrap();
    assert_clean(&["mlx5_1", "rail1"]);
}

#[test]
fn character_devices_are_the_ones_in_dev() {
    use std::os::unix::fs::MetadataExt;
    fresh_node(2);
    add_soft_roce();
    let host = Namespace::current();

    for (device, expected) in [
        ("mlx5_1", "uverbs1 rdma_cm"),
        ("rxe0", "umad0 uverbs2 rdma_cm"),
    ] {
        let mut found = host.sysfs().unwrap().char_devices(&name(device)).unwrap();
        for node in &found {
            let number = fs::metadata(&node.path).unwrap().rdev();
            assert_eq!(
                nix::sys::stat::makedev(node.major.unwrap().into(), node.minor.unwrap().into()),
                number
            );
        }

        // Only the older kernel gives a RoCE port an issm.
        found.retain(|node| node.kind != CharDeviceKind::Issm);
        let names: Vec<_> = found
            .iter()
            .map(|node| node.path.file_name().unwrap().to_str().unwrap())
            .collect();
        assert_eq!(names.join(" "), expected);
    }
}

#[test]
fn a_container_is_found_by_its_record_or_else_its_control_group() {
    fresh_node(2);
    let pods = Pod::many(3);
    pods[0].attach(0, json!({}));
    pods[1].attach(1, json!({}));
    let node = Node::default();
    assert!(matches!(node.container("c0"), Err(Error::AmbiguousContainer(ids)) if ids.len() == 2));
    assert!(matches!(node.container("d0c"), Err(Error::NoContainer(_))));

    let process = pods[2].occupy();
    let group = format!("/sys/fs/cgroup/docker-d0c{}.scope", "1".repeat(61));
    fs::create_dir(&group).unwrap();
    fs::write(format!("{group}/cgroup.procs"), process.0.id().to_string()).unwrap();
    assert_eq!(
        node.container("d0c").unwrap().inode(),
        Netns::open(&pods[2].path).unwrap().inode()
    );
}

#[test]
fn a_namespaces_inventory_is_that_of_the_handle_and_not_of_its_path() {
    fresh_node(2);
    let old = Pod::new("a");
    old.attach(0, json!({}));
    let handle = Netns::open(&old.path).unwrap();
    old.delete();
    Pod::new("a").attach(1, json!({}));

    let inventory = Node::default().inventory_of(&handle).unwrap();
    let names: Vec<_> = inventory
        .devices
        .iter()
        .map(|device| &device.name)
        .collect();
    assert_eq!(names, [&name("mlx5_0")]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_read_that_outlasts_the_time_out_is_repeated_after_a_move() {
    fresh_node(1);
    let pod = Pod::new("a");
    let node = Node::default();
    let on_host = node.inventory().unwrap().devices.remove(0);

    let read = node.read_device(&on_host, |device| {
        if device.holders.is_empty() {
            pod.attach(0, json!({}));
            std::thread::sleep(std::time::Duration::from_secs(5));
        }
        device.holders.len()
    });
    let (_, holders) = read.unwrap().unwrap();
    assert_eq!(holders, 1);
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_device_that_is_in_mid_move_at_the_second_read_is_not_taken_for_removed() {
    fresh_node(1);
    let (pod, node) = (Pod::new("a"), Node::default());
    let before = node.inventory().unwrap().devices.remove(0);

    let hold = Hold::new(0, Hang::Late);
    let line = format!("rdma dev set mlx5_0 netns {}", pod.name);
    let mover = start_with_input(&mut command(&line), "");
    hold.await_move();

    let read = node.read_device(&before, |_| ());
    drop(hold);
    finish(mover).ok();
    assert!(read.unwrap().is_some());
}

//! NVIDIA's driver shows a RoCE GID only in the namespace of its interface. Our readers must give the
//! same answers there as on Linux's own, so these tests are the same in both of the lab's flavours.

use crate::fixture::*;
use crate::nri::runtime::Runtime;

/// How a pod comes by an interface on a device.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Route {
    Vf,
    Stacked(&'static str),
}

const ROUTES: [Route; 3] = [
    Route::Vf,
    Route::Stacked("macvlan"),
    Route::Stacked("ipvlan"),
];

/// Gives the pod device `number`, in either mode, behind an interface with the address 10.`number`.0.5.
/// That is the port's only address, so its RoCE v2 GID has the index 3.
fn add_rail(pod: &Pod, route: Route, number: usize, interface: &str) {
    let (vf, address) = (format!("vf{number}"), format!("10.{number}.0.5"));
    match route {
        Route::Vf => pod.take_bare(&vf, interface),
        Route::Stacked(kind) => ip(&format!(
            "link set {vf} addrgenmode none; link set {vf} up; \
             link add link {vf} name {interface} netns {} type {kind}",
            pod.name
        )),
    }
    pod.address(interface, &address);

    let call = pod.call(json!({"moveParentDevice": true, "onSharedMode": "pass"}));
    call.env("CNI_IFNAME", interface).add().quietly();
    pod.await_gid(&format!("mlx5_{number}"), &address);
}

/// A pod with `mlx5_2` behind `net1`, and `mlx5_0` behind `net2`.
fn pod_with_two_rails(route: Route) -> Pod {
    fresh_node(3);
    let pod = Pod::new("a");
    add_rail(&pod, route, 2, "net1");
    add_rail(&pod, route, 0, "net2");
    pod
}

fn assert_everybody_finds_the_pods_rails() {
    for route in ROUTES {
        let pod = pod_with_two_rails(route);
        let from_host = |command| rdmactl(&format!("{command} --netns {}", pod.path));
        let inside = |command| pod.as_user(&format!("rdmactl --json {command}"));

        let by_nri = json!(Runtime::start("").create_in(&pod).unwrap().env);
        for variables in [by_nri, from_host("env"), inside("env").ok().json()] {
            assert_eq!(variables["RDMA_DEVICES"], "mlx5_2:1,mlx5_0:1", "{route:?}");
            assert_eq!(variables["RDMA_GID_INDEX"], "3", "{route:?}");
        }

        for answer in [from_host("resolve"), inside("resolve").ok().json()] {
            let matches = &answer["matches"];
            assert_eq!(column(matches, "device"), ["mlx5_2", "mlx5_0"], "{route:?}");
            assert_eq!(column(matches, "gid_index"), [3, 3], "{route:?}");
            assert_eq!(matches[0]["gid"], "::ffff:10.2.0.5");
            assert_eq!(matches[0]["stacked_on"].is_null(), route == Route::Vf);
        }

        assert_eq!(
            finding(&inside("doctor").json(), "gid")["message"],
            "mlx5_2/1 has GID index 3, mlx5_0/1 has GID index 3"
        );
    }
}

fn assert_reports_have_the_whole_port() {
    for (route, interface, host_interface) in [
        (Route::Vf, "net1", Value::Null),
        (Route::Stacked("macvlan"), "vf2", json!("vf2")),
    ] {
        let pod = pod_with_two_rails(route);
        let owners = [interface, interface, "net1", "net1"];

        let shown = rdmactl("show mlx5_2")["ports"][0].take();
        assert_eq!(column(&shown["gids"], "index"), [0, 1, 2, 3], "{route:?}");
        assert_eq!(column(&shown["gids"], "interface"), owners);
        assert_eq!(shown["interface_mtu"], 1500);

        let listed = rdmactl("list mlx5_2")["devices"][0]["ports"][0].take();
        assert_eq!(listed["interface"], interface);
        assert_eq!(listed["host_interface"], host_interface);
        assert!(listed["guid"].is_string(), "{listed}");

        let by_bus = rdmactl(&format!("resolve {} --netns {}", pci(2), pod.path));
        assert_eq!(by_bus["matches"][0]["interface"], interface);

        let metrics = rdmactl("metrics");
        let mtus = samples(&metrics, "rdma_port_interface_mtu_bytes");
        assert_eq!(column(&json!(mtus), "value"), [1500; 3], "{route:?}");

        let tree = sh(&format!(
            "cd {SCRATCH}; rdmactl bundle --keep-names --output - | tar -xz
            dirname $(find $PWD -path '*/class/infiniband/mlx5_2')"
        ));
        let bundled = rdmactl(&format!("--sysfs {tree}/../.. show mlx5_2"));
        assert_eq!(bundled["ports"][0]["gids"], shown["gids"]);

        match route {
            Route::Vf => pod.inside(|| ip("link set net1 mtu 1400")),
            Route::Stacked(_) => ip("link set vf2 mtu 1400"),
        }
        let doctor = attempt("rdmactl doctor --json --allow-shared").json();
        assert_has(
            &finding(&doctor, "mtu").to_string(),
            &["in team/a", "mlx5_2/1 has 1400"],
        );
        assert_eq!(finding(&doctor, "interfaces")["status"], "ok");
    }
}

#[test]
#[ignore = "slow on 5.10"]
fn the_host_the_nri_plugin_and_the_pod_all_find_its_rails() {
    assert_everybody_finds_the_pods_rails();
}

#[test]
#[ignore = "slow on 5.10"]
fn reports_have_the_whole_port() {
    assert_reports_have_the_whole_port();
}

#[test]
#[ignore = "slow on 5.10"]
fn of_two_active_ports_only_the_interfaces_own_is_a_rail() {
    fresh_node(0);
    add_adapter("name=dual netdev=dual0 ports=2");
    ip("link set dual0 up");
    let pod = Pod::new("a");
    pod.take_bare("dual0p2", "net1");
    pod.address("net1", "10.1.0.5");
    pod.call(json!({})).add().ok();
    eventually("the pod sees its GID", || {
        pod.as_user("rdmactl resolve").stdout.contains("10.1.0.5")
    });

    let by_nri = json!(Runtime::start("").create_in(&pod).unwrap().env);
    for variables in [by_nri, rdmactl(&format!("env --netns {}", pod.path))] {
        assert_eq!(variables["RDMA_DEVICES"], "dual:2");
        assert_eq!(variables["RDMA_GID_INDEX"], "3");
    }
    let ports = rdmactl("list")["devices"][0]["ports"].take();
    assert_eq!(column(&ports, "interface"), ["dual0", "net1"]);
}

#[test]
#[ignore = "slow on 5.10"]
fn inside_a_pod_a_macvlan_on_a_bond_leads_to_each_member_whatever_its_slots() {
    fresh_node(2);
    let _bond = Afterwards("ip link del bond0");
    ip(
        "link add bond0 type bond mode balance-xor; link set vf0 master bond0; \
        link set vf1 master bond0; link set bond0 up",
    );
    // These take slots of one member alone.
    ip("link add link vf1 name other up type vlan id 7; \
        address add 10.7.0.1/24 dev other; address add 10.8.0.1/24 dev other");
    eventually("they have their GIDs", || {
        run("rdmactl show mlx5_1").contains("10.8.0.1")
    });

    let pod = Pod::new("a");
    pod.stack_on("bond0", "macvlan");
    pod.address("net1", "10.1.0.5");
    run(&format!(
        "rdmactl attach mlx5_0 mlx5_1 --netns {}",
        pod.path
    ));
    pod.await_gid("mlx5_1", "10.1.0.5");

    let inside = pod.as_user("rdmactl --json resolve net1").ok().json();
    assert_eq!(column(&inside["matches"], "device"), ["mlx5_0", "mlx5_1"]);
}

#[test]
#[ignore = "slow on 5.10"]
fn the_library_reads_a_pods_gids_from_the_host() {
    let pod = pod_with_two_rails(Route::Vf);
    let namespace = rdma_cni::Namespace::of(rdma_cni::Netns::open(&pod.path).unwrap());
    let (sysfs, device) = (namespace.sysfs().unwrap(), "mlx5_2".parse().unwrap());

    assert_eq!(sysfs.gids(&device, 1).unwrap().len(), 4);
    assert_eq!(sysfs.port(&device, 1).unwrap().interface.unwrap(), "net1");
}

mod shared_mode {
    use super::*;

    #[test]
    #[ignore = "slow on 5.10"]
    fn the_host_the_nri_plugin_and_the_pod_all_find_its_rails() {
        assert_everybody_finds_the_pods_rails();
    }

    #[test]
    #[ignore = "slow on 5.10"]
    fn reports_have_the_whole_port() {
        assert_reports_have_the_whole_port();
    }

    #[test]
    #[ignore = "slow on 5.10"]
    fn on_the_host_a_bus_id_leads_to_the_gid_of_an_interface_that_a_pod_has() {
        let _pod = pod_with_two_rails(Route::Vf);

        let found = rdmactl(&format!("resolve {}", pci(2)))["matches"][0].take();
        assert_eq!([&found["interface"], &found["location"]], ["net1", "here"]);
        assert_eq!(found["gid_index"], 3);
    }
}

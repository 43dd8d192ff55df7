//! What the scheduler is told.

use std::thread::sleep;
use std::time::Duration;

use super::driver::*;
use super::{Proto, grpc};
use crate::fixture::*;
use crate::nri::runtime::Runtime;

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn it_registers_and_publishes_the_selected_devices_and_then_writes_nothing() {
    fresh_node(1);
    add_vf(1);
    add_adapter(&format!("name=pf netdev=pf pci={}", pci(15)));
    ip("link set pf up");
    add_soft_roce();
    add_device(14);
    let mut driver = Driver::start("--devices 00:10.1,0000:00:11.*");

    driver.await_offer(&[slot(1), slot(14)]);

    let expected = json!({
        "resource.kubernetes.io/pciBusID": pci(1),
        "resource.kubernetes.io/pcieRoot": "pci0000:00",
        "k8s.cni.cncf.io/deviceID": pci(1),
        "k8s.cni.cncf.io/resourceName": "rdma-cni.local/device",
        "busID": pci(1),
        "physicalFunction": pci(15),
        "name": "mlx5_1",
        "driver": "",
        "linkLayer": "Ethernet",
        "rateGbps": 100,
        "share": 0,
        "healthy": true,
    });
    assert_eq!(driver.attributes(&slot(1)), expected);
    let slice = driver.api.state().slices.values().next().unwrap().clone();
    assert_eq!(
        [
            &slice["spec"]["nodeName"],
            &slice["metadata"]["ownerReferences"][0]["uid"]
        ],
        ["lab", "node-uid"]
    );

    let socket = format!("{KUBELET}/plugins_registry/rdma-cni.local@reg.sock");
    let call = |method: &str, request| {
        grpc::call(
            &socket,
            &format!("pluginregistration.Registration/{method}"),
            &request,
        )
        .unwrap()
    };
    let info = call("GetInfo", Proto::new());
    assert_eq!(
        [1, 2, 3].map(|field| info.get_text(field)),
        ["DRAPlugin", "rdma-cni.local", SOCKET]
    );
    assert_eq!(info.all(4)[0].0, b"v1.DRAPlugin");
    assert_has(&driver.probe("ready").stderr, &["not registered"]);
    call("NotifyRegistrationStatus", Proto::new().number(1, 1));
    driver.probe("ready").ok();

    driver.kill_and_restart();
    sleep(Duration::from_millis(2500));
    assert_eq!(driver.api.state().writes, 1);
    driver.process.stop();
    assert_eq!(entries(&format!("{KUBELET}/plugins_registry")), NOTHING);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn it_offers_no_device_that_add_would_refuse_or_that_is_sick() {
    fresh_node(2);
    for (number, faults) in [
        (2, "netdev=dark no_carrier"),
        (3, "netdev=vf3 zero_guid"),
        (4, "netdev=vf4 immovable"),
        (5, "netdev=vf5 no_verbs"),
        (6, "netdev=vf6"),
        (6, "netdev=twin6"),
        (8, "infiniband vpd=SMDL=SW_MNG"),
    ] {
        add_adapter(&format!("pci={} {faults}", pci(number)));
    }
    ip("link set dark up");
    let without_a_claim = Pod::new("a").attach(1, json!({}));

    let driver = Driver::start("--devices *");
    driver.await_offer(&[slot(0)]);

    without_a_claim.del().ok();
    driver.await_offer(&[slot(0), slot(1)]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_claimed_device_stays_through_a_rebind_a_wipe_and_a_lost_api_server() {
    fresh_node(2);
    let _runtime = Runtime::start("");
    let mut driver = Driver::start("--devices *");
    let both = [slot(0), slot(1)];
    driver.await_offer(&both);
    let pod = Pod::new("a");
    driver.give(&pod, &both[..1]);

    remove_device(0);
    remove_device(1);
    driver.await_offer(&both[..1]);
    assert_eq!(driver.attributes(&slot(0))["healthy"], false);
    assert_eq!(
        driver.attributes(&slot(0))["k8s.cni.cncf.io/deviceID"],
        pci(0)
    );
    add_device(0);
    add_device(1);
    driver.await_offer(&both);

    // kubelet deletes the slices when it starts.
    pod.claims().add().ok();
    driver.api.state().slices.clear();
    driver.await_offer(&both);
    assert_eq!(driver.attributes(&slot(0))["name"], "mlx5_0");

    driver.api.state().is_down = true;
    driver.api.state().slices.clear();
    driver.kill_and_restart();
    assert_eq!(driver.prepare("a").unwrap(), both[..1]);
    pod.claims().del().ok();
    driver.unprepare("a");
    driver.unprepare("a");
    assert_eq!(rdmactl("list")["devices"][0]["holders"], json!([]));

    driver.api.state().is_down = false;
    driver.await_offer(&both);
    assert_clean(&["mlx5_0", "mlx5_1"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn it_offers_no_adapter_that_carries_the_default_route_however_that_is_stacked() {
    fresh_node(5);
    ip(
        "link add bond0 up type bond; link set vf0 master bond0; link set vf1 master bond0; \
        link add vlan7 link bond0 up type vlan id 7; link add bridge up type bridge; link set vlan7 master bridge; \
        address add 203.0.113.1/24 dev bridge; route add default via 203.0.113.9; \
        link add tunnel up type vxlan id 7 dstport 4789 dev vf2; link set vf2 up; \
        route add default via fe80::1 dev tunnel; link set vf4 up; route add default dev vf4 metric 5000; \
        link set vf3 up; route add default dev vf3 table 100",
    );

    let driver = Driver::start("--devices *");

    driver.await_offer(&[slot(3), slot(4)]);
    sleep(Duration::from_millis(2500));
    assert_eq!(
        driver
            .log()
            .matches("carries the node's default route")
            .count(),
        3
    );
}

#[test]
#[ignore = "not on 5.10: the kernel has no auxiliary bus; slow on 6.1 newest"]
fn it_offers_no_pf_that_has_scalable_functions() {
    fresh_node(0);
    add_device(15);
    add_device(16);
    ip("link set vf15 up");

    Driver::start("--devices *").await_offer(&["aux-standin-sf-16".to_owned()]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn vfs_take_turns_by_adapter_and_the_log_has_only_what_is_news() {
    fresh_node(0);
    for (number, pf) in [(1, 14), (2, 14), (3, 15), (4, 15)] {
        add_adapter(&format!("infiniband pci={} pf={}", pci(number), pci(pf)));
    }
    let _runtime = Runtime::start("");
    let driver = Driver::start("--devices 00:10.*,0000:3b:00.*");
    driver.await_offer(&[1, 2, 3, 4].map(slot));

    let slice = driver.api.state().slices.values().next().unwrap().clone();
    assert_eq!(
        column(&slice["spec"]["devices"], "name"),
        [1, 3, 2, 4].map(slot)
    );
    assert_eq!(driver.attributes(&slot(4))["share"], 1);

    let pod = Pod::new("a");
    driver.give(&pod, &[slot(1)]);
    pod.claims().add().ok();
    sleep(Duration::from_millis(2500));
    assert_has(&driver.log(), &["0000:3b:00.*, which fits no device"]);
    assert!(
        !driver.log().contains("takes no new claim"),
        "{}",
        driver.log()
    );
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn kubelet_is_told_when_a_claimed_devices_link_dies() {
    fresh_node(1);
    let (_runtime, driver) = (Runtime::start(""), Driver::start("--devices *"));
    let pod = Pod::new("a");
    driver.give(&pod, &[slot(0)]);
    pod.attach(0, json!({}));

    sh(&format!(
        "head -c 5 /dev/zero >{SCRATCH}/empty; touch {SCRATCH}/stream"
    ));
    let _kubelet = Background::start(&format!(
        "curl -N --http2-prior-knowledge --unix-socket {SOCKET} -H content-type:application/grpc \
         --data-binary @{SCRATCH}/empty -o {SCRATCH}/stream http://localhost/v1alpha1.DRAResourceHealth/NodeWatchResources"
    ));
    let last_health = || {
        let mut stream = std::fs::read(format!("{SCRATCH}/stream")).unwrap();
        let mut report = Proto::new();
        while let Some([_, length @ ..]) = stream.first_chunk::<5>().copied() {
            report = Proto(
                stream
                    .drain(..5 + u32::from_be_bytes(length) as usize)
                    .skip(5)
                    .collect(),
            );
        }
        let device = report.get(1);
        (device.get(1).get_text(2), device.get_number(2))
    };

    eventually("it is healthy", || last_health() == (slot(0), 1));
    pod.inside(|| ip("link set net1 down"));
    eventually("it is unhealthy", || last_health() == (slot(0), 2));
}

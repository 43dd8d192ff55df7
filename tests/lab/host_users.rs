//! A move takes the device from all its users on the host. ADD refuses, or says who they are.

use crate::fixture::*;

const TARGET: &str = "/sys/kernel/config/nvmet";

/// Connects an NVMe controller over `rxe0`, to a target on the same node.
fn connect_nvme() -> Afterwards {
    let disconnect = Afterwards(
        "for controller in /sys/class/nvme/*/delete_controller; do
            [ ! -e $controller ] || echo 1 >$controller
        done
        cd /sys/kernel/config/nvmet
        rm ports/1/subsystems/disk
        rmdir ports/1 subsystems/disk
        cd /
        rmmod nvme_rdma nvmet_rdma",
    );
    sh(&format!(
        "modprobe -a nvmet-rdma nvme-rdma
        cd {TARGET}
        mkdir subsystems/disk ports/1
        echo 1 >subsystems/disk/attr_allow_any_host
        cd ports/1
        echo rdma >addr_trtype
        echo ipv4 >addr_adrfam
        echo 192.0.2.1 >addr_traddr
        echo 4420 >addr_trsvcid
        ln -s {TARGET}/subsystems/disk subsystems
        echo nqn=disk,transport=rdma,traddr=192.0.2.1,trsvcid=4420,nr_io_queues=1,queue_size=16,\
keep_alive_tmo=120 >/dev/nvme-fabrics"
    ));
    disconnect
}

#[test]
fn the_hosts_storage_is_cut_off_only_when_told_to() {
    fresh_node(0);
    add_soft_roce();
    let _disconnect = connect_nvme();
    let pod = Pod::new("a");
    let call = pod.call(json!({"rdmaDevice": "rxe0", "rdmaDeviceName": "rail"}));

    call.add().fails(
        113,
        &["rxe0", "nvme_rdma", "nvmet_rdma", "moveParentDevice"],
    );
    assert_clean(&["rxe0"]);
    assert_eq!(read("/sys/class/nvme/nvme0/state"), "live");

    call.with(json!({"moveParentDevice": true}))
        .add()
        .warns(&["nvme_rdma"]);
    assert_eq!(pod.devices(), ["rail"]);
}

#[test]
fn storage_that_connects_while_add_waits_for_its_turn_is_not_cut_off() {
    fresh_node(0);
    add_soft_roce();
    let pod = Pod::new("a");
    let turn = take_lock(TURN);
    let add = pod.call(json!({"rdmaDevice": "rxe0"})).start("ADD");
    eventually("ADD queues", || read("/proc/locks").contains("->"));

    // It is stopped, since it would pass a turn that is held for ten seconds.
    run(&format!("kill -STOP {}", add.id()));
    let _disconnect = connect_nvme();
    drop(turn);
    run(&format!("kill -CONT {}", add.id()));
    finish(add).fails(113, &["nvme_rdma"]);
    assert_clean(&["rxe0"]);
}

#[test]
fn idle_queue_pairs_are_no_reason() {
    fresh_node(0);
    add_soft_roce();
    add_adapter("name=ipoib infiniband");
    add_adapter(&format!("name=own driver_qp pci={}", pci(1)));
    add_adapter(&format!("name=mana driver_qp no_query_qp pci={}", pci(2)));
    add_adapter(&format!(
        "name=mana_ib infiniband no_query_qp pci={}",
        pci(3)
    ));
    ip("link set ib0 up");
    assert_has(&run("rdma resource show qp link ipoib/1"), &["UD"]);

    let pod = Pod::new("a");
    for device in ["rxe0", "ipoib", "own", "mana", "mana_ib"] {
        let call = pod.call(json!({"rdmaDevice": device}));
        let log = call.add().ok().stderr;
        assert!(!log.contains("connections"), "{log}");
        assert_eq!(pod.devices(), [device]);
        call.del().quietly();
    }
}

#[test]
fn a_host_process_that_loses_the_device_is_named() {
    fresh_node(0);
    add_soft_roce();
    let rping = Background::start("rping -s -a 192.0.2.1 -p 7174");
    eventually("rping listens", || {
        run("rdma resource show cm_id").contains("LISTEN")
    });

    Pod::new("a")
        .call(json!({"rdmaDevice": "rxe0"}))
        .add()
        .warns(&["rxe0", &format!("rping (PID {})", rping.0.id())]);
}

#[test]
fn a_host_process_that_only_has_the_device_open_is_named() {
    fresh_node(0);
    add_soft_roce();
    let watcher = Background::start("ibv_asyncwatch -d rxe0");
    eventually("the device is open", || {
        run("rdma resource show rxe0").contains("ctx 1")
    });

    Pod::new("a")
        .call(json!({"rdmaDevice": "rxe0"}))
        .add()
        .warns(&[&format!("ibv_asyncwatch (PID {})", watcher.0.id())]);
}

#[test]
fn the_devices_other_ports_that_are_up_on_the_host_are_named() {
    for (options, up, down) in [
        ("netdev=vf0", "vf0p2", "vf0p3"),
        ("infiniband", "ib1", "ib2"),
    ] {
        fresh_node(0);
        add_adapter(&format!("ports=3 {options}"));
        ip(&format!("link set {up} up"));

        let added = Pod::new("a").wants(0).add();
        assert!(!added.stderr.contains(down), "{added:?}");
        added.warns(&["mlx5_0", up]);
    }
}

#[test]
fn a_representor_takes_its_pfs_device_only_when_told_to() {
    for keys in [json!({}), json!({"runtimeConfig": {"deviceID": pci(0)}})] {
        fresh_node(0);
        add_adapter("netdev=pf ports=4 switchdev");
        let pod = Pod::new("a");
        pod.take("pfp2", "net1");
        let call = pod.call(keys);

        call.add()
            .fails(105, &["net1", "mlx5_0", "moveParentDevice"]);
        assert_clean(&["mlx5_0"]);

        call.with(json!({"moveParentDevice": true})).add().quietly();
        assert_eq!(pod.devices(), ["mlx5_0"]);
    }
}

#[test]
fn a_representor_resolves_as_stacked_on_its_pfs_uplink() {
    fresh_node(0);
    add_adapter("netdev=pf ports=4 switchdev");

    for source in ["", "--sysfs /sys"] {
        let stacked_on = |interface| {
            rdmactl(&format!("resolve {interface} {source}"))["matches"][0]["stacked_on"].take()
        };
        assert_eq!(stacked_on("pfp3"), "pf");
        assert_eq!(stacked_on("pf"), Value::Null);
    }
}

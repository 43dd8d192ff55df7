//! A move takes the device from all its users on the host. ADD refuses, or says who they are.

use crate::fixture::*;

/// Makes the kernel's NVMe target listen on an address.
fn serve_nvme(address: &str) -> Afterwards {
    let stop = Afterwards(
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
        cd /sys/kernel/config/nvmet
        mkdir subsystems/disk ports/1
        echo 1 >subsystems/disk/attr_allow_any_host
        cd ports/1
        echo rdma >addr_trtype
        echo ipv4 >addr_adrfam
        echo {address} >addr_traddr
        echo 4420 >addr_trsvcid
        ln -s /sys/kernel/config/nvmet/subsystems/disk subsystems"
    ));
    stop
}

/// Connects an NVMe controller over `rxe0`, to a target on the same node.
fn connect_nvme() -> Afterwards {
    let disconnect = serve_nvme("192.0.2.1");
    sh(
        "echo nqn=disk,transport=rdma,traddr=192.0.2.1,trsvcid=4420,nr_io_queues=1,queue_size=16,\
keep_alive_tmo=120 >/dev/nvme-fabrics",
    );
    disconnect
}

/// Mounts a directory of this node's over `rxe0`, and ends the connection as five idle minutes
/// would. The writes to the kernel's caches are those that mountd would make.
fn mount_idle_nfs() -> Afterwards {
    // Other tests unload rdma_cm, which rpcrdma needs. A transport lets go of that from a queue.
    let unmount = Afterwards(
        "umount -f /mnt/nfs; umount /proc/fs/nfsd /srv
        timeout 30 sh -c 'until rmmod rpcrdma; do sleep 0.2; done'",
    );
    sh(r#"modprobe -a nfsd rpcrdma nfsv4
        mkdir -p /srv /mnt/nfs
        mount -t tmpfs tmpfs /srv
        mount -t nfsd nfsd /proc/fs/nfsd
        cd /proc/net/rpc
        echo 'nfsd 192.0.2.1 4000000000 any' >auth.unix.ip/channel
        echo 'any /srv 4000000000 9218 65534 65534 0' >nfsd.export/channel
        printf '%s\n' 'any 1 \x00000000 4000000000 /srv' >nfsd.fh/channel
        cd /proc/fs/nfsd
        echo '-3 +4' >versions
        echo 'rdma 20049' >portlist
        echo 1 >threads
        mount -i -t nfs4 -o vers=4.1,soft,timeo=10,retrans=1,proto=rdma,port=20049,addr=192.0.2.1 192.0.2.1:/ /mnt/nfs
        echo 0 >threads"#);
    eventually("the connection has ended", || {
        !run("rdma resource show qp").contains("type RC")
    });
    unmount
}

/// Loads the stand-in for Lustre's network driver. Unloading it ends a move that it holds.
fn start_lustre(address: &str) -> Afterwards {
    sh(&format!(
        "insmod $(dirname $(grep -l $(uname -r) /lab/*/version))/standin/ko2iblnd.ko address={address}"
    ));
    Afterwards("rmmod ko2iblnd")
}

/// `mlx5_0`, whose interface `ens1f0` has the address 192.0.2.1 on the host.
fn add_storage_adapter(options: &str) {
    add_adapter(&format!("netdev=ens1f0 {options}"));
    ip("address add 192.0.2.1/24 dev ens1f0; link set ens1f0 up");
    eventually("the address has its GID", || {
        rdmactl("show mlx5_0").to_string().contains("192.0.2.1")
    });
}

#[test]
fn the_hosts_storage_is_cut_off_only_when_told_to() {
    fresh_node(0);
    add_soft_roce();
    let _disconnect = connect_nvme();
    let pod = Pod::new("a");

    let refused = cnitool("add", "macvlan", &pod);
    assert_has(&refused.stderr, &["rxe0", "nvme_rdma", "nvmet_rdma"]);
    let call = pod.call(json!({"moveParentDevice": true, "rdmaDeviceName": "rail"}));
    call.add().fails(113, &["nvme_rdma", "evictHostUsers"]);
    assert_clean(&["rxe0"]);
    assert_eq!(read("/sys/class/nvme/nvme0/state"), "live");

    let evicting = call.with(json!({"evictHostUsers": true}));
    let unstacked = evicting.with(json!({"moveParentDevice": false}));
    unstacked.add().fails(105, &["moveParentDevice"]);
    evicting.add().warns(&["nvme_rdma"]);
    assert_eq!(pod.devices(), ["rail"]);
}

#[test]
#[ignore = "not on 5.10: sysfs shows NFS transports from Linux 5.14; slow on 6.1 newest"]
fn an_idle_nfs_mount_keeps_its_own_device_only() {
    fresh_node(1);
    add_soft_roce();
    let _unmount = mount_idle_nfs();
    let pod = Pod::new("a");

    let call = pod.call(json!({"rdmaDevice": "rxe0"}));
    call.add().fails(113, &["an NFS mount from 192.0.2.1"]);
    assert_clean(&["mlx5_0", "rxe0"]);
    pod.wants(0).add().quietly();
}

#[test]
fn a_modules_listener_counts_only_if_it_is_bound_to_the_device() {
    fresh_node(0);
    add_storage_adapter("");
    let call = Pod::new("a").wants(0);

    let bound = serve_nvme("192.0.2.1");
    call.add().fails(113, &["nvmet_rdma", "evictHostUsers"]);
    assert_has(&run("rdma resource show cm_id"), &["192.0.2.1:4420"]);
    drop(bound);

    let _on_every_address = (serve_nvme("0.0.0.0"), start_lustre("0.0.0.0"));
    call.add().quietly();
    call.del().quietly();
}

#[test]
fn nothing_overrides_a_module_that_would_hold_the_move_for_ever() {
    fresh_node(0);
    add_storage_adapter("");
    let _lustre = start_lustre("192.0.2.1");
    let pod = Pod::new("a");

    let mut add = pod
        .wants(0)
        .with(json!({"evictHostUsers": true}))
        .start("ADD");
    eventually("ADD ends", || add.try_wait().unwrap().is_some());
    finish(add).fails(113, &["ko2iblnd", "for ever"]);

    let forced = attempt(&format!(
        "rdmactl attach mlx5_0 --force --netns {}",
        pod.path
    ));
    assert_has(&forced.stderr, &["ko2iblnd", "for ever"]);
    assert_clean(&["mlx5_0"]);
}

#[test]
fn the_whole_adapter_guides_chain_refuses_before_anything_is_lost() {
    fresh_node(0);
    let _unbind = bind_a_driver();
    add_storage_adapter("");

    let guide = read("docs/guides/whole-adapter.md");
    let example = guide.split("```json").nth(1).unwrap();
    let pod = Pod::new("a");
    let cnitool = |verb| cnitool_on(verb, example.split("```").next().unwrap(), &pod);

    let storage = serve_nvme("192.0.2.1");
    assert_has(&cnitool("add").stderr, &["nvmet_rdma"]);
    cnitool("del");
    assert_has(&run("ip address show ens1f0"), &["192.0.2.1/24", "UP"]);
    assert_has(&run("rdma resource show cm_id"), &["192.0.2.1:4420"]);
    drop(storage);

    cnitool("add").ok();
    assert_has(&pod.inside(|| run("rdma link")), &["mlx5_0", "netdev net1"]);
    pod.await_gid("mlx5_0", "198.51.100.2");
    cnitool("del").ok();
    assert_clean(&["mlx5_0"]);
    run("ip link show ens1f0");
}

#[test]
fn a_queue_pair_that_cannot_be_queried_leaves_the_connection_managers_word() {
    fresh_node(0);
    add_storage_adapter("rss_qp");
    let call = Pod::new("a").wants(0);

    let storage = serve_nvme("192.0.2.1");
    call.add().fails(113, &["nvmet_rdma"]);
    drop(storage);
    call.add().warns(&["mlx5_0", "cannot list its queue pairs"]);
}

#[test]
fn a_host_process_that_has_a_connection_keeps_the_device() {
    fresh_node(0);
    add_soft_roce();
    let program = "ibv_rc_pingpong -d rxe0 -g 1 -e -n 100000000";
    let server = Background::start(program);
    eventually("the server listens", || run("ss -ltn").contains(":18515"));
    let _client = Background::start(&format!("{program} 127.0.0.1"));
    eventually("both are connected", || {
        run("rdma resource show qp type RC state RTS")
            .lines()
            .count()
            == 2
    });
    run(&format!("kill -STOP {}", server.0.id()));

    let process = format!("ibv_rc_pingpong (PID {})", server.0.id());
    Pod::new("a")
        .call(json!({"rdmaDevice": "rxe0"}))
        .add()
        .fails(113, &[&process, "evictHostUsers"]);
    assert_clean(&["rxe0"]);
}

#[test]
fn storage_that_connects_while_add_waits_for_its_turn_is_not_cut_off() {
    fresh_node(0);
    add_soft_roce();
    let pod = Pod::new("a");
    let turn = take_lock(TURN);
    let add = pod.call(json!({"rdmaDevice": "rxe0"})).start("ADD");
    eventually("ADD queues", || read("/proc/locks").contains("->"));

    // It is stopped, since it would pass a turn that is held for long.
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
        assert!(!log.contains("cut off"), "{log}");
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
#[ignore = "not on 5.10: the kernel cannot list contexts"]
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
    fresh_node(0);
    add_adapter("ports=3 netdev=vf0");
    ip("link set vf0p2 up");

    let added = Pod::new("a").wants(0).add();
    assert!(!added.stderr.contains("vf0p3"), "{added:?}");
    added.warns(&["mlx5_0", "vf0p2"]);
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

//! A device that manages a fabric stays on the host. No resource list shows that it is in use.

use crate::fixture::*;

fn what_each_manages() -> Vec<Value> {
    column(&rdmactl("list")["devices"], "manages")
}

fn start_opensm() -> Background {
    let opensm = Background::start(&format!(
        "env OSM_CACHE_DIR={SCRATCH} OSM_TMP_DIR={SCRATCH} opensm --log_file {SCRATCH}/log"
    ));
    eventually("opensm has the port", || {
        run("rdma -d link").contains(" SM ") || run("rdma -d link").contains("<SM")
    });
    opensm
}

#[test]
fn a_port_that_runs_a_subnet_manager_moves_only_when_told_to() {
    fresh_node(0);
    add_adapter("infiniband managed");
    let pod = Pod::new("a");
    assert_eq!(what_each_manages(), [Value::Null]);

    let _opensm = start_opensm();

    pod.wants(0)
        .add()
        .fails(113, &["mlx5_0", "subnet manager", "evictHostUsers"]);
    assert_clean(&["mlx5_0"]);
    assert_eq!(what_each_manages(), ["subnet"]);
    assert_has(&run("rdmactl list"), &["(host) (subnet manager)"]);

    let call = pod.wants(0).with(json!({"evictHostUsers": true}));
    call.add().warns(&["subnet manager"]);
    assert_eq!(pod.devices(), ["mlx5_0"]);
}

/// The card in slot 0x10 manages NVSwitches, and only one of its functions says so.
#[test]
fn every_function_of_an_nvswitch_card_is_left_alone() {
    fresh_node(0);
    add_adapter("infiniband nvswitch");
    add_adapter(&format!(
        "infiniband nvswitch vpd=SMDL=SW_MNG pci={}",
        pci(1)
    ));
    add_adapter(&format!("infiniband vpd=MODL=CX755A pci={}", pci(8)));
    let pod = Pod::new("a");

    for number in [0, 1] {
        pod.wants(number).add().fails(113, &["NVSwitches"]);
    }
    assert_eq!(
        what_each_manages(),
        [json!("nvswitches"), json!("nvswitches"), Value::Null]
    );
    assert_has(&run("rdmactl list"), &["(host) (NVSwitch manager)"]);
    pod.attach(8, json!({}));

    let metrics = rdmactl("metrics");
    assert_eq!(samples(&metrics, "rdma_port_state").len(), 3);
    assert_eq!(samples(&metrics, "rdma_port_receive_bytes_total").len(), 1);
    assert_eq!(column(&rdmactl("stats")["devices"], "name"), ["mlx5_2"]);
    assert!(!run("dmesg").contains("refuses to read a counter"));
}

/// Runs `meanwhile` while an ADD of an InfiniBand device waits for its turn.
fn add_that_queues<T>(meanwhile: impl FnOnce() -> T) -> Ran {
    fresh_node(0);
    add_adapter("infiniband managed");
    let turn = take_lock(TURN);
    let add = Pod::new("a").wants(0).start("ADD");
    eventually("ADD queues", || read("/proc/locks").contains("->"));

    // It is stopped, since it would pass a turn that is held for long.
    run(&format!("kill -STOP {}", add.id()));
    let _kept = meanwhile();
    drop(turn);
    run(&format!("kill -CONT {}", add.id()));
    finish(add)
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn what_the_host_does_while_add_queues_counts() {
    add_that_queues(|| ip("address add 203.0.113.1/24 dev ib0")).fails(113, &["ib0", "mlx5_0"]);
    assert_clean(&["mlx5_0"]);

    let rebind = || {
        remove_device(0);
        add_adapter("infiniband");
    };
    add_that_queues(rebind).fails(103, &["mlx5_0"]);
    assert_clean(&["mlx5_0"]);
}

#[test]
#[ignore = "not on newest: the device waits under a private name, and opensm does not start; slow on 5.10 6.1"]
fn a_subnet_manager_that_starts_while_add_queues_counts() {
    add_that_queues(start_opensm).fails(113, &["subnet manager"]);
    assert_clean(&["mlx5_0"]);
}

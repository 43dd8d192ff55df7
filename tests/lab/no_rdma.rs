//! A node whose RDMA modules are not loaded. These tests have a boot of their own.

use std::path::Path;

use crate::fixture::*;
use crate::nri::runtime::{Adjustment, Runtime};

#[test]
fn is_explained_and_nothing_loads_the_subsystem() {
    fresh_node(0);
    let pod = Pod::new("a");
    let call = pod.wants(0);
    call.add().fails(100, &["no RDMA subsystem", "driver"]);
    call.check().fails(100, &["no RDMA subsystem"]);
    call.with(json!({"onSharedMode": "pass"}))
        .run("STATUS")
        .fails(50, &["no RDMA subsystem"]);

    for verb in ["DEL", "GC"] {
        pod.write_record(include_str!("../data/records/go-1.0.json"));
        call.run(verb).quietly();
        assert_eq!(records(), NOTHING);
    }

    for command in ["list", "doctor", "gc", "res", "stats", "resolve lo"] {
        assert_eq!(
            attempt(&format!("rdmactl {command}")).exit,
            Some(1),
            "{command}"
        );
    }

    assert_has(
        &run("rdmactl metrics"),
        &["rdma_subsystem_loaded 0", "rdma_read_errors 0"],
    );
    assert!(!Path::new("/sys/module/ib_core").exists());
}

#[test]
fn version_does_not_wait_on_a_terminal() {
    assert_has(
        &sh(&format!(
            "CNI_COMMAND=VERSION timeout --foreground 30 {PLUGIN} </dev/tty"
        )),
        &["supportedVersions"],
    );
}

#[test]
fn the_nri_plugin_lets_containers_start_and_loads_nothing() {
    fresh_node(0);
    let pod = Pod::new("a");

    assert_eq!(
        Runtime::start("").create_in(&pod),
        Ok(Adjustment::default())
    );
    assert_eq!(pod.as_user("rdmactl env").exit, Some(1));
    assert!(!std::path::Path::new("/sys/module/ib_core").exists());
}

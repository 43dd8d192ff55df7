//! Keeping the CDI spec current.

use std::fs;
use std::path::Path;

use crate::fixture::*;

const UNIT: &str = "conf/systemd/rdma-cdi.service";

/// Waits until the spec gives each of these devices this first file, and has no other but `all`.
#[track_caller]
fn await_spec(path: &str, expected: &[(&str, &str)]) {
    eventually("the spec is current", || {
        let Ok(text) = fs::read_to_string(path) else {
            return false;
        };
        let spec: Value = serde_json::from_str(&text).unwrap();
        let devices = spec["devices"].as_array().unwrap();

        let fits = |(device, (name, file)): (&Value, &(&str, &str))| {
            device["name"] == *name
                && device["containerEdits"]["deviceNodes"][0]["path"]
                    == format!("/dev/infiniband/{file}")
        };
        devices.len() == expected.len() + 1 && devices.iter().zip(expected).all(fits)
    });
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_watched_spec_follows_rebinds_renames_and_moves() {
    fresh_node(0);
    let spec = format!("{SCRATCH}/rdma.json");
    let _watcher = Background::start(&format!("rdmactl cdi --watch --output {spec}"));

    add_device(0);
    add_device(1);
    await_spec(&spec, &[("mlx5_0", "uverbs0"), ("mlx5_1", "uverbs1")]);

    // The move fills the gap that the unbind leaves.
    remove_device(0);
    await_spec(&spec, &[("mlx5_1", "uverbs1")]);
    let call = Pod::new("a").attach(1, json!({"rdmaDeviceName": "rail"}));
    await_spec(&spec, &[("mlx5_1", "uverbs0")]);
    call.del().ok();

    let neutral = format!("ibdev{}", index_of("mlx5_1"));
    run("rdma dev set mlx5_1 name all");
    await_spec(&spec, &[(&neutral, "uverbs0")]);

    remove_device(1);
    eventually("the spec is gone", || !Path::new(&spec).exists());
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_stranded_device_holds_up_no_other() {
    fresh_node(1);
    let spec = format!("{SCRATCH}/rdma.json");
    let _watcher = Background::start(&format!("rdmactl cdi --watch --output {spec}"));
    let pod = Pod::new("a");
    pod.attach(0, json!({}));
    let descriptor = fs::File::open(&pod.path).unwrap();
    pod.delete();

    add_device(1);
    await_spec(&spec, &[("mlx5_1", "uverbs1")]);
    drop(descriptor);
    await_spec(&spec, &[("mlx5_0", "uverbs0"), ("mlx5_1", "uverbs1")]);
}

/// The guest's first process is not systemd, so a user's instance runs the unit, as root.
#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn systemd_runs_the_unit_and_starts_it_again() {
    fresh_node(1);
    let spec = "/run/cdi/rdma.json";
    let _ = fs::remove_dir_all("/run/cdi");
    assert_eq!(
        attempt(&format!("systemd-analyze verify {UNIT}"))
            .ok()
            .stderr,
        ""
    );

    let _cleanup = Afterwards(
        "echo 1 >/sys/fs/cgroup/manager/cgroup.kill || true
        rm -rf /run/systemd /run/cdi",
    );
    sh(&format!(
        "mkdir -p /sys/fs/cgroup/manager /run/systemd/system {SCRATCH}/systemd/user
        cp {UNIT} {SCRATCH}/systemd/user
        echo $$ >/sys/fs/cgroup/manager/cgroup.procs
        export XDG_RUNTIME_DIR={SCRATCH} XDG_CONFIG_HOME={SCRATCH}
        /usr/lib/systemd/systemd --user --unit rdma-cdi.service >{SCRATCH}/log 2>&1 &"
    ));
    let watcher = || attempt("pgrep -f rdmactl.cdi.*--watch").stdout;
    at_last("systemd starts the watcher", || !watcher().is_empty());
    await_spec(spec, &[("mlx5_0", "uverbs0")]);

    // A process alone leads to this namespace, as to a Docker container's.
    let pod = Pod::new("a");
    let _process = pod.inside(|| Background::start("setpriv --reuid 1000 sleep 600"));
    pod.grab("mlx5_0");
    pod.delete();
    run(&format!("kill {}", watcher()));
    add_device(1);
    await_spec(spec, &[("mlx5_0", "uverbs0"), ("mlx5_1", "uverbs1")]);
}

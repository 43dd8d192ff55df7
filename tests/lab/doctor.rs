//! `rdmactl doctor` finds each fault, and no other.

use std::fs::File;

use crate::fixture::*;

/// Asserts that exactly one check has a remedy, and that its message and remedy hold the words.
#[track_caller]
fn assert_only(check: &str, status: &str, words: &[&str]) {
    let doctor = attempt("rdmactl doctor --json");
    let mut faults = doctor.json()["checks"].as_array().unwrap().clone();
    faults.retain(|finding| !finding["remedy"].is_null());
    let [fault] = faults.as_slice() else {
        panic!("{faults:?}")
    };

    assert_eq!(fault["check"], check);
    assert_eq!(fault["status"], status);
    assert_has(&format!("{} {}", fault["message"], fault["remedy"]), words);
    assert_eq!(doctor.exit, Some(if status == "fail" { 1 } else { 0 }));
}

/// A port is active only while its interface is up.
fn sound_node(count: usize) {
    fresh_node(count);
    for number in 0..count {
        ip(&format!("link set vf{number} up"));
    }
}

#[test]
fn a_sound_node_passes_every_check() {
    sound_node(2);
    Pod::new("a").attach(0, json!({}));

    let report = rdmactl("doctor");
    assert_eq!(column(&report["checks"], "status"), ["ok"; 10], "{report}");
}

#[test]
fn what_is_missing_from_the_node() {
    for (spoil, mend, check, status, remedy) in [
        (
            "mv /etc/modprobe.d/* /run/scratch",
            "mv /run/scratch/*.conf /etc/modprobe.d",
            "mode_after_reboot",
            "warn",
            "netns_mode=0",
        ),
        (
            "rmmod rdma_ucm",
            "modprobe rdma_ucm",
            "rdma_cm",
            "fail",
            "modprobe rdma_ucm",
        ),
        (
            "chmod -x /opt/cni/bin/rdma",
            "chmod +x /opt/cni/bin/rdma",
            "plugin",
            "fail",
            "rdma-cni install",
        ),
    ] {
        sound_node(1);
        let _mend = Afterwards(mend);
        sh(spoil);
        assert_only(check, status, &[remedy]);
    }
}

#[test]
fn what_is_wrong_with_a_device() {
    sound_node(2);
    remove_device(0);
    assert_only("uverbs_numbers", "warn", &["uverbs0"]);

    add_adapter("name=nameless zero_guid netdev=vf0");
    ip("link set vf0 up");
    assert_only("node_guid", "fail", &["nameless", "MAC"]);

    remove_device(0);
    add_adapter("name=dark netdev=vf0");
    assert_only("ports", "warn", &["dark/1 (DOWN)"]);

    Pod::new("a").attach(0, json!({}));
    assert_only("ports", "fail", &["dark/1 (DOWN)"]);
}

#[test]
fn a_dead_pods_device_is_stranded_and_then_its_record_stale() {
    sound_node(1);
    let pod = Pod::new("a");
    pod.attach(0, json!({}));
    let process = pod.occupy();
    let descriptor = File::open(&pod.path).unwrap();
    pod.delete();
    assert_only("stranded", "fail", &["mlx5_0"]);

    drop(process);
    assert_only("stranded", "fail", &["mlx5_0"]);
    assert_has(&run("rdmactl list"), &["team/a (stranded)"]);

    drop(descriptor);
    await_home("mlx5_0");
    assert_only("stale_records", "warn", &[&pod.id, "rdmactl gc"]);
}

#[test]
fn modprobe_d_does_not_reach_a_built_in_ib_core() {
    sound_node(1);
    let _modules = pretend_modules_are_built_in();

    assert_only("mode_after_reboot", "warn", &["ib_core.netns_mode=0"]);
}

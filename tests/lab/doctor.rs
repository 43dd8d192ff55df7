//! `rdmactl doctor` finds each fault, and no other.

use std::fs::File;

use crate::fixture::*;

/// Asserts that exactly one check has a remedy, and that its message and remedy hold the words.
#[track_caller]
fn assert_only(check: &str, status: &str, words: &[&str]) {
    assert_only_in(attempt("rdmactl doctor --json"), check, status, words);
}

#[track_caller]
fn assert_only_in(doctor: Ran, check: &str, status: &str, words: &[&str]) {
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
#[ignore = "slow on 5.10"]
fn a_sound_node_passes_every_check() {
    sound_node(2);
    Pod::new("a").attach(0, json!({}));

    let report = rdmactl("doctor");
    assert_eq!(column(&report["checks"], "status"), ["ok"; 23], "{report}");
    assert_has(
        &finding(&report, "plugin").to_string(),
        &[env!("CARGO_PKG_VERSION")],
    );
}

#[test]
#[ignore = "slow on 5.10"]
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
        (
            "mv /opt/cni/bin/rdma /run/scratch; install /bin/true /opt/cni/bin/rdma",
            "mv /run/scratch/rdma /opt/cni/bin",
            "plugin",
            "fail",
            "does not answer",
        ),
        (
            "mv /opt/cni/bin/rdma /run/scratch; head -c 9999 /run/scratch/rdma >/opt/cni/bin/rdma
             chmod +x /opt/cni/bin/rdma",
            "mv /run/scratch/rdma /opt/cni/bin",
            "plugin",
            "fail",
            "does not run",
        ),
        (
            "sed s/moveParentDevice/moveParent/ conf/macvlan.conflist >/etc/cni/net.d/x.conflist",
            "rm /etc/cni/net.d/x.conflist",
            "networks",
            "fail",
            "did you mean moveParentDevice",
        ),
        (
            "echo options ib_core netns_mode=1 >/etc/modprobe.d/zz.conf",
            "rm /etc/modprobe.d/zz.conf",
            "mode_after_reboot",
            "warn",
            "/etc/modprobe.d/zz.conf sets netns_mode=1",
        ),
        (
            "mv /dev/infiniband/uverbs0 /dev/infiniband/aside",
            "mv /dev/infiniband/aside /dev/infiniband/uverbs0",
            "device_files",
            "fail",
            "/dev/infiniband/uverbs0 is missing on the host",
        ),
    ] {
        sound_node(1);
        let _mend = Afterwards(mend);
        sh(spoil);
        assert_only(check, status, &[remedy]);
    }
}

#[test]
#[ignore = "slow on 5.10"]
fn what_is_wrong_with_a_device() {
    sound_node(2);
    remove_device(0);
    assert_only("uverbs_numbers", "warn", &["uverbs0"]);

    add_adapter("name=nameless zero_guid netdev=vf0");
    ip("link set vf0 up");
    assert_only("node_guid", "fail", &["nameless", "MAC"]);

    remove_device(0);
    add_adapter("name=unset ones_guid infiniband");
    assert_only("node_guid", "fail", &["unset", "node_guid GUID"]);

    remove_device(0);
    add_adapter("name=dark netdev=vf0 no_carrier");
    ip("link set vf0 up");
    assert_only("ports", "warn", &["dark/1 (DOWN)"]);

    Pod::new("a").attach(0, json!({}));
    assert_only("ports", "fail", &["dark/1 (DOWN)"]);
}

#[test]
#[ignore = "slow on 5.10"]
fn a_dead_pods_device_is_stranded_and_then_its_record_stale() {
    sound_node(1);
    let pod = Pod::new("a");
    pod.attach(0, json!({}));
    let process = pod.occupy();
    let descriptor = File::open(&pod.path).unwrap();
    pod.delete();
    let sleeper = format!("PID {} (sleep) runs in it", process.0.id());
    assert_only("stranded", "fail", &["mlx5_0", "team/a", &sleeper]);

    drop(process);
    let ourselves = format!("PID {} (lab", std::process::id());
    assert_only(
        "stranded",
        "fail",
        &["mlx5_0", "team/a", &ourselves, "has it open"],
    );
    let list = attempt("rdmactl list").ok();
    assert_has(&list.stdout, &["team/a (stranded)"]);
    assert_has(&list.stderr, &[&ourselves]);
    assert!(!list.stderr.contains("root"), "{list:?}");

    drop(descriptor);
    await_home("mlx5_0");
    assert_only("stale_records", "warn", &[&pod.id, "rdmactl gc"]);
}

#[test]
#[ignore = "slow on 5.10"]
fn modprobe_d_does_not_reach_a_built_in_ib_core() {
    sound_node(1);
    let _modules = pretend_modules_are_built_in();

    assert_only("mode_after_reboot", "warn", &["ib_core.netns_mode=0"]);
}

#[test]
#[ignore = "slow on 5.10"]
fn a_mount_in_another_mount_namespace_is_found_to_keep_a_dead_pod() {
    sound_node(1);
    let pod = Pod::new("a");
    pod.attach(0, json!({}));
    let script = format!("{SCRATCH}/keep");
    let steps = format!(
        "touch {SCRATCH}/ns; mount --bind {} {SCRATCH}/ns; touch {SCRATCH}/done; exec sleep 600",
        pod.path
    );
    std::fs::write(&script, steps).unwrap();
    let keeper = Background::start(&format!("unshare --mount sh {script}"));
    eventually("it is mounted", || {
        entries(SCRATCH).contains(&"done".into())
    });
    pod.delete();

    let mounted = format!(
        "PID {} (sleep) has it mounted, at {SCRATCH}/ns",
        keeper.0.id()
    );
    assert_only("stranded", "fail", &["team/a", &mounted]);
}

#[test]
#[ignore = "slow on 5.10"]
fn a_running_pod_whose_device_is_removed_or_re_created_is_named() {
    sound_node(2);
    let pod = Pod::new("a");
    pod.attach(1, json!({}));

    remove_device(1);
    assert_only(
        "missing_devices",
        "fail",
        &["mlx5_1 of team/a", "re-create the pod"],
    );
    add_vf(1);
    assert_only("missing_devices", "fail", &["mlx5_1 of team/a"]);
    let metrics = rdmactl("metrics");
    assert_eq!(
        samples(&metrics, "rdma_device_missing")[0]["labels"]["pod"],
        "a"
    );

    pod.delete();
    assert_only("stale_records", "warn", &["rdmactl gc"]);
    assert_has(&run("rdmactl gc"), &[" mlx5_1 ", " team/a"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn whoever_holds_the_lock_for_long_is_named() {
    sound_node(1);
    let pod = Pod::new("a");
    pod.take("vf0", "net1");
    let call = pod.wants(0);
    let stuck = Stopped::start("rename", 1, |strace| {
        call.start_as("ADD", &format!("{strace} {PLUGIN}"))
    });

    eventually("the call counts as stuck", || {
        !samples(&rdmactl("metrics"), "rdma_cni_stuck_call_seconds").is_empty()
    });
    assert_only(
        "lock",
        "fail",
        &["PID", "(rdma)", "stop", "in ADD for container c0"],
    );
    stuck.resume().ok();
    assert_eq!(finding(&rdmactl("doctor"), "lock")["status"], "ok");
}

#[test]
#[ignore = "slow on 5.10"]
fn what_is_down_by_design_is_no_fault_and_what_cannot_move_is_named() {
    fresh_node(1);
    add_vf(1);
    add_adapter(&format!(
        "name=pf netdev=pf ports=4 switchdev pci={}",
        pci(2)
    ));
    let report = rdmactl("doctor");
    assert_eq!(column(&report["checks"], "status"), ["ok"; 23], "{report}");

    assert_has(
        &finding(&report, "ports").to_string(),
        &["not brought up", "mlx5_0/1"],
    );

    remove_device(0);
    add_adapter("name=efa_0 efa zero_guid");
    assert_only(
        "movable",
        "warn",
        &["efa_0 (its driver does not", "onSharedMode"],
    );
    assert!(
        !finding(&rdmactl("doctor"), "movable")
            .to_string()
            .contains("mlx5_1")
    );
}

#[test]
#[ignore = "slow on 5.10"]
fn doctor_and_the_metric_agree_on_health_also_in_a_pod_and_for_a_vf_whose_pf_is_dark() {
    fresh_node(3);
    add_vf(3);
    add_adapter(&format!("name=pf netdev=pf no_carrier pci={}", pci(15)));
    let healthy = || {
        column(
            &json!(samples(&rdmactl("metrics"), "rdma_device_healthy")),
            "value",
        )
    };
    // No pod's network would bring the PF up.
    assert_eq!(healthy(), [1, 1, 1, 0, 1]);
    assert_only(
        "ports",
        "warn",
        &["mlx5_3/1", &format!("its PF {}", pci(15))],
    );

    let pod = Pod::new("a");
    ip("link set pf up");
    pod.take("vf1", "net1");
    pod.take_bare("vf2", "net2");
    for number in [1, 2] {
        pod.wants(number)
            .env("CNI_IFNAME", &format!("net{number}"))
            .add()
            .ok();
    }

    assert_eq!(healthy(), [1, 1, 0, 0, 0]);
    assert_only(
        "ports",
        "fail",
        &["mlx5_2/1 (DOWN) of team/a", "mlx5_3/1 (DOWN", "pf/1 (DOWN)"],
    );
}

#[test]
#[ignore = "slow on 5.10"]
fn ethernet_without_roce_is_not_healthy_and_serves_no_claim() {
    sound_node(1);
    add_adapter(&format!("name=plain netdev=plain no_roce pci={}", pci(1)));
    ip("link set plain up");

    assert_only("ports", "warn", &["plain/1 (RoCE is switched off)"]);
    let node = rdma_cni::Node::default();
    let refusal = node.ensure_can_serve(&node.inventory().unwrap().devices[1]);
    assert_has(
        &refusal.unwrap_err().to_string(),
        &["plain has RoCE switched off"],
    );
}

#[test]
#[ignore = "slow on 5.10"]
fn exclusive_mode_fails_on_a_node_whose_devices_cannot_move() {
    fresh_node(0);
    add_adapter("name=efa_0 efa zero_guid");

    assert_only("mode", "fail", &["no device can move", "netns_mode=1"]);
}

#[test]
#[ignore = "slow on 5.10"]
fn a_daemon_that_keeps_a_free_device_open_is_named() {
    fresh_node(0);
    add_soft_roce();
    let daemon = Background::start("ibv_asyncwatch -d rxe0");
    eventually("it has the device open", || {
        rdmactl("res")["devices"][0]["counts"]["ctx"] == 1
    });

    let doctor = attempt("rdmactl doctor --json").ok().json();
    let finding = finding(&doctor, "host_users").to_string();
    assert_has(&finding, &["warn", "rxe0", "ibacm.socket"]);
    // Linux 5.10 counts the users, and does not list them.
    if !run("uname -r").starts_with("5.10") {
        assert_has(
            &finding,
            &[&format!("ibv_asyncwatch (PID {})", daemon.0.id())],
        );
    }
}

/// A process in the pod with a `/dev` of its own, which `script` fills.
fn container(pod: &Pod, script: &str) -> Background {
    let ready = format!("{SCRATCH}/ready");
    let file = format!("{SCRATCH}/container");
    std::fs::write(
        &file,
        format!("mount -t tmpfs tmpfs /dev; {script}; touch {ready}; exec sleep 600"),
    )
    .unwrap();

    let process = pod.inside(|| Background::start(&format!("unshare --mount sh {file}")));
    eventually("the container runs", || {
        std::fs::remove_file(&ready).is_ok()
    });
    process
}

#[test]
#[ignore = "slow on 5.10"]
fn a_container_that_lacks_its_devices_file_is_named() {
    sound_node(2);
    let pod = Pod::new("a");
    pod.attach(1, json!({}));

    let _visitor = pod.occupy();
    let _sidecar = container(&pod, "true");
    assert_only(
        "device_files",
        "warn",
        &["no container of team/a has /dev/infiniband/uverbs1"],
    );

    let _served = container(
        &pod,
        "mkdir /dev/infiniband; mknod /dev/infiniband/uverbs1 c 231 193",
    );
    assert_eq!(finding(&rdmactl("doctor"), "device_files")["status"], "ok");

    let outdated = container(
        &pod,
        "mkdir /dev/infiniband; mknod /dev/infiniband/uverbs0 c 231 192",
    );
    let pid = format!("PID {}", outdated.0.id());
    assert_only(
        "device_files",
        "fail",
        &["uverbs1 is missing", &pid, "team/a"],
    );
}

#[test]
#[ignore = "slow on 5.10"]
fn a_container_whose_control_group_denies_its_file_is_named() {
    sound_node(1);
    let pod = Pod::new("a");
    pod.attach(0, json!({}));
    let _unmount =
        Afterwards("cd /sys/fs/cgroup; rmdir devices/pod; umount devices; rmdir devices");
    sh(
        "cd /sys/fs/cgroup; mkdir devices; mount -t cgroup -o devices none devices; mkdir devices/pod",
    );

    let group = "/sys/fs/cgroup/devices/pod";
    let script = format!(
        "mkdir /dev/infiniband; mknod /dev/infiniband/uverbs0 c 231 192; echo $$ >{group}/tasks"
    );
    let _container = container(&pod, &script);
    assert_eq!(finding(&rdmactl("doctor"), "device_files")["status"], "ok");

    sh(&format!("echo a >{group}/devices.deny"));
    assert_only("device_files", "fail", &["uverbs0 is denied", "team/a"]);
}

#[test]
#[ignore = "slow on 5.10"]
fn rails_with_unequal_mtus_are_named() {
    sound_node(2);
    ip("link set vf1 mtu 1400");
    assert_only("mtu", "warn", &["mlx5_0/1 has 1500", "mlx5_1/1 has 1400"]);

    let pod = Pod::new("a");
    for number in [0, 1] {
        let interface = format!("net{number}");
        pod.take_bare(&format!("vf{number}"), &interface);
        pod.wants(number).env("CNI_IFNAME", &interface).add().ok();
        pod.address(&interface, &format!("198.51.10{number}.2"));
    }
    assert_only("mtu", "warn", &["team/a", "has 1400"]);
    let inside = pod.as_user("rdmactl doctor --json").json();
    assert_has(&finding(&inside, "mtu").to_string(), &["warn", "has 1400"]);
}

#[test]
#[ignore = "slow on 5.10"]
fn a_workload_on_the_hosts_network_gets_a_pods_checks_and_its_image_needs_a_provider() {
    fresh_node(0);
    add_soft_roce();
    let doctor = |mounts| in_a_container(mounts, "rdmactl doctor --json");

    let report = doctor("").ok().json();
    assert_eq!(column(&report["checks"], "status"), ["ok"; 7], "{report}");

    let without = doctor("mount -t tmpfs tmpfs /usr/lib/*-linux-gnu/libibverbs");
    assert_only_in(without, "provider", "warn", &["rxe0", "ibverbs-providers"]);
    let unlisted = doctor("mount -t tmpfs tmpfs /etc/libibverbs.d");
    assert_only_in(unlisted, "provider", "warn", &["rxe0", "/etc/libibverbs.d"]);
}

/// The mounts of a container that has these of the node's directories, and no device.
fn mounts_of(directories: &str) -> String {
    format!(
        "mount -t tmpfs tmpfs /dev/infiniband
        for kept in {directories}; do mkdir -p $kept; mount --rbind /tmp/node$kept $kept; done"
    )
}

#[test]
#[ignore = "slow on 5.10"]
fn in_our_own_pods_it_tells_the_truth_or_says_that_it_cannot() {
    sound_node(2);
    Pod::new("a").attach(0, json!({}));
    let with_status = |report: &Value, status: &str| {
        let mut checks = report["checks"].as_array().unwrap().clone();
        checks.retain(|check| check["status"] == status);
        column(&json!(checks), "check")
    };

    let exporter = mounts_of(&format!("/run/netns {DATA_DIR} {LOCK_DIR} {JOURNAL_DIR}"));
    let report = in_a_container(&exporter, "rdmactl doctor --json")
        .ok()
        .json();
    assert_eq!(
        with_status(&report, "unknown"),
        [
            "mode_after_reboot",
            "device_files",
            "movable",
            "claims",
            "reservations",
            "nri",
            "unserved",
            "plugin",
            "networks"
        ]
    );
    assert_eq!(with_status(&report, "ok").len(), 14, "{report}");
    assert_has(
        &in_a_container(&exporter, "rdmactl events").stdout,
        &["team/a"],
    );

    let nri = mounts_of(&format!("/run/netns {DATA_DIR}"));
    let report = in_a_container(&nri, "rdmactl doctor --json").ok().json();
    assert_has(
        &finding(&report, "lock").to_string(),
        &["unknown", "kubectl debug"],
    );
    assert_has(
        &in_a_container(&nri, "rdmactl events").stderr,
        &["kubectl debug"],
    );
}

#[test]
#[ignore = "slow on 5.10"]
fn with_the_node_at_host_it_checks_the_node() {
    sound_node(2);
    Pod::new("a").attach(0, json!({}));
    let _remove = Afterwards("rmdir /host");
    let mounts = mounts_of("") + "; mkdir /host; mount --rbind /tmp/node /host";

    let script = "rdmactl doctor --json --cni-bin-dir /host/opt/cni/bin";
    assert_eq!(
        in_a_container(&mounts, script).ok().json(),
        rdmactl("doctor")
    );
}

#[test]
#[ignore = "slow on 5.10"]
fn inside_a_pod_it_checks_the_pod() {
    fresh_node(1);
    let pod = Pod::new("a");
    let as_user = |limit: &str| {
        attempt(&pod.exec(&format!(
            "prlimit --memlock={limit} setpriv --reuid 1000 --clear-groups rdmactl doctor --json"
        )))
    };
    assert_only_in(as_user("unlimited"), "devices", "fail", &["no RDMA device"]);

    pod.take_bare("vf0", "net1");
    pod.attach(0, json!({}));
    let report = as_user("unlimited").json();
    assert_has(
        &finding(&report, "ports").to_string(),
        &["fail", "mlx5_0/1 (DOWN)"],
    );
    assert_ne!(finding(&report, "gid")["status"], "ok");

    pod.address("net1", "198.51.100.2");
    pod.await_gid("mlx5_0", "198.51.100.2");
    assert_eq!(
        column(&as_user("unlimited").ok().json()["checks"], "status"),
        ["ok"; 7]
    );
    assert_only_in(as_user("8388608"), "locked_memory", "fail", &["8.0 MiB"]);

    let _mend = Afterwards("mv /dev/infiniband/aside /dev/infiniband/uverbs0");
    sh("chmod 600 /dev/infiniband/uverbs0");
    assert_only_in(
        as_user("unlimited"),
        "device_files",
        "fail",
        &["uverbs0 cannot be opened"],
    );
    sh("mv /dev/infiniband/uverbs0 /dev/infiniband/aside");
    assert_only_in(
        as_user("unlimited"),
        "device_files",
        "fail",
        &["uverbs0 is missing"],
    );
}

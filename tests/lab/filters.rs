//! Choosing a pod by its name and a device by its bus ID, and what `show` says of that device.

use std::fs;

use crate::fixture::*;

fn names(arguments: &str) -> Vec<Value> {
    column(&rdmactl(arguments)["devices"], "name")
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_pod_goes_by_its_name_and_a_device_by_its_bus_id() {
    fresh_node(3);
    let [ours, namesake] = Pod::several();
    ours.take("vf1", "net1");
    ours.attach(1, json!({}));

    for command in ["list", "stats", "res", "res qp"] {
        for filter in [
            "--pod team/p0",
            "--pod p0",
            "00:10.1",
            &format!("--container {}", ours.id),
        ] {
            assert_eq!(
                names(&format!("{command} {filter}")),
                ["mlx5_1"],
                "{command} {filter}"
            );
        }
    }
    assert_eq!(
        rdmactl(&format!("show {} --pod p0", pci(1)))["name"],
        "mlx5_1"
    );
    assert_eq!(
        rdmactl("resolve net1 --pod p0")["matches"][0]["device"],
        "mlx5_1"
    );
    assert_eq!(rdmactl("env --pod p0")["RDMA_DEVICES"], "mlx5_1:1");

    let arguments = "K8S_POD_NAMESPACE=other;K8S_POD_NAME=p0";
    namesake.wants(2).env("CNI_ARGS", arguments).add().ok();
    assert_eq!(names("list --pod other/p0"), ["mlx5_2"]);
    for (filter, words) in [
        ("--pod p0", "pod other/p0"),
        ("--pod team/x", "no running pod"),
        ("00:11.0", "on 0000:00:11.0"),
    ] {
        let refusal = attempt(&format!("rdmactl list {filter}"));
        assert_eq!(refusal.exit, Some(1));
        assert_has(&refusal.stderr, &[words]);
    }
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_re_created_pod_is_found_while_its_namesake_is_stranded() {
    fresh_node(2);
    let dead = Pod::new("a");
    dead.attach(0, json!({}));
    let _process = dead.occupy();
    dead.delete();
    Pod::new("a").attach(1, json!({}));

    assert_eq!(rdmactl("show --pod team/a")["name"], "mlx5_1");

    remove_device(1);
    let list = attempt("rdmactl list --pod team/a").ok();
    assert_has(&list.stderr, &["mlx5_1 of team/a has been removed"]);
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_pod_without_a_record_is_found_in_the_runtimes_cache() {
    fresh_node(1);
    let pod = Pod::new("a");
    pod.cache_result();

    run("rdmactl attach mlx5_0 --pod team/a");
    assert_eq!(pod.devices(), ["mlx5_0"]);
    assert_has(&run("rdmactl list"), &["team/a"]);
    run("rdmactl detach 00:10.0 --pod team/a");
    assert_clean(&["mlx5_0"]);
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_nomad_allocation_is_named() {
    fresh_node(1);
    let arguments =
        "NOMAD_NAMESPACE=ml;NOMAD_JOB_ID=train;NOMAD_GROUP_NAME=gpu;NOMAD_ALLOC_ID=5456bd7a-9fc0";
    Pod::new("a").wants(0).env("CNI_ARGS", arguments).add().ok();

    assert_eq!(names("list --pod ml/train.gpu.5456bd7a"), ["mlx5_0"]);
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn show_has_the_qos_the_mtu_the_lid_and_the_pf() {
    fresh_node(0);
    add_vf(1);
    add_adapter("name=fabric infiniband");
    let pod = Pod::new("a");
    pod.attach_alone(1, json!({"rdmaQoS": {"dscp": 26, "tc": 8}}));
    let port = |device: &str, fields: &[&str]| {
        let shown = rdmactl(&format!("show {device}"));
        json!(Vec::from_iter(
            fields.iter().map(|field| &shown["ports"][0][field])
        ))
    };

    assert_eq!(
        port("mlx5_1", &["type_of_service", "traffic_class", "lid"]),
        json!([104, 8, null])
    );
    assert_eq!(
        port("mlx5_1", &["mtu", "interface_mtu"]),
        json!([1024, 1500])
    );
    pod.take("vf1", "net1");
    pod.inside(|| ip("link set net1 mtu 1100 up"));
    eventually("the MTU is the pod's", || {
        port("mlx5_1", &["mtu", "interface_mtu"]) == json!([512, 1100])
    });
    assert_eq!(
        port("fabric", &["lid", "mtu", "type_of_service"]),
        json!([17, null, null])
    );
    assert!(port("fabric", &["interface_mtu"])[0].is_u64());

    assert_eq!(rdmactl("show mlx5_1")["physical_function"], pci(15));
    assert_has(
        &run("rdmactl show mlx5_1"),
        &["104 (DSCP 26)", "stranded", &pci(15)],
    );
}

#[test]
#[ignore = "not on 5.10: the kernel has no auxiliary bus; slow on 6.1"]
fn a_scalable_functions_pf_is_its_parent() {
    fresh_node(0);
    add_device(16);
    assert_eq!(rdmactl("show standin.sf.16")["physical_function"], pci(15));
}

#[test]
fn a_pod_whose_device_somebody_else_has_moved_is_named_by_the_runtimes_cache() {
    fresh_node(3);
    let [of_dranet, of_go_plugin, unknown] = Pod::several();
    for (number, pod) in [&of_dranet, &of_go_plugin, &unknown]
        .into_iter()
        .enumerate()
    {
        pod.grab(&format!("mlx5_{number}"));
    }
    let record = json!({
        "version": "1.0", "deviceID": pci(1),
        "sandboxRdmaDevName": "mlx5_1", "containerRdmaDevName": "mlx5_1",
    });
    of_go_plugin.write_record(&record.to_string());
    of_dranet.cache_result();
    of_go_plugin.cache_result();

    // Neither what is no result nor a path that leads nowhere hides the others.
    fs::create_dir("/var/lib/cni/results/backup").unwrap();
    let astray =
        json!({"containerId": "x", "netns": "/dev/null/x", "cniArgs": [["K8S_POD_NAME", "x"]]});
    fs::write("/var/lib/cni/results/astray", astray.to_string()).unwrap();

    let devices = rdmactl("list")["devices"].take();
    assert_eq!(devices[0]["holders"][0]["pod"], "p0");
    assert_eq!(column(&devices[1]["holders"], "pod"), ["p1"]);
    assert_eq!(column(&devices[1]["holders"], "network"), ["rail"]);
    assert_eq!(devices[2]["holders"], json!([]));
    assert_has(&run("rdmactl stats --pod team/p0"), &["team/p0"]);
    assert_has(
        &run("rdmactl metrics"),
        &[r#"rdma_port_receive_bytes_total{device="mlx5_0",namespace="team",pod="p0",port="1"}"#],
    );

    // A cache that cannot be read does not pass for one that knows no pod.
    std::os::unix::fs::symlink("loop", "/var/lib/cni/results/loop").unwrap();
    assert_has(&attempt("rdmactl list").stderr, &["unseen", "results/loop"]);
    assert_has(&run("rdmactl metrics"), &["rdma_read_errors 1\n"]);
}

//! The chart, from its installation without moves, through its default values, to its removal.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::test_pod::*;
use super::*;

#[test]
fn the_chart_serves_a_pod_through_an_upgrade_and_its_own_removal() {
    fresh_node(0);
    let _unbind = bind_a_driver();
    add_adapter("netdev=ens1f0v0");
    add_vf(1);
    fs::remove_file(PLUGIN).unwrap();
    let _postmortem = start_cluster(&super::dra::pod_network(&[]));
    the_route_without_moves_serves_a_device_that_somebody_else_has_moved();
    use_network(&for_the_lab(&read("conf/host-device.conflist")));

    kubectl("apply --kustomize conf/kubernetes --dry-run=server");
    helm(&format!("upgrade {} --reset-values", release()));
    kubectl("rollout status daemonsets --namespace kube-system --timeout 10m");
    at_last("only the new daemons run", || daemons().len() == 3);
    assert!(Path::new(PLUGIN).exists());

    start_the_test_pod();
    let process = the_pods_process();
    assert_the_node_sees_the_pod();
    assert_the_node_can_be_examined_without_ssh();
    for daemon in daemons() {
        let profile = read(&format!("/proc/{daemon}/attr/current"));
        assert_eq!(profile, "cri-containerd.apparmor.d (enforce)");
    }

    while_a_container_restarts(upgrade_to_a_late_image);
    assert_eq!(the_pods_process(), process);
    assert_the_node_sees_the_pod();

    // The NRI plugin that the upgrade started serves the next pod.
    kubectl("delete pod rdma-test");
    assert_clean(&["mlx5_0", "mlx5_1"]);
    assert_the_daemons_let_the_pod_go();
    start_the_test_pod();

    // The plugin stays on the node, so that running pods can still be deleted.
    helm("uninstall rdma-cni");
    at_last("the daemons end", || {
        attempt("pidof rdmactl rdma").stdout.is_empty()
    });
    the_pods_process();
    kubectl("delete pod rdma-test");
    assert_clean(&["mlx5_0", "mlx5_1"]);

    let call = Pod::new("after").wants(1);
    at_last("the node no longer waits for the NRI plugin", || {
        call.add().exit == Some(0)
    });
}

fn the_route_without_moves_serves_a_device_that_somebody_else_has_moved() {
    helm(&format!(
        "install {} --values conf/helm/rdma-cni/no-moves.yaml",
        release()
    ));
    assert!(!Path::new(PLUGIN).exists());

    // The container fails and starts again, until the device is there.
    let script = "test $RDMA_DEVICES && echo $RDMA_DEVICES $(ulimit -l) && exec sleep 3600";
    let container = json!({"name": "main", "image": "localhost/busybox:stable", "command": ["sh", "-c", script]});
    let spec = json!({"containers": [container], "terminationGracePeriodSeconds": 1});
    let pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "other"}, "spec": spec});
    fs::write(format!("{SCRATCH}/other.json"), pod.to_string()).unwrap();
    kubectl(&format!("apply --validate=false -f {SCRATCH}/other.json"));
    at_last("the pod has its network", || {
        !entries("/var/lib/cni/results").is_empty()
    });
    run(&format!(
        "rdma dev set mlx5_1 netns {}",
        entries("/run/netns").concat()
    ));

    at_last("the container has the device", || {
        attempt("grep -r mlx5_1:1.unlimited /var/log/pods").exit == Some(0)
    });
    assert_has(
        &http_get(EXPORTER, "/metrics").unwrap(),
        &[
            r#"rdma_port_receive_bytes_total{device="mlx5_1",namespace="default",pod="other",port="1"}"#,
        ],
    );
    kubectl("delete pod other");
    await_home("mlx5_1");
}

fn assert_the_node_can_be_examined_without_ssh() {
    for daemon_set in ["rdma-cni", "rdma-nri", "rdma-exporter"] {
        let doctor = kubectl(&format!(
            "exec --namespace kube-system daemonset/{daemon_set} -- rdmactl doctor"
        ));
        assert!(
            doctor.contains("kubectl debug") && !doctor.contains("->"),
            "{doctor}"
        );
    }

    let guide = read("docs/troubleshooting.md");
    let documented = guide
        .lines()
        .find_map(|line| line.strip_prefix("kubectl debug"));
    let (options, _) = documented.unwrap().split_once("rdmactl").unwrap();
    let options = options
        .replace("NODE", "lab")
        .replace("REGISTRY", "localhost");
    let debug = |command: &str, phase: &str| {
        let attached = kubectl(&format!("debug {options} rdmactl {command}"));
        let ended = "pods --namespace kube-system --field-selector status.phase!=Pending,status.phase!=Running";
        at_last("the pod has ended", || {
            !kubectl(&format!("get {ended} -o name")).is_empty()
        });

        let phases = kubectl(&format!("get {ended} -o jsonpath={{..status.phase}}"));
        assert_eq!(phases, phase, "{command}");

        // kubectl can attach just too late, as the manual says.
        let log = kubectl(&format!(
            "logs --namespace kube-system {}",
            kubectl(&format!("get {ended} -o name"))
        ));
        assert!(
            attached.lines().all(|line| log.contains(line)),
            "{attached}"
        );
        kubectl(&format!("delete {ended}"));
        log
    };

    assert_eq!(
        debug("doctor", "Succeeded"),
        run(&format!("{RDMACTL} doctor"))
    );
    assert_has(&debug("events", "Succeeded"), &["default/rdma-test"]);
    // The image has no rping, so the traffic fails, and the other steps run.
    assert_has(
        &debug("verify mlx5_1 --tool rping", "Failed"),
        &["back after"],
    );

    fs::write(
        format!("{SCRATCH}/bundle"),
        debug("bundle --base64 --output -", "Succeeded"),
    )
    .unwrap();
    let devices = sh(&format!(
        "base64 -d {SCRATCH}/bundle | tar -xzO rdma-bundle/devices.json"
    ));
    assert!(
        devices.contains("mlx5_0") && !devices.contains("rdma-test"),
        "{devices}"
    );
}

/// Upgrades to a tag that cannot be pulled at first. Once it can, it replaces all three daemons and
/// the plugin.
fn upgrade_to_a_late_image() {
    let inode = || fs::metadata(PLUGIN).unwrap().ino();
    let (old_inode, old_daemons) = (inode(), daemons());

    let values =
        "image.tag=next,image.pullPolicy=Never,exporter.podResources=true,dashboard.enabled=true";
    tool(
        "helm",
        &format!(
            "upgrade {} --namespace kube-system --set {values}",
            release()
        ),
    );
    at_last("the new NRI pod lacks its image", || {
        kubectl("get pods --namespace kube-system --selector app=rdma-nri")
            .contains("ErrImageNeverPull")
    });
    await_restarts();

    let image = "localhost/rdma-cni";
    run(&format!(
        "ctr --namespace k8s.io images tag {image}:{VERSION} {image}:next"
    ));
    await_the_successors_of(&old_daemons);
    assert_ne!(inode(), old_inode);
}

fn assert_the_daemons_let_the_pod_go() {
    let metrics = http_get(EXPORTER, "/metrics").unwrap();
    assert!(!metrics.contains("rdma-test"));

    for daemon in daemons() {
        at_last("the daemon lets the namespace go", || {
            !read(&format!("/proc/{daemon}/mountinfo")).contains("nsfs")
        });
    }
}

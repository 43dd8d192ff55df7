//! Our manifests and image in a one-node Kubernetes cluster: `scripts/test --cluster`.

use std::fs;
use std::path::Path;

use crate::fixture::*;

const EXPORTER: &str = "198.18.0.1:9879";

fn kubectl(arguments: &str) -> String {
    let cache = std::env::var("cache").unwrap();
    run(&format!(
        "{cache}/kubernetes/bin/kubectl --kubeconfig /run/cluster/kubeconfig {arguments}"
    ))
}

/// Shows what the cluster was doing when a step failed.
struct Postmortem;

impl Drop for Postmortem {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!(
                "{}",
                sh("tail -n 15 /run/cluster/*.log /var/log/pods/*/*/*.log | cut -c-400")
            );
        }
    }
}

#[test]
fn our_daemon_sets_serve_a_pod_from_its_start_to_its_end() {
    fresh_node(0);
    add_adapter("netdev=ens1f0v0");
    add_device(1);
    fs::remove_file(PLUGIN).unwrap();
    fs::copy(
        "conf/host-device.conflist",
        "/etc/cni/net.d/10-rdma.conflist",
    )
    .unwrap();
    let _postmortem = Postmortem;
    run("scripts/lab/start-cluster");

    for name in ["daemonset", "exporter", "nri"] {
        kubectl(&format!("apply -f conf/kubernetes/{name}.yaml"));
    }
    at_last("the DaemonSet installs the plugin", || {
        Path::new(PLUGIN).exists()
    });
    at_last("the exporter serves", || {
        http_get(EXPORTER, "/metrics").is_some()
    });
    at_last("the NRI plugin serves", || {
        sh("cat /var/log/pods/*/nri/*.log || true").contains("serving containerd")
    });

    // The lab has no registry, no device plugin and no multus: our network is the pod's only one.
    let mut pod: Value = serde_norway::from_str(&read("conf/kubernetes/test-pod.yaml")).unwrap();
    pod["spec"]["containers"][0]["image"] = "localhost/busybox:stable".into();
    pod["spec"]["containers"][0]["resources"].take();
    fs::write(format!("{SCRATCH}/pod.json"), pod.to_string()).unwrap();
    kubectl(&format!("apply -f {SCRATCH}/pod.json"));
    at_last("the pod runs", || {
        kubectl("get pod rdma-test").contains("Running")
    });
    assert_eq!(
        kubectl("logs rdma-test"),
        "mlx5_0:1\nrdma_cm\nuverbs0\nunlimited"
    );
    assert_eq!(devices(), ["mlx5_1"]);

    let labels = r#"device="mlx5_0",namespace="default",pod="rdma-test",network="host-device",interface="eth0""#;
    assert_has(
        &http_get(EXPORTER, "/metrics").unwrap(),
        &[
            &format!("rdma_port_receive_bytes_total{{{labels},port=\"1\"}} 4000"),
            &format!("rdma_port_type_of_service{{{labels},port=\"1\"}} 0"),
            &format!("rdma_device_stranded{{{labels}}} 0"),
            "rdma_read_errors 0",
        ],
    );

    kubectl("delete pod rdma-test");
    assert_clean(&["mlx5_0", "mlx5_1"]);
    assert!(
        !http_get(EXPORTER, "/metrics")
            .unwrap()
            .contains("rdma-test")
    );

    for daemon in run("pidof rdmactl").split(' ') {
        at_last("the daemon lets the namespace go", || {
            !read(&format!("/proc/{daemon}/mountinfo")).contains("nsfs")
        });
    }
}

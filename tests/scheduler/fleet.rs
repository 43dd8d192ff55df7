//! The chart's upgrade on several nodes, before the real controller of DaemonSets. We play the kubelets.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::kubectl::{apply, get, kubectl};

/// The installer, the NRI plugin, the exporter and the DRA driver.
const PODS_ON_A_NODE: usize = 4;

fn apply_chart(fleet: &str, tag: &str) {
    let values = format!(
        "image.repository=none,image.tag={tag},dra.enabled=true,nodeSelector.fleet={fleet}"
    );
    // Helm itself would refuse the DeviceClass that other tests have made.
    let rendered = Command::new("helm")
        .args(["template", "rdma-cni", "conf/helm/rdma-cni"])
        .args(["--namespace", "kube-system", "--set", &values])
        .output();
    let objects = String::from_utf8(rendered.unwrap().stdout).unwrap();
    kubectl("apply --validate=false -f -", &objects);
}

fn add_node(name: &str, fleet: &str) {
    let labels =
        json!({"fleet": fleet, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"});
    let room = json!({"pods": "100", "cpu": "8", "memory": "8Gi"});
    apply(&json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": {"capacity": room, "allocatable": room},
    }));
}

fn pods_on(nodes: &[String]) -> Vec<Value> {
    let mut pods = get("pods --namespace kube-system")["items"]
        .as_array()
        .unwrap()
        .clone();
    pods.retain(|pod| nodes.iter().any(|node| pod["spec"]["nodeName"] == *node));
    pods
}

fn set_ready(pod: &Value, ready: &str) {
    let name = pod["metadata"]["name"].as_str().unwrap();
    let status =
        json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}});
    let patch =
        format!("patch pod {name} --namespace kube-system --subresource status --patch {status}");
    kubectl(&patch, "");
}

/// Starts and ends these nodes' pods, until each node runs all of this tag and nothing else.
fn serve_until_all_run(tag: &str, nodes: &[String]) {
    let start = Instant::now();
    loop {
        let pods = pods_on(nodes);
        let mut running = 0;
        for pod in &pods {
            let conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
            let is_ready = conditions
                .into_iter()
                .any(|condition| condition["type"] == "Ready");

            if pod["metadata"]["deletionTimestamp"].is_string() {
                let name = pod["metadata"]["name"].as_str().unwrap();
                kubectl(
                    &format!("delete pod {name} --namespace kube-system --grace-period 0 --force"),
                    "",
                );
            } else if !is_ready {
                set_ready(pod, "True");
            } else if pod["spec"]["containers"][0]["image"] == format!("none:{tag}") {
                running += 1;
            }
        }

        let wanted = nodes.len() * PODS_ON_A_NODE;
        if [running, pods.len()] == [wanted; 2] {
            return;
        }
        assert!(
            start.elapsed() < Duration::from_secs(120),
            "{running} of {wanted} pods are of {tag}"
        );
        sleep(Duration::from_millis(200));
    }
}

#[test]
fn a_node_that_is_down_holds_up_no_other_nodes_upgrade() {
    for size in [2, 4] {
        let fleet = format!("of{size}");
        let nodes = Vec::from_iter((0..size).map(|number| format!("{fleet}-{number}")));
        nodes.iter().for_each(|node| add_node(node, &fleet));
        apply_chart(&fleet, "old");
        serve_until_all_run("old", &nodes);

        // This is what the controller of nodes does.
        let (down, up) = nodes.split_at(1);
        for effect in ["NoSchedule", "NoExecute"] {
            kubectl(
                &format!(
                    "taint node {} node.kubernetes.io/unreachable:{effect}",
                    down[0]
                ),
                "",
            );
        }
        pods_on(down).iter().for_each(|pod| set_ready(pod, "False"));

        apply_chart(&fleet, "new");
        serve_until_all_run("new", up);

        // The node comes back.
        serve_until_all_run("new", &nodes);
        kubectl(&format!("delete nodes --selector fleet={fleet}"), "");
        kubectl(
            "delete pods --all --namespace kube-system --grace-period 0 --force",
            "",
        );
    }
}

//! Our chart and image in a one-node Kubernetes cluster: `scripts/test --cluster`.

mod chart;
mod dra;
mod test_pod;
mod upgrade;

use crate::fixture::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn cache() -> String {
    std::env::var("cache").unwrap()
}

/// Helm's arguments for the chart that `scripts/package` has made.
fn release() -> String {
    format!("rdma-cni {}/images/rdma-cni-{VERSION}.tgz", cache())
}

fn tool(name: &str, arguments: &str) -> String {
    let cache = cache();
    let kubeconfig = "--kubeconfig /run/cluster/kubeconfig";
    let line = format!("{cache}/kubernetes/bin/{name} {kubeconfig} {arguments}");

    // An emulated API server can be too busy to take a connection, and has then done nothing.
    let attempts = std::iter::repeat_with(|| attempt(&line));
    let mut served = attempts
        .take(5)
        .filter(|ran| ran.exit == Some(0) || !ran.stderr.contains("TLS handshake timeout"));
    served.next().expect("the API server answers").ok().stdout
}

fn kubectl(arguments: &str) -> String {
    tool("kubectl", arguments)
}

/// With `--wait` Helm returns only when every readiness probe has passed.
fn helm(arguments: &str) {
    tool(
        "helm",
        &format!("{arguments} --namespace kube-system --wait --timeout 5m"),
    );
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

/// The pods that start or end from now on have this network.
fn use_network(network: &str) {
    std::fs::write("/etc/cni/net.d/10-pods.conflist", network).unwrap();
}

/// `network` is every pod's.
fn start_cluster(network: &str) -> Postmortem {
    start_cluster_with("", network)
}

fn start_cluster_with(feature_gates: &str, network: &str) -> Postmortem {
    use_network(network);
    let postmortem = Postmortem;
    run(&format!("scripts/lab/start-cluster {feature_gates}"));

    // Helm takes a DaemonSet for ready if there is no node.
    at_last("the node has joined", || {
        kubectl("get nodes").contains("lab") && kubectl("get serviceaccounts").contains("default")
    });
    postmortem
}

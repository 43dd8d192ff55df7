//! The manifests in conf/ are sound. `rdmactl/validate.rs` checks the networks.

use std::fs;

use serde_json::{Value, json};

fn load(name: &str) -> Value {
    serde_norway::from_str(&fs::read_to_string(format!("conf/{name}")).unwrap()).unwrap()
}

#[test]
fn the_daemon_sets_run_this_version_with_the_least_privilege() {
    for (name, added) in [
        ("daemonset", Value::Null),
        ("exporter", json!(["SYS_ADMIN"])),
        ("nri", json!(["SYS_ADMIN"])),
    ] {
        let container =
            &load(&format!("kubernetes/{name}.yaml"))["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(
            container["image"],
            concat!("localhost/rdma-cni:", env!("CARGO_PKG_VERSION"))
        );

        let security = &container["securityContext"];
        assert_eq!(
            (
                &security["capabilities"]["drop"],
                &security["capabilities"]["add"]
            ),
            (&json!(["ALL"]), &added)
        );
        assert_eq!(security["privileged"], Value::Null);
    }
}

#[test]
fn a_new_nri_plugin_can_start_beside_the_old_one() {
    let daemon_set = load("kubernetes/nri.yaml");
    let update = &daemon_set["spec"]["updateStrategy"]["rollingUpdate"];
    assert_eq!(update["maxUnavailable"], 0);
    assert!(!daemon_set.to_string().contains("--listen"));
}

#[test]
fn the_test_pod_asks_for_the_example_network_and_its_resource() {
    let pod = load("kubernetes/test-pod.yaml");
    let network = load("kubernetes/network-attachment.yaml");
    assert_eq!(
        pod["metadata"]["annotations"]["k8s.v1.cni.cncf.io/networks"],
        network["metadata"]["name"]
    );

    let resource = network["metadata"]["annotations"]["k8s.v1.cni.cncf.io/resourceName"]
        .as_str()
        .unwrap();
    assert_eq!(
        pod["spec"]["containers"][0]["resources"]["limits"][resource],
        1
    );
}

#[test]
fn the_chart_has_this_version() {
    let chart = load("helm/rdma-cni/Chart.yaml");
    assert_eq!(
        [&chart["version"], &chart["appVersion"]],
        [env!("CARGO_PKG_VERSION"); 2]
    );
}

//! The examples in conf/ are sound. The lab runs those whose other plugins it has.
#![cfg(feature = "plugin")]

use std::fs;

use serde_json::{Value, json};

fn load(name: &str) -> Value {
    serde_norway::from_str(&fs::read_to_string(format!("conf/{name}")).unwrap()).unwrap()
}

fn embedded(text: &Value) -> Value {
    serde_json::from_str(text.as_str().unwrap()).unwrap()
}

#[test]
fn the_plugin_accepts_each_examples_keys() {
    let mut lists = ["sriov", "host-device", "macvlan", "ipoib"]
        .map(|name| load(&format!("{name}.conflist")))
        .to_vec();
    lists.push(embedded(
        &load("kubernetes/network-attachment.yaml")["spec"]["config"],
    ));
    let meta_plugin = embedded(&load("kubernetes/sriov-network.yaml")["spec"]["metaPlugins"]);
    lists.push(json!({"name": "n", "plugins": [meta_plugin]}));

    for list in lists {
        let mut ours = list["plugins"]
            .as_array()
            .unwrap()
            .iter()
            .find(|plugin| plugin["type"] == "rdma")
            .unwrap()
            .clone();
        ours["name"] = list["name"].clone();
        ours["cniVersion"] = list["cniVersion"].clone();

        let variable = |name: &str| {
            Some(
                if name == "CNI_COMMAND" {
                    "ADD"
                } else {
                    "nonexistent"
                }
                .into(),
            )
        };
        let reply = rdma_cni::cni::run(&variable, ours.to_string().as_bytes(), drop)
            .stdout
            .unwrap();

        // The namespace is opened only once every key has been read.
        assert_eq!(
            serde_json::from_str::<Value>(&reply).unwrap()["code"],
            8,
            "{reply}"
        );
    }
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

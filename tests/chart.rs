//! What the Helm chart renders. These need `helm` on PATH, and no cluster.

use std::fs;
use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};

/// The objects that these values give, or else Helm's complaint.
fn render(values: &str) -> Result<Vec<Value>, String> {
    render_with(["--set", values])
}

fn render_with(arguments: [&str; 2]) -> Result<Vec<Value>, String> {
    let output = Command::new("helm")
        .args([
            "template",
            "rdma-cni",
            "conf/helm/rdma-cni",
            "--namespace",
            "kube-system",
        ])
        .args(["--set", "image.repository=localhost/rdma-cni"])
        .args(arguments)
        .output()
        .expect("helm must be on PATH");
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into_owned());
    }

    let documents = serde_norway::Deserializer::from_slice(&output.stdout);
    let objects = documents.map(|document| Value::deserialize(document).unwrap());
    Ok(objects.filter(Value::is_object).collect())
}

fn object(values: &str, kind: &str, name: &str) -> Value {
    let mut objects = render(values).unwrap().into_iter();
    let found = objects.find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("{values} gives no {kind} {name}"))
}

fn pod(values: &str, name: &str) -> Value {
    object(values, "DaemonSet", name)["spec"]["template"]["spec"].take()
}

fn load(path: &str) -> Value {
    serde_norway::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

#[test]
fn the_defaults_are_the_plain_manifests() {
    let plain =
        ["daemonset", "exporter", "nri"].map(|name| load(&format!("conf/kubernetes/{name}.yaml")));
    assert_eq!(render("").unwrap(), plain);
}

#[test]
fn each_part_can_be_turned_off() {
    for (part, name) in [
        ("installer", "rdma-cni"),
        ("nri", "rdma-nri"),
        ("exporter", "rdma-exporter"),
    ] {
        let objects = render(&format!("{part}.enabled=false")).unwrap();
        assert_eq!(objects.len(), 2);
        assert!(
            objects
                .iter()
                .all(|object| object["metadata"]["name"] != name)
        );
    }
}

#[test]
fn the_route_without_moves_installs_nothing_and_is_optional() {
    let objects = render_with(["--values", "conf/helm/rdma-cni/no-moves.yaml"]).unwrap();
    let [exporter, nri] = &objects[..] else {
        panic!("{objects:?}")
    };

    assert_eq!(exporter["metadata"]["name"], "rdma-exporter");
    let arguments = &nri["spec"]["template"]["spec"]["containers"][0]["args"];
    for flag in ["--optional", "--any-uverbs"] {
        assert!(arguments.as_array().unwrap().contains(&json!(flag)));
    }
}

#[test]
fn the_image_may_be_named_in_any_usual_way() {
    let digest = format!("sha256:{}", "0".repeat(64));
    for (values, image) in [
        (
            "image.repository=r.example:5000/x",
            concat!("r.example:5000/x:", env!("CARGO_PKG_VERSION")),
        ),
        ("image.repository=r.example/x:1.2", "r.example/x:1.2"),
        ("image.repository=x,image.tag=v2", "x:v2"),
        (
            &format!("image.repository=x,image.digest={digest}"),
            &format!("x@{digest}"),
        ),
    ] {
        assert_eq!(pod(values, "rdma-nri")["containers"][0]["image"], image);
    }
}

#[test]
fn the_installer_writes_where_it_is_told_with_no_capability() {
    let values = "cniBinDir=/home/kubernetes/bin,installer.rdmactl.directory=/usr/local/bin";
    let installer = pod(values, "rdma-cni");
    let container = &installer["containers"][0];

    assert_eq!(
        installer["volumes"][0]["hostPath"]["path"],
        "/home/kubernetes/bin"
    );
    assert_eq!(
        installer["volumes"][1]["hostPath"]["path"],
        "/usr/local/bin"
    );
    let mount = container["volumeMounts"][1]["mountPath"].as_str().unwrap();
    assert_eq!(
        container["args"],
        json!([
            format!("--rdmactl-dir={mount}"),
            "--nri-daemon-set=$(NAMESPACE)/rdma-nri"
        ])
    );
    assert_eq!(
        container["securityContext"]["capabilities"],
        json!({"drop": ["ALL"]})
    );

    let without = pod("installer.rdmactl.enabled=false", "rdma-cni");
    assert!(!without.to_string().contains("rdmactl"));
    let without = pod("nri.enabled=false", "rdma-cni");
    assert!(!without.to_string().contains("nri"));
}

#[test]
fn selectors_tolerations_resources_and_the_data_directory_reach_the_pods() {
    let values = "nodeSelector.pool=rdma,tolerations[0].key=gpu,dataDir=/data/rdma,\
                  appArmorProfile.type=Unconfined,\
                  nri.resources.limits.memory=1Gi,exporter.resources.limits.memory=1Gi";

    for name in ["rdma-nri", "rdma-exporter"] {
        let pod = pod(values, name);
        let container = &pod["containers"][0];
        assert_eq!(pod["nodeSelector"]["pool"], "rdma");
        assert_eq!(pod["tolerations"], json!([{"key": "gpu"}]));
        assert_eq!(container["resources"]["limits"]["memory"], "1Gi");
        assert_eq!(
            container["securityContext"]["appArmorProfile"]["type"],
            "Unconfined"
        );
        let arguments = container["args"].as_array().unwrap();
        assert!(arguments.contains(&json!("--data-dir=/data/rdma")));
        assert!(container["volumeMounts"].to_string().contains("/data/rdma"));
    }
}

#[test]
fn the_monitoring_objects_hold_our_rules_and_our_dashboard_unchanged() {
    let values = "podMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true";

    let monitor = object(values, "PodMonitor", "rdma-cni");
    let exporter = object(values, "DaemonSet", "rdma-exporter");
    assert_eq!(
        monitor["spec"]["podMetricsEndpoints"][0]["honorLabels"],
        true
    );
    assert_eq!(monitor["spec"]["selector"], exporter["spec"]["selector"]);

    let rule = object(values, "PrometheusRule", "rdma-cni");
    assert_eq!(rule["spec"], load("conf/prometheus/alerts.yaml"));

    let map = object(values, "ConfigMap", "rdma-cni-dashboard");
    let dashboard: Value =
        serde_json::from_str(map["data"]["rdma-cni.json"].as_str().unwrap()).unwrap();
    assert_eq!(dashboard, load("conf/grafana/dashboard.json"));
}

#[test]
fn the_dra_driver_gets_its_selection_and_kubelets_own_paths() {
    let values =
        "dra.enabled=true,dra.devices={0000:3b:00.*,0000:5e:00.0},dra.kubeletDir=/data/kubelet/";
    let driver = pod(values, "rdma-dra");

    let arguments = driver["containers"][0]["args"].as_array().unwrap();
    for expected in [
        "--devices=0000:3b:00.*",
        "--devices=0000:5e:00.0",
        "--kubelet-dir=/data/kubelet",
    ] {
        assert!(arguments.contains(&json!(expected)), "{arguments:?}");
    }
    assert_eq!(
        driver["volumes"][0]["hostPath"]["path"],
        driver["containers"][0]["volumeMounts"][0]["mountPath"]
    );
}

#[test]
fn the_device_class_serves_an_extended_resource_only_if_that_is_named() {
    let name = |values| {
        object(values, "DeviceClass", "rdma-cni.local")["spec"]["extendedResourceName"].take()
    };
    assert_eq!(name("dra.enabled=true"), Value::Null);
    assert_eq!(
        name("dra.enabled=true,dra.extendedResourceName=a.io/b"),
        "a.io/b"
    );
}

#[test]
fn a_wrong_value_is_refused_by_name() {
    for (values, named) in [
        ("image.repository=", "Set image.repository"),
        ("image.repository=x:1,image.tag=v2", "image.tag"),
        ("cniBinDir=bin", "cniBinDir"),
        ("cniBinDirectory=/bin", "cniBinDirectory"),
        ("exporter.port=99999", "port"),
        ("nri.enabled=no", "enabled"),
        ("dra.enabled=true,nri.enabled=false", "nri.enabled"),
        ("dra.enabled=true,nri.optional=true", "nri.optional"),
        ("dra.shares=0", "shares"),
        ("dra.extendedResourceName=rdma", "extendedResourceName"),
        ("dra.devices={mlx5_0}", "devices"),
        (
            "podMonitor.enabled=true,exporter.enabled=false",
            "exporter.enabled",
        ),
    ] {
        let complaint = render(values).unwrap_err();
        assert!(complaint.contains(named), "{complaint}");
    }
}

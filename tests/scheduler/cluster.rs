//! Nodes with 8 GPUs and 8 adapters, and the scheduler's verdict on a pod for one.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rdma_cni::{LinkLayer, Sysfs};
use serde_json::{Value, json};

use crate::kubectl::{apply, get, kubectl};
use crate::offer::Offering;
use crate::scan::{DeviceFacts, Scan, Scanned};
use crate::slices::Slices;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Devices {
    /// 16 shares of each adapter, in shared mode.
    Shares,
    /// 8 VFs of each adapter, in exclusive mode.
    Vfs,
}

/// A node that almost fits is the scheduler's worst case.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    None,
    LacksAnAdapter,
    LacksAGpu,
    /// The first adapter has no rate.
    LacksARate,
}

pub struct Node {
    name: String,
}

impl Node {
    pub fn new(devices: Devices, flaw: Flaw) -> Self {
        let name = fresh_name();
        let room = json!({"pods": "100"});
        apply(&json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": name, "labels": {"name": name}},
            "status": {"capacity": room, "allocatable": room},
        }));
        define_classes();
        publish_gpus(&name, if flaw == Flaw::LacksAGpu { 7 } else { 8 });
        publish_adapters(&name, &scan(devices, flaw));
        Self { name }
    }

    /// The rail of each of our devices that a claim gets, or `None` if the node cannot serve it.
    pub fn allocate(&self, devices: &Value) -> Option<Vec<usize>> {
        let name = fresh_name();
        apply(&dra_object(
            "ResourceClaim",
            &name,
            json!({"devices": devices}),
        ));
        let claims = json!([{"name": "devices", "resourceClaimName": name}]);
        self.schedule(claims, json!({"claims": [{"name": "devices"}]}))
    }

    pub fn schedule(&self, claims: Value, resources: Value) -> Option<Vec<usize>> {
        let name = fresh_name();
        let container = json!({"name": "main", "image": "none", "resources": resources});
        let spec = json!({"nodeSelector": {"name": self.name}, "resourceClaims": claims, "containers": [container]});
        apply(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}),
        );

        let start = Instant::now();
        let (pod, verdict) = loop {
            let pod = get(&format!("pod {name}"));
            let verdict = pod["status"]["conditions"][0].clone();
            // The scheduler may see a pod before the claim or the node that was made just before it.
            let is_early = verdict["message"].as_str().is_some_and(|message| {
                !["allocate", "timed out", "running"]
                    .iter()
                    .any(|word| message.contains(word))
            });
            if !verdict.is_null() && !is_early {
                break (pod, verdict);
            }
            assert!(start.elapsed() < Duration::from_secs(120), "{pod}");
            thread::sleep(Duration::from_millis(50));
        };
        println!("  decided in {:.2} s", start.elapsed().as_secs_f64());

        if verdict["status"] != "True" {
            kubectl(&format!("delete pod {name}"), "");
            let message = verdict["message"].as_str().unwrap();
            assert!(message.contains("cannot allocate all claims"), "{message}");
            return None;
        }
        let claim = pod["spec"]["resourceClaims"][0]["resourceClaimName"]
            .as_str()
            .or(pod["status"]["extendedResourceClaimStatus"]["resourceClaimName"].as_str());
        let claim = get(&format!("resourceclaim {}", claim.unwrap()));
        let results = claim["status"]["allocation"]["devices"]["results"].as_array();
        let buses = results
            .unwrap()
            .iter()
            .filter_map(|result| result["device"].as_str()?.strip_prefix("pci-0000-"));
        Some(buses.map(|bus| bus[..1].parse().unwrap()).collect())
    }
}

fn root_of(rail: usize) -> String {
    format!("pci0000:{rail}0")
}

/// What the driver would read. The places come from a tree like sysfs.
fn scan(devices: Devices, flaw: Flaw) -> Scan {
    let tree = tempfile::tempdir().unwrap();
    let links = tree.path().join("bus/pci/devices");
    fs::create_dir_all(&links).unwrap();
    fs::create_dir_all(tree.path().join("class/infiniband")).unwrap();
    let mut scanned = BTreeMap::new();

    for rail in 0..if flaw == Flaw::LacksAnAdapter { 7 } else { 8 } {
        let pf = format!("0000:{rail}1:00.0");
        let functions = match devices {
            Devices::Shares => vec![pf.clone()],
            Devices::Vfs => Vec::from_iter((0..8).map(|vf| format!("0000:{rail}1:01.{vf}"))),
        };

        for bus in functions {
            let directory = format!("devices/{}/{bus}", root_of(rail));
            let path = tree.path().join(&directory);
            fs::create_dir_all(&path).unwrap();
            fs::write(path.join("numa_node"), (rail / 4).to_string()).unwrap();
            std::os::unix::fs::symlink(format!("../../../{directory}"), links.join(&bus)).unwrap();
            if bus != pf {
                std::os::unix::fs::symlink(format!("../{pf}"), path.join("physfn")).unwrap();
            }

            let bus = bus.parse().unwrap();
            let has_rate = rail > 0 || flaw != Flaw::LacksARate;
            let facts = DeviceFacts {
                host_name: format!("mlx5_{}", scanned.len()).parse().unwrap(),
                driver: Some("mlx5_core".into()),
                link_layer: Some(LinkLayer::Ethernet),
                bits_per_second: has_rate.then_some(400_000_000_000),
                is_healthy: true,
            };
            let device = Scanned {
                place: Sysfs::open(tree.path()).unwrap().pci_place(&bus).unwrap(),
                facts: Some(facts),
                obstacle: None,
            };
            scanned.insert(bus, device);
        }
    }
    Scan {
        is_shared: devices == Devices::Shares,
        devices: scanned,
        ..Scan::default()
    }
}

fn publish_adapters(node: &str, scan: &Scan) {
    let rail = |rail| {
        format!("rdma-cni.local/rail{rail}=0000:{rail}1:*")
            .parse()
            .unwrap()
    };
    let offering = Offering {
        selections: (0..8).map(rail).collect(),
        shares: 16,
        resource_name: "rdma-cni.local/device".into(),
    };

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    runtime.unwrap().block_on(async {
        let client = kube::Client::try_default().await.unwrap();
        let slices = Slices::new(&client, node);
        slices.ensure_hold(&offering.devices(scan)).await.unwrap();
    });
}

fn publish_gpus(node: &str, count: usize) {
    let gpu = |rail| {
        let attributes = json!({
            "resource.kubernetes.io/pcieRoot": {"string": root_of(rail)},
            "resource.kubernetes.io/numaNode": {"int": rail / 4},
        });
        json!({"name": format!("gpu-{rail}"), "attributes": attributes})
    };
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let gpus = Vec::from_iter((0..count).map(gpu));
    let slice =
        json!({"driver": "gpu.nvidia.com", "nodeName": node, "pool": pool, "devices": gpus});
    apply(&dra_object("ResourceSlice", node, slice));
}

/// Ours comes from the chart.
fn define_classes() {
    let values =
        "image.repository=x,dra.enabled=true,dra.extendedResourceName=rdma-cni.local/device";
    let chart = Command::new("helm")
        .args(["template", "conf/helm/rdma-cni", "--set", values])
        .output()
        .unwrap();
    let objects = crate::documents(&String::from_utf8(chart.stdout).unwrap());
    apply(
        objects
            .iter()
            .find(|object| object["kind"] == "DeviceClass")
            .unwrap(),
    );

    let class =
        json!({"selectors": [{"cel": {"expression": "device.driver == 'gpu.nvidia.com'"}}]});
    apply(&dra_object("DeviceClass", "gpu.nvidia.com", class));
}

fn dra_object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn fresh_name() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("n{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

//! The DRA driver, with the real scheduler and kubelet, and with RBAC.

use std::fs;

use super::*;

/// The function below the lab's second PCI root.
const FAR: &str = "0000:81:01.0";

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn in_exclusive_mode_each_pod_gets_a_device_of_its_own() {
    let _postmortem = install("", &[json!({"type": "rdma", "claimedDevices": true})]);
    claims_are_served(1);
}

mod shared_mode {
    #[test]
    #[ignore = "slow on 5.10 6.1 newest"]
    fn pods_share_devices_without_our_cni_plugin() {
        let _postmortem = super::install("DRAExtendedResource=true ResourceHealthStatus=true", &[]);
        super::claims_are_served(2);
        super::a_limit_gets_its_container_a_device();
        super::a_pods_status_shows_a_lost_device();
    }
}

pub fn pod_network(our_entries: &[Value]) -> String {
    let ptp = json!({"type": "ptp", "ipam": {"type": "host-local", "subnet": "198.51.100.0/24"}});
    let plugins = [&[ptp], our_entries].concat();
    json!({"cniVersion": "1.0.0", "name": "pods", "plugins": plugins}).to_string()
}

fn install(feature_gates: &str, our_entries: &[Value]) -> Postmortem {
    fresh_node(0);
    add_adapter("netdev=dark no_carrier");
    ip("link set dark up");
    add_adapter(&format!("infiniband pci={}", pci(1)));
    add_adapter(&format!("infiniband pci={FAR}"));

    let postmortem = start_cluster_with(feature_gates, &pod_network(our_entries));
    helm(&format!(
        "install {} --set installer.enabled=false,exporter.enabled=false,dra.enabled=true,dra.devices={{*}},dra.shares=2 \
         --set dra.extendedResourceName=rdma-cni.local/device",
        release()
    ));
    postmortem
}

fn claims_are_served(pods_per_device: usize) {
    a_gpu_gets_the_adapter_on_its_root();
    a_pod_whose_claim_cannot_be_served_says_why();
    if pods_per_device > 1 {
        a_second_pod_joins_a_claim();
    }

    // The dead port would have room for one more.
    let pods = Vec::from_iter((0..2 * pods_per_device).map(|number| format!("p{number}")));
    pods.iter().for_each(|pod| create_pod(pod, json!([])));
    let mut rails = Vec::from_iter(pods.iter().map(|pod| await_rail(pod)));
    rails.sort();
    rails.dedup();
    assert_eq!(rails, ["mlx5_1:1", "mlx5_2:1"]);
    assert_has(&run("rdmactl list"), &["default/p0", "default/p1"]);
    create_pod("extra", json!([]));
    await_event("extra", "cannot allocate all claims");

    restart_kubelet_and_the_driver();
    assert_has(&kubectl("get pod extra"), &["Pending"]);
    assert_eq!(
        run("pgrep --count --uid 1000 --exact sleep"),
        pods.len().to_string()
    );

    let freed = await_rail("p0");
    kubectl("delete pod p0");
    assert_eq!(await_rail("extra"), freed);

    kubectl("delete pods --all");
    assert_clean(&["mlx5_0", "mlx5_1", "mlx5_2"]);
    assert_eq!(entries(RESERVATIONS), NOTHING);
    println!(
        "{}",
        kubectl("logs --namespace kube-system daemonset/rdma-dra")
    );
}

fn apply(objects: Value) {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    fs::write(format!("{SCRATCH}/objects.json"), list.to_string()).unwrap();
    kubectl(&format!("apply --validate=false -f {SCRATCH}/objects.json"));
}

fn dra_object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn claim_for_one_device(configuration: Value) -> Value {
    let request = json!({"name": "rdma", "exactly": {"deviceClassName": "rdma-cni.local"}});
    json!({"devices": {"requests": [request], "config": configuration}})
}

/// The manual's unprivileged test pod. `claim` is an entry of `resourceClaims` that is named `rdma`.
fn pod_with(name: &str, claim: Value) -> Value {
    let mut pod: Value = serde_norway::from_str(&read("conf/kubernetes/test-pod.yaml")).unwrap();
    pod["metadata"] = json!({"name": name});
    pod["spec"]["resourceClaims"] = json!([claim]);
    pod["spec"]["containers"][0]["image"] = "localhost/busybox:stable".into();
    pod["spec"]["containers"][0]["resources"] = json!({"claims": [{"name": "rdma"}]});
    pod
}

/// Creates a pod with a claim of its own.
pub fn create_pod(name: &str, configuration: Value) {
    let template = json!({"spec": claim_for_one_device(configuration)});
    let claim = json!({"name": "rdma", "resourceClaimTemplateName": name});
    apply(json!([
        dra_object("ResourceClaimTemplate", name, template),
        pod_with(name, claim)
    ]));
}

/// Waits until a pod has opened its device, and returns which that is.
pub fn await_rail(pod: &str) -> String {
    at_last("the pod has opened its device", || {
        kubectl(&format!("get pod {pod}")).contains("Running")
            && kubectl(&format!("logs {pod}")).contains("opened")
    });
    let log = kubectl(&format!("logs {pod}"));
    assert_has(&log, &["unlimited"]);
    log.lines().next().unwrap().into()
}

fn await_event(pod: &str, words: &str) {
    at_last(words, || {
        kubectl(&format!("describe pod {pod}")).contains(words)
    });
}

/// The lab has no GPU and no driver for one, so the pod is only scheduled.
fn a_gpu_gets_the_adapter_on_its_root() {
    let gpu = json!({"name": "gpu-0", "attributes": {"resource.kubernetes.io/pcieRoot": {"string": "pci0000:80"}}});
    let pool = json!({"name": "lab", "generation": 1, "resourceSliceCount": 1});
    let slice =
        json!({"driver": "gpu.nvidia.com", "nodeName": "lab", "pool": pool, "devices": [gpu]});
    let class =
        json!({"selectors": [{"cel": {"expression": "device.driver == 'gpu.nvidia.com'"}}]});
    apply(json!([
        dra_object("ResourceSlice", "gpus", slice),
        dra_object("DeviceClass", "gpu.nvidia.com", class)
    ]));

    kubectl("apply --validate=false -f conf/kubernetes/dra-pod.yaml");

    let allocated = || kubectl("get resourceclaims -o jsonpath={..results[*].device}");
    at_last("the claim is allocated", || !allocated().is_empty());
    assert!(
        allocated().starts_with("gpu-0 pci-0000-81-01-0"),
        "{}",
        allocated()
    );
    kubectl("delete -f conf/kubernetes/dra-pod.yaml --grace-period 1");
}

fn a_pod_whose_claim_cannot_be_served_says_why() {
    create_pod(
        "greedy",
        json!([{"opaque": {"driver": "rdma-cni.local", "parameters": {"tos": 224}}}]),
    );

    await_event("greedy", "this driver takes none");
    kubectl("delete pod greedy");
}

/// kubelet does not tell the driver of the second pod, and does not wait for a driver that is away.
fn a_second_pod_joins_a_claim() {
    let pod = |name| pod_with(name, json!({"name": "rdma", "resourceClaimName": "team"}));
    let claim = dra_object("ResourceClaim", "team", claim_for_one_device(json!([])));
    apply(json!([claim, pod("first")]));
    let rail = await_rail("first");

    let driver = run("pgrep --full rdma-dra.--node");
    run(&format!("kill -STOP {driver}"));
    apply(json!([pod("second")]));
    await_event("second", "has not yet learnt");
    run(&format!("kill -CONT {driver}"));

    assert_eq!(await_rail("second"), rail);
    kubectl("delete pod first second");
}

fn a_limit_gets_its_container_a_device() {
    let mut pod = pod_with("limited", Value::Null);
    let spec = &mut pod["spec"];
    spec["resourceClaims"] = json!([]);
    spec["containers"][0]["resources"] = json!({"limits": {"rdma-cni.local/device": 1}});
    let look = ["sh", "-c", "ls /dev; echo listed; exec sleep 3600"];
    let sidecar = json!({"name": "sidecar", "image": "localhost/busybox:stable", "command": look});
    spec["containers"].as_array_mut().unwrap().push(sidecar);
    apply(json!([pod]));

    await_rail("limited");
    let listing = || kubectl("logs limited --container sidecar");
    at_last("the sidecar has looked", || listing().contains("listed"));
    assert!(!listing().contains("infiniband"));
    kubectl("delete pod limited");
}

fn a_pods_status_shows_a_lost_device() {
    let claim = dra_object("ResourceClaim", "rdma", claim_for_one_device(json!([])));
    let pod = pod_with(
        "watched",
        json!({"name": "rdma", "resourceClaimName": "rdma"}),
    );
    apply(json!([claim, pod]));
    assert_eq!(await_rail("watched"), "mlx5_1:1");
    let health = || kubectl("get pod watched -o jsonpath={..allocatedResourcesStatus..health}");

    at_last("the device is healthy", || health() == "Healthy");
    remove_device(1);
    at_last("the device is unhealthy", || health() == "Unhealthy");
}

fn restart_kubelet_and_the_driver() {
    let slices = || {
        kubectl(
            "get resourceslices --field-selector spec.driver=rdma-cni.local -o jsonpath={..metadata.name}",
        )
    };
    let devices = || {
        kubectl(
            "get resourceslices --field-selector spec.driver=rdma-cni.local -o jsonpath={..devices}",
        )
    };
    let (old_slices, old_devices) = (slices(), devices());

    // kubelet deletes every slice of its node if no driver registers.
    let kubelet = run("pidof kubelet");
    let line = read(&format!("/proc/{kubelet}/cmdline")).replace('\0', " ");
    run(&format!("kill -KILL {kubelet} {}", run("pidof rdma-dra")));
    kubectl("delete resourceslices --all");
    sh(&format!(
        "cd /run/cluster; PATH=$cache/kubernetes/bin:$PATH; {line} </dev/null >>kubelet.log 2>&1 &"
    ));

    at_last("the devices are published again", || {
        slices() != old_slices && devices() == old_devices
    });
    at_last("the driver is ready", || {
        attempt("rdma-dra --probe ready").exit == Some(0)
    });
}

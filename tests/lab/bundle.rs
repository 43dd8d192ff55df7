//! `rdmactl bundle`

use std::fs;

use crate::fixture::*;

const BUNDLE: &str = "/run/scratch/rdma-bundle";

/// A free RoCE device, a free InfiniBand one under udev's name, and one in a pod. The pod's network
/// is known only from libcni's cache, and has a credential.
fn busy_node() {
    fresh_node(2);
    add_adapter(&format!(
        "name=ibx0200000000007700 infiniband pci={}",
        pci(2)
    ));
    ip("link set vf0 address 0c:42:a1:17:2f:6e up; address add 192.0.2.77/24 dev vf0");
    eventually("the address has its GID", || {
        rdmactl("show mlx5_0").to_string().contains("192.0.2.77")
    });

    let ipam =
        json!({"type": "host-local", "subnet": "198.51.100.0/24", "etcd_password": "hunter2"});
    let list = json!({"cniVersion": "1.0.0", "name": "rail", "plugins": [
        {"type": "host-device", "device": "vf1", "ipam": ipam, "policy": {"name": "hunter2"}},
        {"type": "rdma", "rdmaDeviceName": "r{pod}"},
    ]});
    fs::write(format!("{SCRATCH}/rail.conflist"), list.to_string()).unwrap();
    let arguments = "IgnoreUnknown=1;K8S_POD_NAMESPACE=secret-team;K8S_POD_NAME=llama-worker-0;K8S_POD_UID=5ec2e7-u1d";
    let pod = Pod::new("sandbox7");
    run(&format!(
        "env NETCONFPATH={SCRATCH} CNI_IFNAME=net1 CNI_ARGS={arguments} cnitool add rail {}",
        pod.path
    ));
    pod.await_gid("rllama-worker-0", "198.51.100.2");

    Pod::new("mistral-1")
        .wants(1)
        .add()
        .fails(107, &["llama-worker-0"]);
    Pod::new("ok").wants(1).add().fails(107, &[]);
    Pod::new("51").wants(1).add().fails(107, &[]);
    let bad_name = json!({"rdmaDeviceName": "r{pod}/"});
    Pod::new("gemma")
        .wants(0)
        .with(bad_name)
        .add()
        .fails(7, &["rgemma"]);

    reserve(2, "falcon");
    let unserved = json!({"namespace": "hidden-team", "pod": "phi-0", "container": "tokenizer", "reason": "Missed"});
    let mark = json!({"pod_prefix": "platform-team_rdma-nri-", "has_never_run": true, "report": {"unserved": [unserved]}});
    fs::write("/var/lib/cni/rdma-nri/mark", mark.to_string()).unwrap();
    fs::write(format!("{DATA_DIR}/kubeconfig"), r#"{"token":"hunter2"}"#).unwrap();
}

/// Unpacks a bundle, and returns every name, link and file in it as one text.
fn unpack(command: &str) -> String {
    sh(&format!(
        "cd {SCRATCH}; {command} | tar -xz
        find rdma-bundle -printf '%p %l\\n'; find rdma-bundle -type f -exec cat {{}} +"
    ))
}

fn document(name: &str) -> Value {
    serde_json::from_str(&read(&format!("{BUNDLE}/{name}.json"))).unwrap()
}

#[test]
#[ignore = "slow on 5.10 newest"]
fn by_default_it_names_no_pod_host_or_address_and_still_resolves() {
    busy_node();
    let guid = read("/sys/class/infiniband/mlx5_0/node_guid");

    let all = unpack("rdmactl bundle --output - --base64 | base64 -d");

    for secret in [
        "hunter2",
        "secret-team",
        "llama",
        "mistral",
        "gemma",
        "falcon",
        "uid-of-a-claimant",
        "hidden-team",
        "phi-0",
        "tokenizer",
        "platform-team",
        "5ec2e7-u1d",
        "sandbox7",
        "\"lab\"",
        "192.0.2.",
        "c000:024d",
        "198.",
        "c633:64",
        "17:2f:6e",
        "2f6e",
        "0200000000007700",
        &guid,
    ] {
        assert!(!all.contains(secret), "the bundle has {secret}");
    }

    assert_eq!(document("doctor")["checks"][0]["status"], "ok");

    assert_eq!(document("reservations")[0]["devices"]["share"], pci(2));
    assert_eq!(
        document("mark")["report"]["unserved"][0]["reason"],
        "Missed"
    );

    // One pod has one name everywhere.
    let devices = document("devices")["devices"].take();
    let held = devices
        .as_array()
        .unwrap()
        .iter()
        .find(|device| device["bus_id"] == pci(1))
        .unwrap();
    let pod = &held["holders"][0]["pod"];
    let events = document("events")["events"].take();
    assert_eq!(&events[0]["pod"], pod);
    assert_has(
        events[1]["message"].as_str().unwrap(),
        &[pod.as_str().unwrap()],
    );
    assert_eq!(
        &document("records")[0]["record"]["rdma-cni"]["pod"]["name"],
        pod
    );

    let in_bundle = |arguments: &str| rdmactl(&format!("--sysfs {BUNDLE}/sys {arguments}"));
    assert_eq!(column(&in_bundle("list")["devices"], "bus_id").len(), 3);
    assert_eq!(in_bundle("show mlx5_0")["ports"][0]["interface_mtu"], 1500);
    assert_eq!(in_bundle("resolve ib0")["matches"][0]["bus_id"], pci(2));
    let of_pod = rdmactl(&format!(
        "--sysfs {} list",
        sh(&format!("echo {BUNDLE}/pods/mlx5_1-*/sys"))
    ));
    assert_eq!(column(&of_pod["devices"], "name"), [held["name"].clone()]);
    assert_eq!(of_pod["devices"][0]["location"], "namespace");

    // The host's tree leads to the pod's.
    let shown = in_bundle(&format!("show {}", pci(1)));
    assert_eq!(shown["ports"][0]["state"], "ACTIVE");
    assert_eq!(
        attempt(&format!("rdmactl --sysfs {BUNDLE}/sys list")).stderr,
        ""
    );
    assert_eq!(finding(&in_bundle("doctor"), "ports")["status"], "ok");
}

#[test]
#[ignore = "slow on 5.10 newest"]
fn it_says_what_stays_undisguised_and_keeps_what_tells_adapters_apart() {
    fresh_node(0);
    add_adapter("infiniband nvswitch vpd=SMDL=SW_MNG");
    add_adapter(&format!("netdev=plain no_roce pci={}", pci(8)));

    let ran = attempt(&format!("rdmactl bundle --output {SCRATCH}/b.tgz")).ok();

    assert_has(&ran.stderr, &["container IDs", "networks", "interfaces"]);
    unpack("cat b.tgz");
    let in_bundle = |arguments: &str| run(&format!("rdmactl --sysfs {BUNDLE}/sys {arguments}"));
    assert_has(&in_bundle("show mlx5_0"), &["0xffff"]);
    assert_has(&in_bundle("topology"), &["NVSwitch", "RoCE switched off"]);
}

#[test]
#[ignore = "slow on 5.10 newest"]
fn with_its_names_it_reads_like_the_node_and_still_has_no_credential() {
    busy_node();

    let all = unpack(
        "touch b.tgz; rdmactl bundle --keep-names --output b.tgz; test $(stat -c %a b.tgz) = 600; cat b.tgz",
    );

    assert!(!all.contains("hunter2"));
    let mut live = rdmactl("show mlx5_0");
    live["ports"][0]["type_of_service"].take();
    assert_eq!(rdmactl(&format!("--sysfs {BUNDLE}/sys show mlx5_0")), live);
    assert_has(
        &run(&format!("rdmactl --sysfs {BUNDLE}/sys stats mlx5_0")),
        &["out_of_buffer", "4000"],
    );

    assert_eq!(
        rdmactl(&format!("--sysfs {BUNDLE}/sys topology"))["adapters"][0],
        rdmactl("topology")["adapters"][0]
    );

    assert_eq!(document("doctor"), attempt("rdmactl doctor --json").json());
    assert_eq!(document("events"), rdmactl("events"));
    assert_eq!(document("missed"), json!([]));
    assert_eq!(
        document("networks")[0]["plugins"][1]["rdmaDeviceName"],
        "r{pod}"
    );
    assert_has(
        &document("versions").to_string(),
        &[&run("uname -r"), "commit"],
    );
}

//! A container that runs without its pod's RDMA is named.

use super::protobuf::Proto;
use super::runtime::*;
use crate::fixture::*;

/// Waits until the metric names these containers, each as `POD CONTAINER REASON`.
#[track_caller]
pub fn await_unserved(expected: &[&str]) {
    eventually(&format!("{expected:?} are unserved"), || {
        let metrics = rdmactl("metrics");
        let mut named = Vec::new();
        for sample in samples(&metrics, "rdma_nri_unserved_containers") {
            let label = |name| sample["labels"][name].as_str().unwrap();
            named.push(["pod", "container", "reason"].map(label).join(" "));
        }
        named.sort();
        named == expected
            && samples(&metrics, "rdma_nri_connected")[..]
                .iter()
                .any(|sample| sample["value"] == 1)
    });
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn the_runtimes_list_shows_which_containers_were_missed() {
    fresh_node(2);
    let [pod, of_go, plain] = Pod::several();
    pod.attach(0, json!({}));
    of_go.attach_as_go(1, "mlx5_1");
    let member = |pod: &Pod, name| container(name).with(2, &pod.id);

    let mut containers = Proto::new();
    for container in [
        with_verbs_file(member(&pod, "served"), 0).with(8, "RDMA_DEVICES=mlx5_0:1"),
        member(&pod, "bare"),
        with_verbs_file(member(&pod, "only-files"), 0),
        member(&pod, "stopped").number(4, 4),
        with_verbs_file(member(&of_go, "of-device-plugin"), 1),
        member(&plain, "needs-nothing"),
    ] {
        containers = containers.with(2, container);
    }
    let mut pods = Proto::new();
    for pod in [&plain, &of_go, &pod] {
        pods = pods.with(1, sandbox(pod));
    }

    // A container can come in an earlier part than its pod.
    let mut runtime = Runtime::start("");
    runtime.lists = vec![containers, pods];
    runtime.reconnect();
    await_unserved(&["p0 bare missed", "p0 only-files missed"]);
    let doctor = attempt("rdmactl doctor --json").json();
    let unserved = finding(&doctor, "unserved").to_string();
    assert_has(&unserved, &["fail", "bare of team/p0", "re-create the pod"]);

    runtime.stop(&pod, &container("bare"));
    await_unserved(&["p0 only-files missed"]);
    runtime.lists = vec![Proto::new()];
    runtime.reconnect();
    await_unserved(&[]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_missed_container_is_named_though_its_device_cannot_be_read() {
    fresh_node(1);
    let pod = Pod::new("a");
    pod.attach(0, json!({}));
    remove_device(0);

    let mut runtime = Runtime::start("");
    let bare = container("bare").with(2, &pod.id);
    runtime.lists = vec![Proto::new().with(1, sandbox(&pod)).with(2, bare)];
    runtime.reconnect();
    await_unserved(&["a bare missed"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_privileged_container_is_not_missed_merely_because_it_has_every_file() {
    fresh_node(1);
    ip("link set vf0 up");
    let pod = Pod::new("a");
    let file = |path, minor| Proto::new().with(1, path).number(3, 231).number(4, minor);
    let devices = Proto::new().with(2, file("/dev/infiniband/uverbs0", 192));
    let all_devices = devices.clone().with(2, file("/dev/kmsg", 0));

    let mut runtime = Runtime::start("--any-uverbs");
    let list = Proto::new()
        .with(1, sandbox_without_netns(&pod))
        .with(2, container("proxy").with(2, &pod.id).with(11, all_devices))
        .with(2, container("job").with(2, &pod.id).with(11, devices));
    runtime.lists = vec![list];
    runtime.reconnect();
    await_unserved(&["a job missed"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn an_annotation_is_reported_only_if_it_misspells_a_container_and_names_no_other() {
    fresh_node(1);
    let [pod, plain] = Pod::several();
    pod.attach(0, json!({}));
    let annotated = |pod: &Pod| sandbox(pod).pair(6, "rdma-cni.local/containers", "setup,trainr");
    let mut runtime = Runtime::start("");

    // The first is an init container, which may be the only one for hours.
    for (pod, name) in [(&pod, "download"), (&plain, "trainer"), (&pod, "trainer")] {
        runtime.create(&annotated(pod), &container(name)).unwrap();
    }
    await_unserved(&["p0 trainer left_out"]);
    runtime
        .create(&annotated(&pod), &container("setup"))
        .unwrap();
    await_unserved(&[]);

    runtime.stop(&pod, &container("setup"));
    await_unserved(&["p0 trainer left_out"]);
    let doctor = attempt("rdmactl doctor --json").json();
    assert_has(
        &finding(&doctor, "unserved").to_string(),
        &["trainer of team/p0"],
    );

    let trainer = container("trainer").with(2, &pod.id);
    let download = container("download").with(2, &pod.id);
    let list = Proto::new().with(1, annotated(&pod));
    runtime.lists = vec![list.with(2, download).with(2, trainer)];
    runtime.reconnect();
    await_unserved(&["p0 trainer left_out"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn doctor_warns_of_a_runtime_that_drops_our_limit() {
    fresh_node(0);
    let mut runtime = Runtime::start("");

    for (version, status) in [("v1.7.6", "warn"), ("v1.7.7", "ok")] {
        runtime.configuration = Proto::new().with(2, "containerd").with(3, version);
        runtime.reconnect();
        eventually("doctor knows the runtime", || {
            let doctor = attempt("rdmactl doctor --json").json();
            finding(&doctor, "nri")["status"] == status
        });
    }
}

/// Its pods may well work without it, so they get no critical alert.
#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn an_optional_plugin_warns_of_each_container_that_it_has_not_adjusted() {
    fresh_node(2);
    let [earlier, mistaken] = Pod::several();
    earlier.grab("mlx5_0");
    mistaken.grab("mlx5_1");

    let mut runtime = Runtime::start("--optional");
    let running = with_verbs_file(container("running").with(2, &earlier.id), 0);
    runtime.lists = vec![Proto::new().with(1, sandbox(&earlier)).with(2, running)];
    runtime.reconnect();
    let misspelt = sandbox(&mistaken).pair(6, "rdma-cni.local/env", "ncll");
    runtime.create(&misspelt, &container("new")).unwrap();

    await_unserved(&["p0 running unadjusted", "p1 new unadjusted"]);
    let doctor = attempt("rdmactl doctor --json").json();
    let unserved = finding(&doctor, "unserved");
    assert_eq!(unserved["status"], "warn");
    assert_has(&unserved.to_string(), &["has only what others gave it"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_container_that_a_device_plugin_gave_a_file_is_named_if_it_gets_nothing() {
    fresh_node(1);
    let [mistaken, hidden] = Pod::several();
    let misspelt = sandbox(&mistaken).pair(6, "rdma-cni.local/env", "ncll");
    let out_of_sight = Proto::new().pair(5, "network", "/run/netns/elsewhere");
    let out_of_sight = sandbox_without_netns(&hidden).with(8, out_of_sight);
    let job = with_verbs_file(container("job"), 0);
    let reader = with_verbs_file(container("reader"), 0);

    let mut runtime = Runtime::start("--optional --any-uverbs");
    runtime.create(&misspelt, &job).unwrap();
    runtime.create(&out_of_sight, &reader).unwrap();
    runtime.create(&out_of_sight, &container("plain")).unwrap();
    await_unserved(&["p0 job unadjusted", "p1 reader unadjusted"]);

    let list = Proto::new().with(1, out_of_sight);
    runtime.lists = vec![list.with(2, reader.with(2, &hidden.id))];
    runtime.reconnect();
    await_unserved(&["p1 reader unadjusted"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_wrong_annotation_fails_a_container_that_a_device_plugin_gave_a_file() {
    fresh_node(1);
    let pod = Pod::new("a");
    let misspelt = sandbox(&pod).pair(6, "rdma-cni.local/env", "ncll");

    let mut runtime = Runtime::start("--any-uverbs");
    let answer = runtime.create(&misspelt, &with_verbs_file(container("job"), 0));

    assert_has(&answer.unwrap_err(), &["rdma-cni.local/env", "ncll"]);
}

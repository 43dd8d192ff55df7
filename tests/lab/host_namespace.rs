//! Only the host judges records, and the host need not be the initial namespace.

use crate::fixture::*;

const NOT_THE_HOST: &str = "not the host's network namespace";

#[test]
fn inside_a_pod_nothing_is_released_or_advised() {
    tuned_node(2);
    let [ours, of_go, without_device] = Pod::several();
    let call = ours.attach(0, tuned("rail"));
    of_go.attach_as_go(1, "mlx5_1");

    for pod in [&ours, &of_go, &without_device] {
        assert!(
            !attempt(&pod.exec("rdmactl doctor"))
                .stdout
                .contains("rdmactl gc")
        );
        let doctor = attempt(&pod.exec("rdmactl doctor --checks node")).stdout;
        assert!(
            doctor.contains(NOT_THE_HOST) && !doctor.contains("rdmactl gc"),
            "{doctor}"
        );
        for command in ["gc", "gc --dry-run"] {
            let gc = attempt(&pod.exec(&format!("rdmactl {command}")));
            assert_eq!((gc.exit, gc.stdout.as_str()), (Some(1), ""));
            assert_has(&gc.stderr, &[NOT_THE_HOST]);
        }
        let gc = network_call(json!({})).start_as("GC", &pod.exec(PLUGIN));
        finish(gc).fails(8, &[NOT_THE_HOST]);
    }
    finish(call.start_as("DEL", &ours.exec(PLUGIN))).warns(&[NOT_THE_HOST]);
    finish(of_go.wants(1).start_as("DEL", &of_go.exec(PLUGIN))).warns(&[NOT_THE_HOST]);

    assert_eq!(records().len(), 2);
    ours.assert_tuned("rail");
    call.del().quietly();
    assert_eq!(host_qos("mlx5_0"), ["106", ""]);
}

#[test]
fn a_go_pod_is_not_the_host_though_no_record_says_what_is() {
    fresh_node(1);
    let pod = Pod::new("a");
    pod.attach_as_go(0, "mlx5_0");

    assert_has(&attempt(&pod.exec("rdmactl gc")).stderr, &[NOT_THE_HOST]);
    let del = pod.wants(0).env("CNI_NETNS", "");
    finish(del.start_as("DEL", &pod.exec(PLUGIN))).warns(&[NOT_THE_HOST]);
    assert_eq!(records().len(), 1);
}

#[test]
fn a_node_that_is_itself_a_namespace_is_the_host_of_its_pods() {
    fresh_node(1);
    let node = Pod::new("node");
    let pod = Pod::new("a");
    node.grab("mlx5_0");
    set_roce("mlx5_0", 1, "tos", "106");
    let call = pod.wants(0).with(tuned("rail"));
    let on_the_node = |verb| finish(call.start_as(verb, &node.exec(PLUGIN))).quietly();
    let rdmactl = |arguments| attempt(&node.exec(&format!("rdmactl --json {arguments}"))).ok();

    on_the_node("ADD");
    let list = rdmactl("list");
    assert_eq!(list.json()["devices"][0]["holders"][0]["pod"], "a");
    assert_eq!(list.stderr, "");
    on_the_node("DEL");
    assert_eq!(node.devices(), ["mlx5_0"]);

    on_the_node("ADD");
    pod.inside(|| node.grab("rail"));
    assert_eq!(rdmactl("gc").json()["records"], json!([pod.record_path()]));
    assert_eq!(node.devices(), ["mlx5_0"]);
    assert_eq!(node.qos("mlx5_0"), ["106", ""]);
}

#[test]
fn a_del_that_is_run_in_a_pod_moves_nothing_into_that_pod() {
    tuned_node(2);
    let [ours, of_go, without_device] = Pod::several();
    let call = ours.attach(0, tuned("rail"));
    of_go.attach_as_go(1, "mlx5_1");

    for (call, caller) in [(&call, &without_device), (&of_go.wants(1), &ours)] {
        finish(call.start_as("DEL", &caller.exec(PLUGIN))).warns(&[NOT_THE_HOST]);
    }
    ours.assert_tuned("rail");
    assert_eq!(of_go.devices(), ["mlx5_1"]);
}

#[test]
fn a_node_that_is_itself_a_namespace_deletes_its_go_pods() {
    fresh_node(1);
    let [node, pod] = Pod::several();
    pod.attach_as_go(0, "mlx5_0");

    finish(pod.wants(0).start_as("DEL", &node.exec(PLUGIN))).quietly();
    assert_eq!(node.devices(), ["mlx5_0"]);
    assert_eq!(records(), NOTHING);
}

#[test]
fn a_device_that_the_machine_has_is_outside_a_nested_nodes_reach() {
    fresh_node(2);
    let [node, pod] = Pod::several();
    node.grab("mlx5_0");

    // A kind node does not see the machine's processes either.
    for container in ["", "unshare --pid --fork --mount-proc"] {
        let plugin = node.exec(&format!("{container} {PLUGIN}"));
        finish(pod.wants(1).start_as("ADD", &plugin))
            .fails(114, &[&pci(1), "outside this node's reach"]);
    }

    for doctor in [
        "rdmactl doctor --checks node",
        "unshare --pid --fork --mount-proc rdmactl doctor",
    ] {
        let report = attempt(&node.exec(&format!("{doctor} --json"))).json();
        assert_eq!(finding(&report, "stranded")["status"], "ok", "{report}");
        assert_has(
            &finding(&report, "reach").to_string(),
            &["warn", "outside its reach: mlx5_1"],
        );
    }
}

#[test]
fn del_says_that_a_dead_pods_device_has_left_a_nested_node() {
    for container in ["", "unshare --pid --fork --mount-proc"] {
        fresh_node(1);
        let [node, pod] = Pod::several();
        node.grab("mlx5_0");
        let plugin = node.exec(&format!("{container} {PLUGIN}"));
        let call = pod.wants(0);
        finish(call.start_as("ADD", &plugin)).quietly();
        pod.delete();
        await_home("mlx5_0");

        let del = finish(call.start_as("DEL", &plugin));
        assert!(!del.stderr.contains("newer pod"), "{del:?}");
        del.warns(&["mlx5_0", "has left this node"]);
    }
}

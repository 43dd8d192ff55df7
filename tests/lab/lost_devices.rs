//! A running pod has lost one of its devices.

use crate::fixture::*;
use crate::nri::runtime::Runtime;

fn pod_with_two_rails() -> (Pod, [Call; 2]) {
    fresh_node(2);
    let pod = Pod::new("a");
    let calls = [pod.wants(0), pod.wants(1).env("CNI_IFNAME", "net2")];
    for call in &calls {
        call.add().ok();
    }
    (pod, calls)
}

#[track_caller]
fn assert_is_refused(pod: &Pod, runtime: &mut Runtime) {
    let words = ["lost its RDMA device mlx5_1", "re-created"];
    assert_has(&runtime.create_in(pod).unwrap_err(), &words);

    let env = attempt("rdmactl env --pod team/a");
    assert_eq!((env.exit, env.stdout.as_str()), (Some(1), ""));
    assert_has(&env.stderr, &words);
}

#[test]
fn its_next_container_fails_and_names_the_device() {
    for was_removed in [true, false] {
        let (pod, _) = pod_with_two_rails();
        let mut runtime = Runtime::start("");
        if was_removed {
            remove_device(1);
        } else {
            ip("netns attach host 1");
            pod.inside(|| run("rdma dev set mlx5_1 netns host"));
        }
        assert_is_refused(&pod, &mut runtime);
    }
}

#[test]
fn its_record_outlasts_gc_and_the_next_pod_of_that_function() {
    let (pod, calls) = pod_with_two_rails();
    let mut runtime = Runtime::start("");
    remove_device(1);

    assert_eq!(rdmactl("gc --dry-run")["records"], json!([]));
    assert_eq!(rdmactl("gc")["records"], json!([]));
    network_call(json!({})).run("GC").quietly();
    add_device(1);
    let next = Pod::new("b").wants(1).with(json!({"rdmaDevice": "mlx5_1"}));
    next.add().quietly();

    assert_is_refused(&pod, &mut runtime);
    let metrics = rdmactl("metrics");
    let missing = samples(&metrics, "rdma_device_missing");
    assert_eq!(missing[0]["labels"]["pod"], "a");

    for call in calls.iter().chain([&next]) {
        call.del().quietly();
    }
    assert_clean(&["mlx5_0", "mlx5_1"]);
}

#[test]
fn a_repeated_add_gives_it_the_new_device() {
    let (pod, [_, second]) = pod_with_two_rails();
    remove_device(1);
    add_device(1);

    second.add().quietly();
    let got = Runtime::start("").create_in(&pod).unwrap();
    assert_eq!(got.env["RDMA_DEVICES"], "mlx5_0:1,mlx5_1:1");
}

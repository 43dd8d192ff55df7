//! The plugin among faults, and over a long life.

use std::io::{Read, Write};
use std::time::Duration;

use super::protobuf::Proto;
use super::runtime::*;
use crate::fixture::*;

/// Makes each of the plugin's uses of a system call take 100 seconds, until the result is dropped.
fn hang_in(system_call: &str, runtime: &Runtime) -> Background {
    let pid = runtime.plugin.0.id();
    let strace = Background::start(&format!(
        "strace -f -o /dev/null -e trace={system_call} -e inject={system_call}:delay_enter=100s -p {pid}"
    ));
    eventually("strace has attached to every thread", || {
        !sh(&format!("cat /proc/{pid}/task/*/status")).contains("TracerPid:\t0")
    });
    strace
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_fault_fails_only_a_pod_that_has_a_device() {
    fresh_node(1);
    let [pod, neighbour] = Pod::several();
    pod.attach(0, json!({}));
    let mut runtime = Runtime::start("");

    // This is what a plugin sees whose container lacks the host's /var/run/netns.
    let unseen = |pod: &Pod| Pod {
        path: "/run/absent".into(),
        ..pod.clone()
    };
    let refusal = runtime.create_in(&unseen(&pod)).unwrap_err();
    assert_has(
        &refusal,
        &["rdma-cni", "container main of pod team/p0", "/run/absent"],
    );
    assert_eq!(
        runtime.create_in(&unseen(&neighbour)),
        Ok(Adjustment::default())
    );

    let annotated = sandbox(&neighbour).pair(6, "rdma-cni.local/env", "mpi");
    assert_eq!(
        runtime.create(&annotated, &container("main")),
        Ok(Adjustment::default())
    );
    assert!(
        runtime
            .call("CreateContainer", Proto(vec![0xff; 9]))
            .is_ok()
    );
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_node_without_rdma_cm_serves_verbs_but_an_unreadable_device_fails_its_container() {
    fresh_node(1);
    let pod = Pod::new("a");
    pod.grab("mlx5_0");
    let mut runtime = Runtime::start("");

    let _modules = Afterwards("modprobe rdma_ucm");
    run("rmmod rdma_ucm");
    assert_eq!(runtime.create_in(&pod).unwrap().file_names(), ["uverbs0"]);

    // No record shows that this pod has a device, and with this name sysfs cannot list it.
    pod.inside(|| run("rdma dev set mlx5_0 name a/b"));
    assert_has(
        &runtime.create_in(&pod).unwrap_err(),
        &["cannot give", "pod team/a"],
    );
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn it_answers_while_the_kernel_does_not() {
    fresh_node(1);
    let [pod, neighbour] = Pod::several();
    pod.attach(0, json!({}));
    let mut runtime = Runtime::start("");
    runtime.patience = Duration::from_secs(10);

    // Each entry into a namespace takes 100 seconds, which is longer than our socket waits.
    let strace = hang_in("setns", &runtime);

    assert_has(
        &runtime.create_in(&pod).unwrap_err(),
        &["did not answer", "team/p0"],
    );
    assert_eq!(runtime.create_in(&neighbour), Ok(Adjustment::default()));

    drop(strace);
    runtime.patience = Duration::from_secs(30);
    assert_eq!(
        runtime.create_in(&pod).unwrap().file_names(),
        ["uverbs0", "rdma_cm"]
    );
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn it_answers_beside_another_devices_hung_move_or_return() {
    for has_died in [false, true] {
        fresh_node(2);
        let [pod, stuck] = Pod::several();
        pod.attach_alone(0, json!({}));
        // The pod's cluster network runs over the other adapter.
        pod.stack_on("vf1", "macvlan");
        let call = stuck.attach_alone(1, json!({}));
        let mut runtime = Runtime::start("");
        // The lab is slow, so any wait at all is made to outlast the runtime's patience.
        let _strace = hang_in("clock_nanosleep", &runtime);

        let hold = Hold::new(1, Hang::Late);
        let del = if has_died {
            stuck.delete();
            None
        } else {
            Some(call.start("DEL"))
        };
        hold.await_move();

        assert_eq!(
            runtime.create_in(&pod).unwrap().file_names(),
            ["uverbs0", "rdma_cm"]
        );
        drop(hold);
        del.map(finish);
    }
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn it_connects_again_after_a_close_or_an_overlong_message_and_ends_on_sigterm() {
    fresh_node(1);
    let pod = Pod::new("a");
    pod.attach(0, json!({}));
    let mut runtime = Runtime::start("");

    runtime.reconnect();
    runtime
        .socket
        .write_all(&[0, 0, 0, 1, 0x7f, 0, 0, 0])
        .unwrap();
    assert_eq!(
        runtime.socket.read(&mut [0]).unwrap(),
        0,
        "the plugin hangs up"
    );
    runtime.accept();

    let large = container("main").with(8, format!("LARGE={}", "x".repeat(3 << 20)));
    assert_eq!(
        runtime.create(&sandbox(&pod), &large).unwrap().memlock,
        Some(u64::MAX)
    );
    assert_has(
        &runtime.call("Novel", Proto::new()).unwrap_err(),
        &["not implemented"],
    );

    runtime.plugin.stop();
}

/// The chart gives the plugin 64 MiB.
#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn no_size_or_shape_of_message_stops_it_or_fills_its_memory() {
    fresh_node(1);
    let pod = Pod::new("a");
    pod.attach(0, json!({}));
    let mut runtime = Runtime::start("");
    let empty = |field, count: usize| Proto(Proto::new().with(field, "").0.repeat(count));

    // containerd up to 1.7.25 does not split its list of containers.
    let large = container("main").with(8, "x".repeat(100_000));
    for count in [150, 400] {
        runtime.lists = vec![Proto(Proto::new().with(2, &large).0.repeat(count))];
        runtime.reconnect();
    }
    runtime.lists = vec![empty(2, 1_000_000)];
    runtime.reconnect();

    // Each of these messages is of a kind that needs no answer.
    let messages = [0, 0, 0, 0, 0, 0, 0, 1, 3, 0].repeat(400_000);
    let length = u32::try_from(messages.len()).unwrap().to_be_bytes();
    let frame = [&[0, 0, 0, 1], &length, &messages[..]].concat();
    runtime.socket.write_all(&frame).unwrap();

    let got = runtime.create(
        &sandbox(&pod).merge(&empty(6, 1_000_000)),
        &container("main").merge(&empty(8, 1_000_000)),
    );
    assert_eq!(got.unwrap().file_names(), ["uverbs0", "rdma_cm"]);
    let peak = status_kilobytes(&runtime.plugin.0.id().to_string(), "VmHWM");
    assert!(peak < 32 << 10, "{peak} kB");
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn it_keeps_no_namespace_alive() {
    fresh_node(1);
    let pod = Pod::new("a");
    pod.attach(0, json!({}));
    let mut runtime = Runtime::start("");
    assert_eq!(runtime.create_in(&pod).unwrap().files.len(), 2);

    pod.delete();
    await_home("mlx5_0");
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_thousand_containers_leave_its_memory_and_descriptors_flat() {
    fresh_node(1);
    let [pod, neighbour] = Pod::several();
    pod.attach(0, json!({}));
    let mut runtime = Runtime::start("--env nccl,ucx");
    let pid = runtime.plugin.0.id().to_string();

    let mut footprint_after = |count: usize| {
        for number in 0..count {
            let (pod, files) = [(&pod, 2), (&neighbour, 0)][number % 2];
            let container = container(&format!("c{number}")).with(8, "x".repeat(8000));
            assert_eq!(
                runtime
                    .create(&sandbox(pod), &container)
                    .unwrap()
                    .files
                    .len(),
                files
            );
            runtime.stop(pod, &container);
        }
        (
            status_kilobytes(&pid, "RssAnon"),
            entries(&format!("/proc/{pid}/fd")).len(),
        )
    };
    let footprints = [100, 250, 250, 250, 250].map(&mut footprint_after);

    // A leak grows in every stretch. malloc adds an arena only when more threads overlap than before.
    let is_flat = |pair: &[(u32, usize)]| pair[1].0 <= pair[0].0 + 16;
    assert!(footprints.windows(2).any(is_flat), "{footprints:?}");
    assert_eq!(footprints[4].1, footprints[0].1);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn it_is_ready_only_while_the_runtime_is_connected() {
    const PROBES: &str = "127.0.0.1:9880";
    fresh_node(0);
    let socket = format!("--probe-socket {SCRATCH}/probes");
    let probe = |kind: &str| attempt(&format!("rdmactl nri {socket} --probe {kind}"));
    let crashed = Runtime::start(&socket);
    eventually("it is alive", || probe("alive").exit == Some(0));
    drop(crashed);
    assert_eq!(probe("alive").exit, Some(1));

    let runtime = Runtime::start(&format!("--listen {PROBES} {socket}"));
    eventually("it is ready", || http_get(PROBES, "/readyz").is_some());
    probe("ready").ok();

    runtime.socket.shutdown(std::net::Shutdown::Both).unwrap();
    eventually("it is not ready", || http_get(PROBES, "/readyz").is_none());
    assert_eq!(http_get(PROBES, "/healthz").unwrap(), "ok\n");
    probe("alive").ok();
    let not_ready = probe("ready");
    assert_eq!(not_ready.exit, Some(1));
    assert_has(&not_ready.stderr, &["runtime is not connected"]);
}

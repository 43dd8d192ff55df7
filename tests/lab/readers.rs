//! Commands that only read block no move, and report only states that existed.

use std::thread;
use std::time::Duration;

use crate::fixture::*;

/// Starts `rdmactl metrics`, and stops it once it has made a directory in configfs.
fn stop_scrape_in_configfs() -> Stopped {
    Stopped::start("mkdirat", 1, |strace| {
        let mut scrape = command(&format!("{strace} rdmactl --json metrics"));
        start_with_input(&mut scrape, "")
    })
}

fn cdi_names() -> Vec<Value> {
    column(&rdmactl("cdi")["devices"], "name")
}

/// The `device` label of each series of `rdma_device_info`.
fn metric_names() -> Vec<Value> {
    let metrics = rdmactl("metrics");
    let series = samples(&metrics, "rdma_device_info");
    series
        .iter()
        .map(|sample| sample["labels"]["device"].clone())
        .collect()
}

#[test]
fn a_dead_pods_device_goes_by_its_host_name() {
    tuned_node(1);
    let pod = Pod::new("a");
    pod.attach(0, tuned("rail"));
    pod.delete();
    await_home("rail");

    assert_eq!(cdi_names(), ["mlx5_0", "all"]);
    assert_eq!(metric_names(), ["mlx5_0"]);
    let shown = rdmactl("show mlx5_0");
    assert_eq!([&shown["name"], &shown["host_name"]], ["rail", "mlx5_0"]);
    assert_eq!(shown["holders"], json!([]));
}

#[test]
fn a_device_whose_host_name_has_been_taken_is_told_from_the_new_one() {
    tuned_node(1);
    let neutral = format!("ibdev{}", index_of("mlx5_0"));
    let pod = Pod::new("a");
    pod.attach(0, tuned("rail"));
    add_adapter(&format!("pci={}", pci(1)));

    let spec = rdmactl("cdi");
    assert_eq!(
        column(&spec["devices"], "name"),
        ["mlx5_0", &neutral, "all"]
    );
    let nodes = &spec["devices"][0]["containerEdits"]["deviceNodes"];
    assert_eq!(nodes[0]["path"], "/dev/infiniband/uverbs1");

    pod.delete();
    await_home("rail");
    assert_eq!(cdi_names(), ["mlx5_0", &neutral, "all"]);
    assert_eq!(metric_names(), [&neutral, "mlx5_0"]);
}

#[test]
fn a_stopped_scrape_holds_up_no_add_and_no_other_scrape() {
    tuned_node(1);
    let pod = Pod::new("a");
    let scrape = stop_scrape_in_configfs();

    let call = pod.attach(0, tuned("rail"));
    let metrics = rdmactl("metrics");
    assert_eq!(
        samples(&metrics, "rdma_port_type_of_service")[0]["value"],
        96
    );

    // The stopped scrape notices the move, and reads the device again.
    let metrics = scrape.resume().ok().json();
    let type_of_service = samples(&metrics, "rdma_port_type_of_service")[0];
    assert_eq!(type_of_service["labels"]["pod"], "a");
    assert_eq!(type_of_service["value"], 96);
    call.del().quietly();
    assert_restored(&["mlx5_0"]);
}

#[test]
fn a_scrape_that_is_stopped_in_configfs_keeps_no_dead_pods_device() {
    tuned_node(1);
    let [old, new] = Pod::several();
    old.attach(0, json!({}));
    let _scrape = stop_scrape_in_configfs();

    old.delete();
    new.attach(0, json!({}));
}

#[test]
fn an_add_in_progress_is_no_stale_record() {
    tuned_node(1);
    let call = Pod::new("a").wants(0);
    call.del().ok();
    let add = Stopped::start("rename", 1, |strace| {
        call.start_as("ADD", &format!("{strace} {PLUGIN}"))
    });

    assert_eq!((records().len(), devices().len()), (1, 1));
    assert_eq!(rdmactl("gc --dry-run")["records"], json!([]));
    add.resume().ok();
}

/// Asserts that each command shows `mlx5_0` either as the host has it or as pod `a` has it.
fn assert_every_answer_is_right() {
    let assert_is_whole = |device: &Value| {
        let state = json!([
            device["name"],
            device["location"],
            column(&device["holders"], "pod")
        ]);
        let states = [
            json!(["mlx5_0", "host", []]),
            json!(["rail", "namespace", ["a"]]),
        ];
        assert!(
            states.contains(&state) && device["stranded"] == false,
            "{device}"
        );
        assert_eq!(
            [&device["host_name"], &device["bus_id"]],
            ["mlx5_0", &pci(0)]
        );
    };
    let only_device = |command| {
        let ran = attempt(&format!("rdmactl --json {command}")).ok();
        assert_eq!(ran.stderr, "", "{command}");
        let devices = ran.json()["devices"].take();
        assert_eq!(devices.as_array().unwrap().len(), 1, "{command}: {devices}");
        assert_is_whole(&devices[0]);
        devices[0].clone()
    };

    assert_eq!(only_device("list")["ports"][0]["state"], "ACTIVE");
    assert_eq!(only_device("stats")["ports"][0]["received_bytes"], 4000);
    assert_eq!(only_device("res")["counts"]["qp"], 0);

    let shown = rdmactl("show mlx5_0");
    assert_is_whole(&shown);
    assert_eq!(shown["char_devices"][0]["path"], "/dev/infiniband/uverbs0");

    let nodes = json!([{"path": "/dev/infiniband/uverbs0"}, {"path": "/dev/infiniband/rdma_cm"}]);
    let entry = json!({"name": "mlx5_0", "containerEdits": {"deviceNodes": nodes}});
    let all = json!({"name": "all", "containerEdits": {"deviceNodes": nodes}});
    assert_eq!(rdmactl("cdi")["devices"], json!([entry, all]));

    let matches = rdmactl(&format!("resolve {}", pci(0)))["matches"].take();
    assert_eq!(column(&matches, "bus_id"), [pci(0)]);

    let metrics = rdmactl("metrics");
    for name in [
        "rdma_device_stranded",
        "rdma_stale_records",
        "rdma_read_errors",
    ] {
        assert_eq!(samples(&metrics, name)[0]["value"], 0, "{name}");
    }
    let type_of_service = samples(&metrics, "rdma_port_type_of_service")[0];
    let is_in_pod = type_of_service["labels"]["pod"] == "a";
    assert_eq!(type_of_service["labels"]["device"], "mlx5_0");
    assert_eq!(type_of_service["value"], if is_in_pod { 96 } else { 106 });

    let doctor = rdmactl("doctor");
    assert_eq!(column(&doctor["checks"], "status"), ["ok"; 23], "{doctor}");
}

#[test]
fn every_answer_is_right_while_a_device_comes_and_goes() {
    tuned_node(1);
    ip("link set vf0 up");
    let pod = Pod::new("a");
    pod.stack_on("vf0", "macvlan");
    let call = pod.wants(0).with(tuned("rail"));
    let mut random = fastrand::Rng::with_seed(1);
    let mut moves = 0;

    // On a fast machine the reader can finish before the device has moved often enough.
    while moves < 25 {
        thread::scope(|scope| {
            let reader = scope.spawn(|| {
                for _ in 0..25 {
                    assert_every_answer_is_right();
                }
            });

            // About five calls a second, at uneven intervals.
            while !reader.is_finished() {
                for verb in ["ADD", "DEL"] {
                    call.run(verb).quietly();
                    moves += 1;
                    thread::sleep(Duration::from_millis(random.u64(..350)));
                }
            }
        });
    }

    assert_restored(&["mlx5_0"]);
}

#[test]
fn two_devices_with_one_host_name_share_no_series() {
    fresh_node(1);
    let [first, second] = Pod::several();
    first
        .wants(0)
        .with(tuned("rail"))
        .env("CNI_ARGS", "")
        .add()
        .ok();
    add_adapter(&format!("pci={}", pci(1)));
    second.wants(1).env("CNI_ARGS", "").add().ok();

    let metrics = rdmactl("metrics");
    let received = samples(&metrics, "rdma_port_receive_bytes_total");
    assert_eq!(column(&json!(received), "value"), [4000, 4000]);
}

#[test]
fn a_look_at_one_device_enters_no_other_pod_and_agrees_with_the_whole_list() {
    fresh_node(4);
    let [pod, other] = Pod::several();
    other.attach(1, json!({}));
    pod.attach(2, json!({"rdmaDeviceName": "rail"}));
    let whole = rdmactl("list")["devices"].as_array().unwrap().clone();

    for (argument, name) in [
        ("mlx5_2", "rail"),
        ("rail", "rail"),
        (&pci(2), "rail"),
        ("mlx5_3", "mlx5_3"),
    ] {
        let expected = whole.iter().find(|device| device["name"] == name);
        assert_eq!(
            rdmactl(&format!("list {argument}"))["devices"],
            json!([expected])
        );

        let trace = attempt(&format!(
            "strace -f -e trace=%file rdmactl stats {argument}"
        ));
        let opened = trace.ok().stderr;
        assert!(!opened.contains(&other.path), "{opened}");
    }
}

#[test]
fn a_look_at_one_device_from_inside_a_pod_is_not_taken_for_the_hosts() {
    fresh_node(2);
    let [pod, other] = Pod::several();
    for _ in 0..2 {
        other.attach(1, json!({}));
    }
    pod.grab("mlx5_0");

    let inside = attempt(&pod.exec("rdmactl list mlx5_0"));
    assert_has(&inside.stderr, &["not the host's network namespace"]);
}

#[test]
fn a_look_at_one_device_sees_a_record_that_was_written_over_another() {
    fresh_node(3);
    let [pod, other] = Pod::several();
    pod.attach_as_go(0, "mlx5_0");
    other.attach(2, json!({}));
    pod.attach_as_go(1, "mlx5_1");

    let listed = rdmactl("list mlx5_1");
    assert_eq!(listed["devices"][0]["holders"][0]["container_id"], pod.id);
}

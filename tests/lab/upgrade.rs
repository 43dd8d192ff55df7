//! Taking over from the Go plugins, and handing back, with pods running.

use std::fs;

use crate::fixture::*;

const GO: &str = include_str!("../data/records/go-1.0.json");
const FORK: &str = include_str!("../data/records/nvidia-1.0.json");

fn attached_by_go(name: &str) -> Pod {
    let pod = Pod::new(name);
    pod.grab("mlx5_0");
    pod.write_record(GO);
    pod
}

fn attached_by_the_fork() -> Pod {
    let pod = Pod::new("a");
    fs::write(tc_file("mlx5_0", 1), "96").unwrap();
    run("rdma dev set mlx5_0 name rdma_rail-1");
    pod.grab("rdma_rail-1");
    pod.write_record(FORK);
    pod
}

#[track_caller]
fn assert_as_before_the_fork() {
    assert_clean(&["mlx5_0"]);
    assert_eq!(
        [roce("mlx5_0", 1, "tos"), read(&tc_file("mlx5_0", 1))],
        ["106", ""]
    );
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn check_and_del_work_on_the_go_plugins_record() {
    fresh_node(1);
    let pod = attached_by_go("a");
    let call = pod.call(json!({}));
    call.check().ok();
    Pod::new("b").wants(0).add().fails(107, &[&pod.id]);
    network_call(json!({})).run("GC").ok();
    assert_eq!(
        rdmactl("list")["devices"][0]["holders"][0]["container_id"],
        pod.id
    );

    pod.inside(|| run("rdma dev set mlx5_0 name mine"));
    call.del().quietly();
    assert_clean(&["mlx5_0"]);
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn check_and_del_work_on_the_forks_record() {
    for dies_first in [false, true] {
        fresh_node(1);
        let pod = attached_by_the_fork();
        pod.call(json!({})).check().ok();
        if dies_first {
            pod.delete();
        }
        pod.call(json!({})).del().quietly();
        assert_as_before_the_fork();
    }
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_repeated_add_takes_over_the_forks_record() {
    fresh_node(1);
    attached_by_the_fork()
        .attach(0, json!({"rdmaDeviceName": "rdma_rail-1"}))
        .del()
        .quietly();
    assert_as_before_the_fork();
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn taking_over_the_forks_record_does_not_lose_what_our_dead_pods_record_knows() {
    tuned_node(1);
    let [dead, pod] = Pod::several();
    dead.attach(0, json!({}));
    dead.delete();
    await_home("mlx5_0");
    pod.grab("mlx5_0");
    pod.write_record(&FORK.replace("rdma_rail-1", "mlx5_0").replace("106", "0"));

    pod.attach(0, json!({})).del().quietly();
    assert_restored(&["mlx5_0"]);
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn add_clears_what_a_dead_pod_of_the_fork_left() {
    for was_rolled_back in [false, true] {
        fresh_node(1);
        let pod = Pod::new("b");
        if was_rolled_back {
            pod.attach(0, json!({})).del().ok();
        }
        attached_by_the_fork().delete();
        await_home("rdma_rail-1");
        let call = pod.attach(0, json!({}));
        assert_eq!(pod.devices(), ["mlx5_0"]);

        call.del().ok();
        assert_as_before_the_fork();
    }
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_go_records_late_del_spares_the_next_pod_at_that_path() {
    for next_is_go in [false, true] {
        fresh_node(1);
        Pod::new("first").attach(0, json!({})).del().ok();
        let old = attached_by_go("a");
        old.delete();
        await_home("mlx5_0");
        let new = if next_is_go {
            attached_by_go("a")
        } else {
            Pod::new("a")
        };
        if !next_is_go {
            new.attach(0, json!({}));
        }
        old.wants(0).del().quietly();
        assert_eq!(new.devices(), ["mlx5_0"]);

        new.wants(0).del().quietly();
        assert_clean(&["mlx5_0"]);
    }
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn our_record_has_the_fields_that_the_go_plugins_read() {
    tuned_node(1);
    let pod = Pod::new("a");
    pod.attach(
        0,
        json!({"rdmaDeviceName": "rdma_rail-1", "rdmaQoS": {"tos": 96, "tc": 96}}),
    );
    let mut record: Value = serde_json::from_str(&read(&pod.record_path())).unwrap();
    assert_eq!(
        record.as_object_mut().unwrap().remove("rdma-cni").unwrap()["format"],
        1
    );
    assert_eq!(record, serde_json::from_str::<Value>(FORK).unwrap());
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn our_dead_pods_record_does_not_keep_the_device_in_a_go_pod() {
    for (keys, name) in [(json!({}), "mlx5_0"), (tuned("rail"), "rail")] {
        tuned_node(1);
        let old = Pod::new("a");
        old.attach(0, keys);
        old.delete();
        await_home(name);
        let new = Pod::new("b");
        new.attach_as_go(0, name);

        let refusal = Pod::new("c").wants(0).add();
        assert!(!refusal.stdout.contains(&old.id), "{refusal:?}");

        refusal.fails(107, &[&new.id]);

        new.wants(0).del().quietly();
        assert_restored(&["mlx5_0"]);
    }
}

/// Attaches a pod with the keys of `tuned`, and leaves its record without the optional fields.
fn attached_without(fields: &[&str], pod: &Pod, data_dir: &str) -> Call {
    let call = pod.wants(0).with(tuned("rail"));
    let call = call.with(json!({"dataDir": data_dir}));
    call.add().ok();

    let path = pod.record_path().replace(DATA_DIR, data_dir);
    let mut record: Value = serde_json::from_str(&read(&path)).unwrap();
    for field in fields {
        record["rdma-cni"]
            .as_object_mut()
            .unwrap()
            .remove(*field)
            .unwrap();
    }
    fs::write(path, record.to_string()).unwrap();
    call
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn the_pods_of_earlier_releases_keep_working() {
    for data_dir in [DATA_DIR, "/run/scratch/records"] {
        for dies in [false, true] {
            tuned_node(1);
            let old = Pod::new("a");
            let new = Pod::new("b");
            let call = attached_without(&["hostNetns", "sequence"], &old, data_dir);

            call.check().quietly();
            assert_eq!(rdmactl("list")["devices"][0]["holders"][0]["pod"], "a");
            assert_eq!(attempt(&old.exec("rdmactl gc")).exit, Some(1));

            new.wants(0).add().fails(107, &["team/a"]);

            if dies {
                old.delete();
                new.attach(0, json!({})).del().quietly();
            } else {
                call.del().quietly();
            }
            assert_restored(&["mlx5_0"]);
            assert_eq!(entries(data_dir), NOTHING);
        }
    }
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn the_forks_record_from_an_earlier_boot_sets_no_qos() {
    fresh_node(1);
    set_roce("mlx5_0", 1, "tos", "32");
    fs::write(tc_file("mlx5_0", 1), "40").unwrap();
    let [old, new] = Pod::several();
    old.write_record(FORK);
    run(&format!("touch -d @0 {}", old.record_path()));

    new.attach(0, json!({})).del().quietly();
    assert_clean(&["mlx5_0"]);
    assert_eq!(host_qos("mlx5_0"), ["32", "Global tclass=40"]);
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_go_pods_del_takes_no_qos_from_a_record_of_an_earlier_boot() {
    fresh_node(1);
    fs::write(tc_file("mlx5_0", 1), "40").unwrap();
    let [old, new] = Pod::several();
    old.write_record(FORK);
    run(&format!("touch -d @0 {}", old.record_path()));
    new.attach_as_go(0, "mlx5_0");

    new.wants(0).del().quietly();
    assert_clean(&["mlx5_0"]);
    assert_eq!(host_qos("mlx5_0"), ["0", "Global tclass=40"]);
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_clock_that_steps_forward_does_not_outdate_a_go_record() {
    fresh_node(1);
    let pod = attached_by_the_fork();
    pod.delete();
    await_home("rdma_rail-1");

    let _clock = step_clock(1);
    pod.call(json!({})).del().quietly();
    assert_as_before_the_fork();
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_clock_that_steps_back_does_not_reorder_two_dead_pods() {
    for second_is_ours in [true, false] {
        tuned_node(1);
        let [first, second] = Pod::several();
        let ahead = step_clock(1);
        first.attach(0, tuned("one"));
        first.delete();
        await_home("one");
        drop(ahead);

        if second_is_ours {
            second.grab("one");
            second.attach(0, tuned("rdma_rail-1"));
        } else {
            run("rdma dev set one name rdma_rail-1");
            second.grab("rdma_rail-1");
            let record = FORK.replace("mlx5_0", "one").replace("106", "0");
            second.write_record(&record.replace(r#""tc":0"#, r#""tc":8"#));
        }
        second.delete();
        await_home("rdma_rail-1");

        run("rdmactl gc");
        assert_restored(&["mlx5_0"]);
    }
}

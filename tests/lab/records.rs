//! The records are the only state, wherever they are and whoever wrote them.

use std::fs;
use std::os::unix::fs::symlink;

use crate::fixture::*;

/// Shell commands that lose or tear what the plugin keeps in `/run/rdma-cni`.
const DAMAGE: [&str; 2] = [
    "rm -rf /run/rdma-cni",
    "truncate -c -s 9 /run/rdma-cni/data-dirs",
];

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_dead_pods_device_is_restored_whatever_happened_in_run() {
    for damage in DAMAGE {
        for data_dir in [DATA_DIR, "/run/scratch/records"] {
            println!("{damage}, with the dead pod's record in {data_dir}");
            tuned_node(1);
            let old = Pod::new("a");
            let new = Pod::new("b");
            new.attach(0, json!({})).del().ok();
            old.wants(0)
                .with(tuned("rail"))
                .with(json!({"dataDir": data_dir}))
                .add()
                .ok();
            old.delete();
            await_home("rail");
            sh(damage);

            let call = new.attach(0, json!({}));
            assert_eq!(new.devices(), ["mlx5_0"]);
            call.del().quietly();
            assert_restored(&["mlx5_0"]);
        }
    }
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_device_stays_for_the_pods_other_attachment_whatever_happened_in_run() {
    for damage in DAMAGE {
        println!("{damage}");
        tuned_node(1);
        let pod = Pod::new("a");
        let first = pod.attach(0, tuned("rail"));
        let second = first.with(json!({"name": "other", "dataDir": "/run/scratch/records"}));
        second.add().quietly();
        sh(damage);

        first.del().quietly();
        pod.assert_tuned("rail");
        second.del().quietly();
        assert_restored(&["mlx5_0"]);
    }
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_host_name_leads_to_its_record() {
    fresh_node(1);
    let [holder, pod] = Pod::several();
    holder.attach(0, json!({"rdmaDeviceName": "rail"}));

    let refusal = pod.call(json!({"rdmaDevice": "mlx5_0"})).add();
    refusal.fails(107, &[&holder.id]);
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn two_spellings_of_a_data_directory_are_one_directory() {
    for first_out in [0, 1] {
        tuned_node(2);
        let link = format!("{SCRATCH}/link");
        fs::create_dir_all(DATA_DIR).unwrap();
        symlink(DATA_DIR, &link).unwrap();
        let pods = Pod::many(2);
        let calls = [
            pods[0].attach(0, tuned("rail0")),
            pods[1]
                .wants(1)
                .with(tuned("rail1"))
                .with(json!({"name": "other", "dataDir": link})),
        ];
        calls[1].add().quietly();

        calls[first_out].del().quietly();
        assert_eq!(devices(), [format!("mlx5_{first_out}")]);
        calls[1 - first_out].del().quietly();
        assert_restored(&["mlx5_0", "mlx5_1"]);
    }
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_record_that_another_plugin_writes_just_after_ours_is_seen() {
    // The fork's record of a pod that it gave a traffic class, and no other name.
    let record = json!({
        "version": "1.0",
        "deviceID": pci(0),
        "sandboxRdmaDevName": "mlx5_0",
        "containerRdmaDevName": "mlx5_0",
        "rdmaQoS": {"tos": 106, "tc": 0},
    });
    // The Go plugins create the file and then write it, so a call of ours can come in between.
    for is_seen_empty in [false, true] {
        tuned_node(2);
        let [dead, bystander, new] = Pod::several();
        new.attach(0, json!({})).del().ok();
        fs::write(tc_file("mlx5_0", 1), "96").unwrap();
        dead.grab("mlx5_0");
        if is_seen_empty {
            dead.write_record("");
        }
        bystander.attach(1, json!({})).del().ok();
        dead.write_record(&record.to_string());
        dead.delete();
        await_home("mlx5_0");

        new.attach(0, json!({})).del().quietly();
        assert_restored(&["mlx5_0", "mlx5_1"]);
    }
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn deleting_the_run_directory_lets_no_second_call_in() {
    tuned_node(1);
    let pod = Pod::new("a");
    let call = pod.wants(0).with(tuned("rail"));
    // The record is written and the device has not moved yet, so GC would take the record for
    // stale.
    call.del().ok();
    let add = Stopped::start("rename", 1, |strace| {
        call.start_as("ADD", &format!("{strace} {PLUGIN}"))
    });
    sh(DAMAGE[0]);

    let mut gc = network_call(json!({})).start("GC");
    eventually("GC ends", || gc.try_wait().unwrap().is_some());
    add.resume().ok();
    finish(gc).ok();

    pod.assert_tuned("rail");
    call.del().quietly();
    assert_restored(&["mlx5_0"]);
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_data_directory_that_has_become_a_file_stops_no_call() {
    tuned_node(2);
    let [pod, other] = Pod::several();
    let unused = format!("{SCRATCH}/records");
    other.attach(1, json!({"dataDir": unused})).del().ok();
    let call = pod.attach(0, tuned("rail"));
    fs::remove_dir(&unused).unwrap();
    fs::write(&unused, "").unwrap();

    call.del().quietly();
    other.wants(1).add().quietly();
    other.wants(1).del().quietly();
    assert_restored(&["mlx5_0", "mlx5_1"]);
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn a_del_in_the_wrong_directory_leaves_that_as_it_was() {
    fresh_node(1);
    sh(&format!("touch {SCRATCH}/.draft; touch -d @0 {SCRATCH}"));

    Pod::new("a")
        .wants(0)
        .with(json!({"dataDir": SCRATCH}))
        .del()
        .quietly();
    assert_eq!(entries(SCRATCH), [".draft"]);
    assert_eq!(run(&format!("stat -c %Y {SCRATCH}")), "0");
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn one_list_of_data_directories_is_enough() {
    fresh_node(1);
    run("ln -s rdma-data-dirs /var/lib/cni/rdma-data-dirs");

    let keys = json!({"dataDir": format!("{SCRATCH}/records")});
    let call = Pod::new("a").attach(0, keys);
    Pod::new("b").wants(0).add().fails(107, &["team/a"]);
    call.del().quietly();
    assert_clean(&["mlx5_0"]);
}

/// On a slow disk the queue would last longer than a call waits.
#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn calls_with_a_data_directory_of_their_own_write_their_records_side_by_side() {
    fresh_node(3);
    let pods: [Pod; 3] = Pod::several();
    let call = |number: usize| {
        let directory = json!({"dataDir": "/run/scratch/records"});
        pods[number].wants(number).with(directory)
    };
    call(0).add().quietly();

    let slow = Stopped::start("rename", 1, |strace| {
        call(1).start_as("ADD", &format!("{strace} {PLUGIN}"))
    });
    call(2).add().quietly();
    slow.resume().quietly();
}

#[test]
fn a_repeated_add_lists_the_data_directory_that_a_killed_one_has_not() {
    fresh_node(1);
    let call = Pod::new("a").attach(0, json!({"dataDir": format!("{SCRATCH}/records")}));
    sh(&format!(
        "rm /var/lib/cni/rdma-data-dirs {RUN_DIR}/data-dirs"
    ));

    call.add().ok();
    assert_eq!(rdmactl("list")["devices"][0]["holders"][0]["pod"], "a");
}

//! GC and STATUS.

use std::fs::File;
use std::time::SystemTime;

use crate::fixture::*;

#[test]
#[ignore = "slow on 6.1"]
fn gc_clears_only_this_networks_unlisted_records_whose_device_is_home_or_gone() {
    for key in ["cni.dev/valid-attachments", "cni.dev/attachments"] {
        fresh_node(5);
        let [live, listed, foreign, dead, gone] = Pod::several();
        live.attach(0, json!({}));
        listed.attach(1, json!({}));
        foreign.attach(2, json!({"name": "rail-2"}));
        dead.attach(3, json!({"rdmaDeviceName": "rail1"}));
        gone.attach(4, json!({}));

        remove_device(4);
        for pod in [&listed, &foreign, &dead, &gone] {
            pod.delete();
        }

        for name in ["mlx5_1", "mlx5_2", "rail1"] {
            await_home(name);
        }

        let gc = network_call(json!({key: [{"containerID": listed.id, "ifname": "net1"}]}))
            .run("GC")
            .quietly();
        assert_eq!(gc.stdout, "");

        let mut kept = [("rail", &live), ("rail", &listed), ("rail-2", &foreign)]
            .map(|(net, pod)| format!("{net}-{}-net1", pod.id));
        kept.sort();
        assert_eq!(records(), kept);
        assert_eq!(devices(), ["mlx5_1", "mlx5_2", "mlx5_3"]);
    }
}

#[test]
#[ignore = "slow on 6.1"]
fn gc_takes_nothing_from_a_running_pod_whatever_the_list() {
    fresh_node(1);
    let pod = Pod::new("a");
    let call = pod.attach(0, json!({}));

    for list in [
        json!({}),
        json!({"cni.dev/valid-attachments": null}),
        json!({"cni.dev/attachments": []}),
    ] {
        network_call(list).run("GC").quietly();
        assert_eq!(pod.devices(), ["mlx5_0"]);
        assert_eq!(records().len(), 1);
    }

    call.del().ok();
    assert_clean(&["mlx5_0"]);
}

#[test]
#[ignore = "slow on 6.1"]
fn gc_clears_a_damaged_record_only_if_a_crash_left_it() {
    fresh_node(0);
    let pod = Pod::new("a");
    pod.write_record("");
    network_call(json!({})).run("GC").ok();
    assert_eq!(records().len(), 1);

    File::open(pod.record_path())
        .unwrap()
        .set_modified(SystemTime::UNIX_EPOCH)
        .unwrap();
    network_call(json!({})).run("GC").ok();
    assert_clean(&[]);
}

#[test]
#[ignore = "slow on 6.1"]
fn a_node_with_no_free_device_is_ready() {
    fresh_node(0);
    assert_eq!(network_call(json!({})).run("STATUS").quietly().stdout, "");
    assert_clean(&[]);
}

#[test]
#[ignore = "slow on 6.1"]
fn gc_in_the_wrong_directory_deletes_nothing() {
    fresh_node(0);
    sh(&format!(
        r#"cd {SCRATCH}
        echo text >rail-a-net1
        echo '{{"version":2}}' >rail-b-net1
        touch empty
        touch -d @0 *"#
    ));

    network_call(json!({"dataDir": SCRATCH})).run("GC").ok();
    run(&format!("rdmactl gc --data-dir {SCRATCH}"));
    assert_eq!(entries(SCRATCH), ["empty", "rail-a-net1", "rail-b-net1"]);
}

#[test]
#[ignore = "slow on 6.1"]
fn gc_reports_every_failure_and_all_that_it_released() {
    for program in ["plugin", "rdmactl"] {
        fresh_node(3);
        let pods = Pod::many(3);

        for (number, pod) in pods.iter().enumerate() {
            pod.attach(number, json!({}));
            pod.delete();
            await_home(&format!("mlx5_{number}"));
        }

        // A mount point cannot be removed.
        let [stuck, released, also_stuck] = [0, 1, 2].map(|number| pods[number].record_path());
        let _unmount = Afterwards("umount -q /var/lib/cni/rdma/* || true");

        for path in [&stuck, &also_stuck] {
            run(&format!("mount --bind {path} {path}"));
        }

        if program == "plugin" {
            let gc = network_call(json!({})).run("GC");
            assert_has(&gc.stderr, &[&released]);

            gc.fails(5, &[&stuck, &also_stuck]);
        } else {
            let gc = attempt("rdmactl gc --json");
            assert_eq!(
                (gc.exit, &gc.json()["records"]),
                (Some(1), &json!([released]))
            );
            assert_has(&gc.stderr, &[&stuck, &also_stuck]);
        }
        assert_eq!(records().len(), 2);
    }
}

#[test]
#[ignore = "slow on 6.1"]
fn a_node_whose_run_directory_is_read_only_is_not_ready() {
    fresh_node(1);
    let call = Pod::new("a").wants(0);
    call.add().ok();
    call.del().ok();
    let script = format!("{SCRATCH}/read-only");
    std::fs::write(&script, r#"mount -o remount,bind,ro /run && exec "$@""#).unwrap();
    let plugin = format!("unshare --mount sh {script} {PLUGIN}");

    finish(call.start_as("ADD", &plugin)).fails(5, &["Read-only"]);
    finish(call.start_as("STATUS", &plugin)).fails(50, &["/run", "Read-only"]);
}

#[test]
#[ignore = "slow on 6.1"]
fn a_dry_run_lists_a_crashs_file_though_a_device_had_to_be_read_again() {
    fresh_node(2);
    let [crashed, running, stranded] = Pod::several();
    crashed.write_record("");
    run(&format!("touch -d @0 {}", crashed.record_path()));
    running.attach(0, json!({}));
    stranded.attach(1, json!({}));
    let _descriptor = File::open(&stranded.path).unwrap();
    stranded.delete();

    for command in ["gc --dry-run", "gc"] {
        assert_eq!(rdmactl(command)["records"], json!([crashed.record_path()]));
    }
}

#[test]
#[ignore = "slow on 6.1"]
fn a_dry_run_goes_on_after_a_failure_as_gc_does() {
    fresh_node(2);
    let [dead, other] = Pod::several();
    let data_dir = format!("{SCRATCH}/records");
    other.attach(1, json!({"dataDir": data_dir}));
    dead.attach(0, json!({}));
    dead.delete();
    await_home("mlx5_0");
    sh(&format!("rm -r {data_dir}; ln -s records {data_dir}"));

    for command in ["gc --dry-run", "gc"] {
        let ran = attempt(&format!("rdmactl --json {command}"));
        assert_eq!(ran.json()["records"], json!([dead.record_path()]));
        assert_eq!(ran.exit, Some(1));
    }
}

#[test]
fn gc_fits_a_terminal() {
    fresh_node(1);
    let pod = Pod::new("llama-70b-pretrain-worker-127");
    pod.attach(0, json!({}));
    pod.delete();
    await_home("mlx5_0");

    let terminal = nix::pty::openpty(None, None).unwrap();
    command("rdmactl gc")
        .stdout(terminal.slave)
        .status()
        .unwrap();
    // The end of a terminal is an error, and one without a size counts as 80 columns wide.
    let mut table = String::new();
    let _ = std::io::Read::read_to_string(&mut std::fs::File::from(terminal.master), &mut table);

    assert_has(&table, &["mlx5_0", "worker-127"]);
    assert!(table.lines().all(|line| line.len() <= 80), "{table}");
}

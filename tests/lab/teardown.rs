//! DEL finishes, whatever has happened. The namespace is kept alive wherever that is possible,
//! since the kernel would bring the device home for a DEL that did nothing.

use std::fs::{self, File};

use crate::fixture::*;

fn renamed() -> Value {
    json!({"rdmaDeviceName": "rail1"})
}

fn attached(keys: Value) -> (Pod, Call) {
    fresh_node(1);
    let pod = Pod::new("a");
    let call = pod.attach(0, keys);
    (pod, call)
}

#[track_caller]
fn assert_del_finishes(call: &Call) {
    call.del().quietly();
    assert_clean(&["mlx5_0"]);
}

#[test]
fn del_can_be_repeated() {
    let (_, call) = attached(renamed());
    assert_del_finishes(&call);
    assert_del_finishes(&call);
}

#[test]
fn del_without_add_touches_nothing() {
    fresh_node(1);
    let pod = Pod::new("a");
    assert_del_finishes(&pod.wants(0));

    pod.grab("mlx5_0");
    pod.wants(0).del().quietly();
    assert_eq!(pod.devices(), ["mlx5_0"]);
}

#[test]
fn del_fetches_the_device_whatever_path_it_is_given() {
    for path in [
        "",
        "/run/netns/gone",
        "/etc/passwd",
        "/proc/1/ns/net",
        "/proc/1/ns/uts",
    ] {
        let (_, call) = attached(renamed());
        assert_del_finishes(&call.env("CNI_NETNS", path));
    }
}

#[test]
fn del_restores_the_device_of_a_deleted_namespace() {
    for leaves_a_file in [false, true] {
        let (pod, call) = attached(renamed());
        pod.delete();
        if leaves_a_file {
            fs::write(&pod.path, "").unwrap();
        }
        assert_del_finishes(&call);
    }
}

#[test]
fn del_fetches_the_device_from_a_namespace_that_a_process_keeps() {
    let (pod, call) = attached(renamed());
    let _process = pod.occupy();
    pod.delete();
    assert_del_finishes(&call);
}

#[test]
fn del_follows_a_device_that_the_pod_renamed() {
    for (name, dies_first) in [
        ("mine", false),
        ("a/b", false),
        ("mine", true),
        ("a/b", true),
    ] {
        let (pod, call) = attached(json!({}));
        pod.inside(|| run(&format!("rdma dev set mlx5_0 name {name}")));
        if dies_first {
            pod.delete();
        }
        assert_del_finishes(&call);
    }
}

#[test]
fn del_finds_a_damaged_records_device_from_the_configuration() {
    for damage in ["", "{\"version\":", "\0\0\0", "[]", "garbage"] {
        for keys in [json!({}), json!({"deviceID": null})] {
            let (pod, call) = attached(json!({}));
            pod.write_record(damage);
            call.with(keys).del().warns(&["damaged"]);
            assert_clean(&["mlx5_0"]);
        }
    }
}

#[test]
fn del_forgets_a_device_that_was_removed() {
    let (_, call) = attached(renamed());
    remove_device(0);
    call.del().quietly();
    assert_clean(&[]);
}

#[test]
fn del_leaves_a_recreated_device_alone() {
    let (_, call) = attached(renamed());
    remove_device(0);
    add_adapter("name=rail1");
    call.del().quietly();
    assert_clean(&["rail1"]);
}

#[test]
fn del_forgets_a_recreated_device_that_is_in_another_pod() {
    let (_, call) = attached(renamed());
    remove_device(0);
    add_device(0);
    let other = Pod::new("b");
    other.grab("mlx5_0");
    call.del().quietly();
    assert_eq!(other.devices(), ["mlx5_0"]);
    assert_clean(&[]);
}

#[test]
fn a_record_from_an_earlier_boot_says_nothing_of_this_boots_devices() {
    let (pod, call) = attached(json!({}));
    let record = read(&pod.record_path());
    call.del().ok();
    pod.write_record(
        &record
            .replace(&read("/proc/sys/kernel/random/boot_id"), "earlier")
            .replace("mlx5_0", "mlx5_7"),
    );
    assert_del_finishes(&call);
}

#[test]
fn del_needs_no_key_but_those_that_locate_the_record() {
    let invalid = json!({
        "deviceID": "../x",
        "rdmaDevice": 5,
        "rdmaQoS": {"tos": 999},
        "rdmaDeviceName": "a/b",
        "onSharedMode": "?",
        "moveParentDevice": "yes",
        "logFile": 1,
        "args": [],
        "runtimeConfig": 3,
        "prevResult": "x",
        "DEVICEID": "y",
    });
    for keys in [json!({"deviceID": null, "prevResult": null}), invalid] {
        let (_, call) = attached(renamed());
        assert_del_finishes(&call.with(keys));
    }
}

#[test]
fn del_succeeds_whatever_a_pods_author_writes() {
    let nested = (0..130).fold(json!(1), |inner, _| json!([inner]));
    let many_keys = Value::from_iter((0..10_001).map(|number| (format!("k{number}"), 1)));

    for arguments in [json!({"x": nested}), json!({"debug": nested}), many_keys] {
        let (_, call) = attached(renamed());
        assert_del_finishes(&call.with(json!({"args": {"cni": arguments}})));
    }
}

#[test]
fn del_takes_a_device_that_a_process_has_open() {
    let (pod, call) = attached(renamed());
    let _open = pod.inside(|| {
        File::options()
            .read(true)
            .write(true)
            .open("/dev/infiniband/uverbs0")
            .unwrap()
    });
    assert_del_finishes(&call);
}

#[test]
fn del_keeps_the_record_while_a_descriptor_holds_the_namespace() {
    for finished_by_gc in [true, false] {
        let (pod, call) = attached(renamed());
        let descriptor = File::open(&pod.path).unwrap();
        pod.delete();
        call.del().warns(&["mlx5_0", "record stays"]);
        assert_eq!(records().len(), 1);

        drop(descriptor);
        if finished_by_gc {
            await_home("rail1");
            network_call(json!({})).run("GC").ok();
        } else {
            Pod::new("b").attach(0, json!({})).del().ok();
        }
        assert_clean(&["mlx5_0"]);
    }
}

#[test]
fn late_del_spares_the_next_pod() {
    for (name, moved_by_us) in [("b", true), ("a", true), ("b", false), ("a", false)] {
        let (old, late) = attached(json!({}));
        old.delete();
        await_home("mlx5_0");
        let new = Pod::new(name);
        if moved_by_us {
            new.attach(0, json!({}));
        } else {
            new.grab("mlx5_0");
        }
        late.del().quietly();
        assert_eq!(new.devices(), ["mlx5_0"]);
        assert_eq!(records().len(), usize::from(moved_by_us));
    }
}

#[test]
fn a_dead_pod_is_not_taken_for_the_one_that_got_its_inode() {
    for name in ["a", "b"] {
        let (late, heir) = dead_pod_and_its_heir(json!({}), name);
        heir.grab("mlx5_0");

        assert_eq!(rdmactl("list")["devices"][0]["holders"], json!([]));
        late.del().quietly();
        assert_eq!(heir.devices(), ["mlx5_0"]);
        assert_eq!(records(), NOTHING);
    }
}

#[test]
fn del_knows_its_pod_though_that_has_renamed_its_loopback_interface() {
    let (pod, call) = attached(renamed());
    pod.inside(|| ip("link set lo name loop"));
    assert_del_finishes(&call);
}

#[test]
fn a_device_whose_host_name_has_been_taken_gets_a_neutral_one() {
    tuned_node(1);
    let neutral = format!("ibdev{}", index_of("mlx5_0"));
    let call = Pod::new("a").attach(0, tuned("rail"));
    add_adapter(&format!("pci={}", pci(1)));

    call.del().warns(&["already named mlx5_0", &neutral]);
    assert_clean(&[&neutral, "mlx5_0"]);
    assert_eq!(host_qos(&neutral), ["106", ""]);

    // The pod's name is free for the network's next pod.
    Pod::new("b").attach(1, tuned("rail"));
}

#[test]
fn the_neutral_name_is_a_free_one() {
    tuned_node(1);
    let neutral = format!("ibdev{}", index_of("mlx5_0"));
    let call = Pod::new("a").attach(0, tuned("rail"));
    add_adapter(&format!("pci={}", pci(1)));
    add_adapter(&format!("name={neutral} pci={}", pci(2)));

    call.del().ok();
    assert_clean(&[&neutral, &format!("{neutral}_1"), "mlx5_0"]);
}

#[test]
fn the_late_del_of_a_damaged_record_spares_the_next_pod() {
    tuned_node(1);
    let old = Pod::new("a");
    let late = old.attach(0, json!({}));
    old.delete();
    await_home("mlx5_0");
    set_roce("mlx5_0", 1, "tos", "106");
    old.write_record("");
    let new = Pod::new("a");
    let call = new.attach(0, tuned("rail"));

    late.del().ok();
    new.assert_tuned("rail");
    call.del().quietly();
    assert_restored(&["mlx5_0"]);
}

#[test]
fn del_says_released_only_of_a_device_that_it_released() {
    // Another attachment of the pod still uses the device.
    let (pod, first) = attached(json!({}));
    let second = first.env("CNI_IFNAME", "net2");
    second.add().ok();
    let log = first.del().quietly().stderr;
    assert_eq!(pod.devices(), ["mlx5_0"]);
    assert!(log.contains("left") && !log.contains("released"), "{log}");

    // The name is by now another device's.
    remove_device(0);
    add_device(0);
    let log = second.del().quietly().stderr;
    assert!(
        log.contains("no longer exists") && !log.contains("released"),
        "{log}"
    );
}

#[test]
fn add_and_del_leave_a_programs_thread_in_its_namespace() {
    tuned_node(1);
    let pod = Pod::new("a");
    let call = pod.wants(0).with(tuned("rail"));
    let thread = fs::read_link("/proc/thread-self").unwrap();
    let thread = thread.file_name().unwrap().display();
    let trace = format!("{SCRATCH}/trace");
    let strace = Background::start(&format!(
        "strace -e trace=setns,sendto -o {trace} -p {thread}"
    ));
    eventually("strace has attached", || {
        !read("/proc/thread-self/status").contains("TracerPid:\t0")
    });

    assert!(call.run_in_this_process("ADD"));
    pod.assert_tuned("rail");
    assert!(call.run_in_this_process("DEL"));
    assert_restored(&["mlx5_0"]);

    drop(strace);
    let trace = read(&trace);
    assert!(
        trace.contains("sendto") && !trace.contains("setns"),
        "{trace}"
    );
}

#[test]
fn del_brings_the_device_home_on_a_read_only_disk() {
    let (_, call) = attached(renamed());
    let writable = Afterwards("mount -o remount,rw /var/lib/cni");
    run("mount -o remount,ro /var/lib/cni");
    call.del().warns(&["Read-only"]);
    assert_eq!(devices(), ["mlx5_0"]);

    drop(writable);
    assert_del_finishes(&call);
}

#[test]
fn a_damaged_record_stays_until_a_del_can_look_into_the_pod() {
    let (pod, call) = attached(json!({}));
    pod.write_record("");

    call.env("CNI_NETNS", "").del().warns(&["record stays"]);
    call.del().warns(&["damaged"]);
    assert_clean(&["mlx5_0"]);

    // There is nothing to look for if the device is on the host.
    pod.write_record("");
    call.env("CNI_NETNS", "").del().ok();
    assert_clean(&["mlx5_0"]);
}

#[test]
fn a_data_directory_that_cannot_be_read_affects_only_its_own_network() {
    tuned_node(3);
    let [ours, of_go, other] = Pod::several();
    let data_dir = format!("{SCRATCH}/records");
    let call = ours.attach(0, tuned("rail"));
    of_go.attach_as_go(1, "mlx5_1");
    other.attach(2, json!({"name": "other", "dataDir": data_dir}));

    // Root can read any directory, but not through a loop of links.
    sh(&format!(
        "mv {data_dir} {data_dir}.away; ln -s records {data_dir}"
    ));
    call.env("CNI_IFNAME", "net2").add().warns(&[&data_dir]);
    for call in [&call.env("CNI_IFNAME", "net2"), &call, &of_go.wants(1)] {
        call.del().quietly();
    }
    assert_clean(&["mlx5_0", "mlx5_1"]);
}

#[test]
fn a_data_directory_that_holds_no_record_any_longer_is_not_read() {
    fresh_node(1);
    let pod = Pod::new("a");
    let data_dir = format!("{SCRATCH}/records");
    pod.attach(0, json!({"dataDir": data_dir})).del().quietly();
    sh(&format!("rmdir {data_dir}; ln -s records {data_dir}"));

    pod.wants(0).add().quietly();
    assert_eq!(attempt("rdmactl gc --dry-run").exit, Some(0));
}

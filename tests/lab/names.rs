//! `rdmaDeviceName`, and the device-info file that publishes it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::fixture::*;

fn named(name: &str) -> Value {
    json!({"rdmaDeviceName": name})
}

#[test]
fn the_spectrum_x_operators_configuration_works_unchanged() {
    fresh_node(1);
    let pod = Pod::new("a");
    let written = r#"{"type":"rdma","rdmaQoS":{"tos":96,"tc":96},"args":{"cni":{"rdmaDeviceName":"rdma_rail-1"}}}"#;
    let call = pod.attach(0, serde_json::from_str(written).unwrap());
    assert_eq!(pod.devices(), ["rdma_rail-1"]);
    assert_eq!(roce("rdma_rail-1", 1, "tos"), "96");
    assert_eq!(
        run(&pod.exec(&format!("cat {}", tc_file("rdma_rail-1", 1)))),
        "Global tclass=96"
    );

    call.del().quietly();
    assert_clean(&["mlx5_0"]);
    assert_eq!(
        [roce("mlx5_0", 1, "tos"), read(&tc_file("mlx5_0", 1))],
        ["0", ""]
    );
}

#[test]
fn the_host_name_comes_back_though_no_del_came() {
    for keys in [json!({}), named("rail1"), named("rail2")] {
        fresh_node(1);
        let old = Pod::new("a");
        old.attach(0, named("rail1"));
        old.delete();
        await_home("rail1");
        let new = Pod::new("b");
        let call = new.attach(0, keys.clone());
        assert_eq!(
            new.devices(),
            [keys["rdmaDeviceName"].as_str().unwrap_or("mlx5_0")]
        );

        call.del().ok();
        assert_clean(&["mlx5_0"]);
    }
}

#[test]
#[ignore = "not on newest: names are unique only in a namespace, and twins:: has its counterpart"]
fn a_name_that_is_taken_fails_the_add_and_changes_nothing() {
    fresh_node(4);
    let [holder, stranger, pod] = Pod::several();
    holder.attach(1, named("rail1"));
    stranger.grab("mlx5_2");

    for (name, clash) in [
        ("rail1", "team/p0"),
        ("mlx5_1", "host name"),
        ("mlx5_2", "already"),
        ("mlx5_3", "already"),
    ] {
        let keys = json!({"rdmaDeviceName": name, "rdmaQoS": {"tc": 96}});
        pod.wants(0)
            .with(keys)
            .add()
            .fails(108, &[name, clash, "{hash}"]);
        assert_eq!(devices(), ["mlx5_0", "mlx5_3"]);
        assert_eq!(
            (records().len(), read(&tc_file("mlx5_0", 1)).as_str()),
            (1, "")
        );
    }

    assert_eq!(
        [holder.devices(), stranger.devices()],
        [["rail1"], ["mlx5_2"]]
    );
    pod.attach(0, named("{ifname}_{container}"));
    assert_eq!(pod.devices(), [format!("net1_{}", &pod.id[..12])]);
}

#[test]
#[ignore = "not on newest: names are unique only in a namespace"]
fn the_remedy_for_a_taken_name_works_in_every_pod() {
    fresh_node(3);
    let [first, second] = Pod::several();
    first.attach(0, named("rdma_{ifname}"));
    let remedy = "mlx5_{hash}";

    let refusal = second.wants(1).with(named("rdma_{ifname}")).add();
    assert!(!refusal.stdout.contains("or {ifname}"), "{refusal:?}");
    refusal.fails(108, &["rdma_net1", remedy]);

    for (number, ifname) in [(1, "net1"), (2, "net2")] {
        let call = second.wants(number).with(named(remedy));
        call.env("CNI_IFNAME", ifname).add().quietly();
    }
}

#[test]
fn a_name_can_hold_the_pods_and_the_networks() {
    fresh_node(1);
    let pod = Pod::new("worker-0");
    pod.attach(0, named("{pod}.{network}"));
    assert_eq!(pod.devices(), ["worker-0.rail"]);
}

#[test]
#[ignore = "not on newest: names are unique only in a namespace, so the host's are not in the way"]
fn a_name_that_only_a_dead_pods_device_bears_is_freed() {
    for pod_chose_it in [false, true] {
        fresh_node(2);
        let old = Pod::new("a");
        let new = Pod::new("b");
        old.attach(1, named(if pod_chose_it { "other" } else { "rail1" }));
        if pod_chose_it {
            old.inside(|| run("rdma dev set other name rail1"));
        }
        old.delete();
        if pod_chose_it {
            await_home("rail1");
        }
        new.attach(0, named("rail1"));
        assert_eq!([new.devices(), devices()], [["rail1"], ["mlx5_1"]]);
        assert_eq!(records().len(), 1);
    }
}

#[test]
fn the_device_info_file_gets_the_name_in_the_pod() {
    fresh_node(1);
    let pod = Pod::new("a");
    let path = format!("{SCRATCH}/devinfo/net1.json");
    let keys = json!({"rdmaDeviceName": "rail1", "runtimeConfig": {"CNIDeviceInfoFile": path}});
    let published = |device| {
        pod.attach(device, keys.clone()).del().ok();
        fs::read(&path)
            .ok()
            .map(|bytes| serde_json::from_slice::<Value>(&bytes).unwrap())
    };

    let mut info = json!({
        "type": "pci",
        "version": "1.1.0",
        "pci": {"pci-address": pci(0), "rdma-device": "rail1"},
    });
    assert_eq!(published(0).unwrap(), info);

    info["pci"]["pf-pci-address"] = "0000:00:01.0".into();
    info["novel"] = 7.into();
    fs::write(&path, info.to_string().replace("rail1", "mlx5_0")).unwrap();
    assert_eq!(published(0).unwrap(), info);
    assert_eq!(
        fs::metadata(&path).unwrap().permissions().mode() & 0o777,
        0o444
    );

    fs::write(&path, "garbage").unwrap();
    pod.wants(0).with(keys).add().fails(5, &[&path]);
    assert_eq!(read(&path), "garbage");
    assert_clean(&["mlx5_0"]);
}

#[test]
fn an_add_that_fails_at_its_last_step_is_undone() {
    tuned_node(1);
    let keys = json!({
        "rdmaDeviceName": "rail1",
        "rdmaQoS": {"tos": 96},
        "runtimeConfig": {"CNIDeviceInfoFile": "/proc/info"},
    });
    Pod::new("a")
        .wants(0)
        .with(keys)
        .add()
        .fails(5, &["/proc/info"]);
    assert_clean(&["mlx5_0"]);
    assert_eq!(roce("mlx5_0", 1, "tos"), "106");
}

#[test]
fn a_failed_second_attachment_leaves_the_pods_device_as_it_was() {
    for (first_keys, name, qos) in [
        (json!({}), "mlx5_0", ["106", ""]),
        (tuned("first"), "first", ["96", "Global tclass=8"]),
    ] {
        tuned_node(1);
        let pod = Pod::new("a");
        let first = pod.attach(0, first_keys);
        let record = read(&pod.record_path());

        let failing = json!({
            "rdmaDeviceName": "rail",
            "rdmaQoS": {"tos": 32, "tc": 16},
            "runtimeConfig": {"CNIDeviceInfoFile": "/proc/info"},
        });
        for ifname in ["net2", "net1"] {
            let second = pod.wants(0).with(failing.clone()).env("CNI_IFNAME", ifname);
            second.add().fails(5, &["/proc/info"]);
            assert_eq!(pod.devices(), [name]);
            assert_eq!(pod.qos(name), qos);
            assert_eq!(
                (records().len(), read(&pod.record_path())),
                (1, record.clone())
            );
        }

        first.del().quietly();
        assert_restored(&["mlx5_0"]);
    }
}

#[test]
#[ignore = "not on newest: names are unique only in a namespace, so no other pod is in the way"]
fn a_pod_is_not_blamed_for_a_name_that_its_device_no_longer_has() {
    fresh_node(2);
    let holder = Pod::new("a");
    let pod = Pod::new("b");
    holder.attach(1, named("rail1"));
    holder.inside(|| run("rdma dev set rail1 name mine"));

    pod.attach(0, named("rail1"));
    assert_eq!([holder.devices(), pod.devices()], [["mine"], ["rail1"]]);
}

#[test]
#[ignore = "not on newest: names are unique only in a namespace, so no other pod is in the way"]
fn a_dead_pod_whose_device_is_gone_is_not_blamed_for_a_name() {
    fresh_node(2);
    let [dead, pod] = Pod::several();
    dead.attach(1, named("rail1"));
    dead.delete();
    remove_device(1);
    add_adapter(&format!("name=rail1 pci={}", pci(2)));

    let refusal = pod.wants(0).with(named("rail1")).add();
    assert!(!refusal.stdout.contains(&dead.id), "{refusal:?}");
    refusal.fails(108, &["rail1"]);
}

#[test]
#[ignore = "not on newest: names are unique only in a namespace"]
fn a_host_name_that_another_pod_has_taken_comes_back_once_it_is_free() {
    for ending in ["DEL", "death", "next pod"] {
        tuned_node(2);
        let neutral = format!("ibdev{}", index_of("mlx5_1"));
        let [a, b, c] = Pod::several();
        let call_of_a = a.attach(0, json!({}));
        let call_of_b = b.attach(1, tuned("rail"));
        a.inside(|| run("rdma dev set mlx5_0 name mlx5_1"));

        call_of_b.del().warns(&["mlx5_1", &neutral]);
        assert_eq!(devices(), [neutral.as_str()]);
        assert_eq!(host_qos(&neutral), ["106", ""]);
        for command in ["gc --dry-run", "gc"] {
            assert_eq!(rdmactl(command)["records"], json!([]));
        }

        match ending {
            "DEL" => drop(call_of_a.del().quietly()),
            "death" => {
                a.delete();
                await_home("mlx5_1");
                assert_eq!(rdmactl("gc --dry-run")["records"], rdmactl("gc")["records"]);
            }
            _ => {
                let call_of_c = c.attach(1, tuned("rail"));
                call_of_a.del().quietly();
                call_of_c.del().quietly();
            }
        }
        assert_restored(&["mlx5_0", "mlx5_1"]);
        assert_eq!(rdmactl("show mlx5_1")["bus_id"], pci(1));
    }
}

#[test]
fn a_name_with_white_space_is_still_one_device() {
    fresh_node(1);
    let pod = Pod::new("a");
    let call = pod.attach(0, json!({}));

    let mut name = "mlx5_0";
    for next in [" x", "x ", "x\n"] {
        pod.inside(|| sh(&format!("rdma dev set '{name}' name '{next}'")));
        name = next;
        let listed = rdmactl("list")["devices"].take();
        assert_eq!(column(&listed, "name"), [name]);
        assert_eq!(listed[0]["stranded"], false);
    }
    call.del().quietly();
    assert_clean(&["mlx5_0"]);
}

#[test]
fn a_name_that_the_operator_gives_a_dead_pods_device_stays() {
    for collects_first in [false, true] {
        tuned_node(1);
        let [dead, new] = Pod::several();
        dead.attach(0, tuned("rail"));
        dead.delete();
        await_home("rail");
        run("rdma dev set rail name gpu0");
        assert_eq!(rdmactl("list")["devices"][0]["host_name"], "gpu0");

        if collects_first {
            run("rdmactl gc");
        }
        let call = new.call(json!({"rdmaDevice": "gpu0"}));
        call.add().quietly();
        call.del().quietly();
        assert_restored(&["gpu0"]);
    }
}

#[test]
fn a_dead_pods_settings_do_not_reach_the_next_pod_through_an_earlier_plugin() {
    tuned_node(1);
    let [dead, new] = Pod::several();
    dead.grab("mlx5_0");
    dead.attach(0, tuned("rail"));
    dead.delete();
    await_home("rail");

    new.grab("rail");
    let call = new.attach(0, json!({}));
    assert_eq!(new.devices(), ["mlx5_0"]);
    assert_eq!(new.qos("mlx5_0")[1], "");
    assert_eq!(rdmactl("list")["devices"][0]["host_name"], "mlx5_0");

    // ib-sriov takes the device out by the name under which it moved it in.
    call.del().quietly();
    ip("netns attach host 1");
    new.inside(|| run("rdma dev set rail netns host"));
    run("rdmactl gc");
    assert_clean(&["mlx5_0"]);
    assert_eq!(host_qos("mlx5_0")[1], "");
}

//! What is wrong with a network, wherever it was found.

use super::*;

#[test]
fn every_example_is_sound() {
    assert_eq!(
        validate_paths(&["conf", "conf/kubernetes"]),
        (Some(0), vec![])
    );
}

#[test]
fn a_bad_value_or_an_unknown_key_is_an_error() {
    for (keys, words) in [
        (json!({"rdmaDevName": "r"}), "did you mean rdmaDeviceName?"),
        (json!({"tos": 96}), "did you mean rdmaQoS.tos?"),
        (json!({"banana": 1}), "unknown key \"banana\""),
        (json!({"rdmaQoS": {"dscp": 26, "tos": 96}}), "means DSCP 24"),
        (
            json!({"rdmaQoS": {"tos": "96"}}),
            "rdmaQoS.tos must be a number",
        ),
        (
            json!({"rdmaDeviceName": "r{container}{node}"}),
            "placeholders",
        ),
        (
            json!({"deviceID": "eth0", "onSharedMode": "pass"}),
            "deviceID",
        ),
        (json!({"args": 3}), "args must be an object"),
        (
            json!({"capabilities": {"deviceID": "yes"}}),
            "capabilities.deviceID",
        ),
    ] {
        assert_only(after_sriov(keys), "error", words);
    }

    let all_at_once = json!({"dataDir": "x", "logFile": "y", "onSharedMode": "z", "dscp": 1});
    assert_eq!(validate(after_sriov(all_at_once)).1.len(), 4);
}

#[test]
fn a_mistake_around_our_entry_is_an_error() {
    let sound = after_sriov(json!({}));
    for (from, to, words) in [
        ("1.0.0", "1.0", "cniVersion"),
        ("\"rail\"", "\"a rail\"", "name"),
        ("\"rdma\"", "\"rdma-cni\"", "installed as"),
        ("\"rdma\"", "\"rmda\"", "installed as"),
        ("\"vlan\"", "\"rdmaQoS\"", "in the entry of sriov"),
        ("\"plugins\"", "\"rdmaQoS\":{},\"plugins\"", "top level"),
        ("\"type\":\"rdma\"", "", "type is missing"),
        ("}]", "},]", "line 1"),
    ] {
        assert_only(sound.replace(from, to), "error", words);
    }
}

#[test]
fn a_chain_that_will_hurt_gets_a_warning() {
    let [rdma, sriov] = ["rdma", "sriov"].map(|kind| json!({"type": kind}));
    let named = json!({"type": "rdma", "pciBusID": "0000:3b:00.2"});
    let isolating = json!({"type": "ib-sriov", "rdmaIsolation": true});

    for (plugins, words) in [
        (json!([sriov, rdma, {"type": "sbr"}]), "after sbr"),
        (json!([{"type": "ipoib"}, rdma]), "code 106"),
        (
            json!([named, {"type": "host-device", "pciBusID": "3B:00.3"}]),
            "different functions",
        ),
        (
            json!([{"type": "host-device", "pciBusID": "3b:00.3"}, {"type": "rdma", "deviceID": "3b:00.2"}]),
            "different functions",
        ),
        (json!([{"type": "ib-sriov"}, rdma]), "code 106"),
        (
            json!([{"type": "host-device", "device": "ibp59s0"}, rdma]),
            "code 106",
        ),
        (json!([named, isolating]), "rdmaIsolation"),
        (json!([{"type": "macvlan"}, rdma]), "moveParentDevice"),
        (json!([rdma, sriov]), "code 103"),
        (json!([sriov, rdma, rdma]), "more than once"),
        (
            json!([sriov, {"type": "rdma", "rdmaDeviceName": "r_{ifname}"}]),
            "fixed name",
        ),
        (
            json!([sriov, {"type": "rdma", "rdmaDeviceName": "rdma_{container}_{ifname}"}]),
            "more than 15 characters",
        ),
        (
            json!([sriov, {"type": "rdma", "rdmaDeviceName": "{pod}"}]),
            "more than 15 characters",
        ),
        (
            json!([sriov, {"type": "rdma", "rdmaQoS": {"tos": 26}}]),
            "\"dscp\": 26",
        ),
    ] {
        assert_only(list(plugins), "warning", words);
    }

    for plugins in [
        json!([sriov, {"type": "sbr"}, rdma]),
        json!([isolating, rdma]),
        json!([sriov, {"type": "rdma", "rdmaDeviceName": "rdma_1_{hash}"}]),
        json!([named, {"type": "ib-sriov"}]),
        json!([{"type": "macvlan"}, {"type": "rdma", "onSharedMode": "pass"}]),
        json!([sriov, {"type": "rdma", "rdmaQoS": {"tos": 32, "dscp": 8}}]),
    ] {
        assert_sound(list(plugins));
    }
}

#[test]
fn moving_a_device_by_its_name_alone_gets_a_warning() {
    let by_name = json!({"type": "rdma", "rdmaDevice": "mlx5_0"});
    let network = list(json!([by_name, {"type": "host-device", "device": "ib0"}]));

    assert_only(&network, "warning", "pciBusID");
    assert_only(by_name.to_string(), "warning", "udev");
    assert_only(definition(&network), "warning", "udev");

    let may_move = json!({"rdmaDevice": "r", "onSharedMode": "pass", "moveParentDevice": true});
    assert_only(after_sriov(may_move), "warning", "udev");
}

#[test]
fn a_name_is_sound_beside_a_bus_id_or_for_sharing() {
    for keys in [
        json!({"rdmaDevice": "mlx5_0", "pciBusID": "0000:3b:00.0"}),
        json!({"rdmaDevice": "mlx5_0", "deviceID": "0000:3b:00.0"}),
        json!({"rdmaDevice": "mlx5_0", "onSharedMode": "pass"}),
    ] {
        assert_sound(after_sriov(keys));
    }

    let by_name = after_sriov(json!({"rdmaDevice": "mlx5_0"}));
    assert_sound(with_resource(&definition(&by_name)));
}

#[test]
fn a_pods_annotation_is_no_way_to_a_device() {
    let first = json!({"type": "rdma", "capabilities": {"deviceID": true}});
    let network = list(json!([first, {"type": "host-device"}]));

    assert_only(definition(&network), "warning", "code 7");
    assert_only(definition(&network), "warning", "set pciBusID");
    assert_sound(with_resource(&definition(&network)));
}

#[test]
fn a_whole_adapter_is_sound_in_either_order() {
    let ours = json!({"type": "rdma", "pciBusID": "0000:3b:00.0"});

    for host_device in [
        json!({"type": "host-device", "pciBusID": "0000:3b:00.0"}),
        json!({"type": "host-device", "device": "ens1f0"}),
    ] {
        assert_sound(list(json!([ours, host_device])));
        assert_sound(list(json!([host_device, {"type": "rdma"}])));
    }
}

#[test]
fn a_key_that_evicts_is_an_error_in_another_plugins_entry() {
    let plugins = json!([{"type": "sriov", "evictHostUsers": true}, {"type": "rdma"}]);
    assert_only(list(plugins), "error", "evictHostUsers");
}

#[test]
fn an_ib_sriov_that_sets_a_guid_gets_advice_that_works() {
    let rdma = json!({"type": "rdma"});
    let chain = |plugins| with_resource(&definition(&list(plugins)));

    for mut ib_sriov in [
        json!({"type": "ib-sriov", "ibKubernetesEnabled": true, "pkey": "0x6"}),
        json!({"type": "ib-sriov", "capabilities": {"infinibandGUID": true}}),
        json!({"type": "ib-sriov", "args": {"cni": {"guid": "02:00:00:00:00:00:00:01"}}}),
    ] {
        for plugins in [json!([ib_sriov, rdma]), json!([rdma, ib_sriov])] {
            for words in ["rebinds", "turn rdmaIsolation on", "DOCA 3.2", "beforehand"] {
                assert_only(chain(plugins.clone()), "warning", words);
            }
        }

        let sharing = json!({"type": "rdma", "onSharedMode": "pass"});
        assert_sound(chain(json!([ib_sriov, sharing])));

        ib_sriov["rdmaIsolation"] = true.into();
        assert_only(chain(json!([rdma, ib_sriov])), "warning", "rebinds");
        assert_sound(chain(json!([ib_sriov, rdma])));
    }

    let without_guid = json!({"type": "ib-sriov", "ibKubernetesEnabled": false});
    assert_sound(chain(json!([rdma, without_guid])));
}

#[test]
fn an_operators_network_can_ask_for_a_guid() {
    let network = operators("SriovIBNetwork", r#"{"type":"rdma"}"#);
    assert_only(&network, "warning", "Put rdma first");

    let with_guid = network + "  capabilities: '{\"infinibandGUID\": true}'\n";
    assert_only(with_guid, "warning", "rebinds");
}

//! `rdmactl validate`, on files as people save them.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

/// The exit status, and each problem as `severity: message`.
fn validate(bytes: impl AsRef<[u8]>) -> (Option<i32>, Vec<String>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    validate_paths(&[file.path().to_str().unwrap()])
}

fn validate_paths(paths: &[&str]) -> (Option<i32>, Vec<String>) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rdmactl"));
    let output = command
        .args(["validate", "--json"])
        .args(paths)
        .output()
        .unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["ok"], output.status.success());

    let mut problems = Vec::new();
    for network in report["networks"].as_array().unwrap() {
        for problem in network["problems"].as_array().unwrap() {
            let [severity, message] =
                ["severity", "message"].map(|key| problem[key].as_str().unwrap());
            problems.push(format!("{severity}: {message}"));
        }
    }
    (output.status.code(), problems)
}

#[track_caller]
fn assert_only(bytes: impl AsRef<[u8]>, severity: &str, words: &str) {
    let (exit, problems) = validate(bytes);
    let [problem] = &problems[..] else {
        panic!("{problems:?}")
    };
    assert!(
        problem.starts_with(severity) && problem.contains(words),
        "{problem}"
    );
    assert_eq!(exit, Some(if severity == "error" { 1 } else { 0 }));
}

#[track_caller]
fn assert_sound(bytes: impl AsRef<[u8]>) {
    assert_eq!(validate(bytes), (Some(0), vec![]));
}

fn list(plugins: Value) -> String {
    json!({"cniVersion": "1.0.0", "name": "rail", "plugins": plugins}).to_string()
}

fn after_sriov(mut ours: Value) -> String {
    ours["type"] = "rdma".into();
    list(json!([{"type": "sriov", "vlan": 3}, ours]))
}

fn definition(config: &str) -> String {
    format!(
        "kind: NetworkAttachmentDefinition\nmetadata:\n  name: rail\nspec:\n  config: '{config}'\n"
    )
}

fn operators(kind: &str, meta_plugins: &str) -> String {
    format!("kind: {kind}\nmetadata: {{name: rail}}\nspec:\n  metaPlugins: |\n    {meta_plugins}\n")
}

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
    let named = json!({"type": "rdma", "rdmaDevice": "mlx5_0"});
    let isolating = json!({"type": "ib-sriov", "rdmaIsolation": true});

    for (plugins, words) in [
        (json!([sriov, rdma, {"type": "sbr"}]), "after sbr"),
        (json!([{"type": "ipoib"}, rdma]), "code 106"),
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
fn a_network_is_found_in_every_form() {
    for (entry, expected) in [
        (r#"{"type":"rdma"}"#, 0u8),
        (r#"{"type":"rdma","tos":96}"#, 1),
    ] {
        let nameless = format!(r#"{{"plugins":[{{"type":"sriov"}},{entry}]}}"#);
        let manifest = definition(&nameless);
        let object = json!({
            "kind": "NetworkAttachmentDefinition",
            "metadata": {"name": "rail"},
            "spec": {"config": nameless},
        });
        let utf_16 = format!("\u{feff}{manifest}");

        for bytes in [
            entry.into(),
            entry
                .replace('{', r#"{"name":"n","deviceID":"3b:00.2","#)
                .into(),
            format!(r#"{{"type":"tuning"}}, {entry}"#).into(),
            format!("[{entry}]").into(),
            operators("SriovNetwork", &format!(r#"{{"type":"sbr"}}, {entry}"#)).into(),
            format!("\u{feff}# Ours\n---\nkind: Pod\n---\n{manifest}---\n")
                .replace('\n', "\r\n")
                .into(),
            json!({"kind": "List", "items": [object]})
                .to_string()
                .into(),
            utf_16
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect::<Vec<u8>>(),
        ] {
            let (exit, problems) = validate(&bytes);
            let text = String::from_utf8_lossy(&bytes);
            assert_eq!(
                (exit, problems.len()),
                (Some(expected.into()), expected.into()),
                "{text}"
            );
        }
    }
}

#[test]
fn what_multus_the_operator_or_a_runtime_would_stumble_on_is_named() {
    let entry = r#"{"type":"rdma"}"#;
    assert_only(definition(entry).replace('\'', ""), "error", "config: |");
    assert_only(
        operators("SriovNetwork", &format!("[{entry}]")),
        "error",
        "brackets",
    );
    assert_only(
        operators("SriovNetwork", &format!("{entry} {entry}")),
        "error",
        "commas",
    );
    let misspelt = operators("SriovNetwork", entry).replace("metaPlugins", "metaplugins");
    assert_only(misspelt, "error", "spelt metaPlugins");
    assert_only(operators("sriovnetwork", entry), "error", "kind");
    assert_only(operators("SriovIBNetwork", entry), "warning", "code 106");
    assert_only(format!("\u{feff}{entry}"), "warning", "byte order mark");
}

#[test]
fn files_without_our_plugin_are_not_taken_for_sound() {
    assert_eq!(
        validate(list(json!([{"type": "bridge"}]))),
        (Some(1), vec![])
    );
    assert_eq!(validate("kind: Pod"), (Some(1), vec![]));
    assert_only("", "error", "neither");
    assert!(validate_paths(&["/nonexistent"]).1[0].contains("cannot be read"));
}

#[test]
fn size_nesting_and_aliases_are_limited() {
    assert!(validate_paths(&["/dev/zero"]).1[0].contains("4 MiB"));
    assert_only("[".repeat(1 << 20), "error", "a JSON object");
    assert_only(format!("kind: {}", "[".repeat(1 << 20)), "error", "YAML");
    assert_only("- ".repeat(1 << 20), "error", "YAML");

    let mut doubling = "kind: Pod\na0: &a0 [x, x]\n".to_owned();
    for level in 1..60 {
        doubling += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
    }
    assert_only(doubling, "error", "YAML");

    let long = "x".repeat(1 << 20);
    let repeated = format!("kind: Pod\na: &a {long}\nb: [{}]", "*a, ".repeat(90));
    assert_only(repeated, "error", "YAML");
}

#[test]
fn a_directory_may_hold_other_files_but_a_list_needs_its_ending() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("values.yaml"), "replicas: 1").unwrap();
    fs::write(directory.path().join("rail.conf"), after_sriov(json!({}))).unwrap();

    let (exit, problems) = validate_paths(&[directory.path().to_str().unwrap()]);
    assert_eq!((exit, problems.len()), (Some(0), 1));
    assert!(problems[0].contains("must end in .conflist"));
}

use proptest::prelude::*;
use serde_json::{Value, json};

use super::settings::Settings;
use super::*;
use crate::attach::{DeviceId, Selector};
use crate::state::attachment::Attachment;

fn decode(bytes: &[u8]) -> Result<(Selector, Settings)> {
    let text = read_text(bytes)?;
    let netconf = Netconf::parse(&text)?;
    let attachment = Attachment {
        network: netconf.network()?,
        container_id: "0123456789abcdef".into(),
        ifname: "net1".into(),
    };
    Ok((
        netconf.selector("net1")?,
        netconf.settings(&attachment, &Default::default())?,
    ))
}

fn decode_keys(mut keys: Value) -> (Selector, Settings) {
    keys["name"] = "rail".into();
    decode(keys.to_string().as_bytes()).unwrap()
}

const CLEAN: &str = r#"{"name":"rail","deviceID":"0000:af:00.2","rdmaQoS":{"tos":96},"args":{"cni":{"rdmaDeviceName":"r1"}}}"#;

#[test]
fn configurations_as_people_write_them_mean_the_same() {
    let clean = decode(CLEAN.as_bytes()).unwrap();
    let (selector, settings) = &clean;
    assert_eq!(
        selector.device_id,
        Some(DeviceId::Trusted("0000:af:00.2".parse().unwrap()))
    );
    assert_eq!(settings.qos.tos, Some(96));
    for written in [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace(',', ",\r\n"),
        CLEAN
            .replace("deviceID", "DEVICEid")
            .replace("rdmaQoS", "RdmaQos")
            .replace("tos", "TOS")
            .replace("cni", "CNI"),
        CLEAN.replace("0000:af:00.2", " AF:00.2\\t"),
        CLEAN.replace(r#""tos":96"#, r#""tos":96,"tc":null"#),
        CLEAN.replace(r#""tos":96"#, r#""tos":96,"tc":0"#),
        CLEAN.replace(
            r#""name""#,
            r#""deviceId":null,"pciBusID":"","prevResult":null,"unknown":[1],"name""#,
        ),
        CLEAN.replace(r#""name""#, r#""deviceid":"0000:af:00.2","name""#),
    ] {
        assert_eq!(decode(written.as_bytes()).as_ref(), Ok(&clean), "{written}");
    }
}

#[test]
fn a_dscp_is_the_upper_six_bits_of_the_type_of_service() {
    for (qos, tos) in [
        (json!({"dscp": 26}), 104),
        (json!({"dscp": 63}), 252),
        (json!({"dscp": 0}), 0),
        (json!({"dscp": 26, "tos": 106}), 106),
        (json!({"dscp": 26, "tos": 0}), 104),
    ] {
        let (_, settings) = decode_keys(json!({"rdmaQoS": qos}));
        assert_eq!(settings.qos.tos, Some(tos), "{qos}");
    }
}

#[test]
fn the_device_id_falls_back_in_order() {
    let mut keys = json!({
        "deviceID": "01:00.0", "pciBusID": "02:00.0", "runtimeConfig": {"deviceID": "03:00.0"},
        "prevResult": {"interfaces": [
            {"name": "net1", "pciID": "0e:00.0"},
            {"name": "eth0", "sandbox": "/p", "pciID": "0f:00.0"},
            {"name": "net1", "sandbox": "/p", "pciID": "04:00.0"},
        ]},
    });
    for (number, key) in (1..).zip(["deviceID", "pciBusID", "runtimeConfig", "prevResult"]) {
        let (selector, _) = decode_keys(keys.clone());
        let bus = format!("0000:0{number}:00.0").parse().unwrap();
        let expected = match key {
            "runtimeConfig" => DeviceId::Untrusted(bus),
            _ => DeviceId::Trusted(bus),
        };
        assert_eq!(selector.device_id, Some(expected));
        keys[key] = Value::Null;
    }
}

#[test]
fn a_pods_author_chooses_no_device_path_or_qos() {
    let arguments =
        json!({"deviceID": "01:00.0", "rdmaDevice": "a", "logFile": "/x", "rdmaQoS": {"tos": 9}});
    assert_eq!(
        decode_keys(json!({"args": {"cni": arguments}})),
        decode_keys(json!({}))
    );
}

#[test]
fn the_networks_name_template_wins_over_the_pods() {
    let keys = json!({
        "rdmaDeviceName": "{ifname}-{container}",
        "args": {"cni": {"rdmaDeviceName": "mine"}},
    });
    assert_eq!(
        decode_keys(keys).1.name_in_pod.unwrap().as_str(),
        "net1-0123456789ab"
    );
}

#[test]
fn the_result_is_echoed_digit_for_digit() {
    let result = |text| {
        Netconf::parse(text)
            .unwrap()
            .result(SpecVersion(0, 3, 1))
            .unwrap()
    };
    let whole = r#"{"z":1.10,"cniVersion":"1.0.0","big":123456789012345678901234567890}"#;
    assert_eq!(
        result(&*format!(r#"{{"prevResult":{whole}}}"#).leak()),
        whole
    );
    assert_eq!(
        result(r#"{"prevResult":{"z":1.10,"dns":{}}}"#),
        r#"{"cniVersion":"0.3.1","z":1.10,"dns":{}}"#
    );
    assert_eq!(result("{}"), r#"{"cniVersion":"0.3.1"}"#);
}

#[test]
fn odd_cni_args_still_name_the_pod() {
    let arguments =
        ";;=;IgnoreUnknown;K8S_POD_NAME=;K8S_POD_NAME=a=b; K8S_POD_NAMESPACE=ns;K8S_POD_NAME=later";
    let pod = Environment(&|_| Some(arguments.into())).pod_name();
    assert_eq!(
        (pod.namespace.as_deref(), pod.name.as_deref(), pod.uid),
        (Some("ns"), Some("a=b"), None)
    );
}

#[test]
fn a_nomad_allocation_is_named_by_its_job_its_group_and_its_id() {
    let arguments = "IgnoreUnknown=true;NOMAD_ALLOC_ID=5456bd7a-9fc0-c0dd-6131-cbee77f57577;\
                     NOMAD_GROUP_NAME=workers;NOMAD_JOB_ID=train;NOMAD_NAMESPACE=ml";
    let pod = Environment(&|_| Some(arguments.into())).pod_name();

    assert!(pod.is_named("ml/train.workers.5456bd7a"), "{pod:?}");
    assert!(!pod.is_named("default/train.workers.5456bd7a"));
}

fn any_json() -> impl Strategy<Value = Value> {
    let keys = "name cniVersion deviceID pciBusID runtimeConfig prevResult interfaces pciID rdmaDevice rdmaQoS tos \
                args cni rdmaDeviceName dataDir CNIDeviceInfoFile cni.dev/attachments";
    let key = prop::sample::select(keys.split(' ').map(String::from).collect::<Vec<_>>());
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i16>().prop_map(Value::from),
        "[./0a: é]{0,12}".prop_map(Value::from),
        Just(Value::from("net1"))
    ];
    leaf.prop_recursive(4, 40, 6, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            4 => prop::collection::vec((key.clone(), inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn no_configuration_panics(value in any_json()) {
        crate::programs::plugin::decode_any(value.to_string().as_bytes());
    }

    #[test]
    fn no_accepted_value_leaves_its_directory(text in "[./0a:_ -]{0,12}") {
        for key in ["name", "deviceID", "rdmaDevice", "rdmaDeviceName"] {
            let mut keys = json!({"name": "rail"});
            keys[key] = text.clone().into();
            let accepted = decode(keys.to_string().as_bytes()).is_ok();
            prop_assert!(!accepted || !(text.contains('/') || text.trim() == ".."), "{} took {}", key, text);
        }
    }
}

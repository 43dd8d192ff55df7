//! A record on disk: the Go plugins' format, with ours under one more key.
//!
//! These field names are released. docs/lifecycle.md describes them.

use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record::{
    DamagedFile, DeviceSettings, DeviceState, Identity, InterfaceNames, Origin, Record,
    RequestedSettings,
};
use crate::error::{Error, Result};
use crate::files;
use crate::types::bus::BusId;
use crate::types::device::DeviceName;
use crate::types::qos::{PortQos, QosRequest};

const GO_VERSION: &str = "1.0";
const FORMAT: u32 = 1;
/// How every record starts, whichever plugin wrote it.
const START: &[u8] = br#"{"version":"1.0","deviceID""#;

/// What is at a record's path.
pub(crate) enum Content {
    Missing,
    Damaged(DamagedFile),
    Record(Record),
}

#[derive(Serialize, Deserialize)]
struct RecordFile {
    version: String,
    /// Empty for a software device.
    #[serde(rename = "deviceID", default)]
    device_id: String,
    #[serde(rename = "sandboxRdmaDevName")]
    host_name: DeviceName,
    #[serde(rename = "containerRdmaDevName")]
    name_in_pod: DeviceName,
    #[serde(rename = "rdmaQoS", default, skip_serializing_if = "Option::is_none")]
    fork_qos: Option<ForkQos>,
    /// [`OurFields`]. If these are damaged or of a later format, the others may still be whole.
    #[serde(rename = "rdma-cni", skip_serializing_if = "Option::is_none")]
    ours: Option<Value>,
}

/// The host's values on port 1, where NVIDIA's fork keeps them.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct ForkQos {
    tos: u8,
    tc: u8,
}

#[derive(Serialize, Deserialize)]
struct OurFields {
    format: u32,
    #[serde(flatten)]
    identity: Identity,
    #[serde(rename = "hostQoS")]
    host_qos: Vec<PortQos>,
    #[serde(rename = "podQoS")]
    pod_qos: QosRequest,
    #[serde(
        rename = "hostInterfaces",
        default,
        skip_serializing_if = "InterfaceNames::is_empty"
    )]
    host_interfaces: InterfaceNames,
}

/// The fields by which a call knows whether a record concerns it.
#[derive(Deserialize)]
pub(super) struct Summary {
    #[serde(rename = "deviceID")]
    pub bus: BusId,
    #[serde(rename = "sandboxRdmaDevName")]
    pub host_name: DeviceName,
}

impl Summary {
    /// This is much faster than decoding the record. It returns `None` for a file that is damaged or a
    /// software device's, which the caller must then read in full.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }
}

pub(crate) fn read(path: &Path) -> Result<Content> {
    let Some((bytes, written)) = files::read_with_time(path)? else {
        return Ok(Content::Missing);
    };
    if let Some(record) = decode(path, written, &bytes) {
        return Ok(Content::Record(record));
    }

    let is_named_like_a_record = files::name_of(path).matches('-').count() >= 2;
    let starts_like_a_record = bytes
        .iter()
        .zip(START)
        .all(|(byte, expected)| byte == expected || *byte == 0);
    Ok(Content::Damaged(DamagedFile {
        path: path.into(),
        written,
        looks_truncated: is_named_like_a_record && starts_like_a_record,
    }))
}

/// Returns `None` if the bytes are no record.
pub(crate) fn decode(path: &Path, written: SystemTime, bytes: &[u8]) -> Option<Record> {
    let file: RecordFile = serde_json::from_slice(bytes).ok()?;
    let ours = file.ours.and_then(|ours| OurFields::deserialize(ours).ok());
    let ours = ours.filter(|ours| ours.format == FORMAT);
    let interfaces = ours.as_ref().map(|ours| ours.host_interfaces.clone());

    let (origin, ports, qos) = match (ours, file.fork_qos) {
        (Some(ours), _) => {
            let origin = Origin::Ours(Box::new(ours.identity));
            (origin, ours.host_qos, ours.pod_qos)
        }
        (None, Some(ForkQos { tos, tc })) => {
            // The fork always forces a traffic class, and records an unset one as 0.
            let port = PortQos {
                port: 1,
                tos: Some(tos),
                roce_v1: false,
                tc: (tc != 0).then_some(tc),
            };
            let qos = QosRequest {
                tos: None,
                tc: Some(tc),
            };
            (Origin::Go, vec![port], qos)
        }
        (None, None) => (Origin::Go, Vec::new(), QosRequest::default()),
    };

    Some(Record {
        path: path.into(),
        written,
        parent: file.device_id.parse().ok().into(),
        settings: DeviceSettings {
            original: DeviceState {
                name: file.host_name,
                ports,
                interfaces: interfaces.unwrap_or_default(),
            },
            requested: RequestedSettings {
                name_in_pod: file.name_in_pod,
                qos,
            },
        },
        origin,
    })
}

pub(super) fn encode(record: &Record) -> Result<Vec<u8>> {
    let DeviceSettings {
        original,
        requested,
    } = record.settings.clone();
    let fork_qos = original.ports.first().map(|port| ForkQos {
        tos: port.tos.unwrap_or(0),
        tc: port.tc.unwrap_or(0),
    });
    let ours = record.identity().cloned().map(|identity| OurFields {
        format: FORMAT,
        identity,
        host_qos: original.ports,
        pod_qos: requested.qos,
        host_interfaces: original.interfaces,
    });

    let ours = ours.map(serde_json::to_value);

    let file = RecordFile {
        version: GO_VERSION.into(),
        device_id: record.parent.bus().map_or("", BusId::as_str).into(),
        host_name: original.name,
        name_in_pod: requested.name_in_pod,
        fork_qos,
        ours: ours
            .transpose()
            .map_err(|cause| Error::io("write", &record.path, cause))?,
    };
    files::to_json(&record.path, &file)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const GO: &str = include_str!("../../tests/data/records/go-1.0.json");
    const FORK: &str = include_str!("../../tests/data/records/nvidia-1.0.json");
    const FORMAT_1: &str = include_str!("../../tests/data/records/format-1.json");
    const SAMPLES: [&str; 7] = [
        GO,
        FORK,
        FORMAT_1,
        include_str!("../../tests/data/records/format-1-with-host.json"),
        include_str!("../../tests/data/records/format-1-with-loopback.json"),
        include_str!("../../tests/data/records/format-1-with-interfaces.json"),
        include_str!("../../tests/data/records/format-1-with-sequence.json"),
    ];

    fn open(bytes: impl AsRef<[u8]>) -> Option<Record> {
        decode(Path::new("record"), SystemTime::UNIX_EPOCH, bytes.as_ref())
    }

    #[test]
    fn the_go_plugins_record_opens() {
        let record = open(GO).unwrap();
        let original = DeviceState {
            name: "mlx5_0".parse().unwrap(),
            ports: Vec::new(),
            interfaces: InterfaceNames::new(),
        };

        assert_eq!(record.origin, Origin::Go);
        assert_eq!(record.parent.to_string(), "0000:00:10.0");
        assert_eq!(record.settings, DeviceSettings::unchanged(original));
    }

    #[test]
    fn the_forks_record_opens_with_its_traffic_class_unset() {
        let record = open(FORK).unwrap();

        assert_eq!(record.host_name().as_str(), "mlx5_0");
        assert_eq!(record.name_in_pod().as_str(), "rdma_rail-1");
        assert_eq!(
            record.settings.original.ports,
            [PortQos {
                port: 1,
                tos: Some(106),
                roce_v1: false,
                tc: None
            }]
        );
    }

    #[test]
    fn every_released_format_opens_whole() {
        for sample in SAMPLES {
            let written = encode(&open(sample).unwrap()).unwrap();

            assert!(written.starts_with(START));
            assert_eq!(
                serde_json::from_slice::<Value>(&written).unwrap(),
                serde_json::from_str::<Value>(sample).unwrap()
            );
        }
    }

    #[test]
    fn a_later_format_is_read_as_the_forks() {
        let later = FORMAT_1.replace(r#""format": 1"#, r#""format": 2"#);
        assert_eq!(open(later).unwrap(), open(FORK).unwrap());
    }

    #[test]
    fn a_name_that_is_a_path_makes_no_record() {
        assert_eq!(open(GO.replace("mlx5_0", "../x")), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn whatever_opens_is_written_back_the_same(
            sample in prop::sample::select(SAMPLES.to_vec()),
            damage in prop::collection::vec((any::<prop::sample::Index>(), 32..127u8), 0..3),
        ) {
            let mut bytes = sample.as_bytes().to_vec();
            for (at, byte) in damage {
                *at.get_mut(&mut bytes) = byte;
            }
            if let Some(record) = open(&bytes) {
                prop_assert_eq!(open(encode(&record).unwrap()), Some(record));
            }
        }
    }
}

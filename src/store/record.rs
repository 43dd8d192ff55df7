//! The record of one attachment: the Go plugins' format, with ours under one more key.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::attachment::{Attachment, PodName};
use crate::kernel::netns::NetnsId;
use crate::types::bus::BusId;
use crate::types::device::{DeviceIndex, DeviceName};
use crate::types::qos::PortQos;

const FORMAT: u32 = 1;

/// Says what may have been changed. Only the kernel says what was.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    version: String,
    /// Empty for a software device.
    #[serde(rename = "deviceID", default)]
    device_id: String,
    #[serde(rename = "sandboxRdmaDevName")]
    pub host_name: DeviceName,
    #[serde(rename = "containerRdmaDevName")]
    pub pod_name: DeviceName,
    #[serde(rename = "rdmaQoS", default, skip_serializing_if = "Option::is_none")]
    fork_qos: Option<ForkQos>,
    /// `None` in a Go plugin's record.
    #[serde(rename = "rdma-cni", default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Details>,
}

/// The host's values on port 1, where NVIDIA's fork keeps them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct ForkQos {
    tos: u8,
    tc: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Details {
    format: u32,
    pub attachment: Attachment,
    pub pod: PodName,
    #[serde(rename = "bootID")]
    pub boot_id: String,
    pub netns_path: PathBuf,
    pub netns: NetnsId,
    pub index: DeviceIndex,
    pub role: Role,
    #[serde(rename = "hostQoS")]
    pub host_qos: Vec<PortQos>,
    #[serde(rename = "podQoS")]
    pub pod_qos: crate::types::qos::QosRequest,
}

/// How the pod came by the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    /// We move it in, and so we move it out.
    Moved,
    /// An earlier plugin moved it in, and expects to find it there on DEL.
    Found,
    /// The node is in shared mode, and nothing is moved or changed.
    Shared,
}

/// Who is attaching, and where.
pub(crate) struct Tenant {
    pub attachment: Attachment,
    pub pod: PodName,
    pub boot_id: String,
    pub netns_path: PathBuf,
    pub netns: NetnsId,
}

/// What all of one pod's attachments to a device agree on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Terms {
    pub role: Role,
    pub host_name: DeviceName,
    pub pod_name: DeviceName,
    pub host_qos: Vec<PortQos>,
    pub pod_qos: crate::types::qos::QosRequest,
}

impl Record {
    pub fn new(tenant: &Tenant, bus: Option<&BusId>, index: DeviceIndex, terms: &Terms) -> Self {
        let details = Details {
            format: FORMAT,
            attachment: tenant.attachment.clone(),
            pod: tenant.pod.clone(),
            boot_id: tenant.boot_id.clone(),
            netns_path: tenant.netns_path.clone(),
            netns: tenant.netns,
            index,
            role: terms.role,
            host_qos: Vec::new(),
            pod_qos: crate::types::qos::QosRequest::default(),
        };
        Self {
            details: Some(details),
            ..Self::bare(bus, &terms.host_name)
        }
        .with_terms(terms)
    }

    /// A record that knows no more than the upstream Go plugin's would.
    pub fn bare(bus: Option<&BusId>, name: &DeviceName) -> Self {
        Self {
            version: "1.0".into(),
            device_id: bus.map(BusId::to_string).unwrap_or_default(),
            host_name: name.clone(),
            pod_name: name.clone(),
            fork_qos: None,
            details: None,
        }
    }

    pub fn with_terms(mut self, terms: &Terms) -> Self {
        let fork_qos = |qos: &PortQos| ForkQos {
            tos: qos.tos.unwrap_or(0),
            tc: qos.tc.unwrap_or(0),
        };
        self.fork_qos = terms.host_qos.first().map(fork_qos);
        self.pod_name = terms.pod_name.clone();
        if let Some(details) = &mut self.details {
            (details.host_qos, details.pod_qos) = (terms.host_qos.clone(), terms.pod_qos);
        }
        self
    }

    /// `None` if the bytes are no record. One whose own part is of a later format, or damaged,
    /// still has what the Go plugins write.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let known = |record: &Self| {
            record
                .details
                .as_ref()
                .is_none_or(|details| details.format == FORMAT)
        };
        serde_json::from_slice(bytes)
            .ok()
            .filter(known)
            .or_else(|| {
                let mut fields: serde_json::Map<_, _> = serde_json::from_slice(bytes).ok()?;
                fields.remove("rdma-cni");
                serde_json::from_value(fields.into()).ok()
            })
    }

    pub fn bus(&self) -> Option<BusId> {
        self.device_id.parse().ok()
    }

    /// A Go record has none.
    pub fn index(&self) -> Option<DeviceIndex> {
        self.details.as_ref().map(|details| details.index)
    }

    pub fn role(&self) -> Role {
        self.details
            .as_ref()
            .map_or(Role::Moved, |details| details.role)
    }

    pub fn terms(&self) -> Terms {
        let (host_qos, pod_qos) = match (&self.details, self.fork_qos) {
            (Some(details), _) => (details.host_qos.clone(), details.pod_qos),
            // The fork always forces a traffic class, and records an unset one as 0.
            (None, Some(ForkQos { tos, tc })) => (
                vec![PortQos {
                    port: 1,
                    tos: Some(tos),
                    roce_v1: false,
                    tc: Some(tc).filter(|tc| *tc != 0),
                }],
                crate::types::qos::QosRequest {
                    tos: None,
                    tc: Some(tc),
                },
            ),
            (None, None) => Default::default(),
        };
        Terms {
            role: self.role(),
            host_name: self.host_name.clone(),
            pod_name: self.pod_name.clone(),
            host_qos,
            pod_qos,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    const GO: &str = include_str!("../../tests/data/records/go-1.0.json");
    const FORK: &str = include_str!("../../tests/data/records/nvidia-1.0.json");
    const FORMAT_1: &str = include_str!("../../tests/data/records/format-1.json");

    fn decode(text: &str) -> Record {
        Record::decode(text.as_bytes()).unwrap()
    }

    #[test]
    fn the_go_plugins_record_opens() {
        let record = decode(GO);
        assert_eq!(
            record,
            Record::bare(
                "0000:00:10.0".parse().ok().as_ref(),
                &"mlx5_0".parse().unwrap()
            )
        );
    }

    #[test]
    fn the_forks_record_opens_with_its_traffic_class_unset() {
        let terms = decode(FORK).terms();
        assert_eq!(
            (terms.host_name.as_str(), terms.pod_name.as_str()),
            ("mlx5_0", "rdma_rail-1")
        );
        assert_eq!(
            terms.host_qos,
            [PortQos {
                port: 1,
                tos: Some(106),
                roce_v1: false,
                tc: None
            }]
        );
    }

    #[test]
    fn format_1_opens_whole() {
        let written = serde_json::to_value(decode(FORMAT_1)).unwrap();
        assert_eq!(written, serde_json::from_str::<Value>(FORMAT_1).unwrap());
    }

    #[test]
    fn a_later_format_is_read_as_the_forks() {
        assert_eq!(
            decode(&FORMAT_1.replace(r#""format": 1"#, r#""format": 2"#)),
            decode(FORK)
        );
    }

    #[test]
    fn a_name_that_is_a_path_makes_no_record() {
        assert_eq!(
            Record::decode(GO.replace("mlx5_0", "../x").as_bytes()),
            None
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn whatever_opens_is_written_back_the_same(
            sample in prop::sample::select(vec![GO, FORK, FORMAT_1]),
            damage in prop::collection::vec((any::<prop::sample::Index>(), 32..127u8), 0..3),
        ) {
            let mut bytes = sample.as_bytes().to_vec();
            for (at, byte) in damage {
                *at.get_mut(&mut bytes) = byte;
            }
            if let Some(record) = Record::decode(&bytes) {
                prop_assert_eq!(Record::decode(&serde_json::to_vec(&record).unwrap()), Some(record));
            }
        }
    }
}

//! The record of one attachment.
//!
//! A record says which device a pod was given and what may have been changed on it. Only the kernel
//! says what was changed, because a call can be killed between writing the record and acting.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::attachment::{Attachment, is_named_for};
use crate::files;
use crate::kernel::boot;
use crate::kernel::netns::NetnsId;
use crate::types::bus::Parent;
use crate::types::device::{DeviceIndex, DeviceName};
use crate::types::pod::PodName;
use crate::types::qos::{PortQos, QosRequest};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub path: PathBuf,
    /// When the file was written, by a clock that can step.
    pub written: SystemTime,
    pub parent: Parent,
    pub settings: DeviceSettings,
    pub origin: Origin,
}

/// Where a record comes from, and so how much it can prove.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// We wrote it. It names its device and its namespace exactly.
    Ours(Box<Identity>),
    /// A Go plugin wrote it. It has only a bus ID and names, and may be from an earlier boot.
    Go,
    /// Its file is damaged. The device was learnt from the configuration.
    Damaged(DeviceIndex),
}

/// Which attachment has which device, in which namespace. The fields' names are released.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Identity {
    pub attachment: Attachment,
    pub pod: PodName,
    /// Indexes and namespace IDs mean something only within this boot.
    #[serde(rename = "bootID")]
    pub boot_id: String,
    pub netns_path: PathBuf,
    pub netns: NetnsId,
    /// The namespace that the plugin was called in. Not every release recorded it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_netns: Option<NetnsId>,
    pub index: DeviceIndex,
    pub role: Role,
    /// Higher than that of every record which the device had before. Earlier releases wrote none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u32>,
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

/// A device's settings. All of one pod's records of a device have the same, so that whichever DEL
/// comes last can restore it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DeviceSettings {
    /// What the device had before the pod, and gets back.
    pub original: DeviceState,
    pub requested: RequestedSettings,
}

/// The name of each port's IPoIB interface on the host, by the port's GUID.
pub(crate) type InterfaceNames = BTreeMap<String, String>;

/// A device's name, the QoS of its RoCE ports and the names of its IPoIB interfaces, at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DeviceState {
    pub name: DeviceName,
    pub ports: Vec<PortQos>,
    pub interfaces: InterfaceNames,
}

/// What the pod's networks have asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RequestedSettings {
    /// The same as the original name, unless a network asked for another.
    pub name_in_pod: DeviceName,
    pub qos: QosRequest,
}

impl DeviceSettings {
    /// The settings of a device of which nothing has been asked.
    pub fn unchanged(original: DeviceState) -> Self {
        let requested = RequestedSettings {
            name_in_pod: original.name.clone(),
            qos: QosRequest::default(),
        };
        Self {
            original,
            requested,
        }
    }

    fn only_name(name: DeviceName) -> Self {
        Self::unchanged(DeviceState {
            name,
            ports: Vec::new(),
            interfaces: InterfaceNames::new(),
        })
    }

    /// The ports as the pod has them: with what its networks ask for, and otherwise as they were.
    pub fn ports_in_pod(&self) -> Vec<PortQos> {
        let QosRequest { tos, tc } = self.requested.qos;
        let mut ports = self.original.ports.clone();
        for port in &mut ports {
            port.tos = tos.or(port.tos);
            if tc.is_some() {
                port.tc = tc;
            } else if tos.is_some() && port.tc.is_some() {
                // The class that the host forces would override the network's type of service.
                port.tc = tos;
            }
        }
        ports
    }

    /// Whether ADD writes the traffic class, and so DEL has to restore it.
    pub fn sets_traffic_class(&self) -> bool {
        let QosRequest { tos, tc } = self.requested.qos;
        let host_forces_one = self.original.ports.iter().any(|port| port.tc.is_some());
        tc.is_some() || (tos.is_some() && host_forces_one)
    }
}

impl Record {
    /// Stands in for a damaged record. The device's original QoS is lost.
    pub fn in_place_of(
        file: &DamagedFile,
        parent: Parent,
        index: DeviceIndex,
        host_name: DeviceName,
    ) -> Self {
        Self {
            path: file.path.clone(),
            written: file.written,
            parent,
            settings: DeviceSettings::only_name(host_name),
            origin: Origin::Damaged(index),
        }
    }

    pub fn with_settings(&self, settings: &DeviceSettings) -> Self {
        Self {
            settings: settings.clone(),
            ..self.clone()
        }
    }

    /// This record once all is restored but the name: the device is `current`, and was `host_name`.
    pub fn only_for_name(&self, host_name: &DeviceName, current: &DeviceName) -> Self {
        let mut settings = DeviceSettings::only_name(host_name.clone());
        settings.requested.name_in_pod = current.clone();
        self.with_settings(&settings)
    }

    /// Whether this record stays only to give its device the host name. The device is on the host,
    /// and is named `current`.
    pub fn awaits_host_name(&self, current: &DeviceName) -> bool {
        current.is_made_up() && current == self.name_in_pod()
    }

    pub fn sequence(&self) -> Option<u32> {
        self.identity()?.sequence
    }

    /// Of two records of one device, the newer has the higher rank. ADD releases the records that
    /// it finds, so one without a sequence number beside one that has it was written later.
    pub fn age_rank(&self) -> (u32, SystemTime) {
        (self.sequence().unwrap_or(u32::MAX), self.written)
    }

    pub fn host_name(&self) -> &DeviceName {
        &self.settings.original.name
    }

    pub fn name_in_pod(&self) -> &DeviceName {
        &self.settings.requested.name_in_pod
    }

    /// The exact device and namespace, which only a record of ours has.
    pub fn identity(&self) -> Option<&Identity> {
        match &self.origin {
            Origin::Ours(identity) => Some(identity),
            Origin::Go | Origin::Damaged(_) => None,
        }
    }

    /// As [`Self::identity`], but `None` too for a record of another boot than this one.
    pub fn identity_in(&self, boot_id: &str) -> Option<&Identity> {
        self.identity()
            .filter(|identity| identity.boot_id == boot_id)
    }

    /// Whether the record can tell its namespace from every later one.
    pub fn proves_its_namespace(&self) -> bool {
        self.identity()
            .is_some_and(|identity| identity.netns.is_proof())
    }

    /// Whether a Go plugin wrote this before the boot, so that its name and QoS mean nothing now.
    /// The clock can be wrong, so act on this only when the device is in no pod.
    pub fn is_outdated_go_record(&self) -> bool {
        self.origin == Origin::Go && is_from_an_earlier_boot(self.written)
    }

    /// The device's index. A Go record has none.
    pub fn index(&self) -> Option<DeviceIndex> {
        match &self.origin {
            Origin::Ours(identity) => Some(identity.index),
            Origin::Damaged(index) => Some(*index),
            Origin::Go => None,
        }
    }

    pub fn role(&self) -> Role {
        match self.identity() {
            Some(identity) => identity.role,
            None => Role::Moved,
        }
    }

    /// Whose record it is, if that can be told.
    pub fn attachment(&self) -> Option<Attachment> {
        match self.identity() {
            Some(identity) => Some(identity.attachment.clone()),
            None => Attachment::from_file_name(files::name_of(&self.path)),
        }
    }

    /// Two attachments can spell one file name, so the content decides where there is any.
    pub fn belongs_to(&self, attachment: &Attachment) -> bool {
        match self.identity() {
            Some(identity) => identity.attachment == *attachment,
            None => files::name_of(&self.path) == attachment.file_name(),
        }
    }

    pub fn is_of_container(&self, container_id: &str) -> bool {
        match self.identity() {
            Some(identity) => identity.attachment.container_id == container_id,
            None => is_named_for(&self.path, container_id),
        }
    }

    pub fn pod(&self) -> PodName {
        match self.identity() {
            Some(identity) => identity.pod.clone(),
            None => PodName::default(),
        }
    }

    /// Names the record's pod in a message.
    pub fn describe_pod(&self) -> String {
        match self.attachment() {
            Some(attachment) => self.pod().describe(&attachment.container_id),
            None => format!("the attachment {}", files::name_of(&self.path)),
        }
    }

    /// Whether a device that has been moved is already as this record would restore it.
    pub fn has_nothing_to_restore(&self) -> bool {
        let DeviceSettings {
            original,
            requested,
        } = &self.settings;

        requested.name_in_pod == original.name
            && !self.settings.sets_traffic_class()
            && original.interfaces.is_empty()
            && original
                .ports
                .iter()
                .all(PortQos::has_default_connection_settings)
    }
}

/// A file in a data directory that does not decode as a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DamagedFile {
    pub path: PathBuf,
    pub written: SystemTime,
    /// Whether it is named like a record and holds the start of one, or nothing, or zeros.
    pub looks_truncated: bool,
}

impl DamagedFile {
    /// Whether this is a record that a crash in an earlier boot truncated. GC keeps other damaged
    /// files: DEL needs this boot's, and a mistyped `dataDir` may hold unrelated files.
    pub fn was_left_by_a_crash(&self) -> bool {
        self.looks_truncated && is_from_an_earlier_boot(self.written)
    }
}

/// Whether a file that was written at this time is older than the boot.
///
/// A clock that steps forward moves the boot's time with it. So the file must also be older than the
/// mount of `/sys`, which was dated by the clock as it was then.
fn is_from_an_earlier_boot(written: SystemTime) -> bool {
    let is_before_boot = written.elapsed().is_ok_and(|age| age > boot::uptime());
    let mounted = || std::fs::metadata("/sys")?.modified();
    is_before_boot && mounted().is_ok_and(|mounted| written < mounted)
}

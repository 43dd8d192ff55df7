//! Decides what ADD records and changes, or why it cannot go on. This does no I/O.

use std::path::PathBuf;
use std::time::SystemTime;

use super::error::{AttachError, WantedDevice};
use super::locate::{DeviceLocation, Located};
use super::names;
use super::request::AttachRequest;
use super::select::Selected;
use crate::kernel::netlink::nldev::{Device, NameScope, NamespaceMode};
use crate::kernel::netns::NetnsId;
use crate::state::record::{
    DeviceSettings, DeviceState, Identity, InterfaceNames, Origin, Record, Role,
};
use crate::types::device::DeviceName;
use crate::types::qos::{PortQos, QosRequest};

/// What ADD has found out.
pub(super) struct Facts {
    pub now: SystemTime,
    pub boot_id: String,
    pub mode: NamespaceMode,
    pub host_netns: NetnsId,
    pub pod_netns: NetnsId,
    pub pod_netns_path: PathBuf,
    /// Where this attachment's record goes.
    pub record_path: PathBuf,
    pub selected: Selected,
    pub name_scope: NameScope,
    /// The names of the pod's other devices. They are read only where devices can be twins.
    pub names_in_pod: Vec<DeviceName>,
    /// The QoS that the selected device has now, unless that has not been read.
    pub ports: Option<Vec<PortQos>>,
    /// The names of its IPoIB interfaces, if it is going to leave the host.
    pub interfaces: InterfaceNames,
    /// The records that could matter, none of them stale.
    pub records: Vec<Located>,
}

/// What ADD is going to do, in the order of the fields.
#[derive(Debug)]
pub(super) struct Plan {
    /// The attachment's record.
    pub record: Record,
    /// The records to write: the pod's other records of the device if they change, and then the
    /// attachment's own.
    pub writes: Vec<Record>,
    pub rename: Option<DeviceName>,
    pub sets_traffic_class: bool,
    pub moves: bool,

    /// The device and the pod's records of it as they are now, for a failed ADD to put back.
    pub device_before: DeviceState,
    pub records_before: Vec<Record>,
    pub warnings: Vec<String>,
}

pub(super) fn decide(request: &AttachRequest, facts: &Facts) -> Result<Plan, AttachError> {
    let device = &facts.selected.device;
    let device_before = DeviceState {
        name: device.name.clone(),
        ports: facts.ports.clone().unwrap_or_default(),
        interfaces: facts.interfaces.clone(),
    };
    let records_before = records_of_this_pod(request, facts)?;

    // A pod's attachments to one device all go by the first one's role and original settings.
    let role = match records_before.first() {
        Some(first)
            if first
                .identity()
                .is_none_or(|identity| identity.netns.is_same_as(facts.pod_netns)) =>
        {
            first.role()
        }
        _ => role_of_first_attachment(request, facts),
    };
    let mut settings = match records_before.first() {
        Some(first) => first.settings.clone(),
        None => DeviceSettings::unchanged(device_before.clone()),
    };
    // The upstream Go plugin records no QoS, and sets none.
    if settings.original.ports.is_empty() {
        settings.original.ports = device_before.ports.clone();
    }

    let mut warnings = Vec::new();
    let mut rename = None;
    if role != Role::Shared {
        add_requested_name(request, &mut settings, &mut warnings);
        if facts.ports.is_some() {
            add_requested_qos(request, &mut settings, &mut warnings)?;
        }
        avoid_twin_in_pod(request, facts, &mut settings, &mut warnings)?;
        rename = decide_rename(request, facts, &settings)?;
    }
    if let Some(remedy) = remedy_for_zero_guid(device) {
        warnings.push(format!(
            "{} has an all-zero node GUID, so RDMA CM will fail on it: {remedy}, then unbind and \
             rebind its driver",
            settings.original.name
        ));
    }

    let record = new_record(request, facts, role, settings);
    Ok(Plan {
        writes: records_to_write(&record, &records_before),
        record,
        rename,
        sets_traffic_class: role != Role::Shared && request.qos.tc.is_some(),
        moves: role == Role::Moved && !facts.selected.is_in_pod,
        device_before,
        records_before,
        warnings,
    })
}

/// This pod's records of the selected device. If ADD is repeated, its own record is among them.
/// Fails if any other record is at the path that this attachment needs.
fn records_of_this_pod(request: &AttachRequest, facts: &Facts) -> Result<Vec<Record>, AttachError> {
    let attachment = &request.attachment;
    let mut records = Vec::new();

    for located in &facts.records {
        let Located { record, location } = located;

        // A record that names no namespace is located in whichever pod has its device.
        let is_in_this_pod = matches!(location, DeviceLocation::Pod(_))
            && (record.identity().is_some() || record.is_of_container(&attachment.container_id));
        let is_of_selected_device = located.index() == Some(facts.selected.device.index);

        if record.path == facts.record_path {
            if !record.belongs_to(attachment) || (is_in_this_pod && !is_of_selected_device) {
                return Err(AttachError::RecordInUse {
                    path: record.path.clone(),
                    holder: record.describe_pod(),
                    device: record.host_name().clone(),
                });
            }
            // An earlier container had this ID. If an earlier plugin has given us its device, we
            // take over its record. Otherwise that record is needed until its device is back.
            if *location == DeviceLocation::Elsewhere && is_of_selected_device {
                records.push(record.clone());
            } else if *location == DeviceLocation::Elsewhere {
                return Err(AttachError::Elsewhere(WantedDevice {
                    parent: record.parent.clone(),
                    name: Some(record.host_name().clone()),
                }));
            }
        }

        if is_in_this_pod && is_of_selected_device {
            records.push(record.clone());
        }
    }
    Ok(records)
}

fn role_of_first_attachment(request: &AttachRequest, facts: &Facts) -> Role {
    // Under CNI_NETNS_OVERRIDE the pod is the host, and a move would only close the device's users.
    let is_there_already = facts.selected.is_in_pod || facts.pod_netns.is_same_as(facts.host_netns);

    match facts.mode {
        NamespaceMode::Shared => Role::Shared,
        // There is no earlier plugin that would take the device out again.
        NamespaceMode::Exclusive if request.attachment.is_direct() => Role::Moved,
        NamespaceMode::Exclusive if is_there_already => Role::Found,
        NamespaceMode::Exclusive => Role::Moved,
    }
}

/// The first name that one of the pod's networks asks for stays.
fn add_requested_name(
    request: &AttachRequest,
    settings: &mut DeviceSettings,
    warnings: &mut Vec<String>,
) {
    let Some(wanted) = &request.name_in_pod else {
        return;
    };
    let host_name = &settings.original.name;
    let name_in_pod = &mut settings.requested.name_in_pod;

    if name_in_pod == host_name {
        *name_in_pod = wanted.clone();
    } else if name_in_pod != wanted {
        warnings.push(format!(
            "{host_name} keeps the name {name_in_pod}, which this pod's first attachment gave it"
        ));
    }
}

/// Only a name that was asked for can fail an ADD. A device that merely has the name of one in the
/// pod gets a neutral one.
fn avoid_twin_in_pod(
    request: &AttachRequest,
    facts: &Facts,
    settings: &mut DeviceSettings,
    warnings: &mut Vec<String>,
) -> Result<(), AttachError> {
    let name = settings.requested.name_in_pod.clone();
    if !facts.names_in_pod.contains(&name) {
        return Ok(());
    }
    if request.name_in_pod.is_some() {
        return Err(AttachError::NameTakenInPod(name));
    }

    let is_free = |neutral: &DeviceName| !facts.names_in_pod.contains(neutral);
    if !facts.selected.is_in_pod
        && let Some(neutral) = names::neutral_names(facts.selected.device.index).find(is_free)
    {
        warnings.push(format!(
            "the pod already has an RDMA device named {name}, so this one is named {neutral} there"
        ));
        settings.requested.name_in_pod = neutral;
    }
    Ok(())
}

/// The device's new name, if it needs one.
fn decide_rename(
    request: &AttachRequest,
    facts: &Facts,
    settings: &DeviceSettings,
) -> Result<Option<DeviceName>, AttachError> {
    let Selected {
        device, is_in_pod, ..
    } = &facts.selected;
    let name = &settings.requested.name_in_pod;

    // A name that the pod has given its device stays, unless the network asks for one.
    let pod_chose_it = *is_in_pod && !names::is_private(&device.name);
    if *name == device.name || (pod_chose_it && request.name_in_pod.is_none()) {
        return Ok(None);
    }

    if facts.name_scope == NameScope::Node {
        ensure_name_is_not_reserved(name, facts)?;
    }
    Ok(Some(name.clone()))
}

/// The last value that one of the pod's networks asks for wins.
fn add_requested_qos(
    request: &AttachRequest,
    settings: &mut DeviceSettings,
    warnings: &mut Vec<String>,
) -> Result<(), AttachError> {
    let DeviceState { name, ports, .. } = &settings.original;
    if request.qos == QosRequest::default() {
        return Ok(());
    }
    if ports.is_empty() {
        warnings.push(format!(
            "the QoS is not applied, because {name} has no RoCE port"
        ));
        return Ok(());
    }
    if request.qos.tos.is_some() && ports.iter().any(|port| port.tos.is_none()) {
        return Err(AttachError::NoConnectionManager(name.clone()));
    }

    let qos = &mut settings.requested.qos;
    qos.tos = request.qos.tos.or(qos.tos);
    qos.tc = request.qos.tc.or(qos.tc);
    Ok(())
}

/// A device in a pod needs its host name back. Whether a name is in use now is left to the kernel,
/// since a pod can rename its device behind its record's back.
fn ensure_name_is_not_reserved(name: &DeviceName, facts: &Facts) -> Result<(), AttachError> {
    for located in &facts.records {
        let is_another_device = located.index() != Some(facts.selected.device.index);
        if is_another_device && located.record.host_name() == name {
            return Err(AttachError::NameReserved {
                name: name.clone(),
                parent: located.record.parent.clone(),
            });
        }
    }
    Ok(())
}

/// `None` if the device has a GUID or needs none. EFA has no protocol and no RDMA CM, and its older
/// devices work without one.
fn remedy_for_zero_guid(device: &Device) -> Option<&'static str> {
    if device.node_guid.0 != 0 {
        return None;
    }

    match device.protocol.as_deref()? {
        "ib" => Some("run `ip link set PF vf N node_guid GUID`"),
        _ => Some("set the VF's MAC address"),
    }
}

fn new_record(
    request: &AttachRequest,
    facts: &Facts,
    role: Role,
    settings: DeviceSettings,
) -> Record {
    let identity = Identity {
        attachment: request.attachment.clone(),
        pod: request.pod_name.clone(),
        boot_id: facts.boot_id.clone(),
        netns_path: facts.pod_netns_path.clone(),
        netns: facts.pod_netns,
        host_netns: Some(facts.host_netns),
        index: facts.selected.device.index,
        role,
    };

    Record {
        path: facts.record_path.clone(),
        written: facts.now,
        parent: facts.selected.parent.clone(),
        settings,
        origin: Origin::Ours(Box::new(identity)),
    }
}

/// Whichever of the pod's attachments is deleted last restores the device, so all their records
/// need the new settings. A record that has them already is not written again.
fn records_to_write(own: &Record, before: &[Record]) -> Vec<Record> {
    let mut writes = Vec::new();
    let mut own_is_unchanged = false;

    for record in before {
        if record.path == own.path {
            own_is_unchanged = record.settings == own.settings && record.origin == own.origin;
        } else if record.settings != own.settings {
            writes.push(Record {
                settings: own.settings.clone(),
                ..record.clone()
            });
        }
    }

    if !own_is_unchanged {
        writes.push(own.clone());
    }
    writes
}

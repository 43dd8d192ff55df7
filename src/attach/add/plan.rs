//! Decides what ADD records and changes, or why it cannot go on. This does no I/O.

use std::path::PathBuf;
use std::time::SystemTime;

use crate::attach::error::{AttachError, NotDone, Obstacle, WantedDevice};
use crate::attach::request::AttachRequest;
use crate::attach::select::Selected;
use crate::kernel::netlink::nldev::{Device, NameScope, NamespaceMode};
use crate::kernel::netns::NetnsId;
use crate::state::history;
use crate::state::record::{
    DeviceSettings, DeviceState, Identity, InterfaceNames, Origin, Record, Role,
};
use crate::survey::locate::{DeviceLocation, Located};
use crate::types::device::{DeviceName, MAX_UCX_NAME_BYTES};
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
    pub roce_ports: Vec<u32>,
    /// The traffic class that the host forces on them. It is read only in shared mode.
    pub forced_class: Option<u8>,
    /// The names of its IPoIB interfaces, if it is going to leave the host.
    pub interfaces: InterfaceNames,
    /// The records that could matter. A dead pod's has nothing left to restore but a name.
    pub records: Vec<Located>,
}

/// What ADD is going to do.
#[derive(Debug)]
pub(super) struct Plan {
    /// The attachment's record. It gets the QoS once that can be read: see [`with_qos`].
    pub record: Record,
    /// The records of the pod's other attachments to the device, as they are now.
    pub siblings: Vec<Record>,
    pub rename: Option<DeviceName>,
    /// Whether the device's QoS is read, and set for the pod.
    pub sets_qos: bool,
    pub moves: bool,
    pub warnings: Vec<String>,
}

pub(super) fn decide(request: &AttachRequest, facts: &Facts) -> Result<Plan, NotDone> {
    let (mut siblings, of_dead_pods) = records_of_device(request, facts)?;
    let device = &facts.selected.device;

    // A dead pod's name must not reach this pod, though an earlier plugin has moved the device in.
    let mut default_name = device.name.clone();
    if facts.selected.is_in_pod {
        default_name = history::host_name(&of_dead_pods, &device.name);
    }

    // A pod's attachments to one device all go by the first one's role and original settings.
    let (role, mut settings) = match siblings.first() {
        Some(first) => (first.role(), first.settings.clone()),
        None => (
            role_of_first_attachment(request, facts),
            first_settings(facts, &of_dead_pods, &default_name),
        ),
    };
    let moves = role == Role::Moved && !facts.selected.is_in_pod;

    let mut warnings = Vec::new();
    let mut rename = None;
    let mut sets_qos = false;
    if role == Role::Shared {
        settings.requested.qos = request.qos;
        warnings.extend(what_sharing_rules_out(request, facts));
    } else {
        let is_first = siblings.is_empty();
        add_requested_name(request, &of_dead_pods, &mut settings, &mut warnings);
        avoid_twin_in_pod(request, facts, &mut settings, &mut warnings)?;
        rename = decide_rename(request, facts, &settings, is_first)?;
        sets_qos = decide_qos(request, facts, &settings, moves, &mut warnings);

        let name = &settings.requested.name_in_pod;
        if name.as_str().len() > MAX_UCX_NAME_BYTES {
            warnings.push(format!(
                "UCX will not find {name}, because that name has more than {MAX_UCX_NAME_BYTES} \
                 characters"
            ));
        }
    }
    if let Some(remedy) = remedy_for_unset_guid(device) {
        let digits = if device.node_guid.0 == 0 {
            "zero"
        } else {
            "ones"
        };
        warnings.push(format!(
            "{} has an all-{digits} node GUID, so RDMA CM will fail on it: {remedy}, then unbind and \
             rebind its driver",
            settings.original.name
        ));
    }

    let record = new_record(request, facts, role, settings, &siblings);
    siblings.retain(|sibling| sibling.path != record.path);
    Ok(Plan {
        record,
        siblings,
        rename,
        sets_qos,
        moves,
        warnings,
    })
}

/// The selected device's records: this pod's, and dead pods'. If ADD is repeated, its own record is
/// among the first. Fails if a record that is still needed is at this attachment's path.
fn records_of_device<'a>(
    request: &AttachRequest,
    facts: &'a Facts,
) -> Result<(Vec<Record>, Vec<&'a Record>), NotDone> {
    let attachment = &request.attachment;
    let (mut of_this_pod, mut of_dead_pods) = (Vec::new(), Vec::new());

    for located in &facts.records {
        let Located { record, location } = located;

        // A record that names no namespace is located in whichever pod has its device.
        let is_in_a_pod = matches!(location, DeviceLocation::Pod(_));
        let is_in_this_pod = is_in_a_pod
            && (record.identity().is_some() || record.is_of_container(&attachment.container_id));
        let is_of_selected_device = located.index() == Some(facts.selected.device.index);

        if record.path == facts.record_path {
            if !record.belongs_to(attachment) || (is_in_this_pod && !is_of_selected_device) {
                return Err(AttachError::RecordInUse {
                    path: record.path.clone(),
                    holder: record.describe_pod(),
                    device: record.host_name().clone(),
                }
                .into());
            }
            // An earlier container had this ID, and its record is needed until its device is back.
            if !is_of_selected_device && record.role() != Role::Shared {
                return Err(Obstacle::Elsewhere(WantedDevice::of(record)).into());
            }
        }

        if is_of_selected_device && is_in_this_pod {
            of_this_pod.push(record.clone());
        } else if is_of_selected_device && !is_in_a_pod && record.role() != Role::Shared {
            of_dead_pods.push(record);
        }
    }
    Ok((of_this_pod, of_dead_pods))
}

fn first_settings(
    facts: &Facts,
    of_dead_pods: &[&Record],
    name_in_pod: &DeviceName,
) -> DeviceSettings {
    // A dead pod's record at our own path is overwritten, so ours takes over its host name.
    let overwritten = of_dead_pods
        .iter()
        .find(|record| record.path == facts.record_path);
    let name = overwritten.map_or(&facts.selected.device.name, |record| record.host_name());

    let mut settings = DeviceSettings::unchanged(DeviceState {
        name: name.clone(),
        ports: Vec::new(),
        interfaces: facts.interfaces.clone(),
    });
    settings.requested.name_in_pod = name_in_pod.clone();
    settings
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

/// A shared device is every pod's, so nothing on it is changed for one.
fn what_sharing_rules_out(request: &AttachRequest, facts: &Facts) -> Vec<String> {
    let device = &facts.selected.device.name;
    let mut warnings = Vec::new();

    if let Some(name) = &request.name_in_pod {
        warnings.push(format!(
            "{device} is not named {name}, because the node is in shared mode"
        ));
    }
    let Some(class) = request.qos.class() else {
        return warnings;
    };
    warnings.push(match facts.forced_class {
        _ if facts.roce_ports.is_empty() => no_roce_port(device),
        Some(forced) if forced != class => format!(
            "the class {class} is not applied, because the node is in shared mode and forces the \
             traffic class {forced} on {device}"
        ),
        _ => format!(
            "the class {class} is not set on {device}, because the node is in shared mode. It \
             reaches the libraries through their variables, but not RDMA CM connections"
        ),
    });
    warnings
}

fn no_roce_port(device: &DeviceName) -> String {
    format!("the QoS is not applied, because {device} has no RoCE port")
}

/// The first name that one of the pod's networks asks for stays.
fn add_requested_name(
    request: &AttachRequest,
    of_dead_pods: &[&Record],
    settings: &mut DeviceSettings,
    warnings: &mut Vec<String>,
) {
    let Some(wanted) = &request.name_in_pod else {
        return;
    };
    let host_name = &settings.original.name;
    let name_in_pod = &mut settings.requested.name_in_pod;

    let was_not_asked_for = name_in_pod == host_name
        || name_in_pod.is_made_up()
        || *name_in_pod == history::host_name(of_dead_pods, host_name);
    if was_not_asked_for {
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
        && let Some(neutral) = DeviceName::neutrals(facts.selected.device.index).find(is_free)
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
    is_first_attachment: bool,
) -> Result<Option<DeviceName>, Obstacle> {
    let Selected {
        device, is_in_pod, ..
    } = &facts.selected;
    let name = &settings.requested.name_in_pod;

    // A name that the pod has given its device stays, unless the network asks for one.
    let pod_chose_it = *is_in_pod && !is_first_attachment && !device.name.is_private();
    if *name == device.name || (pod_chose_it && request.name_in_pod.is_none()) {
        return Ok(None);
    }

    if facts.name_scope == NameScope::Node {
        ensure_name_is_not_reserved(name, facts)?;
    }
    Ok(Some(name.clone()))
}

/// Whether to read and set the QoS. Where devices can be twins that takes a private name, which a
/// device in use should get only if something changes. A killed ADD has left such a name.
fn decide_qos(
    request: &AttachRequest,
    facts: &Facts,
    settings: &DeviceSettings,
    moves: bool,
    warnings: &mut Vec<String>,
) -> bool {
    if facts.roce_ports.is_empty() {
        if request.qos != QosRequest::default() {
            warnings.push(no_roce_port(&settings.original.name));
        }
        return false;
    }

    let recorded = settings.requested.qos;
    moves
        || facts.name_scope == NameScope::Node
        || facts.selected.device.name.is_private()
        || request.qos.or(recorded) != recorded
}

/// Adds the QoS to a plan's settings, given the `ports` as the device has them. The last value that
/// one of the pod's networks asks for wins.
pub(super) fn with_qos(
    mut settings: DeviceSettings,
    ports: &[PortQos],
    request: QosRequest,
) -> Result<DeviceSettings, AttachError> {
    // Otherwise an earlier attachment has recorded the originals.
    let original = &mut settings.original;
    if original.ports.is_empty() {
        original.ports = ports.to_vec();
    }

    if request.tos.is_some() && original.ports.iter().any(|port| port.tos.is_none()) {
        return Err(AttachError::NoConnectionManager(original.name.clone()));
    }
    settings.requested.qos = request.or(settings.requested.qos);
    Ok(settings)
}

/// A device in a pod needs its host name back. Whether a name is in use now is left to the kernel,
/// since a pod can rename its device behind its record's back.
fn ensure_name_is_not_reserved(name: &DeviceName, facts: &Facts) -> Result<(), Obstacle> {
    for located in &facts.records {
        let is_another_device = located.index() != Some(facts.selected.device.index);
        if is_another_device && located.record.host_name() == name {
            return Err(Obstacle::NameReserved(WantedDevice::of(&located.record)));
        }
    }
    Ok(())
}

/// `None` if the device has a GUID or needs none. EFA has no protocol and no RDMA CM, and its older
/// devices work without one.
fn remedy_for_unset_guid(device: &Device) -> Option<&'static str> {
    if !device.node_guid.is_unset() {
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
    of_this_pod: &[Record],
) -> Record {
    let latest = facts
        .records
        .iter()
        .filter_map(|located| located.record.sequence())
        .max();
    let next = latest.unwrap_or(0).saturating_add(1);

    let identity = Identity {
        attachment: request.attachment.clone(),
        pod: request.pod_name.clone(),
        boot_id: facts.boot_id.clone(),
        netns_path: facts.pod_netns_path.clone(),
        netns: facts.pod_netns,
        host_netns: Some(facts.host_netns),
        index: facts.selected.device.index,
        role,
        sequence: of_this_pod.iter().find_map(Record::sequence).or(Some(next)),
    };

    Record {
        path: facts.record_path.clone(),
        written: facts.now,
        parent: facts.selected.parent.clone(),
        settings,
        origin: Origin::Ours(Box::new(identity)),
    }
}

//! Finds out who has the device or the name that an ADD could not get.
//!
//! That decides whether ADD waits, since a dead pod's device comes back and a running pod's does
//! not. It can take a look into every namespace, so it is done without the lock. A running pod is
//! named only if the device is seen in that pod's own namespace.

use super::error::{AttachError, Obstacle, WantedDevice};
use super::host::Host;
use super::locate::{DeviceLocation, locate_alone};
use super::locked::Call;
use super::pod::Pod;
use super::select::devices_behind;
use crate::error::{Error, Result};
use crate::kernel::netlink::nldev::Device;
use crate::kernel::netns::is_in_initial_namespace;
use crate::kernel::scan::{NetnsDevices, Scan, open_if_same};
use crate::kernel::sysfs::VerbsDevice;
use crate::resolve;
use crate::state::record::{Record, Role};
use crate::state::store::Store;
use crate::types::bus::Parent;
use crate::types::device::DeviceName;

/// Who has a device. `device` is its host name, if that is known.
enum Occupant {
    Running {
        device: DeviceName,
        who: String,
    },
    Dead {
        device: DeviceName,
        who: String,
    },
    /// The node is itself a namespace, as a kind node is, and the machine's own has the device.
    OuterHost,
    Unknown,
}

enum Wanted<'a> {
    Device(&'a WantedDevice),
    /// Whichever device has this name now.
    Name(&'a str),
}

impl Wanted<'_> {
    fn matches(&self, parent: &Parent, name: &DeviceName, host_name: &DeviceName) -> bool {
        match self {
            Self::Device(wanted) => {
                // Software devices share a parent, and every pod's can have one name.
                let name_fits = wanted.name.as_ref().is_none_or(|wanted| {
                    wanted == host_name || (wanted == name && parent.bus().is_some())
                });
                wanted.parent == *parent && name_fits
            }
            Self::Name(wanted) => name.as_str() == *wanted,
        }
    }
}

/// An error that says who is in an ADD's way, in place of one that only says what is.
pub(super) struct Explanation {
    pub error: AttachError,
    /// The verbs devices of the parent that is waited for, as they were before the search.
    witnesses: Vec<VerbsDevice>,
}

impl Explanation {
    pub fn find(call: &Call<'_>, pod: &Pod, obstacle: Obstacle) -> Result<Self> {
        let Call { host, store, .. } = call;
        let witnesses = witnesses_of(host, &obstacle);

        let error = match (try_explain(host, pod, store, &obstacle)?, obstacle) {
            (Some(explained), _) => explained,
            (None, Obstacle::NoDeviceBehind(ifname)) => AttachError::NoDeviceBehind(ifname),
            (None, Obstacle::NameTaken(name)) => Error::NameTaken(name.to_string()).into(),
            (None, Obstacle::Elsewhere(wanted) | Obstacle::NameReserved(wanted)) => {
                AttachError::NameClash {
                    name: wanted.name.map(|name| name.to_string()).unwrap_or_default(),
                    reason: "the host name of a device that is in a pod".into(),
                }
            }
        };
        Ok(Self { error, witnesses })
    }

    /// Whether a later try, which has met this obstacle, can go on waiting without a new search. It
    /// can if the device has not moved since, because a dead pod stays dead.
    pub fn still_serves_for(&self, host: &Host, obstacle: &Obstacle) -> bool {
        let is_waiting = matches!(self.error, AttachError::Returning { .. });
        is_waiting && !self.witnesses.is_empty() && self.witnesses == witnesses_of(host, obstacle)
    }
}

/// Every move replaces these. If they cannot be read, that only costs another search.
fn witnesses_of(host: &Host, obstacle: &Obstacle) -> Vec<VerbsDevice> {
    let parent = match obstacle {
        Obstacle::Elsewhere(wanted) => &wanted.parent,
        Obstacle::NameReserved(wanted) => &wanted.parent,
        _ => return Vec::new(),
    };

    let sysfs = host.namespace.sysfs();
    let witnesses = sysfs.and_then(|sysfs| sysfs.verbs_devices_on(parent));
    witnesses.unwrap_or_default()
}

fn try_explain(
    host: &Host,
    pod: &Pod,
    store: &Store,
    error: &Obstacle,
) -> Result<Option<AttachError>> {
    let explained = match error {
        Obstacle::Elsewhere(wanted) => {
            match find_holder(host, pod, store, &Wanted::Device(wanted))? {
                Occupant::Running { device, who } => held(&device, who),
                Occupant::Dead { device, who } => returning(&device, who),
                Occupant::OuterHost => AttachError::OutsideNode(wanted.clone()),
                // Such a node seldom sees the machine's processes, and so not its namespace.
                Occupant::Unknown if !is_in_initial_namespace()? => {
                    AttachError::OutsideNode(wanted.clone())
                }
                Occupant::Unknown => AttachError::Returning {
                    device: wanted.to_string(),
                    holder: "another namespace".into(),
                },
            }
        }

        Obstacle::NameReserved(wanted) => {
            let name = wanted.name.as_ref().map_or("", DeviceName::as_str);
            match find_holder(host, pod, store, &Wanted::Device(wanted))? {
                Occupant::Running { who, .. } => AttachError::NameClash {
                    name: name.to_string(),
                    reason: format!("the host name of a device that {who} holds"),
                },
                Occupant::Dead { device, who } => returning(&device, who),
                Occupant::OuterHost | Occupant::Unknown => return Ok(None),
            }
        }

        Obstacle::NameTaken(name) => {
            match find_holder(host, pod, store, &Wanted::Name(name.as_str()))? {
                Occupant::Running { device, who } => AttachError::NameClash {
                    name: name.to_string(),
                    reason: format!("already taken by RDMA device {device} of {who}"),
                },
                Occupant::Dead { device, who } => AttachError::Returning {
                    device: format!("RDMA device {device}, named {name},"),
                    holder: who,
                },
                Occupant::OuterHost | Occupant::Unknown => return Ok(None),
            }
        }

        Obstacle::NoDeviceBehind(ifname) => return explain_absence(host, pod, store, ifname),
    };
    Ok(Some(explained))
}

fn held(device: &DeviceName, holder: String) -> AttachError {
    AttachError::Held {
        device: format!("RDMA device {device}"),
        holder,
    }
}

fn returning(device: &DeviceName, holder: String) -> AttachError {
    AttachError::Returning {
        device: format!("RDMA device {device}"),
        holder,
    }
}

/// The records that can be about a device in a pod, the newest first.
fn read_records(host: &Host, store: &Store) -> Vec<Record> {
    let mut records = store.load().all;
    records.retain(|record| match record.identity() {
        Some(identity) => identity.boot_id == host.boot_id && identity.role != Role::Shared,
        None => true,
    });
    records.sort_by_key(|record| std::cmp::Reverse(record.written));
    records
}

fn find_holder(host: &Host, pod: &Pod, store: &Store, wanted: &Wanted<'_>) -> Result<Occupant> {
    let records = read_records(host, store);
    let mut likely = records.clone();
    likely
        .retain(|record| wanted.matches(&record.parent, record.name_in_pod(), record.host_name()));

    if let Some(holder) = find_in(&host.scan_pods_of(&likely), &records, wanted)? {
        return Ok(holder);
    }
    let mut everywhere = host.scan_pods_of(&records);
    everywhere.visit_all()?;
    if let Some(holder) = find_in(&everywhere, &records, wanted)? {
        return Ok(holder);
    }

    // No path leads to the device. It is in a namespace that is dying, or that a descriptor holds.
    for record in likely {
        let may_be_the_device = match locate_alone(host, pod, &record)?.location {
            DeviceLocation::Elsewhere => true,
            // It has come back since ADD looked.
            DeviceLocation::Host(device) => {
                wanted.matches(&record.parent, &device.name, record.host_name())
            }
            DeviceLocation::Pod(_) | DeviceLocation::Gone => false,
        };
        if may_be_the_device && !is_running(&record)? {
            return Ok(Occupant::Dead {
                device: record.host_name().clone(),
                who: record.describe_pod(),
            });
        }
    }
    Ok(Occupant::Unknown)
}

fn find_in(scan: &Scan, records: &[Record], wanted: &Wanted<'_>) -> Result<Option<Occupant>> {
    for namespace in scan.namespaces.values() {
        for (device, parent) in &namespace.devices {
            let record = records
                .iter()
                .find(|record| is_record_of(record, namespace, device, parent));
            let host_name = record.map_or(&device.name, Record::host_name);
            if wanted.matches(parent, &device.name, host_name) {
                return Ok(Some(describe(namespace, host_name.clone(), record)?));
            }
        }
    }
    Ok(None)
}

fn is_record_of(
    record: &Record,
    namespace: &NetnsDevices,
    device: &Device,
    parent: &Parent,
) -> bool {
    match record.identity() {
        Some(identity) => identity.index == device.index && identity.netns.is_same_as(namespace.id),
        None => record.parent == *parent && *record.name_in_pod() == device.name,
    }
}

fn describe(
    namespace: &NetnsDevices,
    device: DeviceName,
    record: Option<&Record>,
) -> Result<Occupant> {
    let place = format!("the namespace {}", namespace.path.display());
    let Some(record) = record else {
        if is_initial(namespace)? {
            return Ok(Occupant::OuterHost);
        }
        return Ok(Occupant::Running { device, who: place });
    };

    let who = record.describe_pod();
    if record.identity().is_none() {
        // A Go record cannot prove that this namespace is its own.
        Ok(Occupant::Running {
            device,
            who: format!("{place} (last recorded for {who})"),
        })
    } else if is_running(record)? {
        Ok(Occupant::Running { device, who })
    } else {
        Ok(Occupant::Dead { device, who })
    }
}

fn is_initial(namespace: &NetnsDevices) -> Result<bool> {
    match open_if_same(&namespace.path, namespace.id)? {
        Some(opened) => opened.netns()?.enter(is_in_initial_namespace),
        None => Ok(false),
    }
}

/// Whether the record's namespace is still at its path, which the runtime removes with the pod.
fn is_running(record: &Record) -> Result<bool> {
    match record.identity() {
        Some(identity) => Ok(open_if_same(&identity.netns_path, identity.netns)?.is_some()),
        None => Ok(false),
    }
}

/// The interface may have a device all the same. The host sees nothing of a software device that is
/// in a pod, nor of any device in mid-move.
fn explain_absence(
    host: &Host,
    pod: &Pod,
    store: &Store,
    ifname: &str,
) -> Result<Option<AttachError>> {
    let Some(link) = pod.namespace.link(ifname)? else {
        return Ok(None);
    };
    let mut explained = None;

    for record in read_records(host, store) {
        let Some(identity) = record.identity() else {
            continue;
        };
        let is_in_sight = record.parent.bus().is_some()
            && !host
                .namespace
                .sysfs()?
                .verbs_owners_on(&record.parent)?
                .is_empty();
        if is_in_sight || locate_alone(host, pod, &record)?.location != DeviceLocation::Elsewhere {
            continue;
        }

        let Some(other_pod) = open_if_same(&identity.netns_path, identity.netns)? else {
            // Whether this is the interface's device shows only once it is back, so no pod is
            // named.
            let device = format!(
                "RDMA device {}, which may be that of interface {ifname},",
                record.host_name()
            );
            explained = Some(AttachError::Returning {
                device,
                holder: "a deleted pod".into(),
            });
            continue;
        };
        let search = resolve::Search::new(&pod.namespace, Some(&host.namespace)).within(&other_pod);
        if !search.devices_of(&link)?.is_empty() {
            return Ok(Some(held(record.host_name(), record.describe_pod())));
        }
    }

    // The device may also have come back since ADD looked.
    if explained.is_none()
        && let Some(mapping) = devices_behind(host, pod, &link)?.first()
    {
        explained = Some(returning(&mapping.device, "another namespace".into()));
    }
    Ok(explained)
}

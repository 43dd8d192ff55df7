//! Ties a parent's records to its devices: who holds each, and what its host name is. This does no
//! I/O.

use super::locate::{DeviceLocation, Located};
use super::place::Place;
use super::snapshot::{NodeSnapshot, ParentSnapshot, Seen};
use crate::kernel::netlink::nldev::Device;
use crate::kernel::netns::NetnsId;
use crate::kernel::sysfs::VerbsDevice;
use crate::state::history;
use crate::state::record::{Record, Role};
use crate::types::bus::Parent;
use crate::types::device::DeviceName;

/// A device anywhere on the node.
#[derive(Debug)]
pub(crate) struct SurveyedDevice {
    pub parent: Parent,
    pub name: DeviceName,
    /// The name that it has once its records are released.
    pub host_name: DeviceName,
    pub place: Place,
    /// What netlink says of it, and of its namespace, unless it is out of reach.
    pub details: Option<Device>,
    pub netns: Option<NetnsId>,
    /// The records of the pod that has it, or of the pods that share it.
    pub holders: Vec<Record>,
    /// The records of dead pods, if it is on the host.
    pub leftovers: Vec<Record>,
    /// Whether its namespace's pod is gone, or nothing leads to that namespace.
    pub is_stranded: bool,
    /// Whether it did not move, and no call was at work on it.
    pub is_at_rest: bool,
    /// Those of twins on one parent cannot be told apart, so each twin has them all.
    pub verbs: Vec<VerbsDevice>,
    /// Whether a device in another namespace has its name, if the whole node was read.
    pub has_twins: Option<bool>,
}

/// The devices of one parent. `records` are its records, without those of dead sharers.
pub(super) fn devices(
    parent: &Parent,
    read: &ParentSnapshot,
    node: &NodeSnapshot,
    records: &[Located],
) -> Vec<SurveyedDevice> {
    let describe = |name: &DeviceName, seen: Option<&Seen>| {
        let mut device = SurveyedDevice {
            parent: parent.clone(),
            name: name.clone(),
            host_name: name.clone(),
            place: seen.map_or(Place::Unreachable, |seen| seen.place.clone()),
            details: seen.map(|seen| seen.device.clone()),
            netns: seen.map(|seen| seen.netns),
            holders: Vec::new(),
            leftovers: Vec::new(),
            is_stranded: false,
            is_at_rest: read.is_at_rest(),
            verbs: read.verbs.clone(),
            has_twins: node.twin_names.as_ref().map(|twins| twins.contains(name)),
        };
        device.verbs.retain(|verbs| verbs.owner == *name);

        let own = records_of(&device, read, records);
        match seen {
            Some(seen) if seen.place == Place::Host => {
                describe_on_host(&mut device, &seen.device, node, &own)
            }
            _ => describe_in_pod(&mut device, &own),
        }
        device.is_stranded = match seen {
            // Only a process keeps the namespace, so its path and its pod are gone.
            Some(seen) => {
                let names_its_pod =
                    |holder: &Record| holder.identity().is_some() && holder.role() != Role::Shared;
                !seen.pod_runs && device.holders.iter().any(names_its_pod)
            }
            None => node.looked_everywhere,
        };
        device
    };

    let mut devices = Vec::new();
    for seen in &read.seen {
        devices.push(describe(&seen.device.name, Some(seen)));
    }
    // A device that was found in no namespace still shows through its verbs device.
    for name in read.names_besides(read.seen.iter().map(|seen| &seen.device)) {
        devices.push(describe(&name, None));
    }

    // One whose move hangs may have lost that too. Then only its record has a name for it.
    let mut unplaced = Vec::from_iter(
        records
            .iter()
            .filter(|located| is_out_of_reach(located, read)),
    );
    unplaced.sort_by_key(|located| located.record.age_rank());
    for Located { record, .. } in unplaced.into_iter().rev() {
        let is_listed = devices.iter().any(|device| {
            device.host_name == *record.host_name() || device.holders.contains(record)
        });
        if devices.len() < read.count && !is_listed {
            devices.push(describe(record.name_in_pod(), None));
        }
    }
    devices
}

fn is_out_of_reach(located: &Located, read: &ParentSnapshot) -> bool {
    let is_its_device = |seen: &Seen| Some(seen.device.index) == located.index();
    located.location == DeviceLocation::Elsewhere && !read.seen.iter().any(is_its_device)
}

/// The records that are about this device, whether or not their pods still have it.
fn records_of<'a>(
    device: &SurveyedDevice,
    read: &ParentSnapshot,
    records: &'a [Located],
) -> Vec<&'a Record> {
    let is_only_device = device.parent != Parent::Software && read.count == 1;

    let mut found = Vec::new();
    for located in records {
        let is_about_device = match (located.index(), &device.details) {
            _ if located.location == DeviceLocation::Gone => false,
            (Some(index), Some(details)) => index == details.index,
            // It is a Go record, or the device is out of reach. Then only the names are left.
            _ => {
                let name_fits = is_only_device || *located.record.name_in_pod() == device.name;
                name_fits && device.place != Place::Host && is_out_of_reach(located, read)
            }
        };
        if is_about_device {
            found.push(&located.record);
        }
    }
    found
}

/// A device on the host has sharers, or else the name that GC would give it.
fn describe_on_host(
    device: &mut SurveyedDevice,
    details: &Device,
    node: &NodeSnapshot,
    records: &[&Record],
) {
    let (sharers, leftovers): (Vec<&Record>, Vec<&Record>) = records
        .iter()
        .partition(|record| record.role() == Role::Shared);

    let host_name = node
        .records
        .host_name_of(&node.boot_id, details, &leftovers);
    let has_it_for_good = |other: &Device| {
        other.index != details.index
            && other.name == host_name
            && !node.records.is_borrowed_by(&node.boot_id, other)
    };
    let is_taken = host_name != device.name && node.on_host.iter().any(has_it_for_good);

    device.host_name = if is_taken {
        DeviceName::neutral(details.index)
    } else {
        host_name
    };
    device.holders = sharers.into_iter().cloned().collect();
    device.leftovers = leftovers.into_iter().cloned().collect();
}

fn describe_in_pod(device: &mut SurveyedDevice, records: &[&Record]) {
    let holders = holders_among(records, device);

    // Whatever the pod itself has called the device, DEL undoes that too.
    let name_in_pod = holders
        .first()
        .map_or(&device.name, |record| record.name_in_pod());
    device.host_name = history::host_name(records, name_in_pod);
    device.holders = holders.into_iter().cloned().collect();
}

/// The records of the pod that has the device now.
fn holders_among<'a>(records: &[&'a Record], device: &SurveyedDevice) -> Vec<&'a Record> {
    let netns_of = |record: &Record| record.identity().map(|identity| identity.netns);
    let Some(&newest) = records.iter().max_by_key(|record| record.age_rank()) else {
        return Vec::new();
    };

    // A namespace that is out of reach is taken to be that of the newest record.
    let mut holders = records.to_vec();
    let netns = device.netns.or(netns_of(newest));
    holders.retain(|record| {
        netns_of(record)
            .zip(netns)
            .is_some_and(|(a, b)| a.is_same_as(b))
    });

    // A Go record names no namespace, so it counts only if no other record fits and none is newer.
    if holders.is_empty() && newest.identity().is_none() {
        holders.push(newest);
    }
    holders
}

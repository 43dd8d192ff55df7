//! Matches a parent's records to its devices: who holds each, what its host name is, and which
//! records are stale.

use std::collections::HashSet;
use std::path::PathBuf;

use super::snapshot::ParentSnapshot;
use super::{Holder, NodeDevice, Place, RecordedDevice};
use crate::attach::Host;
use crate::attach::locate::{DeviceLocation, Located, ParentDevices};
use crate::error::{Error, Result};
use crate::files;
use crate::kernel::netns::{NetnsId, is_in_initial_namespace};
use crate::kernel::scan::{NamespaceFinder, open_if_same};
use crate::state::history;
use crate::state::record::{Record, Role};
use crate::types::bus::Parent;
use crate::types::device::DeviceName;

/// One parent's part of an inventory.
#[derive(Default)]
pub(super) struct ParentView {
    pub devices: Vec<NodeDevice>,
    pub stale_records: Vec<PathBuf>,
    pub missing_devices: Vec<RecordedDevice>,
    /// The records that could not be judged.
    pub gaps: Vec<Error>,
    /// Whether this is what a move that the plugin did not make looks like halfway through: a
    /// device that is missing, stranded or not yet usable.
    pub may_be_in_transit: bool,
}

/// What the views of one snapshot have in common.
pub(super) struct Viewer<'a> {
    pub host: &'a Host,
    pub looked_everywhere: bool,
    /// The names on the host, and those that stale records will give back.
    pub taken_names: HashSet<DeviceName>,
    pub twin_names: Option<&'a HashSet<DeviceName>>,
    pub finder: NamespaceFinder,
}

impl Viewer<'_> {
    pub fn view(&mut self, parent: &Parent, snapshot: &ParentSnapshot) -> Result<ParentView> {
        let mut view = ParentView::default();
        let records = self.sort_out_records(parent, snapshot, &mut view);

        for seen in &snapshot.seen {
            let name = &seen.device.name;
            let mut device =
                NodeDevice::unheld(name.clone(), parent.bus().cloned(), seen.place.clone());
            device.index = Some(seen.device.index);
            device.has_twins = self.twin_names.map(|names| names.contains(name));
            device.verbs = snapshot.verbs.clone();
            device.verbs.retain(|verbs| verbs.owner == *name);

            // A device gets its verbs device near the end of a move.
            if device.verbs.is_empty() && !seen.device.is_management {
                view.may_be_in_transit |= self.host.namespace.sysfs()?.has_verbs_class()?;
            }

            let its_records = records_of(&device, snapshot, &records);
            if device.place == Place::Host {
                self.describe_on_host(&mut device, &its_records);
            } else {
                describe_in_pod(&mut device, Some(seen.netns), &its_records);
            }
            view.devices.push(device);
        }

        // A device that was found in no namespace still shows through its verbs device.
        for name in snapshot.names_besides(snapshot.seen.iter().map(|seen| &seen.device)) {
            let mut device = NodeDevice::unheld(name, parent.bus().cloned(), Place::Unreachable);
            let its_records = records_of(&device, snapshot, &records);

            // A node that is itself a namespace also sees the devices of the machine around it.
            let was_ever_ours = !its_records.is_empty() || is_in_initial_namespace()?;
            device.stranded = self.looked_everywhere && was_ever_ours;
            describe_in_pod(&mut device, None, &its_records);
            view.devices.push(device);
        }

        // In shared mode no device moves, and the count is too high.
        let lacks_a_device = !self.host.is_shared() && view.devices.len() < snapshot.count;
        view.may_be_in_transit |=
            lacks_a_device || view.devices.iter().any(|device| device.stranded);
        Ok(view)
    }

    /// Locates the records as GC does, and lists the stale ones in `view`. Returns those that can
    /// say something about a device.
    fn sort_out_records(
        &mut self,
        parent: &Parent,
        snapshot: &ParentSnapshot,
        view: &mut ParentView,
    ) -> Vec<Located> {
        let devices = as_seen_from_the_host(parent, snapshot);
        let mut records = Vec::new();

        for record in &snapshot.records {
            match self.is_missing(snapshot, record) {
                Ok(true) => view.missing_devices.push(RecordedDevice::of(record)),
                Ok(false) => {}
                Err(error) => view.gaps.push(error),
            }

            match self.judge(&devices, record) {
                Ok(Verdict::InUse(located)) => records.push(located),
                Ok(Verdict::Stale(located)) => {
                    view.stale_records.push(record.path.clone());
                    if record.role() != Role::Shared {
                        records.push(located);
                    }
                }
                Ok(Verdict::Removed) => {}
                Err(error) => view.gaps.push(error),
            }
        }
        records
    }

    /// Whether the record's device no longer exists, though its pod does.
    fn is_missing(&self, snapshot: &ParentSnapshot, record: &Record) -> Result<bool> {
        let Some(identity) = record.identity_in(&self.host.boot_id) else {
            return Ok(false);
        };

        // In shared mode every device is in sight, and the count has it once for each namespace.
        let saw_them_all = self.host.is_shared() || !snapshot.has_unseen_devices();
        let mut seen = snapshot.seen.iter();
        if !saw_them_all || seen.any(|seen| seen.device.index == identity.index) {
            return Ok(false);
        }
        Ok(open_if_same(&identity.netns_path, identity.netns)?.is_some())
    }

    fn judge(&mut self, devices: &ParentDevices, record: &Record) -> Result<Verdict> {
        let located = devices.locate(self.host, None, record.clone())?;

        let mut is_stale = located.is_stale();
        if !is_stale
            && let Some(identity) = record.identity()
            && identity.role == Role::Shared
        {
            is_stale = !self.finder.is_alive(&identity.netns_path, identity.netns)?;
        }
        if !is_stale {
            return Ok(Verdict::InUse(located));
        }

        // An ADD that failed can have written the record and removed it again without any move.
        match files::status(&record.path)? {
            Some(_) => Ok(Verdict::Stale(located)),
            None => Ok(Verdict::Removed),
        }
    }

    /// A device on the host has sharers, or else the name that GC would give it.
    fn describe_on_host(&mut self, device: &mut NodeDevice, records: &[&Record]) {
        let mut stale = Vec::new();
        for record in records {
            match record.role() {
                Role::Shared => device.holders.push(Holder::of(record)),
                Role::Moved | Role::Found => stale.push(*record),
            }
        }

        let host_name = history::host_name(&stale, &device.name);
        let is_free = host_name == device.name || self.taken_names.insert(host_name.clone());
        device.host_name = match device.index {
            Some(index) if !is_free => DeviceName::neutral(index),
            _ => host_name,
        };
    }
}

enum Verdict {
    InUse(Located),
    Stale(Located),
    /// The record is no longer there.
    Removed,
}

fn as_seen_from_the_host(parent: &Parent, snapshot: &ParentSnapshot) -> ParentDevices {
    let mut devices = ParentDevices::none_on(parent);
    for seen in &snapshot.seen {
        if seen.place == Place::Host {
            devices.on_host.push(seen.device.clone());
        }
    }

    devices.hidden = snapshot.count.saturating_sub(devices.on_host.len());
    devices.hidden_names = snapshot.names_besides(devices.on_host.iter());
    devices
}

/// The records that are about this device, whether or not their pods still have it.
fn records_of<'a>(
    device: &NodeDevice,
    snapshot: &ParentSnapshot,
    records: &'a [Located],
) -> Vec<&'a Record> {
    let is_only_device = device.bus_id.is_some() && snapshot.count == 1;
    let was_seen = |index| {
        snapshot
            .seen
            .iter()
            .any(|seen| Some(seen.device.index) == index)
    };

    let mut found = Vec::new();
    for located in records {
        let is_about_device = match (located.index(), device.index) {
            _ if located.location == DeviceLocation::Gone => false,
            (Some(recorded), Some(index)) => recorded == index,
            // It is a Go record, or the device is out of reach. Then only the names are left.
            (recorded, _) => {
                let name_fits = is_only_device || *located.record.name_in_pod() == device.name;
                name_fits && device.place != Place::Host && !was_seen(recorded)
            }
        };
        if is_about_device {
            found.push(&located.record);
        }
    }
    found
}

/// `netns` is the namespace that the device is in, unless that is out of reach.
fn describe_in_pod(device: &mut NodeDevice, netns: Option<NetnsId>, records: &[&Record]) {
    let holders = holders_among(records, netns);

    // Whatever the pod itself has called the device, DEL undoes that too.
    let name_in_pod = holders
        .first()
        .map_or(&device.name, |record| record.name_in_pod());
    device.host_name = history::host_name(records, name_in_pod);

    for record in holders {
        // A Go record does not know its namespace.
        let mut holder = Holder::of(record);
        holder.netns = holder.netns.or(netns.map(|id| id.inode));
        device.holders.push(holder);
        device.recorded_qos = record.settings.ports_in_pod();

        // Only a process keeps the namespace, so its path and its pod are gone.
        if let (Place::Namespace { path, .. }, Some(identity)) = (&device.place, record.identity())
        {
            device.stranded = path.starts_with("/proc") && *path != identity.netns_path;
        }
    }
}

/// The records of the pod that has the device now.
fn holders_among<'a>(records: &[&'a Record], netns: Option<NetnsId>) -> Vec<&'a Record> {
    let netns_of = |record: &Record| record.identity().map(|identity| identity.netns);
    let Some(newest) = records.iter().max_by_key(|record| record.written) else {
        return Vec::new();
    };

    // A namespace that is out of reach is taken to be that of the newest record.
    let mut holders = Vec::new();
    if let Some(netns) = netns.or(netns_of(newest)) {
        holders.extend(
            records
                .iter()
                .filter(|record| netns_of(record).is_some_and(|id| id.is_same_as(netns))),
        );
    }

    // A Go record names no namespace, so it counts only if no other record fits and none is newer.
    if holders.is_empty() && newest.identity().is_none() {
        holders.push(*newest);
    }
    holders
}

//! Reads the devices and the records once, without the lock, and notices what moved meanwhile.
//!
//! The unit is a parent: a bus device, or `None` for the software devices. Its verbs devices are
//! read first and checked last. If they are unchanged, and no call was busy with one of its devices
//! at either end, then all that was read in between belongs together.

use std::collections::{HashMap, HashSet};

use super::Place;
use crate::attach::Host;
use crate::error::{Error, Result};
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::Device;
use crate::kernel::netns::NetnsId;
use crate::kernel::scan::{KnownParents, NetnsDevices};
use crate::kernel::sysfs::VerbsDevice;
use crate::state::lock;
use crate::state::record::{DamagedFile, Record, Role};
use crate::state::store::Store;
use crate::types::bus::Parent;
use crate::types::device::{DeviceIndex, DeviceName, names_left_over};

/// Which namespaces to look into, besides the host's.
#[derive(Clone, Copy)]
pub(super) enum Reach<'a> {
    All,
    Only(&'a Namespace),
    None,
}

/// Which parents to read.
pub(super) enum Parents {
    All,
    Only(Vec<Parent>),
}

pub(super) struct Snapshot {
    pub parents: HashMap<Parent, ParentSnapshot>,
    /// The names of the devices on the host, whatever their parent, if a stale record may need one.
    /// A name that a dead pod gave its device is left out, because it gives way.
    pub names_on_host: HashSet<DeviceName>,
    /// The names that several devices have, if every parent was read.
    pub twin_names: Option<HashSet<DeviceName>>,
    /// The host name of each device that a record of this boot has as moved.
    recorded_names: HashMap<DeviceIndex, DeviceName>,
    /// Whether a device that was not found is in a namespace that nothing leads to.
    pub looked_everywhere: bool,
    pub damaged: Vec<DamagedFile>,
    pub gaps: Vec<Error>,
}

#[derive(Default)]
pub(super) struct ParentSnapshot {
    /// How many devices it has in all namespaces, those in mid-move included.
    pub count: usize,
    pub verbs: Vec<VerbsDevice>,
    pub records: Vec<Record>,
    pub seen: Vec<SeenDevice>,
    /// Whether one of its devices moved or was renamed, so that the rest may not fit together.
    pub has_moved: bool,
    /// Whether a call was halfway through changing one of its devices.
    pub was_busy: bool,
}

/// A device that netlink has shown.
pub(super) struct SeenDevice {
    pub device: Device,
    pub place: Place,
    pub netns: NetnsId,
}

impl ParentSnapshot {
    fn begin(host: &Host, parent: &Parent) -> Result<Self> {
        let sysfs = host.namespace.sysfs()?;
        let verbs = sysfs.verbs_devices_on(parent)?;

        // The count leaves out a device on a bus that we do not know, but its verbs device does
        // not.
        let count = sysfs.count_on(parent)?.max(verbs.len());
        Ok(Self {
            count,
            verbs,
            was_busy: lock::is_held(parent)?,
            ..Self::default()
        })
    }

    /// The names that the verbs devices show, other than those of these devices.
    pub fn names_besides<'a>(&self, devices: impl Iterator<Item = &'a Device>) -> Vec<DeviceName> {
        let all = self.verbs.iter().map(|verbs| verbs.owner.clone()).collect();
        names_left_over(all, devices.map(|device| &device.name))
    }

    pub fn has_unseen_devices(&self) -> bool {
        self.seen.len() < self.count
    }
}

impl Snapshot {
    pub fn take(host: &Host, store: &Store, parents: &Parents, reach: Reach<'_>) -> Result<Self> {
        let mut snapshot = Self::begin(host, parents)?;

        let is_host = snapshot.add_records(host, store, parents)?;
        snapshot.add_host_devices(host)?;

        // In shared mode every device is on the host.
        if !host.is_shared() {
            match reach {
                Reach::All => {
                    snapshot.looked_everywhere = snapshot.add_devices_elsewhere(host)? && is_host
                }
                Reach::Only(namespace) => snapshot.add_namespace(&NetnsDevices::read(
                    namespace,
                    &snapshot.known_parents(host),
                )?),
                Reach::None => {}
            }
        }

        for (id, parent) in &mut snapshot.parents {
            parent.was_busy |= lock::is_held(id)?;
            for verbs in &parent.verbs {
                parent.has_moved |= !host.namespace.sysfs()?.is_unchanged(verbs)?;
            }
        }
        Ok(snapshot)
    }

    fn begin(host: &Host, wanted: &Parents) -> Result<Self> {
        let reads_all = matches!(wanted, Parents::All);
        let wanted = match wanted {
            Parents::Only(parents) => parents.clone(),
            Parents::All => {
                let buses = host.namespace.sysfs()?.buses_with_devices()?;
                buses
                    .into_iter()
                    .map(Parent::Bus)
                    .chain([Parent::Software])
                    .collect()
            }
        };

        let mut parents = HashMap::new();
        for parent in wanted {
            let snapshot = ParentSnapshot::begin(host, &parent)?;
            parents.insert(parent, snapshot);
        }
        Ok(Self {
            twin_names: reads_all.then(|| twin_names(parents.values())),
            parents,
            names_on_host: HashSet::new(),
            recorded_names: HashMap::new(),
            looked_everywhere: false,
            damaged: Vec::new(),
            gaps: Vec::new(),
        })
    }

    /// Returns false, and adds no record, if the caller is not the host and so cannot judge them.
    fn add_records(&mut self, host: &Host, store: &Store, wanted: &Parents) -> Result<bool> {
        let listing = store.load();
        if let Err(error) = host.ensure_is_host(&listing.all) {
            self.gaps.push(error);
            return Ok(false);
        }
        self.damaged = listing.damaged;
        self.gaps.extend(listing.unreadable);

        for record in listing.all {
            if let Some(identity) = record.identity_in(&host.boot_id)
                && identity.role != Role::Shared
            {
                self.recorded_names
                    .insert(identity.index, record.host_name().clone());
            }

            // A parent that has lost all its devices is known only from its records.
            if matches!(wanted, Parents::All) && !self.parents.contains_key(&record.parent) {
                let mut parent = ParentSnapshot::begin(host, &record.parent)?;
                parent.has_moved = parent.count > 0;
                self.parents.insert(record.parent.clone(), parent);
            }
            if let Some(parent) = self.parents.get_mut(&record.parent) {
                parent.records.push(record);
            }
        }
        Ok(true)
    }

    fn known_parents(&self, host: &Host) -> KnownParents {
        host.known_parents(self.parents.values().flat_map(|parent| &parent.records))
    }

    fn add_host_devices(&mut self, host: &Host) -> Result<()> {
        let on_host = NetnsDevices::read(&host.namespace, &self.known_parents(host))?;

        for (device, _) in &on_host.devices {
            let host_name = self.recorded_names.get(&device.index);
            if host_name.is_none_or(|name| *name == device.name) {
                self.names_on_host.insert(device.name.clone());
            }
        }
        self.add_seen(&on_host, &Place::Host);
        Ok(())
    }

    /// Looks where the records say, and goes through all namespaces only if a device is still
    /// missing then. Returns false if some namespace could not be entered.
    fn add_devices_elsewhere(&mut self, host: &Host) -> Result<bool> {
        let incomplete = self
            .parents
            .values()
            .filter(|parent| parent.has_unseen_devices());
        let mut scan = host.scan_pods_of(incomplete.flat_map(|parent| &parent.records));
        for namespace in scan.namespaces.values() {
            self.add_namespace(namespace);
        }
        if !self
            .parents
            .values()
            .any(ParentSnapshot::has_unseen_devices)
        {
            return Ok(true);
        }

        // A process that may not enter its own namespace sees few others, and enters none.
        if let Err(denied) = host.namespace.netns()?.enter(|| Ok(())) {
            self.gaps.push(denied);
            return Ok(false);
        }
        scan.visit_all()?;
        for namespace in scan.namespaces.values() {
            self.add_namespace(namespace);
        }

        let entered_all = scan.errors.is_empty();
        self.gaps.extend(scan.errors);
        Ok(entered_all)
    }

    fn add_namespace(&mut self, namespace: &NetnsDevices) {
        let place = Place::Namespace {
            path: namespace.path.clone(),
            inode: namespace.id.inode,
        };
        self.add_seen(namespace, &place);
    }

    fn add_seen(&mut self, namespace: &NetnsDevices, place: &Place) {
        for (device, parent) in &namespace.devices {
            let Some(parent) = self.parents.get_mut(parent) else {
                continue;
            };

            // A device that moves between two looks is seen twice.
            parent
                .seen
                .retain(|earlier| earlier.device.index != device.index);
            parent.seen.push(SeenDevice {
                device: device.clone(),
                place: place.clone(),
                netns: namespace.id,
            });
        }
    }
}

fn twin_names<'a>(parents: impl Iterator<Item = &'a ParentSnapshot>) -> HashSet<DeviceName> {
    let mut seen = HashSet::new();
    let mut twins = HashSet::new();

    for verbs in parents.flat_map(|parent| &parent.verbs) {
        if !seen.insert(&verbs.owner) {
            twins.insert(verbs.owner.clone());
        }
    }
    twins
}

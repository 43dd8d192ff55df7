//! Reads the devices and the records once, and notices what moved meanwhile.
//!
//! The unit is a parent. Its verbs devices and its lock are looked at first and last. If those are
//! unchanged, and no call had the lock at either end, then all that was read between belongs
//! together.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::host::Host;
use super::locate::{ParentDevices, count_devices};
use super::place::Place;
use super::pods::{Pod, PodFinder};
use crate::error::{Error, Result};
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::Device;
use crate::kernel::netns::{NetnsId, search};
use crate::kernel::sysfs::VerbsDevice;
use crate::state::lock::{self, Progress};
use crate::state::record::Record;
use crate::state::records::Records;
use crate::state::store::Store;
use crate::types::bus::Parent;
use crate::types::device::{DeviceIndex, DeviceName, names_left_over};

/// Which namespaces to look into, besides the host's.
#[derive(Clone, Copy)]
pub(crate) enum Reach<'a> {
    All,
    Only(&'a Pod),
    None,
}

/// Which parents to read.
pub(crate) enum Parents {
    All,
    Only(Vec<Parent>),
}

pub(super) struct Snapshot {
    pub parents: BTreeMap<Parent, ParentSnapshot>,
    pub node: NodeSnapshot,
    pub gaps: Vec<Error>,
    /// The parent of each device that has a record, which spares mounting its namespace's sysfs.
    known_parents: HashMap<DeviceIndex, Parent>,
    /// The inode numbers of the namespaces that have been looked into.
    visited: HashSet<u64>,
}

/// What is not any one parent's.
#[derive(Default)]
pub(super) struct NodeSnapshot {
    pub boot_id: String,
    /// Empty if the caller is not the host, and so cannot judge them.
    pub records: Records,
    /// The devices on the host, whatever their parent.
    pub on_host: Vec<Device>,
    /// The names that several devices have, if every parent was read.
    pub twin_names: Option<HashSet<DeviceName>>,
    /// Whether a device that was not found is in a namespace that nothing leads to.
    pub looked_everywhere: bool,
}

#[derive(Default)]
pub(super) struct ParentSnapshot {
    /// How many devices it has in all namespaces, those in mid-move included.
    pub count: usize,
    pub verbs: Vec<VerbsDevice>,
    pub records: Vec<Record>,
    pub seen: Vec<Seen>,
    /// Whether one of its devices moved or was renamed, so that the rest may not fit together.
    pub has_moved: bool,
    /// Whether a call was at work on it.
    pub was_busy: bool,
    /// That call, if it makes no progress.
    pub stuck: Option<Progress>,
}

/// A device that netlink has shown.
pub(super) struct Seen {
    pub device: Device,
    pub place: Place,
    pub netns: NetnsId,
    /// Whether the namespace was found as that of a record's running pod.
    pub pod_runs: bool,
}

impl ParentSnapshot {
    fn begin(host: &Host, parent: &Parent) -> Result<Self> {
        let was_busy = lock::is_held(parent)?;
        let verbs = host.namespace.sysfs()?.verbs_devices_on(parent)?;

        Ok(Self {
            // The count leaves out a device on a bus that we do not know.
            count: count_devices(host, parent)?.max(verbs.len()),
            verbs,
            was_busy,
            ..Self::default()
        })
    }

    fn finish(&mut self, host: &Host, parent: &Parent) -> Result<()> {
        if lock::is_held(parent)? {
            self.was_busy = true;
            self.stuck = lock::progress_on(parent)?.filter(Progress::is_stuck);
        }
        for verbs in &self.verbs {
            self.has_moved |= !host.namespace.sysfs()?.is_unchanged(verbs)?;
        }
        Ok(())
    }

    pub fn is_at_rest(&self) -> bool {
        !self.has_moved && !self.was_busy
    }

    pub fn has_unseen_devices(&self) -> bool {
        self.seen.len() < self.count
    }

    /// The names that the verbs devices show, other than those of these devices.
    pub fn names_besides<'a>(&self, devices: impl Iterator<Item = &'a Device>) -> Vec<DeviceName> {
        let all = self.verbs.iter().map(|verbs| verbs.owner.clone()).collect();
        names_left_over(all, devices.map(|device| &device.name))
    }

    /// The devices as a call sees them under the lock, so that both find the same records stale.
    pub fn as_seen_from_the_host(&self, parent: &Parent) -> ParentDevices {
        let mut devices = ParentDevices::none_on(parent);
        for seen in self.seen.iter().filter(|seen| seen.place == Place::Host) {
            devices.on_host.push(seen.device.clone());
        }

        devices.hidden = self.count.saturating_sub(devices.on_host.len());
        devices.hidden_names = self.names_besides(devices.on_host.iter());
        devices
    }
}

impl Snapshot {
    pub fn take(host: &Host, store: &Store, wanted: Parents, reach: Reach<'_>) -> Result<Self> {
        let mut snapshot = Self::begin(host, &wanted)?;
        let is_host = snapshot.add_records(host, store, &wanted)?;
        snapshot.node.on_host =
            snapshot.look_into(&host.namespace, &Place::Host, host.id, false)?;

        // In shared mode every device is on the host.
        match reach {
            _ if host.is_shared() => {}
            Reach::All => {
                snapshot.look_into_running_pods(host, |_| true);
                snapshot.node.looked_everywhere = snapshot.look_everywhere(host)? && is_host;
            }
            Reach::Only(pod) => {
                snapshot.look_into_running_pods(host, |netns| netns.is_same_as(pod.id));
                snapshot.look_into_pod(pod, false)?;
            }
            Reach::None => {}
        }

        for (parent, read) in &mut snapshot.parents {
            read.finish(host, parent)?;
        }
        Ok(snapshot)
    }

    fn begin(host: &Host, wanted: &Parents) -> Result<Self> {
        let listed = match wanted {
            Parents::Only(parents) => parents.clone(),
            Parents::All => {
                let buses = host.namespace.sysfs()?.buses_with_devices()?.into_iter();
                buses.map(Parent::Bus).chain([Parent::Software]).collect()
            }
        };

        let mut parents = BTreeMap::new();
        for parent in listed {
            let read = ParentSnapshot::begin(host, &parent)?;
            parents.insert(parent, read);
        }
        let node = NodeSnapshot {
            boot_id: host.boot_id.clone(),
            twin_names: matches!(wanted, Parents::All).then(|| twin_names(parents.values())),
            ..NodeSnapshot::default()
        };
        Ok(Self {
            parents,
            node,
            gaps: Vec::new(),
            known_parents: HashMap::new(),
            visited: HashSet::new(),
        })
    }

    /// Returns false, and adds no record, if the caller is not the host.
    fn add_records(&mut self, host: &Host, store: &Store, wanted: &Parents) -> Result<bool> {
        let mut records = store.load();
        if !host.standing(&records.all)?.may_judge() {
            self.gaps.push(Error::NotHost);
            return Ok(false);
        }
        self.gaps.append(&mut records.unreadable);

        for record in &records.all {
            if let Some(identity) = record.identity_in(&host.boot_id) {
                self.known_parents
                    .insert(identity.index, record.parent.clone());
            }

            // A parent that has lost all its devices is known only from its records.
            if matches!(wanted, Parents::All) && !self.parents.contains_key(&record.parent) {
                let mut read = ParentSnapshot::begin(host, &record.parent)?;
                read.has_moved = read.count > 0;
                self.parents.insert(record.parent.clone(), read);
            }
            if let Some(read) = self.parents.get_mut(&record.parent) {
                read.records.push(record.clone());
            }
        }
        self.node.records = records;
        Ok(true)
    }

    fn look_into_running_pods(&mut self, host: &Host, is_wanted: impl Fn(NetnsId) -> bool) {
        let mut identities = Vec::new();
        for read in self
            .parents
            .values()
            .filter(|read| read.has_unseen_devices())
        {
            let records = read.records.iter();
            identities
                .extend(records.filter_map(|record| record.identity_in(&host.boot_id).cloned()));
        }

        let mut pods = PodFinder::default();
        for identity in identities {
            if !is_wanted(identity.netns) || self.visited.contains(&identity.netns.inode) {
                continue;
            }
            // Whatever keeps us out is met again, and reported, in the look into all namespaces.
            if let Ok(Some(pod)) = pods.running(&identity) {
                let _ = self.look_into_pod(&pod, true);
            }
        }
    }

    /// Goes through all namespaces, if a device is still missing. Returns false if one of them could
    /// not be entered.
    fn look_everywhere(&mut self, host: &Host) -> Result<bool> {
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

        let mut paths = search::all()?;
        paths.retain(|inode, _| !self.visited.contains(inode));

        let gaps_before = self.gaps.len();
        for path in paths.values() {
            let looked = Pod::at(path).and_then(|pod| match pod {
                Some(pod) => self.look_into_pod(&pod, false),
                None => Ok(()),
            });
            self.gaps.extend(looked.err());
        }
        Ok(self.gaps.len() == gaps_before)
    }

    fn look_into_pod(&mut self, pod: &Pod, pod_runs: bool) -> Result<()> {
        if !self.visited.contains(&pod.id.inode) {
            let place = Place::Namespace {
                path: pod.path()?.into(),
                inode: pod.id.inode,
            };
            self.look_into(&pod.namespace, &place, pod.id, pod_runs)?;
        }
        Ok(())
    }

    /// Notes the namespace's devices under their parents, and returns them all.
    fn look_into(
        &mut self,
        namespace: &Namespace,
        place: &Place,
        netns: NetnsId,
        pod_runs: bool,
    ) -> Result<Vec<Device>> {
        let devices = namespace.netlink()?.devices()?;

        for device in &devices {
            let parent = match self.known_parents.get(&device.index) {
                Some(parent) => parent.clone(),
                None => namespace.sysfs()?.parent_of(&device.name)?,
            };
            let Some(read) = self.parents.get_mut(&parent) else {
                continue;
            };

            // A device that moves between two looks is seen twice.
            read.seen.retain(|seen| seen.device.index != device.index);
            read.seen.push(Seen {
                device: device.clone(),
                place: place.clone(),
                netns,
                pod_runs,
            });
        }
        self.visited.insert(netns.inode);
        Ok(devices)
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

//! Reads the node beside the plugin's calls. Whatever moved while it was being read is read again,
//! so that each device is reported in a state that it really had.

use std::time::{Duration, Instant};

use super::snapshot::{Parents, Reach, Snapshot};
use super::view::{ParentView, Viewer};
use super::{DeviceRef, Holder, Inventory, Node, NodeDevice, Place};
use crate::attach::Host;
use crate::backoff::Backoff;
use crate::error::{Error, Result};
use crate::kernel::namespace::Namespace;
use crate::kernel::netns::{Netns, search};
use crate::kernel::scan::{KnownParents, NamespaceFinder, NetnsDevices};
use crate::kernel::sysfs::Sysfs;
use crate::state::lock;
use crate::state::record::{DamagedFile, Record};
use crate::types::bus::{BusId, Parent};

/// How long to go on reading a device that keeps changing, or whose ADD or DEL is stuck.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a device has to stay missing or stranded before that is believed. A dead pod's device
/// looks so until the kernel has returned it.
const TRANSIT_TIMEOUT: Duration = Duration::from_secs(1);

impl Node {
    /// Every device on the node, whoever moved it. Without root, devices in pods are
    /// [`Place::Unreachable`] and have no holders, and [`Inventory::gaps`] says why.
    pub fn inventory(&self) -> Result<Inventory> {
        let host = Host::open()?;
        self.observe(&host, Parents::All, Reach::All)
    }

    /// The devices of one namespace, or in shared mode those that its pod is attached to. This
    /// looks into no other namespace.
    pub fn inventory_of(&self, netns: &Netns) -> Result<Inventory> {
        let host = Host::open()?;

        let mut inventory = if netns.inode() == host.id.inode {
            self.host_inventory(&host)?
        } else if host.is_shared() {
            self.shared_inventory(&host, &Namespace::of(netns.try_clone()?))?
        } else {
            self.pod_inventory(&host, &Namespace::of(netns.try_clone()?))?
        };
        inventory.stale_records.clear();
        inventory
            .missing_devices
            .retain(|missing| missing.holder.netns == Some(netns.inode()));
        Ok(inventory)
    }

    /// The devices that have this name now, or on the host, or this bus ID. There can be several.
    /// This is much faster than [`Self::inventory`] on a full node.
    pub fn inventory_of_device(&self, wanted: &DeviceRef) -> Result<Inventory> {
        let host = Host::open()?;
        let fits = |device: &NodeDevice| {
            wanted.fits(device.bus_id.as_ref(), [&device.name, &device.host_name])
        };

        let mut parents = Vec::new();
        match wanted {
            DeviceRef::Bus(bus) => parents.push(Parent::Bus(bus.clone())),
            DeviceRef::Name(name) => {
                let records = self.store.load();
                parents.extend(
                    records
                        .with_host_name(name)
                        .map(|record| record.parent.clone()),
                );
                parents.extend(host.namespace.sysfs()?.parents_of_verbs_owner(name)?);
            }
        }
        let mut inventory = self.observe(&host, Parents::Only(parents), Reach::All)?;
        // That misses a device in mid-move, and one whose host name is going to be a neutral one.
        if !inventory.devices.iter().any(fits) {
            inventory = self.observe(&host, Parents::All, Reach::All)?;
        }

        inventory.devices.retain(fits);
        inventory.stale_records.clear();
        inventory
            .missing_devices
            .retain(|missing| wanted.fits(missing.bus_id.as_ref(), [&missing.host_name; 2]));
        Ok(inventory)
    }

    fn host_inventory(&self, host: &Host) -> Result<Inventory> {
        let mut inventory = self.observe(host, Parents::All, Reach::None)?;
        inventory
            .devices
            .retain(|device| device.place == Place::Host);
        Ok(inventory)
    }

    fn pod_inventory(&self, host: &Host, pod: &Namespace) -> Result<Inventory> {
        let devices = NetnsDevices::read(pod, &KnownParents::new())?.devices;
        let mut parents: Vec<_> = devices.into_iter().map(|(_, parent)| parent).collect();
        // Only a record knows the parent of a device that the pod has lost.
        parents.extend(
            self.records_of(host, pod)?
                .into_iter()
                .map(|record| record.parent),
        );

        let mut inventory = self.observe(host, Parents::Only(parents), Reach::Only(pod))?;
        inventory
            .devices
            .retain(|device| matches!(device.place, Place::Namespace { .. }));
        Ok(inventory)
    }

    /// In shared mode every namespace sees every device, so only the records say which are a pod's.
    fn shared_inventory(&self, host: &Host, pod: &Namespace) -> Result<Inventory> {
        let records = self.records_of(host, pod)?;
        let holders: Vec<_> = records.iter().map(Holder::of).collect();
        let parents = records.into_iter().map(|record| record.parent).collect();

        let mut inventory = self.observe(host, Parents::Only(parents), Reach::None)?;
        for device in &mut inventory.devices {
            device.holders.retain(|holder| holders.contains(holder));
        }
        inventory
            .devices
            .retain(|device| !device.holders.is_empty());
        Ok(inventory)
    }

    fn records_of(&self, host: &Host, pod: &Namespace) -> Result<Vec<Record>> {
        let records = self.store.load();
        let own = records.of_pod(&host.boot_id, pod.id()?);
        Ok(own.into_iter().map(|(record, _)| record.clone()).collect())
    }

    /// Runs `read` on a device of an inventory, and makes sure that the device stood still for it.
    ///
    /// If the device has moved or been renamed since the inventory, it is looked up and `read` runs
    /// again. The result comes with the device as `read` saw it, or is `None` if the device no
    /// longer exists. After 5 seconds of this it gives up with [`Error::KeptMoving`].
    ///
    /// ```no_run
    /// let node = rdma_cni::Node::default();
    /// for device in node.inventory()?.devices {
    ///     let read = node.read_device(&device, |device| match device.place.open()? {
    ///         Some(namespace) => namespace.sysfs()?.counters(&device.name).map(Some),
    ///         None => Ok(None),
    ///     })?;
    ///     if let Some((device, counters)) = read {
    ///         println!("{}: {:?}", device.host_name, counters?);
    ///     }
    /// }
    /// # Ok::<(), rdma_cni::Error>(())
    /// ```
    pub fn read_device<T>(
        &self,
        device: &NodeDevice,
        mut read: impl FnMut(&NodeDevice) -> T,
    ) -> Result<Option<(NodeDevice, T)>> {
        let mut device = device.clone();
        let mut deadline = None;

        loop {
            let value = read(&device);
            let is_busy = lock::is_held(&device.bus_id.clone().into())?;
            let has_moved = has_moved(&device)?;
            // The time counts from the end of the first read, so that even a slow one is repeated.
            let now = Instant::now();
            let is_last_try = now >= *deadline.get_or_insert(now + CHANGE_TIMEOUT);

            // A call that is busy for this long is stuck, and then its device does stand still.
            if !has_moved && (!is_busy || is_last_try) {
                return Ok(Some((device, value)));
            }
            if is_last_try {
                return Err(Error::KeptMoving(device.host_name.to_string()));
            }

            match self.look_up_again(&device)? {
                Some(current) => device = current,
                None => return Ok(None),
            }
        }
    }

    fn look_up_again(&self, device: &NodeDevice) -> Result<Option<NodeDevice>> {
        let host = Host::open()?;
        let inventory = self.observe(
            &host,
            Parents::Only(vec![device.bus_id.clone().into()]),
            Reach::All,
        )?;

        // A device that is out of reach shows no index.
        let is_same = |other: &NodeDevice| match other.index {
            Some(_) => other.index == device.index,
            None => other.host_name == device.host_name,
        };
        Ok(inventory.devices.into_iter().find(is_same))
    }

    /// Takes snapshots until each parent has been seen at rest. Each one covers only the parents
    /// that are left.
    fn observe(&self, host: &Host, mut parents: Parents, reach: Reach<'_>) -> Result<Inventory> {
        let mut inventory = Inventory::default();
        let mut backoff = Backoff::new(CHANGE_TIMEOUT);

        loop {
            let snapshot = Snapshot::take(host, &self.store, &parents, reach)?;
            let left = add_parents_at_rest(host, &snapshot, &backoff, &mut inventory)?;

            // Each snapshot meets the same unreadable files, and one mention of each is enough.
            for gap in snapshot.gaps {
                if inventory
                    .gaps
                    .iter()
                    .all(|known| known.to_string() != gap.to_string())
                {
                    inventory.gaps.push(gap);
                }
            }

            if left.is_empty() {
                return Ok(finish(inventory, snapshot.damaged));
            }
            parents = Parents::Only(left);
            backoff.pause();
        }
    }
}

/// Adds to the inventory each parent that was at rest or whose time is up, and returns the others.
fn add_parents_at_rest(
    host: &Host,
    snapshot: &Snapshot,
    backoff: &Backoff,
    inventory: &mut Inventory,
) -> Result<Vec<Parent>> {
    let mut viewer = Viewer {
        host,
        looked_everywhere: snapshot.looked_everywhere,
        taken_names: snapshot.names_on_host.clone(),
        twin_names: snapshot.twin_names.as_ref(),
        finder: NamespaceFinder::default(),
    };
    let mut left = Vec::new();

    for (parent, parent_snapshot) in &snapshot.parents {
        let mut view = viewer.view(parent, parent_snapshot)?;
        let was_changing = parent_snapshot.has_moved || parent_snapshot.was_busy;
        let is_in_transit = view.may_be_in_transit && backoff.waited() < TRANSIT_TIMEOUT;
        if (was_changing && !backoff.has_timed_out()) || is_in_transit {
            left.push(parent.clone());
            continue;
        }

        if was_changing {
            withdraw_judgements(&mut view);
        }
        if parent_snapshot.has_moved {
            let parent = parent.bus().map_or("no bus device", BusId::as_str);
            view.gaps.push(Error::KeptMoving(format!("on {parent}")));
        }
        inventory.devices.extend(view.devices);
        inventory.stale_records.extend(view.stale_records);
        inventory.missing_devices.extend(view.missing_devices);
        inventory.gaps.extend(view.gaps);
    }
    Ok(left)
}

/// Halfway through an ADD or a DEL, its record looks stale and its device may look stranded.
fn withdraw_judgements(view: &mut ParentView) {
    view.stale_records.clear();
    view.missing_devices.clear();
    for device in &mut view.devices {
        device.stranded = false;
    }
}

/// Adds the files that a crash left, which belong to no parent, and sorts.
fn finish(mut inventory: Inventory, damaged: Vec<DamagedFile>) -> Inventory {
    for file in damaged {
        if file.was_left_by_a_crash() {
            inventory.stale_records.push(file.path);
        }
    }

    inventory
        .devices
        .sort_by(|a, b| (&a.name, a.index).cmp(&(&b.name, b.index)));
    inventory.stale_records.sort();
    inventory
        .missing_devices
        .sort_by(|a, b| a.host_name.cmp(&b.host_name));
    inventory
}

/// Whether a device has moved or been renamed since its inventory.
fn has_moved(device: &NodeDevice) -> Result<bool> {
    // A dead pod's path goes some time before its device does.
    if let Place::Namespace { path, inode } = &device.place
        && search::inode_at(path)? != Some(*inode)
    {
        return Ok(true);
    }

    for verbs in &device.verbs {
        if !Sysfs::open("/sys")?.is_unchanged(verbs)? {
            return Ok(true);
        }
    }
    Ok(false)
}

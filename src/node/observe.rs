//! The library's ways to read the node. Each is a survey of some of its parents.

use super::{DeviceRef, Holder, Inventory, Node, NodeDevice, Place};
use crate::error::{Error, Result};
use crate::kernel::netns::{Netns, search};
use crate::kernel::sysfs::Sysfs;
use crate::pod::{Holdings, PodRef};
use crate::state::lock;
use crate::survey::locate::count_devices;
use crate::survey::{Host, Parents, Patience, Reach, Survey, claims};
use crate::types::bus::Parent;

/// How often to read a device that has moved again each time.
const MAX_READS: usize = 20;

impl Node {
    /// Every device on the node, whoever moved it. Without root, devices in pods are
    /// [`Place::Unreachable`] and have no holders, and [`Inventory::gaps`] says why.
    ///
    /// This waits for devices that are moving, and so does [`Self::read_device`], for 2 seconds in
    /// all. After that such a device is given as it is.
    pub fn inventory(&self) -> Result<Inventory> {
        self.observe(
            &Host::open()?,
            Parents::All,
            Reach::All,
            &Patience::default(),
        )
    }

    /// The devices of one namespace, and those that its pod shares or has claimed. This looks into no
    /// other namespace.
    pub fn inventory_of(&self, netns: &Netns) -> Result<Inventory> {
        self.inventory_of_pod(self.pod_in(netns.try_clone()?)?)
    }

    pub(crate) fn inventory_of_pod(&self, pod: PodRef) -> Result<Inventory> {
        let (host, patience) = (Host::open()?, Patience::default());
        if pod.is_the_host() {
            let mut inventory = self.observe(&host, Parents::All, Reach::None, &patience)?;
            inventory
                .devices
                .retain(|device| device.place == Place::Host);
            inventory.stale_records.clear();
            inventory.missing_devices.clear();
            return Ok(inventory);
        }

        let holdings = Holdings::read(&host, &self.store, pod.network, pod.claimed)?;
        let parents = Parents::Only(holdings.parents(&host)?);
        let reach = holdings.pod.as_ref().map_or(Reach::None, Reach::Only);
        let survey = Survey::take(&host, &self.store, parents, reach, &patience)?;
        let mut inventory = Inventory::of_survey(survey, &patience);
        inventory.gaps.extend(pod.gap);

        let recorded = Vec::from_iter(holdings.own.iter().map(Holder::of));
        inventory.devices.retain_mut(|device| {
            if matches!(device.place, Place::Namespace { .. }) {
                return true;
            }
            device
                .holders
                .retain(|holder| host.is_shared() && recorded.contains(holder));
            device.add_claimants(&pod.claimants, &host);
            device.place == Place::Host && !device.holders.is_empty()
        });

        inventory.stale_records.clear();
        inventory
            .missing_devices
            .retain(|missing| recorded.contains(&missing.holder));
        Ok(inventory)
    }

    /// The devices that have this name now, or on the host, or this bus ID. There can be several.
    /// This enters no other device's namespace, if this device's record leads to its own.
    pub fn inventory_of_device(&self, wanted: &DeviceRef) -> Result<Inventory> {
        let (host, patience) = (Host::open()?, Patience::default());
        let fits = |device: &NodeDevice| {
            wanted.fits(device.bus_id.as_ref(), [&device.name, &device.host_name])
        };

        let parents = match wanted {
            DeviceRef::Bus(bus) => vec![Parent::Bus(bus.clone())],
            DeviceRef::Name(name) => {
                let mut parents = host.namespace.sysfs()?.parents_of_verbs_owner(name)?;
                let records = self.store.load();
                parents.extend(
                    records
                        .with_host_name(name)
                        .map(|record| record.parent.clone()),
                );
                parents
            }
        };
        let mut inventory = self.observe(&host, Parents::Only(parents), Reach::All, &patience)?;

        // That misses a device without a verbs device, and one whose host name will be a neutral one.
        if !inventory.devices.iter().any(fits) {
            inventory = self.observe(&host, Parents::All, Reach::All, &patience)?;
        }

        inventory.devices.retain(fits);
        inventory.stale_records.clear();
        inventory
            .missing_devices
            .retain(|missing| wanted.fits(missing.bus_id.as_ref(), [&missing.host_name; 2]));
        Ok(inventory)
    }

    /// Runs `read` on a device of an inventory, and makes sure that the device stood still for it.
    ///
    /// If the device has moved or been renamed since the inventory, it is looked up and `read` runs
    /// again. The result comes with the device as `read` saw it, or is `None` if the device no
    /// longer exists. After 20 tries it gives up with [`Error::KeptMoving`].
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

        for _ in 0..MAX_READS {
            let value = read(&device);
            if has_stood_still(&device)? {
                return Ok(Some((device, value)));
            }
            match self.look_up_again(&device)? {
                Some(current) => device = current,
                None => return Ok(None),
            }
        }
        Err(Error::KeptMoving(device.host_name.to_string()))
    }

    fn look_up_again(&self, device: &NodeDevice) -> Result<Option<NodeDevice>> {
        let (host, parent) = (Host::open()?, Parent::from(device.bus_id.clone()));
        let parents = Parents::Only(vec![parent.clone()]);
        let devices = self
            .observe(&host, parents, Reach::All, &device.patience)?
            .devices;

        // A device that is out of reach shows no index.
        let is_same = |other: &NodeDevice| match (other.index, device.index) {
            (Some(other), Some(own)) => other == own,
            _ => other.host_name == device.host_name,
        };
        if let Some(found) = devices.iter().find(|other| is_same(other)) {
            return Ok(Some(found.clone()));
        }

        // In mid-move a device can show under another name, or not at all. So it has been removed only if
        // each device that its parent has is known to be another.
        let are_others = devices
            .iter()
            .filter(|other| other.index.is_some() && device.index.is_some());
        let may_exist = are_others.count() < count_devices(&host, &parent)?;
        Ok(may_exist.then(|| NodeDevice {
            place: Place::Unreachable,
            verbs: Vec::new(),
            was_at_rest: false,
            ..device.clone()
        }))
    }

    /// A survey, with the pods that have claimed its devices.
    fn observe(
        &self,
        host: &Host,
        parents: Parents,
        reach: Reach<'_>,
        patience: &Patience,
    ) -> Result<Inventory> {
        let survey = Survey::take(host, &self.store, parents, reach, patience)?;
        let mut inventory = Inventory::of_survey(survey, patience);

        match claims::all_for_holders(host) {
            Ok(claimants) => {
                for device in &mut inventory.devices {
                    device.add_claimants(&claimants, host);
                }
            }
            Err(error) => inventory.gaps.push(error),
        }
        Ok(inventory)
    }
}

/// Whether a device is where it was at its inventory, under the same name, and no call has begun to
/// change it. If one was at work even then, the inventory has waited for it as long as is right.
fn has_stood_still(device: &NodeDevice) -> Result<bool> {
    if device.was_at_rest && lock::is_held(&device.bus_id.clone().into())? {
        return Ok(false);
    }

    // A dead pod's path goes some time before its device does.
    if let Place::Namespace { path, inode } = &device.place
        && search::inode_at(path)? != Some(*inode)
    {
        return Ok(false);
    }

    for verbs in &device.verbs {
        if !Sysfs::open("/sys")?.is_unchanged(verbs)? {
            return Ok(false);
        }
    }
    Ok(true)
}

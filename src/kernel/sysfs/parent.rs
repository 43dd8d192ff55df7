//! The devices on one parent.

use super::Sysfs;
use crate::error::Result;
use crate::types::bus::{BusId, Parent};
use crate::types::device::DeviceName;

pub(super) fn parent_directory(parent: &Parent, class: &str) -> String {
    match parent {
        Parent::Bus(bus) => bus_directory(bus, class),
        Parent::Software => format!("devices/virtual/{class}"),
    }
}

fn bus_directory(bus: &BusId, class: &str) -> String {
    format!("bus/{}/devices/{bus}/{class}", bus.bus_name())
}

impl Sysfs {
    /// The devices in this view that sit directly on a PCI function or an auxiliary device, sorted.
    pub fn devices_of_bus(&self, bus: &BusId) -> Result<Vec<DeviceName>> {
        self.names_in(&bus_directory(bus, "infiniband"))
    }

    pub(crate) fn devices_on(&self, parent: &Parent) -> Result<Vec<DeviceName>> {
        self.names_in(&parent_directory(parent, "infiniband"))
    }

    /// The names of the network interfaces in this view that sit on a bus device.
    pub fn interfaces_on(&self, bus: &BusId) -> Result<Vec<String>> {
        self.tree.list(&bus_directory(bus, "net"))
    }

    /// How many network interfaces sit on a bus device, in all namespaces.
    pub(crate) fn count_interfaces_on(&self, bus: &BusId) -> Result<usize> {
        let count = self.tree.directory_count(&bus_directory(bus, "net"))?;
        Ok(count.unwrap_or(0))
    }

    /// Whether some other namespace has an interface of this bus device.
    pub(crate) fn has_interface_elsewhere(&self, bus: &BusId) -> Result<bool> {
        Ok(self.count_interfaces_on(bus)? > self.interfaces_on(bus)?.len())
    }

    /// How many devices the parent has in all namespaces, those in mid-move included: sysfs hides
    /// other namespaces' directories from a listing, but not from the link count. In shared mode
    /// the count has each device once for each namespace, so it says only whether there is one.
    pub(crate) fn count_on(&self, parent: &Parent) -> Result<usize> {
        if let Some(count) = self
            .tree
            .directory_count(&parent_directory(parent, "infiniband"))?
        {
            return Ok(count);
        }

        // A missing directory means "none" only in a whole sysfs. A container may have parts
        // masked.
        self.tree.ensure_exists("devices/virtual")?;
        if let Parent::Bus(bus) = parent {
            // Linux 5.10 has no auxiliary bus.
            let has_the_bus = self.tree.exists(&format!("bus/{}", bus.bus_name()))?;
            let name = if has_the_bus { bus.bus_name() } else { "pci" };
            self.tree.ensure_exists(&format!("bus/{name}/devices"))?;
        }
        Ok(0)
    }

    /// Every bus device that has RDMA devices, in whichever namespace they are.
    pub(crate) fn buses_with_devices(&self) -> Result<Vec<BusId>> {
        let mut buses = Vec::new();
        for directory in ["bus/pci/devices", "bus/auxiliary/devices"] {
            for name in self.tree.list(directory)? {
                if let Ok(bus) = name.parse()
                    && self.tree.exists(&bus_directory(&bus, "infiniband"))?
                {
                    buses.push(bus);
                }
            }
        }
        Ok(buses)
    }

    /// The current names of the parent's devices in all namespaces. Verbs devices are never hidden,
    /// but a device in mid-move and a management device have none.
    pub(crate) fn verbs_owners_on(&self, parent: &Parent) -> Result<Vec<DeviceName>> {
        let owners = self.owners_in(&parent_directory(parent, "infiniband_verbs"))?;
        Ok(owners.into_iter().map(|(_, device)| device).collect())
    }

    /// As [`Self::verbs_owners_on`], for the whole node, with each device's parent.
    pub(crate) fn verbs_owners(&self) -> Result<Vec<(DeviceName, Option<BusId>)>> {
        let class = "class/infiniband_verbs";

        let mut owners = Vec::new();
        for (entry, device) in self.owners_in(class)? {
            owners.push((device, self.bus_under(&format!("{class}/{entry}"))?));
        }
        Ok(owners)
    }

    /// The parent of each device, in any namespace, whose verbs device shows this name.
    pub(crate) fn parents_of_verbs_owner(&self, name: &DeviceName) -> Result<Vec<Parent>> {
        let class = "class/infiniband_verbs";

        let mut parents = Vec::new();
        for entry in self.tree.list(class)? {
            let directory = format!("{class}/{entry}");
            if self.owner_of(&directory)?.as_ref() == Some(name) {
                parents.push(self.bus_under(&directory)?.into());
            }
        }
        Ok(parents)
    }

    /// The parent of a device that netlink has shown in this view's namespace.
    pub(crate) fn parent_of(&self, device: &DeviceName) -> Result<Parent> {
        let parent = self.bus_of(device)?;
        if parent.is_some() || !device.as_str().contains('!') || self.has_device(device)? {
            return Ok(parent.into());
        }

        // No path leads to a device that has a `/` in its name, which we show as `!`, but its verbs
        // device names it. For any other name, a verbs device could be a twin's.
        let mut owners = self.verbs_owners()?.into_iter();
        let owner = owners.find(|(owner, _)| owner == device);
        Ok(owner.and_then(|(_, bus)| bus).into())
    }

    /// Whether the `ib_uverbs` module is loaded, without which no device has a verbs device.
    pub(crate) fn has_verbs_class(&self) -> Result<bool> {
        self.tree.exists("class/infiniband_verbs")
    }

    /// Whether it is a PF with virtual or scalable functions.
    pub(crate) fn has_functions(&self, bus: &BusId) -> Result<bool> {
        let names = self.tree.list(&bus_directory(bus, ""))?;
        Ok(names
            .iter()
            .any(|name| name.starts_with("virtfn") || name.contains(".sf.")))
    }

    pub(crate) fn has_bus_device(&self, bus: &BusId) -> Result<bool> {
        self.tree.exists(&bus_directory(bus, ""))
    }
}

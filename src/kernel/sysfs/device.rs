//! Devices and their attributes.

use std::path::Path;

use serde::Serialize;

use super::{LinkLayer, Sysfs, device_directory, label};
use crate::error::Result;
use crate::files;
use crate::types::bus::BusId;
use crate::types::device::{DeviceName, Guid};
use crate::types::link::Link;

/// A device's attributes. One that its driver does not offer is `None`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The PCI function or auxiliary device that it sits on. A software device has none.
    pub bus_id: Option<BusId>,
    /// The PF that the bus device is a virtual or a scalable function of.
    pub physical_function: Option<BusId>,
    /// Whether it is a PF in switchdev mode, with a port for each port of its switch.
    pub switchdev: bool,
    /// That bus device's driver.
    pub driver: Option<String>,
    /// That bus device's root complex, such as `pci0000:3a`.
    pub pcie_root: Option<String>,
    /// The NUMA node nearest to it.
    pub numa_node: Option<u32>,
    /// `CA`, `RNIC`, `switch` and so on.
    pub node_type: Option<String>,
    /// The node GUID.
    pub node_guid: Option<Guid>,
    /// The system image GUID, which the functions of one adapter share.
    pub sys_image_guid: Option<Guid>,
    /// The firmware's version.
    pub firmware: Option<String>,
}

impl Sysfs {
    /// The devices in this view, sorted.
    pub fn devices(&self) -> Result<Vec<DeviceName>> {
        self.names_in("class/infiniband")
    }

    /// A device's attributes.
    pub fn device(&self, device: &DeviceName) -> Result<DeviceInfo> {
        let directory = self.directory(device)?;
        let text = |name| self.attribute(&directory, name);
        // An auxiliary device has no NUMA node of its own, and -1 means that there is none.
        let numa_node = text("device/numa_node")?.or(text("device/../numa_node")?);
        let bus_id = self.bus_of(device)?;
        let place = bus_id.as_ref().map(|bus| self.pci_place(bus)).transpose()?;

        Ok(DeviceInfo {
            physical_function: self.physical_function(device)?,
            bus_id,
            switchdev: self.is_switchdev(device)?,
            driver: self.driver(device)?,
            pcie_root: place.flatten().map(|place| place.root),
            numa_node: numa_node.and_then(|node| node.parse().ok()),
            node_type: self.node_type(device)?,
            node_guid: self.node_guid(device)?,
            sys_image_guid: text("sys_image_guid")?
                .map(|guid| guid.parse())
                .transpose()?,
            firmware: text("fw_ver")?,
        })
    }

    /// The [driver](DeviceInfo::driver) alone, for a caller that asks often.
    pub fn driver(&self, device: &DeviceName) -> Result<Option<String>> {
        self.tree
            .link_name(&format!("{}/device/driver", device_directory(device)))
    }

    /// A VF has a link to its PF, and a scalable function's directory is inside its PF's.
    pub(crate) fn physical_function(&self, device: &DeviceName) -> Result<Option<BusId>> {
        let directory = device_directory(device);
        let name = match self.bus_of(device)? {
            Some(bus) if bus.is_pci() => {
                self.tree.link_name(&format!("{directory}/device/physfn"))?
            }
            Some(bus) => {
                let target = self
                    .tree
                    .link_target(&format!("bus/auxiliary/devices/{bus}"))?;
                let parent = target.as_deref().and_then(Path::parent);
                parent.map(|parent| files::name_of(parent).to_owned())
            }
            None => None,
        };
        Ok(name.and_then(|name| name.parse().ok()))
    }

    /// Whether a device's ports are those of a PF's switch. mlx5 gives such ports no GIDs, and only
    /// such a device has counters of its own. Representors show it too, once there are VFs.
    pub(crate) fn is_switchdev(&self, device: &DeviceName) -> Result<bool> {
        let has = |path: &str| {
            self.tree
                .exists(&format!("{}/{path}", device_directory(device)))
        };
        if !has("ports/2")? || self.link_layer(device, 1)? != Some(LinkLayer::Ethernet) {
            return Ok(false);
        }

        if has("hw_counters")? && !has("ports/1/gids/0")? {
            return Ok(true);
        }
        Ok(self.links_of(device)?.iter().any(Link::is_representor))
    }

    /// Whether a device's driver can force a [traffic class](crate::traffic_class), as only NVIDIA's
    /// own can.
    pub fn has_traffic_class(&self, device: &DeviceName) -> Result<bool> {
        self.tree
            .exists(&format!("{}/tc", device_directory(device)))
    }

    pub(crate) fn node_guid(&self, device: &DeviceName) -> Result<Option<Guid>> {
        let text = self.attribute(&device_directory(device), "node_guid")?;
        text.map(|guid| guid.parse()).transpose()
    }

    pub(crate) fn node_type(&self, device: &DeviceName) -> Result<Option<String>> {
        let text = self.attribute(&device_directory(device), "node_type")?;
        Ok(text.map(|text| label(&text).to_owned()))
    }

    pub(crate) fn has_device(&self, device: &DeviceName) -> Result<bool> {
        self.tree.exists(&device_directory(device))
    }

    /// The bus device that a device sits on. A software device has none.
    pub(crate) fn bus_of(&self, device: &DeviceName) -> Result<Option<BusId>> {
        self.bus_under(&device_directory(device))
    }

    pub(super) fn bus_under(&self, directory: &str) -> Result<Option<BusId>> {
        let name = self.tree.link_name(&format!("{directory}/device"))?;
        Ok(name.and_then(|name| name.parse().ok()))
    }
}

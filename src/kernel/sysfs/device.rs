//! Devices and their attributes.

use serde::Serialize;

use super::{Sysfs, device_directory, label};
use crate::error::Result;
use crate::types::bus::BusId;
use crate::types::device::{DeviceName, Guid};

/// A device's attributes. One that its driver does not offer is `None`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The PCI function or auxiliary device that it sits on. A software device has none.
    pub bus_id: Option<BusId>,
    /// That bus device's driver.
    pub driver: Option<String>,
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
        Ok(DeviceInfo {
            bus_id: self.bus_of(device)?,
            driver: self.tree.link_name(&format!("{directory}/device/driver"))?,
            numa_node: numa_node.and_then(|node| node.parse().ok()),
            node_type: self.node_type(device)?,
            node_guid: text("node_guid")?.map(|guid| guid.parse()).transpose()?,
            sys_image_guid: text("sys_image_guid")?
                .map(|guid| guid.parse())
                .transpose()?,
            firmware: text("fw_ver")?,
        })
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

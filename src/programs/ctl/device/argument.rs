//! How the command line names a device.

use std::fmt;
use std::str::FromStr;

use crate::programs::ctl::error::Error;
use crate::{BusId, DeviceName, DeviceRef, NodeDevice};

/// A device's name or its bus ID. A name can look like an auxiliary device, so text is tried as
/// both.
#[derive(Clone, Debug)]
pub struct DeviceArgument {
    pub name: Option<DeviceName>,
    pub bus_id: Option<BusId>,
}

impl FromStr for DeviceArgument {
    type Err = crate::Error;

    fn from_str(text: &str) -> crate::Result<Self> {
        let bus_id = text.parse().ok();
        let name = match text.parse() {
            Err(error) if bus_id.is_none() => return Err(error),
            name => name.ok(),
        };
        Ok(Self { name, bus_id })
    }
}

impl fmt::Display for DeviceArgument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.bus_id, &self.name) {
            (Some(bus_id), _) => bus_id.fmt(f),
            (None, Some(name)) => name.fmt(f),
            (None, None) => Ok(()),
        }
    }
}

impl DeviceArgument {
    pub fn fits(&self, device: &NodeDevice) -> bool {
        let has_the_bus_id = self.bus_id.is_some() && self.bus_id == device.bus_id;
        has_the_bus_id || self.is_name(&device.name) || self.is_name(&device.host_name)
    }

    /// What the text most likely means.
    pub fn likeliest_meaning(&self) -> Option<DeviceRef> {
        match (&self.bus_id, &self.name) {
            (Some(bus_id), _) => Some(DeviceRef::Bus(bus_id.clone())),
            (None, name) => name.clone().map(DeviceRef::Name),
        }
    }

    pub fn is_name(&self, name: &DeviceName) -> bool {
        self.name.as_ref() == Some(name)
    }

    pub fn not_found(&self) -> Error {
        let words = match &self.bus_id {
            Some(bus_id) => format!("on {bus_id}"),
            None => self.to_string(),
        };
        crate::Error::NoDevice(words).into()
    }
}

//! How a caller of `Node::attach` and `Node::detach` names a device.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::types::bus::BusId;
use crate::types::device::DeviceName;

/// Says which device is meant. Text is read as a bus ID if it is one, and otherwise as a name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceRef {
    /// The device that has this name on the host.
    Name(DeviceName),
    /// The only device of a PCI function or an auxiliary device.
    Bus(BusId),
}

impl FromStr for DeviceRef {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.parse() {
            Ok(bus) => Ok(Self::Bus(bus)),
            Err(_) => text.parse().map(Self::Name),
        }
    }
}

impl fmt::Display for DeviceRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Bus(bus) => bus.fmt(f),
        }
    }
}

impl DeviceRef {
    pub(super) fn fits(&self, bus_id: Option<&BusId>, names: [&DeviceName; 2]) -> bool {
        match self {
            Self::Name(name) => names.contains(&name),
            Self::Bus(bus) => bus_id == Some(bus),
        }
    }

    pub(super) fn not_found(&self) -> Error {
        match self {
            Self::Name(name) => Error::NoDevice(name.to_string()),
            Self::Bus(bus) => Error::NoDevice(format!("on {bus}")),
        }
    }
}

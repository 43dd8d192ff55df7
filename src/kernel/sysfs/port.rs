//! Ports and their state.

use std::fmt;

use serde::{Serialize, Serializer};

use super::gid::guid_in;
use super::{Sysfs, label, port_directory};
use crate::error::{Error, Result};
use crate::types::device::{DeviceName, Guid};

/// A port's logical state, with the number that InfiniBand gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PortState {
    /// There is no link.
    Down = 1,
    /// There is a link, but no subnet manager has configured it.
    Init = 2,
    /// It is configured, and not yet active.
    Armed = 3,
    /// It carries data.
    Active = 4,
    /// It is active, and recovering from an error.
    ActiveDefer = 5,
}

impl PortState {
    /// Whether a port in this state carries data.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Active | Self::ActiveDefer)
    }
}

impl fmt::Display for PortState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Down => "DOWN",
            Self::Init => "INIT",
            Self::Armed => "ARMED",
            Self::Active => "ACTIVE",
            Self::ActiveDefer => "ACTIVE_DEFER",
        })
    }
}

impl Serialize for PortState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// What a port's cable speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum LinkLayer {
    /// InfiniBand or Omni-Path.
    InfiniBand,
    /// Ethernet, which carries RoCE and iWARP.
    Ethernet,
}

/// A port's attributes. One that its driver does not offer is `None`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Port {
    /// Its number.
    pub port: u32,
    /// Its logical state.
    pub state: Option<PortState>,
    /// Its physical state, such as `LinkUp` or `Polling`.
    pub physical_state: Option<String>,
    /// Its link layer.
    pub link_layer: Option<LinkLayer>,
    /// Its data rate.
    pub bits_per_second: Option<u64>,
    /// Its GUID: the second half of its first GID.
    pub guid: Option<Guid>,
    /// The name of its network interface. A RoCE port's can be in any namespace, and an InfiniBand
    /// port's is found only in the device's own.
    pub interface: Option<String>,
}

impl Port {
    /// Whether it carries data.
    pub fn is_active(&self) -> bool {
        self.state.is_some_and(PortState::is_active)
    }
}

impl Sysfs {
    /// A device's port numbers, sorted. They need not start at 1.
    pub fn ports(&self, device: &DeviceName) -> Result<Vec<u32>> {
        self.numbers_in(&format!("{}/ports", self.directory(device)?))
    }

    /// As [`Self::ports`], but there are none if a pod has taken the device since it was listed.
    pub(crate) fn ports_unless_gone(&self, device: &DeviceName) -> Result<Vec<u32>> {
        match self.ports(device) {
            Err(Error::NoDevice(_)) => Ok(Vec::new()),
            result => result,
        }
    }

    /// A port's attributes. A RoCE port's GUID and interface come from its first GID, so they are seen
    /// only where [its GIDs](Self::gids) are.
    pub fn port(&self, device: &DeviceName, port: u32) -> Result<Port> {
        let directory = self.existing_port(device, port)?;
        let text = |name| self.attribute(&directory, name);

        let link_layer = self.link_layer(device, port)?;
        let first_gid = self.first_gid(device, port)?;
        let guid = first_gid.as_ref().and_then(|first| guid_in(first.gid));
        let interface = match (link_layer, guid) {
            (Some(LinkLayer::InfiniBand), Some(guid)) => self.ipoib_interface(device, guid)?,
            _ => first_gid.and_then(|first| first.interface),
        };

        Ok(Port {
            port,
            state: self.port_state(device, port)?,
            physical_state: text("phys_state")?.map(|text| label(&text).to_owned()),
            link_layer,
            bits_per_second: text("rate")?.as_deref().and_then(parse_rate),
            guid,
            interface,
        })
    }

    /// The attributes of each of a device's ports.
    pub fn each_port(&self, device: &DeviceName) -> Result<Vec<Port>> {
        let numbers = self.ports(device)?.into_iter();
        numbers.map(|number| self.port(device, number)).collect()
    }

    pub(crate) fn port_state(&self, device: &DeviceName, port: u32) -> Result<Option<PortState>> {
        let text = self.attribute(&port_directory(device, port), "state")?;
        Ok(text.as_deref().and_then(parse_state))
    }

    /// An InfiniBand GID names no interface, but an IPoIB address ends in its port's GUID.
    fn ipoib_interface(&self, device: &DeviceName, guid: Guid) -> Result<Option<String>> {
        let mut links = self.links_of(device)?;
        links.retain(|link| link.port_guid() == Some(guid));

        // A partition's interface has its parent's GUID, and a longer name.
        let names = links.into_iter().map(|link| link.name);
        Ok(names.min_by_key(String::len))
    }

    /// The address that the subnet manager has given an InfiniBand port. Other ports have none.
    pub fn lid(&self, device: &DeviceName, port: u32) -> Result<Option<u32>> {
        let text = self
            .attribute(&port_directory(device, port), "lid")?
            .unwrap_or_default();
        let lid = u32::from_str_radix(text.trim_start_matches("0x"), 16).ok();
        Ok(lid.filter(|lid| *lid != 0))
    }

    /// Each used slot of an InfiniBand port's table of partitions, with its key. Reading a slot is a
    /// command to the firmware, and a table has up to 128.
    pub(crate) fn pkeys(&self, device: &DeviceName, port: u32) -> Result<Vec<(u32, u16)>> {
        let mut pkeys = Vec::new();
        if self.link_layer(device, port)? != Some(LinkLayer::InfiniBand) {
            return Ok(pkeys);
        }

        let table = format!("{}/pkeys", port_directory(device, port));
        for index in self.numbers_in(&table)? {
            let text = self
                .attribute(&table, &index.to_string())?
                .unwrap_or_default();
            // The highest bit says that the port is a full member, and the partition 0 is none.
            if let Ok(pkey) = u16::from_str_radix(text.trim_start_matches("0x"), 16)
                && pkey << 1 != 0
            {
                pkeys.push((index, pkey));
            }
        }
        Ok(pkeys)
    }

    /// The MTU of a port's network interface, if that is in this view.
    pub fn interface_mtu(&self, port: &Port) -> Result<Option<u32>> {
        let mut links = match &port.interface {
            Some(name) => Vec::from_iter(self.link(name)?),
            None => self.links()?,
        };

        // Every namespace can have an interface of one name, so the address has to agree too.
        links.retain(|link| port.guid.is_some() && link.guid() == port.guid);
        // A partition's interface has its parent's GUID, and a longer name.
        let link = links.iter().min_by_key(|link| link.name.len());
        link.map_or(Ok(None), |link| self.mtu_of(&link.name))
    }

    pub(crate) fn mtu_of(&self, interface: &str) -> Result<Option<u32>> {
        let text = self.attribute(&format!("class/net/{interface}"), "mtu")?;
        Ok(text.and_then(|text| text.parse().ok()))
    }

    pub(crate) fn link_layer(&self, device: &DeviceName, port: u32) -> Result<Option<LinkLayer>> {
        let text = self.attribute(&port_directory(device, port), "link_layer")?;
        match text.as_deref() {
            Some("InfiniBand") => Ok(Some(LinkLayer::InfiniBand)),
            Some("Ethernet") => Ok(Some(LinkLayer::Ethernet)),
            _ => Ok(None),
        }
    }

    /// iWARP runs on Ethernet as well, and its node type is RNIC.
    pub(crate) fn is_roce(&self, device: &DeviceName, port: u32) -> Result<bool> {
        let is_ethernet = self.link_layer(device, port)? == Some(LinkLayer::Ethernet);
        Ok(is_ethernet && self.node_type(device)?.as_deref() != Some("RNIC"))
    }

    /// Whether a port would be RoCE, but has a GID table without a slot. A copied tree can lack the table.
    pub(crate) fn lacks_roce(&self, device: &DeviceName, port: u32) -> Result<bool> {
        Ok(!self.has_gid_slot(device, port, 0)?
            && self
                .tree
                .exists(&format!("{}/gids", port_directory(device, port)))?
            && self.is_roce(device, port)?)
    }

    pub(super) fn existing_port(&self, device: &DeviceName, port: u32) -> Result<String> {
        let directory = port_directory(device, port);
        if self.tree.exists(&directory)? {
            Ok(directory)
        } else {
            Err(Error::NoDevice(format!("{device} with a port {port}")))
        }
    }
}

/// Reads `4: ACTIVE`.
fn parse_state(text: &str) -> Option<PortState> {
    match label(text) {
        "DOWN" => Some(PortState::Down),
        "INIT" => Some(PortState::Init),
        "ARMED" => Some(PortState::Armed),
        "ACTIVE" => Some(PortState::Active),
        "ACTIVE_DEFER" => Some(PortState::ActiveDefer),
        _ => None,
    }
}

/// Reads `2.5 Gb/sec (1X SDR)` as bits per second. The kernel prints one decimal at most.
fn parse_rate(text: &str) -> Option<u64> {
    let (gigabits, _) = text.split_once(" Gb/sec")?;
    let (whole, decimals) = gigabits.split_once('.').unwrap_or((gigabits, "0"));

    let tenths: u64 = format!("{whole}{}", decimals.get(..1)?).parse().ok()?;
    tenths.checked_mul(100_000_000)
}

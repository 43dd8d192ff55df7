//! Whether a device could carry a pod's traffic. `doctor`, the metrics and the DRA driver all ask here.

use std::collections::BTreeMap;
use std::fmt;

use super::{Availability, NodeDevice};
use crate::error::Result;
use crate::kernel::sysfs::{LinkLayer, PortState, Sysfs};
use crate::types::bus::BusId;
use crate::types::device::{DeviceName, Guid};

/// What [`NodeDevice::health`] finds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Health {
    /// Each port that tells its state.
    pub ports: BTreeMap<u32, PortHealth>,
    /// Whether its node GUID is all zeros or all ones, with which RDMA CM fails. EFA needs none.
    pub lacks_guid: bool,
}

/// A port's state, as it matters to a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PortHealth {
    /// It carries data.
    Active,
    /// It is down by design, until a pod's network brings its interface up.
    NotBroughtUp,
    /// It should be active, and is in this state.
    Down(PortState),
}

impl Health {
    /// A spare port without a cable does no harm, as long as one port serves.
    pub fn is_healthy(&self) -> bool {
        !self.lacks_guid && !self.are_all_ports_down()
    }

    fn are_all_ports_down(&self) -> bool {
        let is_down = |port: &PortHealth| matches!(port, PortHealth::Down(_));
        !self.ports.is_empty() && self.ports.values().all(is_down)
    }
}

/// Completes a sentence that starts with the device's name.
impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.are_all_ports_down() {
            "has no link"
        } else if self.lacks_guid {
            "has no node GUID"
        } else {
            "is healthy"
        })
    }
}

impl NodeDevice {
    /// Reads the device's health, also while it is in a pod. `own` is the sysfs of its
    /// [`place`](Self::place), and `host` the host's.
    pub fn health(&self, own: &Sysfs, host: &Sysfs) -> Result<Health> {
        let is_unused = matches!(
            self.availability(),
            Availability::Free | Availability::Promised
        );

        let mut ports = BTreeMap::new();
        let mut needs_guid = false;
        for port in own.ports(&self.name)? {
            needs_guid |= own.link_layer(&self.name, port)?.is_some();
            let health = match own.port_state(&self.name, port)? {
                None => continue,
                Some(state) if state.is_active() => PortHealth::Active,
                Some(_) if is_unused && is_down_by_design(host, &self.name, port)? => {
                    PortHealth::NotBroughtUp
                }
                Some(state) => PortHealth::Down(state),
            };
            ports.insert(port, health);
        }

        let lacks_guid = needs_guid && own.node_guid(&self.name)?.is_some_and(Guid::is_unset);
        Ok(Health { ports, lacks_guid })
    }
}

/// For a port of the host's that is not active.
fn is_down_by_design(host: &Sysfs, device: &DeviceName, port: u32) -> Result<bool> {
    let info = host.device(device)?;
    // A switch has a port for every VF.
    if info.switchdev {
        return Ok(true);
    }

    let is_brought_up = is_brought_up(host, device, port)?;
    match info.physical_function {
        // ib-sriov gives an InfiniBand VF its link, as sriov brings an Ethernet VF's interface up.
        Some(pf) => Ok(is_brought_up != Some(true) && !has_lost_its_link(host, &pf)?),
        None => Ok(is_brought_up == Some(false)),
    }
}

/// `None` if the host has no Ethernet interface of the port.
fn is_brought_up(host: &Sysfs, device: &DeviceName, port: u32) -> Result<Option<bool>> {
    if host.link_layer(device, port)? != Some(LinkLayer::Ethernet) {
        return Ok(None);
    }

    let mut names = Vec::from_iter(host.port(device, port)?.interface);
    if let Some(bus) = host.bus_of(device)? {
        // Some drivers have no GID while the interface is down, and so name none.
        let on_bus = host.interfaces_on(&bus)?;
        names = Vec::from_iter(
            on_bus
                .into_iter()
                .filter(|name| names.is_empty() || names.contains(name)),
        );
    }
    names
        .first()
        .map_or(Ok(None), |name| host.interface_is_up(name))
}

/// A VF that is down can only be judged by its PF.
fn has_lost_its_link(host: &Sysfs, pf: &BusId) -> Result<bool> {
    let mut should_have_one = false;
    for device in host.devices_of_bus(pf)? {
        for port in host.ports_unless_gone(&device)? {
            if host
                .port_state(&device, port)?
                .is_none_or(PortState::is_active)
            {
                return Ok(false);
            }
            should_have_one |=
                !host.is_switchdev(&device)? && is_brought_up(host, &device, port)? != Some(false);
        }
    }
    Ok(should_have_one)
}

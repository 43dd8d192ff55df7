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
    /// The PF of a VF that has no link because that PF has none, or has not been brought up.
    pub dark_physical_function: Option<BusId>,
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
    /// It carries only Ethernet, because RoCE is switched off.
    NoRoce,
    /// It is a port of a PF's switch. The PF's VFs carry the RDMA.
    OfSwitch,
}

impl Health {
    /// A spare port without a cable does no harm, as long as one port serves.
    pub fn is_healthy(&self) -> bool {
        !self.lacks_guid && self.has_a_port_that_serves()
    }

    /// A device whose ports do not tell their states may well have one.
    pub(crate) fn has_a_port_that_serves(&self) -> bool {
        self.ports.is_empty() || self.has(PortHealth::Active) || self.has(PortHealth::NotBroughtUp)
    }

    pub(super) fn has(&self, wanted: PortHealth) -> bool {
        self.ports.values().any(|port| *port == wanted)
    }
}

/// Completes a sentence that starts with the device's name.
impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_healthy() {
            f.write_str("is healthy")
        } else if self.has_a_port_that_serves() {
            f.write_str("has no node GUID")
        } else if self.has(PortHealth::OfSwitch) {
            f.write_str("is a PF in switchdev mode, where only its VFs have RoCE")
        } else if self.has(PortHealth::NoRoce) {
            f.write_str("has RoCE switched off")
        } else if let Some(pf) = &self.dark_physical_function {
            write!(f, "has no link, since its PF {pf} is down")
        } else {
            f.write_str("has no link")
        }
    }
}

impl NodeDevice {
    /// Reads the device's health, also while it is in a pod. `own` is the sysfs of its
    /// [`place`](Self::place), and `host` the host's.
    pub fn health(&self, own: &Sysfs, host: &Sysfs) -> Result<Health> {
        let mut health = Health {
            ports: BTreeMap::new(),
            lacks_guid: false,
            dark_physical_function: None,
        };
        let mut needs_guid = false;
        for port in own.ports(&self.name)? {
            needs_guid |= own.link_layer(&self.name, port)?.is_some();
            let port_health = match own.port_state(&self.name, port)? {
                None => continue,
                Some(_) if own.lacks_roce(&self.name, port)? => {
                    if own.is_switchdev(&self.name)? {
                        PortHealth::OfSwitch
                    } else {
                        PortHealth::NoRoce
                    }
                }
                Some(state) if state.is_active() => PortHealth::Active,
                Some(state) => {
                    let pf = own.physical_function(&self.name)?;
                    health.dark_physical_function = dark_physical_function(host, pf.as_ref())?;
                    let awaits_a_pod =
                        self.availability() == Availability::Promised || self.is_unused(host)?;
                    let may_come_up = awaits_a_pod && health.dark_physical_function.is_none();
                    if may_come_up && is_down_by_design(host, &self.name, pf.as_ref(), port)? {
                        PortHealth::NotBroughtUp
                    } else {
                        PortHealth::Down(state)
                    }
                }
            };
            health.ports.insert(port, port_health);
        }

        health.lacks_guid = needs_guid && own.node_guid(&self.name)?.is_some_and(Guid::is_unset);
        Ok(health)
    }
}

/// For a port of the host's that is not active.
fn is_down_by_design(
    host: &Sysfs,
    device: &DeviceName,
    pf: Option<&BusId>,
    port: u32,
) -> Result<bool> {
    // A switch has a port for every VF.
    if host.is_switchdev(device)? {
        return Ok(true);
    }
    // ib-sriov gives an InfiniBand VF its link, as sriov brings an Ethernet VF's interface up.
    let is_a_vf = pf.is_some();
    Ok(is_brought_up(host, device, port)?.map_or(is_a_vf, |is_up| !is_up))
}

/// `None` if the host has no Ethernet interface of the port.
fn is_brought_up(host: &Sysfs, device: &DeviceName, port: u32) -> Result<Option<bool>> {
    if host.link_layer(device, port)? != Some(LinkLayer::Ethernet) {
        return Ok(None);
    }

    let mut names = Vec::from_iter(host.first_gid(device, port)?.and_then(|gid| gid.interface));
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

/// A VF's link follows its PF's, and no pod's network brings a PF up. The ports of a PF's switch say
/// nothing of its uplink.
fn dark_physical_function(host: &Sysfs, pf: Option<&BusId>) -> Result<Option<BusId>> {
    let Some(pf) = pf else {
        return Ok(None);
    };

    let mut is_seen_down = false;
    for device in host.devices_of_bus(pf)? {
        for port in host.ports_unless_gone(&device)? {
            if host
                .port_state(&device, port)?
                .is_none_or(PortState::is_active)
            {
                return Ok(None);
            }
            is_seen_down |= !host.is_switchdev(&device)?;
        }
    }
    Ok(is_seen_down.then(|| pf.clone()))
}

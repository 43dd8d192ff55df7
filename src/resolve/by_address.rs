//! Finds a stacked interface's devices by its addresses.
//!
//! Inside a pod, the lower interface of a macvlan, ipvlan or VLAN is out of sight. But the kernel
//! puts each address of such an interface into the GID table of the port beneath it.

use std::net::Ipv6Addr;

use super::{Evidence, Location, Mapping};
use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::sysfs::{LinkLayer, Sysfs};
use crate::types::bus::BusId;
use crate::types::device::DeviceName;
use crate::types::link::Link;

/// An Ethernet port that the interface may be stacked on.
struct Candidate<'a> {
    device: &'a DeviceName,
    port: u32,
    /// The port's own interface, which is on the host. NVIDIA's driver hides that, and every other
    /// namespace's GIDs with it.
    own_interface: Option<String>,
    /// The interface's addresses that its table has not shown so far.
    missing: Vec<Ipv6Addr>,
}

/// The ports of `devices` whose tables have the most of the interface's addresses. In shared mode
/// another pod's interface can have the same name and one of the same addresses, on another device.
/// `namespace` is the caller's own.
pub(super) fn devices_of(
    namespace: &Namespace,
    link: &Link,
    devices: &[DeviceName],
) -> Result<Vec<Mapping>> {
    let addresses = namespace.route()?.addresses(link.index)?;
    let gids = Vec::from_iter(addresses.iter().map(|address| address.gid));
    if gids.is_empty() {
        return Ok(Vec::new());
    }

    let sysfs = namespace.sysfs()?;
    let mut candidates = ethernet_ports(sysfs, devices, &gids)?;
    let is_unique = gids.iter().any(Ipv6Addr::is_unicast_link_local);
    // No other pod has this interface's link-local address, and none's GIDs show on NVIDIA's driver.
    let is_certain = |candidate: &Candidate<'_>| {
        candidate.missing.is_empty() && (is_unique || candidate.own_interface.is_none())
    };

    // A GID takes the lowest free slot, so reading the tables side by side seldom gets far into any.
    for index in 0..u32::MAX {
        let has_slot = read_slot(sysfs, &mut candidates, index, &link.name)?;
        if !has_slot || candidates.iter().any(is_certain) {
            break;
        }
    }

    candidates.retain(|candidate| candidate.missing.len() < gids.len());
    let fewest = candidates
        .iter()
        .map(|candidate| candidate.missing.len())
        .min();
    candidates.retain(|candidate| Some(candidate.missing.len()) == fewest);

    let mut found = Vec::new();
    for candidate in candidates {
        let bus_id = sysfs.bus_of(candidate.device)?;
        let by_bus_id = bus_id.as_ref().map(BusId::to_string);
        found.push(Mapping {
            device: candidate.device.clone(),
            port: Some(candidate.port),
            bus_id,
            location: Location::Here,
            interface: None,
            stacked_on: candidate.own_interface.or(by_bus_id),
            evidence: Evidence::GidTable,
        });
    }
    Ok(found)
}

fn ethernet_ports<'a>(
    sysfs: &Sysfs,
    devices: &'a [DeviceName],
    gids: &[Ipv6Addr],
) -> Result<Vec<Candidate<'a>>> {
    let mut candidates = Vec::new();
    for device in devices {
        for port in sysfs.ports_unless_gone(device)? {
            if sysfs.link_layer(device, port)? == Some(LinkLayer::Ethernet) {
                candidates.push(Candidate {
                    device,
                    port,
                    own_interface: sysfs.gid_interface(device, port, 0)?,
                    missing: gids.to_vec(),
                });
            }
        }
    }
    Ok(candidates)
}

/// Reads one slot of each table, and notes the interface's GIDs. Returns whether any table has that
/// slot.
fn read_slot(
    sysfs: &Sysfs,
    candidates: &mut [Candidate<'_>],
    index: u32,
    interface: &str,
) -> Result<bool> {
    let mut has_slot = false;
    for candidate in candidates {
        has_slot = has_slot || sysfs.has_gid_slot(candidate.device, candidate.port, index)?;

        if let Some(slot) = sysfs.gid(candidate.device, candidate.port, index)?
            && slot.interface.as_deref() == Some(interface)
        {
            candidate.missing.retain(|gid| *gid != slot.gid);
        }
    }
    Ok(has_slot)
}

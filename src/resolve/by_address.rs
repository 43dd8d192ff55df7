//! Finds a stacked interface's devices by its addresses.
//!
//! Inside a pod, the lower interface of a macvlan, ipvlan or VLAN is out of sight. But the kernel
//! puts each address of such an interface into the GID table of the port beneath it.

use std::net::Ipv6Addr;

use super::{Evidence, Location, Mapping};
use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::sysfs::Sysfs;
use crate::types::bus::BusId;
use crate::types::device::DeviceName;
use crate::types::link::Link;

/// How many more slots to read, over all tables, once one table has shown every address. Each member
/// of a bond has them, in about the same slots. This is two whole tables, which is all that a pod with
/// such a bond has to search if it knows its devices.
const FURTHER_SLOTS: usize = 512;

/// A RoCE port that the interface may be stacked on.
struct Candidate<'a> {
    device: &'a DeviceName,
    port: u32,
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
    let mut addresses = namespace.route()?.addresses(link.index)?;
    addresses.retain(|address| address.has_gid);
    let gids = Vec::from_iter(addresses.iter().map(|address| address.gid));
    if gids.is_empty() {
        return Ok(Vec::new());
    }

    let sysfs = namespace.sysfs()?;
    let mut candidates = roce_ports(sysfs, devices, &gids)?;
    read_tables(sysfs, &mut candidates, &link.name)?;

    candidates.retain(|candidate| candidate.missing.len() < gids.len());
    let fewest = candidates
        .iter()
        .map(|candidate| candidate.missing.len())
        .min();
    candidates.retain(|candidate| Some(candidate.missing.len()) == fewest);

    let mut found = Vec::new();
    for candidate in candidates {
        let bus_id = sysfs.bus_of(candidate.device)?;
        // The port's own interface is on the host, so NVIDIA's driver hides its name.
        let ports_own = sysfs.gid_interface(candidate.device, candidate.port, 0)?;
        let stacked_on = ports_own.or(bus_id.as_ref().map(BusId::to_string));
        found.push(Mapping {
            device: candidate.device.clone(),
            port: Some(candidate.port),
            bus_id,
            location: Location::Here,
            interface: None,
            stacked_on,
            evidence: Evidence::GidTable,
        });
    }
    Ok(found)
}

fn roce_ports<'a>(
    sysfs: &Sysfs,
    devices: &'a [DeviceName],
    gids: &[Ipv6Addr],
) -> Result<Vec<Candidate<'a>>> {
    let mut candidates = Vec::new();
    for device in devices {
        for port in sysfs.ports_unless_gone(device)? {
            if sysfs.is_roce(device, port)? {
                candidates.push(Candidate {
                    device,
                    port,
                    missing: gids.to_vec(),
                });
            }
        }
    }
    Ok(candidates)
}

/// Notes the interface's GIDs in each table. A GID takes the lowest free slot, so reading the tables
/// side by side seldom gets far into any.
fn read_tables(sysfs: &Sysfs, candidates: &mut [Candidate<'_>], interface: &str) -> Result<()> {
    let mut further_slots = 0;

    for index in 0..u32::MAX {
        let mut has_slot = false;
        for candidate in candidates
            .iter_mut()
            .filter(|candidate| !candidate.missing.is_empty())
        {
            has_slot = has_slot || sysfs.has_gid_slot(candidate.device, candidate.port, index)?;

            if let Some(slot) = sysfs.gid(candidate.device, candidate.port, index)?
                && slot.interface.as_deref() == Some(interface)
            {
                candidate.missing.retain(|gid| *gid != slot.gid);
            }
        }

        if candidates
            .iter()
            .any(|candidate| candidate.missing.is_empty())
        {
            further_slots += candidates.len();
        }
        if !has_slot || further_slots > FURTHER_SLOTS {
            break;
        }
    }
    Ok(())
}

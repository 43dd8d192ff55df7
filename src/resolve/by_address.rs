//! Finds a stacked interface's devices by its addresses.
//!
//! Inside a pod, the lower interface of a macvlan, ipvlan or VLAN is out of sight. But the kernel
//! puts each address of such an interface into the GID table of the port beneath it.

use std::net::Ipv6Addr;

use super::{Evidence, Location, Mapping};
use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::sysfs::Sysfs;
use crate::types::device::DeviceName;
use crate::types::link::Link;

/// The ports whose tables have the most of the interface's addresses. In shared mode another pod's
/// interface can have the same name and one of the same addresses, on another device.
pub(super) fn devices_of(namespace: &Namespace, link: &Link) -> Result<Vec<Mapping>> {
    let addresses = namespace.route()?.addresses(link.index)?;
    let gids: Vec<Ipv6Addr> = addresses.iter().map(|address| address.gid).collect();
    let sysfs = namespace.sysfs()?;

    let mut found = Vec::new();
    let mut most = 1;
    for device in sysfs.devices()? {
        for port in sysfs.ports_unless_gone(&device)? {
            // Only RoCE has interfaces in its table, and the first is the port's own.
            let Some(ports_own) = sysfs.gid_interface(&device, port, 0)? else {
                continue;
            };
            let count = count_in_table(sysfs, &device, port, &link.name, gids.clone())?;
            if count > most {
                most = count;
                found.clear();
            }
            if count == most {
                found.push(Mapping {
                    device: device.clone(),
                    port: Some(port),
                    bus_id: sysfs.bus_of(&device)?,
                    location: Location::Here,
                    interface: None,
                    stacked_on: Some(ports_own),
                    evidence: Evidence::GidTable,
                });
            }
        }
    }
    Ok(found)
}

/// How many of the GIDs a port's table has under the interface's name.
fn count_in_table(
    sysfs: &Sysfs,
    device: &DeviceName,
    port: u32,
    interface: &str,
    mut gids: Vec<Ipv6Addr>,
) -> Result<usize> {
    let total = gids.len();

    let mut next_index = 0;
    while !gids.is_empty()
        && let Some(slot) = sysfs.next_gid(device, port, next_index)?
    {
        next_index = slot.index + 1;
        if slot.interface.as_deref() == Some(interface) {
            gids.retain(|gid| *gid != slot.gid);
        }
    }
    Ok(total - gids.len())
}

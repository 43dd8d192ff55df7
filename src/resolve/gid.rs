//! Chooses the GID that an application should use.
//!
//! A table is read on a thread in the namespace of the interface, whichever sysfs shows the device,
//! because NVIDIA's driver shows the interface's GIDs nowhere else.

use std::collections::HashSet;
use std::net::Ipv6Addr;

use super::{Location, Mapping};
use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::sysfs::{Gid, GidType, LinkLayer, Sysfs};
use crate::types::device::DeviceName;
use crate::types::link::Address;

/// The RoCE v2 GID of a mapping's interface, in whichever slot that is. `namespace` is the one that
/// gave the mapping.
///
/// A routable address comes before a link-local one, then IPv4 before IPv6, and then a primary
/// address before a secondary, temporary or deprecated one. The table is read only as far as the
/// best GID.
pub fn roce_v2_gid(namespace: &Namespace, mapping: &Mapping) -> Result<Option<Gid>> {
    let (Some(port), Some(interface)) = (mapping.port, &mapping.interface) else {
        return Ok(None);
    };
    let host = Namespace::current();
    let sysfs = match mapping.location {
        Location::Here => namespace.sysfs()?,
        Location::Host => host.sysfs()?,
        Location::Elsewhere => return Ok(None),
    };

    // Such a table is not worth reading. A copy of sysfs may not say what a port is.
    if sysfs.link_layer(&mapping.device, port)? == Some(LinkLayer::InfiniBand) {
        return Ok(None);
    }

    let expected = expected_gids(namespace, mapping, interface)?;
    if expected.as_ref().is_some_and(Vec::is_empty) {
        return Ok(None);
    }
    namespace.enter(|| best_in_table(sysfs, &mapping.device, port, interface, expected.as_deref()))
}

fn best_in_table(
    sysfs: &Sysfs,
    device: &DeviceName,
    port: u32,
    interface: &str,
    expected: Option<&[Ipv6Addr]>,
) -> Result<Option<Gid>> {
    // The best GID has the rank 0, and one that is not the interface's has none.
    let rank_of = |gid: Ipv6Addr| match expected {
        Some(gids) => gids.iter().position(|other| *other == gid),
        None => Some(AddressKind::of(gid, is_link_local(gid)) as usize),
    };

    let mut candidates = Vec::new();
    let mut next_index = 0;
    while let Some(slot) = sysfs.next_gid(device, port, next_index)? {
        next_index = slot.index + 1;
        if slot.gid_type != Some(GidType::RoceV2) || slot.interface.as_deref() != Some(interface) {
            continue;
        }

        match rank_of(slot.gid) {
            Some(0) => return Ok(Some(slot)),
            Some(rank) => candidates.push((rank, slot)),
            None => {}
        }
    }

    let best = candidates.into_iter().min_by_key(|(rank, _)| *rank);
    Ok(best.map(|(_, slot)| slot))
}

/// The best GID of any of the interfaces on one port, such as a VF's and a VLAN on that.
pub(crate) fn gid_of_port(
    namespace: &Namespace,
    mappings: &[Mapping],
    device: &DeviceName,
    port: u32,
) -> Result<Option<Gid>> {
    let mut gids = Vec::new();
    for mapping in mappings {
        if mapping.device == *device && mapping.port == Some(port) {
            gids.extend(roce_v2_gid(namespace, mapping)?);
        }
    }
    Ok(best_gid(gids))
}

/// The RoCE v2 GID of the best kind, and of equals the first.
pub(crate) fn best_gid(mut gids: Vec<Gid>) -> Option<Gid> {
    gids.retain(|slot| slot.gid_type == Some(GidType::RoceV2));
    gids.into_iter()
        .min_by_key(|slot| AddressKind::of(slot.gid, is_link_local(slot.gid)))
}

/// The GIDs that a mapping's interface gives rise to and that its port's table lacks. `sysfs` is
/// the view that shows the device. The table is read only until all are found.
pub(crate) fn missing_gids(
    namespace: &Namespace,
    sysfs: &Sysfs,
    mapping: &Mapping,
) -> Result<Vec<Ipv6Addr>> {
    let (Some(port), Some(interface)) = (mapping.port, &mapping.interface) else {
        return Ok(Vec::new());
    };
    let mut missing = expected_gids(namespace, mapping, interface)?.unwrap_or_default();

    namespace.enter(|| {
        let mut next_index = 0;
        while !missing.is_empty()
            && let Some(slot) = sysfs.next_gid(&mapping.device, port, next_index)?
        {
            next_index = slot.index + 1;
            missing.retain(|gid| *gid != slot.gid);
        }
        Ok(missing)
    })
}

/// The GIDs that the interface gives rise to, the best first, if it can be asked. They tell its
/// slots from those of another pod's interface with the same name, and say when to stop reading.
fn expected_gids(
    namespace: &Namespace,
    mapping: &Mapping,
    interface: &str,
) -> Result<Option<Vec<Ipv6Addr>>> {
    let Some(link) = namespace.link(interface)? else {
        return Ok(None);
    };
    if namespace.is_files() {
        return Ok(None);
    }

    let mut gids = Vec::new();
    if link.is_up {
        gids = best_first(namespace.route()?.addresses(link.index)?);
    }
    // Only a port's own interface, or a bond of those, has a GID made from its MAC address.
    if mapping.stacked_on.is_none() || link.has_members() {
        gids.extend(link.default_gid());
    }

    // That one is usually the interface's link-local address as well.
    let mut seen = HashSet::new();
    gids.retain(|gid| seen.insert(*gid));
    Ok(Some(gids))
}

/// Addresses that are equally good keep the kernel's order, in which it would choose among them too.
fn best_first(mut addresses: Vec<Address>) -> Vec<Ipv6Addr> {
    addresses.retain(|address| address.has_gid);
    addresses.sort_by_key(|address| {
        let is_local = address.has_local_scope || is_link_local(address.gid);
        (AddressKind::of(address.gid, is_local), !address.is_primary)
    });
    addresses.iter().map(|address| address.gid).collect()
}

/// Whether a GID is in 169.254.0.0/16 or fe80::/10.
pub(crate) fn is_link_local(gid: Ipv6Addr) -> bool {
    match gid.to_ipv4_mapped() {
        Some(address) => address.is_link_local(),
        None => gid.is_unicast_link_local(),
    }
}

/// The kinds of address, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum AddressKind {
    RoutableIpv4,
    RoutableIpv6,
    LocalIpv4,
    LocalIpv6,
}

impl AddressKind {
    fn of(gid: Ipv6Addr, is_local: bool) -> Self {
        match (gid.to_ipv4_mapped(), is_local) {
            (Some(_), false) => Self::RoutableIpv4,
            (None, false) => Self::RoutableIpv6,
            (Some(_), true) => Self::LocalIpv4,
            (None, true) => Self::LocalIpv6,
        }
    }
}

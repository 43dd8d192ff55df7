//! Chooses the GID that an application should use.

use std::net::Ipv6Addr;

use super::{Location, Mapping};
use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::sysfs::{Gid, GidType};

/// The RoCE v2 GID of a mapping's interface: that of its IPv4 address, else of a routable IPv6
/// address, else the link-local one. `namespace` is the one that gave the mapping.
///
/// The table is read only as far as that GID.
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
    // Only RoCE has interfaces in its table.
    if sysfs.gid_interface(&mapping.device, port, 0)?.is_none() {
        return Ok(None);
    }
    let expected = expected_gids(namespace, mapping, interface)?;
    let attainable = match &expected {
        Some(gids) => gids.iter().map(rank).min(),
        None => Some(0),
    };
    let Some(attainable) = attainable else {
        return Ok(None);
    };

    let mut best: Option<Gid> = None;
    for slot in sysfs.walk_gids(&mapping.device, port) {
        let slot = slot?;
        let fits = slot.gid_type == Some(GidType::RoceV2)
            && slot.interface.as_ref() == Some(interface)
            && expected
                .as_ref()
                .is_none_or(|gids| gids.contains(&slot.gid));
        if fits && rank(&slot.gid) == attainable {
            return Ok(Some(slot));
        }
        if fits
            && best
                .as_ref()
                .is_none_or(|best| rank(&slot.gid) < rank(&best.gid))
        {
            best = Some(slot);
        }
    }
    Ok(best)
}

/// The GIDs that the interface gives rise to, if it can be asked. They tell its slots from those of
/// another pod's interface with the same name, and say when to stop reading.
fn expected_gids(
    namespace: &Namespace,
    mapping: &Mapping,
    interface: &str,
) -> Result<Option<Vec<Ipv6Addr>>> {
    let Some(link) = namespace.link(interface)?.filter(|_| !namespace.is_files()) else {
        return Ok(None);
    };
    let mut gids = if link.is_up {
        namespace.route()?.addresses(link.index)?
    } else {
        Vec::new()
    };
    if mapping.stacked_on.is_none() || link.has_members() {
        gids.extend(link.default_gid());
    }
    Ok(Some(gids))
}

/// Lower is better.
fn rank(gid: &Ipv6Addr) -> u8 {
    match gid.to_ipv4_mapped() {
        Some(_) => 0,
        None if gid.is_unicast_link_local() => 2,
        None => 1,
    }
}

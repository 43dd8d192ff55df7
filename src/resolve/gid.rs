//! Chooses the GID that an application should use.

use std::net::Ipv6Addr;

use super::{Location, Mapping};
use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::sysfs::{Gid, GidType, Sysfs};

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
    let best_possible = match &expected {
        Some(gids) => gids.iter().map(Preference::of).min(),
        None => Some(Preference::Ipv4),
    };
    let Some(best_possible) = best_possible else {
        return Ok(None);
    };

    let mut best: Option<Gid> = None;
    let mut next_index = 0;
    while let Some(slot) = sysfs.next_gid(&mapping.device, port, next_index)? {
        next_index = slot.index + 1;
        let is_the_interfaces = slot.interface.as_ref() == Some(interface)
            && expected
                .as_ref()
                .is_none_or(|gids| gids.contains(&slot.gid));
        if slot.gid_type != Some(GidType::RoceV2) || !is_the_interfaces {
            continue;
        }

        let preference = Preference::of(&slot.gid);
        if preference == best_possible {
            return Ok(Some(slot));
        }
        if best
            .as_ref()
            .is_none_or(|best| preference < Preference::of(&best.gid))
        {
            best = Some(slot);
        }
    }
    Ok(best)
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

    let mut next_index = 0;
    while !missing.is_empty()
        && let Some(slot) = sysfs.next_gid(&mapping.device, port, next_index)?
    {
        next_index = slot.index + 1;
        missing.retain(|gid| *gid != slot.gid);
    }
    Ok(missing)
}

/// The GIDs that the interface gives rise to, if it can be asked. They tell its slots from those of
/// another pod's interface with the same name, and say when to stop reading.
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
        gids = namespace.route()?.addresses(link.index)?;
    }
    // Only a port's own interface, or a bond of those, has a GID made from its MAC address.
    if mapping.stacked_on.is_none() || link.has_members() {
        gids.extend(link.default_gid());
    }
    Ok(Some(gids))
}

/// The kinds of address, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Preference {
    Ipv4,
    RoutableIpv6,
    LinkLocal,
}

impl Preference {
    fn of(gid: &Ipv6Addr) -> Self {
        if gid.to_ipv4_mapped().is_some() {
            Self::Ipv4
        } else if gid.is_unicast_link_local() {
            Self::LinkLocal
        } else {
            Self::RoutableIpv6
        }
    }
}

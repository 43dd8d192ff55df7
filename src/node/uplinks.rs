//! The adapters that carry the node's default route.

use std::collections::BTreeSet;

use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::routes::NextHop;
use crate::types::bus::BusId;
use crate::types::link::Link;

/// The bus device of each, however many VLANs, tunnels, bonds and bridges lie between it and the route.
pub(super) fn find(host: &Namespace) -> Result<BTreeSet<BusId>> {
    let mut defaults = host.route()?.next_hops()?;
    defaults.retain(|hop| hop.is_default);
    // DHCP can give every rail a default route, which the node does not use.
    let hops = Vec::from_iter(defaults.iter().filter(|hop| {
        let is_better = |other: &NextHop| other.family == hop.family && other.metric < hop.metric;
        !defaults.iter().any(is_better)
    }));
    let mut unvisited = host.route()?.links()?;
    let switches = Vec::from_iter(
        unvisited
            .iter()
            .filter(|link| is_open_vswitch(link))
            .map(|link| link.index),
    );

    let has_the_route = |link: &mut Link| hops.iter().any(|hop| hop.interface == link.index);
    let mut carriers = Vec::from_iter(unvisited.extract_if(.., has_the_route));
    let mut buses = BTreeSet::new();

    while let Some(upper) = carriers.pop() {
        let is_below = |link: &mut Link| {
            let is_its_lower =
                upper.linked_namespace.is_none() && upper.linked_index == Some(link.index);
            // The ports of all of Open vSwitch's bridges have one master, so any of them may be the way out.
            let is_on_its_switch = is_open_vswitch(&upper)
                && link.master.is_some_and(|master| switches.contains(&master));
            is_its_lower || is_on_its_switch || link.master == Some(upper.index)
        };
        carriers.extend(unvisited.extract_if(.., is_below));
        buses.extend(host.with_bus(upper)?.bus);
    }
    Ok(buses)
}

fn is_open_vswitch(link: &Link) -> bool {
    link.kind.as_deref() == Some("openvswitch")
}

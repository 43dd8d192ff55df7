//! Gives a test's namespace an interface on a port, as a chain's first plugin would.
//!
//! A test borrows nothing that the kernel would not give back when that namespace dies. So nothing
//! here saves an interface's configuration, or restores it.

use std::net::Ipv4Addr;

use super::configure::NewLink;
use crate::error::{Error, Result};
use crate::kernel::namespace::Namespace;
use crate::kernel::netns::Netns;
use crate::types::bus::BusId;
use crate::types::link::Link;

const STACKED_NAME: &str = "verify0";
const IPVLAN_MODE_L2: u16 = 0;

/// Where the test's interface comes from.
pub(super) enum Interface {
    /// The port's own, which is down, moves under its own name.
    Lent(Link),
    /// The test makes one on top of this, which is up.
    StackedOn(Link),
}

impl Interface {
    /// For a port's own interface that is up. A member of a bond or a bridge can carry no other.
    pub fn above(host: &Namespace, mut link: Link) -> Result<Self> {
        while let Some(index) = link.master
            && let Some(master) = host.route()?.link_numbered(index)?
            && (master.has_members() || master.kind.as_deref() == Some("bridge"))
        {
            link = master;
        }
        Ok(Self::StackedOn(link))
    }

    /// Its name in the namespace.
    pub fn name(&self) -> &str {
        match self {
            Self::Lent(link) => &link.name,
            Self::StackedOn(_) => STACKED_NAME,
        }
    }

    pub fn give_to(&self, pod: &Namespace, address: Ipv4Addr) -> Result<()> {
        let host = Namespace::current();
        match self {
            Self::Lent(link) => host.route()?.move_link(link, pod.netns()?, &link.name)?,
            Self::StackedOn(lower) => stack(&host, lower, pod.netns()?)?,
        }

        let link = set_up(pod, self.name())?;
        pod.route()?.add_ipv4(&link, address)
    }

    /// Does what the namespace's death would. That takes longer, and on a node that is itself a
    /// namespace it gives the interface to the machine.
    pub fn take_back(&self, pod: &Namespace) -> Result<()> {
        if let Self::Lent(lent) = self
            && let Some(link) = pod.route()?.link_named(&lent.name)?
        {
            pod.route()?.move_link(&link, &Netns::current()?, "dev%d")?;
        }
        Ok(())
    }
}

/// An ipvlan keeps the MAC address, which VFs and clouds insist on. But an interface carries either
/// ipvlans or macvlans, and a new ipvlan sets the mode of them all, so ours follows any that is there.
fn stack(host: &Namespace, lower: &Link, into: &Netns) -> Result<()> {
    let sibling = find_above(host, lower, |link| link.kind.as_deref() != Some("vlan"))?;
    let lower = lower.index;

    let link = match sibling {
        None => NewLink::Ipvlan {
            lower,
            mode: IPVLAN_MODE_L2,
        },
        Some(Link {
            ipvlan_mode: Some(mode),
            ..
        }) => NewLink::Ipvlan { lower, mode },
        Some(_) => NewLink::Macvlan { lower },
    };
    host.route()?.add_link(&link, STACKED_NAME, into)
}

/// A macvlan, an ipvlan or a VLAN on an interface of the host's, in any namespace.
fn find_above(host: &Namespace, lower: &Link, fits: fn(&Link) -> bool) -> Result<Option<Link>> {
    let is_above =
        |link: &Link| link.has_one_lower() && link.linked_index == Some(lower.index) && fits(link);

    let mut on_host = host.route()?.links()?.into_iter();
    if let Some(link) = on_host.find(|link| is_above(link) && link.linked_namespace.is_none()) {
        return Ok(Some(link));
    }
    let in_a_pod = host.find_in_others(|link| is_above(link) && link.linked_namespace.is_some())?;
    Ok(in_a_pod.map(|(_, link)| link))
}

/// What the host would lose if an interface left it. This completes a sentence that starts with the
/// interface's name.
pub(super) fn why_needed(host: &Namespace, link: &Link) -> Result<Option<&'static str>> {
    let addresses = host.route()?.addresses(link.index)?;
    // The kernel gives any interface that is up a link-local address.
    if addresses
        .iter()
        .any(|address| !address.gid.is_unicast_link_local())
    {
        return Ok(Some("has an IP address"));
    }
    if link.master.is_some() || find_above(host, link, |_| true)?.is_some() {
        return Ok(Some("is below another interface"));
    }
    let hops = host.route()?.next_hops()?;
    if link.is_up && hops.iter().any(|hop| hop.interface == link.index) {
        return Ok(Some("has routes"));
    }
    let has_functions = match host.with_bus(link.clone())?.bus {
        Some(bus) if !link.is_ipoib => host.sysfs()?.has_functions(&bus)?,
        _ => false,
    };
    Ok(has_functions.then_some("gives its functions their link"))
}

/// The interfaces that the host has on a bus device, sorted, without a switch's representors.
pub(super) fn all_on(host: &Namespace, bus: &BusId) -> Result<Vec<Link>> {
    let mut names = host.sysfs()?.interfaces_on(bus)?;
    names.sort();

    let mut links = Vec::new();
    for name in names {
        links.extend(
            host.route()?
                .link_named(&name)?
                .filter(|link| !link.is_representor()),
        );
    }
    Ok(links)
}

pub(super) fn set_up(namespace: &Namespace, name: &str) -> Result<Link> {
    let link = namespace.route()?.link_named(name)?;
    let link = link.ok_or_else(|| Error::NoInterface(name.into()))?;
    namespace.route()?.set_up(&link)?;
    Ok(link)
}

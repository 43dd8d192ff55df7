//! Sees that the pod has its interface's GIDs, on kernels whose moves can lose them.
//!
//! The kernel updates GID tables from a queue. An older one skips a device that is in mid-move, and
//! never comes back to it. The plugin before us has only just added the pod's addresses, so their
//! updates can still be queued.

use std::net::Ipv6Addr;
use std::time::Duration;

use log::{debug, warn};

use super::error::AttachError;
use super::request::Selector;
use crate::backoff::Backoff;
use crate::error::Result;
use crate::kernel::version::keeps_gid_updates;
use crate::resolve::{self, Location, Mapping};
use crate::survey::{Host, Pod};
use crate::types::link::Link;

const UPDATE_TIMEOUT: Duration = Duration::from_secs(5);

/// Lets the queue drain before the move, if [`repair`] could not mend a loss after it.
pub(super) fn await_queued_updates(host: &Host, pod: &Pod, selector: &Selector) -> Result<()> {
    for link in interfaces_at_risk(host, pod, selector)? {
        if has_fixed_address(&link) {
            await_gids(host, pod, &link, Location::Host)?;
        }
    }
    Ok(())
}

/// Makes the kernel add the interfaces' GIDs again, if any is missing. It fails if the pod would
/// still have no RDMA on one of its addresses.
pub(super) fn repair(host: &Host, pod: &Pod, selector: &Selector) -> Result<(), AttachError> {
    for link in interfaces_at_risk(host, pod, selector)? {
        let missing = repair_interface(host, pod, &link)?;
        if missing.is_empty() {
            continue;
        }

        let addresses = Vec::from_iter(missing.iter().map(|gid| gid.to_canonical().to_string()));
        let error = AttachError::NoGid {
            ifname: link.name.clone(),
            addresses,
        };
        // A bond has its GIDs only on its active ports, and competes with them for the link-local one.
        let has_one_port = mappings(host, pod, &link)?.len() == 1;
        if has_one_port && !missing.into_iter().all(resolve::is_link_local) {
            return Err(error);
        }
        warn!("{error}");
    }
    Ok(())
}

/// Returns the GIDs that are still missing.
fn repair_interface(host: &Host, pod: &Pod, link: &Link) -> Result<Vec<Ipv6Addr>> {
    let missing = missing_gids(host, pod, link, Location::Here)?;
    if missing.is_empty() {
        return Ok(missing);
    }
    debug!("interface {} lacks the GIDs {missing:?}", link.name);

    // This is the one event that adds all the GIDs again and costs the pod no address or route. If
    // the driver refuses it, an update that is only late can still come.
    if !has_fixed_address(link)
        && let Err(error) = pod.namespace.route()?.set_same_address(link)
    {
        warn!("{error}");
    }
    await_gids(host, pod, link, Location::Here)
}

fn interfaces_at_risk(host: &Host, pod: &Pod, selector: &Selector) -> Result<Vec<Link>> {
    if host.is_shared() || keeps_gid_updates(host.namespace.sysfs()?) {
        return Ok(Vec::new());
    }

    let mut links = match selector.ifname {
        Some(_) => Vec::from_iter(selector.link(pod)?),
        None => pod.namespace.links()?,
    };

    // InfiniBand's GIDs do not come from addresses.
    links.retain(|link| !link.is_ipoib);
    Ok(links)
}

/// An ipvlan has its lower interface's MAC address, and refuses to be given one.
fn has_fixed_address(link: &Link) -> bool {
    matches!(link.kind.as_deref(), Some("ipvlan" | "ipvtap"))
}

/// Returns the GIDs that are still missing when the time is up.
fn await_gids(host: &Host, pod: &Pod, link: &Link, location: Location) -> Result<Vec<Ipv6Addr>> {
    let mut backoff = Backoff::new(UPDATE_TIMEOUT);

    loop {
        let missing = missing_gids(host, pod, link, location)?;
        if missing.is_empty() || backoff.has_timed_out() {
            return Ok(missing);
        }
        backoff.pause();
    }
}

/// What the interface's RoCE devices lack, as far as those are at `location`.
fn missing_gids(host: &Host, pod: &Pod, link: &Link, location: Location) -> Result<Vec<Ipv6Addr>> {
    let namespace = match location {
        Location::Here => &pod.namespace,
        _ => &host.namespace,
    };

    let mut missing = Vec::new();
    for mapping in mappings(host, pod, link)? {
        // An iWARP device's only GID is its MAC address.
        if mapping.location == location
            && let Some(device) = namespace.netlink()?.device_named(&mapping.device)?
            && matches!(device.protocol.as_deref(), Some("roce" | "ib"))
        {
            let sysfs = namespace.sysfs()?;
            missing.extend(resolve::missing_gids(&pod.namespace, sysfs, &mapping)?);
        }
    }
    Ok(missing)
}

fn mappings(host: &Host, pod: &Pod, link: &Link) -> Result<Vec<Mapping>> {
    resolve::Search::new(&pod.namespace, Some(&host.namespace)).devices_of(link)
}

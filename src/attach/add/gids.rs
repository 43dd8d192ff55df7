//! Sees that the pod has its interface's GIDs, on kernels whose moves can lose them.
//!
//! The kernel updates GID tables from a queue. An older one skips a device that is in mid-move, and
//! never comes back to it. The plugin before us has only just added the pod's addresses, so their
//! updates can still be queued.

use std::net::Ipv6Addr;
use std::time::Duration;

use log::{debug, warn};

use crate::attach::change::locked::LockedParent;
use crate::attach::error::AttachError;
use crate::attach::request::Selector;
use crate::backoff::Backoff;
use crate::error::Result;
use crate::kernel::version::keeps_gid_updates;
use crate::resolve::{self, Location, Mapping};
use crate::survey::{Host, Pod};
use crate::types::device::DeviceName;
use crate::types::link::Link;

const UPDATE_TIMEOUT: Duration = Duration::from_secs(5);

/// The GID tables to look at.
#[derive(Clone, Copy)]
enum Tables<'a> {
    /// Before the move, when the device is not chosen yet.
    OnHost,
    /// That of the device which has this name in the pod.
    Of(&'a DeviceName),
}

/// Lets the queue drain before the move, if [`repair`] could not mend a loss after it.
pub(super) fn await_queued_updates(host: &Host, pod: &Pod, selector: &Selector) -> Result<()> {
    for link in interfaces_at_risk(host, pod, selector)? {
        if has_fixed_address(&link) {
            await_gids(host, pod, &link, Tables::OnHost)?;
        }
    }
    Ok(())
}

/// Makes the kernel add the GIDs of the device's interfaces again, if any is missing. It fails if
/// the pod would still have no RDMA on one of its addresses.
pub(super) fn repair(
    locked: &LockedParent<'_>,
    pod: &Pod,
    selector: &Selector,
    device: &DeviceName,
) -> Result<(), AttachError> {
    for link in interfaces_at_risk(locked.host, pod, selector)? {
        locked.lock.show_progress();
        let missing = match repair_interface(locked.host, pod, &link, Tables::Of(device)) {
            Ok(missing) if missing.is_empty() => continue,
            Ok(missing) => missing,
            // A table that cannot be read is most likely whole.
            Err(error) => {
                warn!(
                    "the move may have cost interface {} its GIDs: {error}",
                    link.name
                );
                continue;
            }
        };

        let addresses = Vec::from_iter(missing.iter().map(|gid| gid.to_canonical().to_string()));
        let ifname = link.name;
        let error = AttachError::NoGid { ifname, addresses };
        // A missing link-local GID is only a warning: a bond and its member compete for that slot.
        if !missing.into_iter().all(resolve::is_link_local) {
            return Err(error);
        }
        warn!("{error}");
    }
    Ok(())
}

/// Returns the GIDs that are still missing.
fn repair_interface(
    host: &Host,
    pod: &Pod,
    link: &Link,
    tables: Tables<'_>,
) -> Result<Vec<Ipv6Addr>> {
    let missing = missing_gids(host, pod, link, tables)?;
    if missing.is_empty() {
        return Ok(missing);
    }

    // This is the one event that adds all the GIDs again and costs the pod no address or route. If
    // the driver refuses it, an update that is only late can still come.
    if !has_fixed_address(link)
        && let Err(error) = pod.namespace.route()?.set_same_address(link)
    {
        warn!("{error}");
    }
    await_gids(host, pod, link, tables)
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
fn await_gids(host: &Host, pod: &Pod, link: &Link, tables: Tables<'_>) -> Result<Vec<Ipv6Addr>> {
    let mut backoff = Backoff::new(UPDATE_TIMEOUT);

    loop {
        let missing = missing_gids(host, pod, link, tables)?;
        if missing.is_empty() || backoff.has_timed_out() {
            return Ok(missing);
        }
        backoff.pause();
    }
}

/// What the tables of the interface's RoCE ports lack.
fn missing_gids(host: &Host, pod: &Pod, link: &Link, tables: Tables<'_>) -> Result<Vec<Ipv6Addr>> {
    let search = resolve::Search::new(&pod.namespace, Some(&host.namespace));

    let mut missing = Vec::new();
    for mapping in search.devices_of(link)? {
        let namespace = match (tables, mapping.location) {
            (Tables::OnHost, Location::Host) => &host.namespace,
            (Tables::Of(device), Location::Here) if *device == mapping.device => &pod.namespace,
            _ => continue,
        };
        // An iWARP device's only GID is its MAC address.
        if let Some(device) = namespace.netlink()?.device_named(&mapping.device)?
            && matches!(device.protocol.as_deref(), Some("roce" | "ib"))
            && !is_a_bonds_backup(host, pod, &mapping)?
        {
            let sysfs = namespace.sysfs()?;
            missing.extend(resolve::missing_gids(&pod.namespace, sysfs, &mapping)?);
        }
    }

    if !missing.is_empty() {
        debug!("interface {} lacks the GIDs {missing:?}", link.name);
    }
    Ok(missing)
}

/// If a bond has one active member, the kernel gives its GIDs to that member's port alone.
fn is_a_bonds_backup(host: &Host, pod: &Pod, mapping: &Mapping) -> Result<bool> {
    let Some(member) = &mapping.stacked_on else {
        return Ok(false);
    };
    for namespace in [&pod.namespace, &host.namespace] {
        if let Some(active) = namespace.sysfs()?.active_member_beside(member)? {
            return Ok(active != *member);
        }
    }
    Ok(false)
}

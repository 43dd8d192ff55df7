//! The interfaces that somebody relies on, and that a device's move would destroy.

use std::path::PathBuf;

use super::host_users::HostUser;
use crate::error::Result;
use crate::kernel::netlink::nldev::Device;
use crate::survey::{Host, Pod};
use crate::types::bus::{BusId, Parent};
use crate::types::link::Link;

/// `pod` is where the device is to go, if that is known.
pub(super) fn find(
    host: &Host,
    parent: &Parent,
    device: &Device,
    pod: Option<&Pod>,
) -> Result<Vec<HostUser>> {
    let Some(bus) = parent.bus().filter(|_| device.may_have_ipoib()) else {
        return Ok(Vec::new());
    };
    let names = host.namespace.sysfs()?.interfaces_on(bus)?;
    let on_host = ipoib_on_host(host, &names)?;

    let mut users = Vec::new();
    for link in &on_host {
        if let Some(reason) = why_needed(host, link)? {
            users.push(format!("the IPoIB interface {} ({reason})", link.name));
        }
    }
    if another_pod_has_a_port(host, bus, names.len(), pod)? {
        users.push("an interface in another pod".into());
    }
    if let Some(netns) = pod_with_a_partition(host, device, &on_host)? {
        users.push(format!(
            "an IPoIB partition in another pod ({})",
            netns.display()
        ));
    }
    Ok(users.into_iter().map(HostUser::Interface).collect())
}

/// Those of these interfaces that are IPoIB's, with their partitions.
fn ipoib_on_host(host: &Host, names: &[String]) -> Result<Vec<Link>> {
    let mut links = host.namespace.links()?;

    // sysfs puts a partition on no bus device if netlink has made it, so this goes by its port.
    let mut ports = links.clone();
    ports.retain(|link| names.contains(&link.name));
    links.retain(|link| ports.iter().any(|port| link.is_on_port(port)));
    Ok(links)
}

/// What an IPoIB interface of the host's has that its successor would lack.
fn why_needed(host: &Host, link: &Link) -> Result<Option<&'static str>> {
    if link.is_partition() {
        return Ok(Some("a partition"));
    }
    if link.master.is_some() {
        return Ok(Some("a member of a bond"));
    }

    // The kernel gives any interface that is up a link-local address.
    let addresses = host.namespace.route()?.addresses(link.index)?;
    let has_address = addresses.iter().any(|address| !address.has_local_scope);
    Ok(has_address.then_some("it has an IP address"))
}

/// `on_host` is how many of the bus device's interfaces the host has.
fn another_pod_has_a_port(
    host: &Host,
    bus: &BusId,
    on_host: usize,
    pod: Option<&Pod>,
) -> Result<bool> {
    let sysfs = host.namespace.sysfs()?;
    let hidden = sysfs.count_interfaces_on(bus)?.saturating_sub(on_host);

    match pod {
        // Some may be the pod's own. Counting those mounts its sysfs, so that comes last.
        Some(pod) if hidden > 0 => Ok(hidden > pod.namespace.sysfs()?.interfaces_on(bus)?.len()),
        _ => Ok(hidden > 0),
    }
}

/// The ipoib plugin gives each of its pods a partition, of which the host's sysfs shows nothing.
fn pod_with_a_partition(host: &Host, device: &Device, on_host: &[Link]) -> Result<Option<PathBuf>> {
    if on_host.is_empty() {
        return Ok(None);
    }

    // The count spares the usual device a look into every namespace. It is no proof by itself,
    // because it includes an interface that the kernel is still making.
    let count = host
        .namespace
        .netlink()?
        .count_ipoib_interfaces(device.index)?;
    if count.is_some_and(|count| count <= on_host.len()) {
        return Ok(None);
    }

    let is_a_partition = |link: &Link| on_host.iter().any(|port| link.is_on_port(port));
    let found = host.namespace.find_in_others(is_a_partition)?;
    Ok(found.map(|(path, _)| path))
}

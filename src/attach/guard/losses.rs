//! What else the host loses in a move. None of it is a reason to refuse, so each is a warning.

use log::debug;

use super::host_users::{HostUsers, describe, openers_of};
use crate::error::Result;
use crate::kernel::netlink::nldev::Device;
use crate::survey::Host;

/// The warnings to give once the device has moved. `users` are those that it may cut off.
pub(crate) fn warnings(host: &Host, device: &Device, users: &HostUsers) -> Result<Vec<String>> {
    let name = &device.name;

    let mut losses = vec![("these users were cut off", describe(&users.all))];
    if users.has_open_files {
        let openers = openers_of(host.namespace.netlink()?, device.index)?;
        let processes = describe(&(&openers - &users.all));
        losses.push(("these processes have lost it", processes));
    }
    if device.last_port > 1 {
        let interfaces = interfaces_that_are_up(host, device)?.join(", ");
        losses.push(("these ports' interfaces have lost RDMA", interfaces));
    }

    let mut warnings = Vec::new();
    for (loss, names) in losses {
        if !names.is_empty() {
            warnings.push(format!("{name} has left the host, where {loss}: {names}"));
        }
    }
    if let Some(error) = &users.unlisted {
        debug!("{error}");
        warnings.push(format!(
            "the driver of {name} cannot list its queue pairs, so any user that does not connect \
             through RDMA CM was not seen"
        ));
    }
    Ok(warnings)
}

/// The kernel gives a port's interface only if that is on the host too.
fn interfaces_that_are_up(host: &Host, device: &Device) -> Result<Vec<String>> {
    let netlink = host.namespace.netlink()?;

    let mut names = Vec::new();
    for port in 1..=device.last_port {
        if let Some(index) = netlink.port_interface(device.index, port)?
            && let Some(link) = host.namespace.route()?.link_numbered(index)?
            && link.is_up
            && !link.is_ipoib
            && !names.contains(&link.name)
        {
            names.push(link.name);
        }
    }
    Ok(names)
}

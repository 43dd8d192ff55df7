//! Refuses a move that would do harm. This runs before anything is changed.

use super::error::AttachError;
use super::host_users::HostUsers;
use super::request::Selector;
use super::select::{Selected, devices_behind};
use crate::kernel::moves::ensure_no_sub_device;
use crate::kernel::netlink::nldev::Device;
use crate::resolve::Location;
use crate::survey::{Host, Pod};

/// Returns a warning for each loss to the host that is no reason to refuse.
pub(super) fn ensure_move_is_safe(
    host: &Host,
    pod: &Pod,
    selector: &Selector,
    selected: &Selected,
) -> Result<Vec<String>, AttachError> {
    let Selected { parent, device, .. } = selected;

    ensure_no_sub_device(device, parent, [&host.namespace, &pod.namespace])?;
    ensure_pod_keeps_its_interfaces(host, pod, device)?;

    let users = HostUsers::read(host, pod, selected)?;
    let modules = ensure_modules_allow(selector, device, users.modules)?;

    let mut warnings = Vec::new();
    for (loss, names) in [
        ("these kernel modules have lost their connections", modules),
        ("these processes have lost it", users.processes),
        ("these ports' interfaces have lost RDMA", users.interfaces),
        (
            "these IPoIB interfaces have lost their addresses and partitions",
            users.ipoib_interfaces,
        ),
    ] {
        if !names.is_empty() {
            let (device, names) = (&device.name, names.join(", "));
            warnings.push(format!("{device} has left the host, where {loss}: {names}"));
        }
    }
    if users.has_interface_in_another_pod {
        warnings.push(format!(
            "another pod has an interface of {}'s function. If that was IPoIB the move has destroyed \
             it, and otherwise it has lost RDMA",
            device.name
        ));
    }
    Ok(warnings)
}

/// The part of [`ensure_move_is_safe`] that is about the host's users, who can come while ADD waits
/// for its turn.
pub(super) fn ensure_host_can_spare(
    host: &Host,
    selector: &Selector,
    device: &Device,
) -> Result<(), AttachError> {
    let users = HostUsers::of_resources(host, device)?;
    ensure_modules_allow(selector, device, users.modules)?;
    Ok(())
}

/// Returns the modules that are going to lose their connections.
fn ensure_modules_allow(
    selector: &Selector,
    device: &Device,
    modules: Vec<String>,
) -> Result<Vec<String>, AttachError> {
    if modules.is_empty() || selector.may_take_parent {
        return Ok(modules);
    }
    Err(AttachError::KernelConnections {
        device: device.name.clone(),
        modules,
    })
}

/// A move destroys the device's IPoIB interfaces and makes new ones, so the pod would lose its own.
fn ensure_pod_keeps_its_interfaces(
    host: &Host,
    pod: &Pod,
    device: &Device,
) -> Result<(), AttachError> {
    // This saves the usual device, which cannot have IPoIB, a look at the interfaces.
    if !device.may_have_ipoib() {
        return Ok(());
    }

    for link in pod.namespace.links()? {
        if !link.is_ipoib {
            continue;
        }
        let mappings = devices_behind(host, pod, &link)?;
        if mappings
            .iter()
            .any(|mapping| mapping.device == device.name && mapping.location == Location::Host)
        {
            return Err(AttachError::Ipoib {
                ifname: link.name,
                device: device.name.clone(),
            });
        }
    }
    Ok(())
}

//! Refuses a move that would do harm. This runs before anything is changed.

use super::error::AttachError;
use super::host::Host;
use super::pod::Pod;
use super::request::Selector;
use super::select::{Selected, devices_behind};
use crate::kernel::moves::ensure_no_sub_device;
use crate::kernel::netlink::nldev::Device;

pub(super) fn ensure_move_is_safe(
    host: &Host,
    pod: &Pod,
    selector: &Selector,
    selected: &Selected,
) -> Result<(), AttachError> {
    let Selected { parent, device, .. } = selected;

    ensure_no_sub_device(device, parent, [&host.namespace, &pod.namespace])?;
    ensure_pod_keeps_its_interface(host, pod, &selector.ifname, device)
}

/// A move destroys the device's IPoIB interfaces and makes new ones, so the pod would lose its own.
fn ensure_pod_keeps_its_interface(
    host: &Host,
    pod: &Pod,
    ifname: &str,
    device: &Device,
) -> Result<(), AttachError> {
    // This saves the usual device, which cannot have IPoIB, a look at the interface.
    if !device.may_have_ipoib() {
        return Ok(());
    }

    if let Some(link) = pod.namespace.link(ifname)?
        && link.is_ipoib
    {
        let mappings = devices_behind(host, pod, &link)?;
        if mappings.iter().any(|mapping| mapping.device == device.name) {
            return Err(AttachError::Ipoib {
                ifname: link.name,
                device: device.name.clone(),
            });
        }
    }
    Ok(())
}

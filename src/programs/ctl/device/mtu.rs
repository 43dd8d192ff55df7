//! A port's MTU, which the kernel tells only to a verbs program.

use serde::Serialize;

use crate::programs::ctl::context::Context;
use crate::{DeviceInfo, LinkLayer, NodeDevice, Port, Sysfs};

/// What the kernel's `iboe_get_mtu` allows for.
const ROCE_HEADER_BYTES: u32 = 96;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Mtus {
    /// RoCE's own. An InfiniBand port's comes from its subnet manager, and is not known.
    pub mtu: Option<u32>,
    pub interface_mtu: Option<u32>,
}

impl Mtus {
    /// `sysfs` is that of the device's namespace.
    pub fn read(
        context: &Context,
        sysfs: &Sysfs,
        device: &NodeDevice,
        port: &Port,
        info: &DeviceInfo,
    ) -> crate::Result<Self> {
        let mut interface_mtu = None;
        if port.interface.is_some() {
            interface_mtu = sysfs.interface_mtu(port)?;
        }
        if interface_mtu.is_none() {
            interface_mtu = mtu_on_host(context.host()?.sysfs()?, port, info)?;
        }
        if interface_mtu.is_none() && port.interface.is_some() {
            interface_mtu = mtu_in_sharer(device, port)?;
        }

        let mut mtu = None;
        if port.link_layer == Some(LinkLayer::Ethernet) {
            mtu = interface_mtu.and_then(|interface_mtu| roce_mtu(info, interface_mtu));
        }
        Ok(Self { mtu, interface_mtu })
    }
}

/// A device can be in a pod while its interface is on the host. An InfiniBand port then names none,
/// so those of its function are tried, which is much less work than trying all the host's.
fn mtu_on_host(host: &Sysfs, port: &Port, info: &DeviceInfo) -> crate::Result<Option<u32>> {
    let mut names = match (&port.interface, &info.bus_id) {
        (Some(name), _) => vec![name.clone()],
        (None, Some(bus)) => host.interfaces_on(bus)?,
        (None, None) => Vec::new(),
    };
    // A partition's interface has a longer name than its parent's.
    names.sort_by_key(String::len);

    let mut candidate = port.clone();
    for name in names {
        candidate.interface = Some(name);
        if let Some(mtu) = host.interface_mtu(&candidate)? {
            return Ok(Some(mtu));
        }
    }
    Ok(None)
}

/// A shared device stays on the host, though one of its pods may have its interface.
fn mtu_in_sharer(device: &NodeDevice, port: &Port) -> crate::Result<Option<u32>> {
    for pod in device.sharers() {
        if let Some(mtu) = pod?.sysfs()?.interface_mtu(port)? {
            return Ok(Some(mtu));
        }
    }
    Ok(None)
}

/// Works it out as the drivers do: the largest of InfiniBand's sizes that fits into the interface's.
pub fn roce_mtu(info: &DeviceInfo, interface_mtu: u32) -> Option<u32> {
    // irdma and mana leave no room for the headers.
    let headers = match info.driver.as_deref() {
        Some("ice" | "i40e" | "idpf" | "mana") => 0,
        _ => ROCE_HEADER_BYTES,
    };
    let sizes = [4096, 2048, 1024, 512, 256];
    sizes
        .into_iter()
        .find(|size| size + headers <= interface_mtu)
}

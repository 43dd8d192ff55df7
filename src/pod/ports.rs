//! Chooses the ports of a pod's devices, and puts them in order.

use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::sysfs::Sysfs;
use crate::resolve::Mapping;
use crate::resolve::{self, is_link_local};
use crate::types::device::DeviceName;

/// One port of one of a pod's devices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rail {
    pub device: DeviceName,
    pub port: u32,
    /// A GID index and a type of service mean something only for RoCE.
    pub is_roce: bool,
    /// That of the RoCE v2 GID of the pod's interface.
    pub gid_index: Option<u32>,
    pub gid_is_link_local: bool,
    /// The type of service, if it is known.
    pub(super) tos: Option<u8>,
    /// Whether the pod's network has asked for that, rather than left it to the host.
    pub(super) tos_is_the_networks: bool,
}

/// The ports behind the pod's interfaces, in the order of those. Each device that no interface
/// leads to follows, in the order of `devices`.
pub(super) fn choose(
    namespace: &Namespace,
    devices: &[DeviceName],
    mappings: &[Mapping],
) -> Result<Vec<Rail>> {
    let sysfs = namespace.sysfs()?;

    let mut ports = Vec::new();
    for mapping in mappings {
        match mapping.port {
            Some(port) => ports.push((&mapping.device, port)),
            None => ports.extend(likely_ports(sysfs, &mapping.device)?),
        }
    }
    for device in devices {
        if mappings.iter().all(|mapping| mapping.device != *device) {
            ports.extend(likely_ports(sysfs, device)?);
        }
    }

    let mut rails: Vec<Rail> = Vec::new();
    for (device, port) in ports {
        if rails
            .iter()
            .any(|rail| rail.device == *device && rail.port == port)
        {
            continue;
        }
        let gid = resolve::gid_of_port(namespace, mappings, device, port)?;
        rails.push(Rail {
            device: device.clone(),
            port,
            is_roce: sysfs.is_roce(device, port)?,
            gid_index: gid.as_ref().map(|gid| gid.index),
            gid_is_link_local: gid.is_some_and(|gid| is_link_local(gid.gid)),
            tos: None,
            tos_is_the_networks: false,
        });
    }
    Ok(rails)
}

/// Those of the rails that are active.
pub(super) fn active(namespace: &Namespace, rails: Vec<Rail>) -> Result<Vec<Rail>> {
    let mut active = Vec::new();
    for rail in rails {
        if namespace
            .sysfs()?
            .port(&rail.device, rail.port)?
            .is_active()
        {
            active.push(rail);
        }
    }
    Ok(active)
}

/// The active ports of a device, or else its first.
fn likely_ports<'a>(sysfs: &Sysfs, device: &'a DeviceName) -> Result<Vec<(&'a DeviceName, u32)>> {
    let all = sysfs.ports(device)?;

    let mut chosen = Vec::new();
    for port in &all {
        if all.len() > 1 && sysfs.port(device, *port)?.is_active() {
            chosen.push((device, *port));
        }
    }
    if chosen.is_empty() {
        chosen.extend(all.first().map(|port| (device, *port)));
    }
    Ok(chosen)
}

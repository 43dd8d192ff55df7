//! The name that a port's interface has on the host, also while a pod has that interface.
//!
//! A network names a host-device rail so, and so does the error of a second pod that asks for it.

use serde::Serialize;

use crate::resolve::{self, Mapping};
use crate::{BusId, LinkLayer, Namespace, NodeDevice, Port};

#[derive(Serialize)]
pub struct NamedPort {
    #[serde(flatten)]
    pub port: Port,
    /// `None` if the plugin that moved the interface has not noted that name.
    pub host_interface: Option<String>,
    /// Whether that interface is on the host now.
    #[serde(skip)]
    pub is_on_host: bool,
}

/// `namespace` is the device's.
pub fn read_named_ports(
    host: &Namespace,
    namespace: &Namespace,
    device: &NodeDevice,
) -> crate::Result<Vec<NamedPort>> {
    let mut ports = Vec::new();
    for port in device.ports(namespace.sysfs()?)? {
        let on_host = match &device.bus_id {
            Some(bus) => interface_in(host, device, bus, &port)?,
            None => port.interface.clone(),
        };
        let is_on_host = on_host.is_some();
        let host_interface = match (on_host, &device.bus_id) {
            (None, Some(bus)) => name_before_the_pod(namespace, device, bus, &port)?,
            (on_host, _) => on_host,
        };
        ports.push(NamedPort {
            port,
            host_interface,
            is_on_host,
        });
    }
    Ok(ports)
}

fn name_before_the_pod(
    namespace: &Namespace,
    device: &NodeDevice,
    bus: &BusId,
    port: &Port,
) -> crate::Result<Option<String>> {
    if let Some(name) = interface_in(namespace, device, bus, port)? {
        return namespace.sysfs()?.interface_alias(&name);
    }

    // A shared device stays on the host, though one of its pods may have its interface.
    for pod in device.sharers() {
        let pod = pod?;
        if let Some(name) = interface_in(&pod, device, bus, port)? {
            return pod.sysfs()?.interface_alias(&name);
        }
    }
    Ok(None)
}

/// The port's interface, if that is in this namespace.
fn interface_in(
    namespace: &Namespace,
    device: &NodeDevice,
    bus: &BusId,
    port: &Port,
) -> crate::Result<Option<String>> {
    let mut names = namespace.sysfs()?.interfaces_on(bus)?;
    match &port.interface {
        Some(name) => names.retain(|other| other == name),
        // An InfiniBand port names no interface that is in another namespace than its device, and a
        // switch's port names none at all.
        None => names.retain(|_| port.port == 1),
    }
    // A partition's interface has a longer name than its parent's.
    let name = names.into_iter().min_by_key(String::len);

    // NVIDIA's driver hides a port's interface that is in a pod. The one found here is then another port's.
    if let (Some(name), None, Some(LinkLayer::Ethernet)) = (&name, &port.interface, port.link_layer)
    {
        let may_be_this_port = |mapping: &Mapping| {
            mapping.device == device.name && mapping.port.is_none_or(|number| number == port.port)
        };
        if !resolve::interface(namespace, name)?
            .iter()
            .any(may_be_this_port)
        {
            return Ok(None);
        }
    }
    Ok(name)
}

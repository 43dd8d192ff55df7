//! Reads and sets RoCE quality of service.
//!
//! The *connection settings* are the type of service and the RoCE mode of RDMA CM connections. They
//! live in configfs, and every move resets them. The *traffic class* lives in sysfs, and survives a
//! move. Both are reached by the device's current name. configfs knows no namespaces, so for the
//! connection settings no other device on the node may have that name.

mod configfs;
mod traffic_class;

use std::collections::BTreeMap;

use nix::errno::Errno;

pub(crate) use self::configfs::remove_leftover;
use self::configfs::{Directory, with_directory};
pub(crate) use self::traffic_class::Change;
use crate::error::{Error, Result, Unless};
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::Device;
use crate::kernel::sysfs::Sysfs;
use crate::state::lock::ParentLock;
use crate::types::device::DeviceName;
use crate::types::qos::{PortQos, QosRequest};

/// The RoCE type of service that RDMA CM connections get by default, for each of the ports.
///
/// The device may be in any namespace. The map is empty if the connection manager does not know it.
/// This needs root, because it makes the device's directory in configfs for a moment. It takes
/// no lock that an ADD or a DEL waits for.
///
/// configfs knows a device only by its name, so this fails with [`Error::SharedName`] if devices in
/// several namespaces have that. [`NodeDevice::type_of_service`](crate::NodeDevice::type_of_service)
/// does not.
pub fn type_of_service(device: &DeviceName, ports: &[u32]) -> Result<BTreeMap<u32, u8>> {
    if Sysfs::open("/sys")?.has_twins(device)? {
        return Err(Error::SharedName(device.to_string()));
    }
    type_of_service_of_only(device, ports)
}

/// As [`type_of_service`], for a caller that knows the device to be the only one of its name.
pub(crate) fn type_of_service_of_only(
    device: &DeviceName,
    ports: &[u32],
) -> Result<BTreeMap<u32, u8>> {
    let read_each_port = |directory: &Directory| {
        let mut values = BTreeMap::new();
        for port in ports {
            values.insert(*port, directory.tos(*port)?);
        }
        Ok(values)
    };

    match with_directory(None, device, read_each_port) {
        Ok(values) => Ok(values.unwrap_or_default()),
        Err(error) if error.is(Errno::ENODEV) => Ok(BTreeMap::new()),
        Err(error) => Err(error),
    }
}

/// The traffic class that NVIDIA's own driver forces on a port of a device that `sysfs` shows. It is
/// `None` if it is unset, and with any other driver.
pub fn traffic_class(sysfs: &Sysfs, device: &DeviceName, port: u32) -> Result<Option<u8>> {
    traffic_class::read(sysfs, device, port)
}

/// The settings of these RoCE ports of a device that `sysfs` shows.
pub(crate) fn read(
    lock: &ParentLock,
    sysfs: &Sysfs,
    device: &DeviceName,
    roce_ports: &[u32],
) -> Result<Vec<PortQos>> {
    let mut ports = Vec::new();
    for &port in roce_ports {
        let tc = traffic_class::read(sysfs, device, port)?;
        ports.push(PortQos {
            port,
            tos: None,
            roce_v1: false,
            tc,
        });
    }

    let add_connection_settings = |directory: &Directory| {
        let mut ports = ports.clone();
        for qos in &mut ports {
            qos.tos = Some(directory.tos(qos.port)?);
            qos.roce_v1 = directory.is_roce_v1(qos.port)?;
        }
        Ok(ports)
    };
    match with_directory(Some(lock), device, add_connection_settings) {
        Ok(Some(complete)) => Ok(complete),
        Ok(None) => Ok(ports),
        Err(error) if error.is(Errno::ENODEV) => Ok(ports),
        Err(error) => Err(error),
    }
}

pub(crate) fn roce_ports(namespace: &Namespace, device: &Device) -> Result<Vec<u32>> {
    match (device.protocol.as_deref(), device.last_port) {
        (Some("roce"), 1) => return Ok(vec![1]),
        (Some("roce" | "ib"), 2..) => {}
        _ => return Ok(Vec::new()),
    }

    // The protocol is only the first port's, and mlx4 can run one port of each kind.
    let sysfs = namespace.sysfs()?;
    let mut ports = Vec::new();
    for port in sysfs.ports(&device.name)? {
        if sysfs.is_roce(&device.name, port)? {
            ports.push(port);
        }
    }
    Ok(ports)
}

/// `request` is what the pod's networks ask for. Unless that has a type of service, default values
/// are in place already.
pub(crate) fn has_connection_settings_to_write(ports: &[PortQos], request: QosRequest) -> bool {
    let all_are_default = ports.iter().all(PortQos::has_default_connection_settings);
    !ports.is_empty() && (!all_are_default || request.tos.is_some())
}

/// Gives each port its type of service and RoCE mode, as far as those have to be written.
///
/// Fails with ENODEV if there is a value to set and the connection manager does not know the
/// device.
pub(crate) fn set_connection_settings(
    lock: &ParentLock,
    device: &DeviceName,
    ports: &[PortQos],
    request: QosRequest,
) -> Result<Change> {
    if !has_connection_settings_to_write(ports, request) {
        return Ok(Change::Made);
    }

    let write_each_port = |directory: &Directory| {
        for qos in ports {
            if let Some(tos) = qos.tos {
                directory.set_tos(qos.port, tos)?;
            }
            if qos.roce_v1 {
                directory.set_roce_v1(qos.port)?;
            }
        }
        Ok(())
    };
    let written = with_directory(Some(lock), device, write_each_port);

    // A connection manager that does not know the device will start it with the defaults.
    if ports.iter().all(PortQos::has_default_connection_settings) {
        written.unless(Errno::ENODEV)?;
        return Ok(Change::Made);
    }
    match written? {
        Some(()) => Ok(Change::Made),
        None => Ok(Change::Unsupported),
    }
}

/// Gives each port its traffic class, or unsets that where it has none.
pub(crate) fn set_traffic_class(
    sysfs: &Sysfs,
    device: &DeviceName,
    ports: &[PortQos],
) -> Result<Change> {
    let mut change = Change::Made;
    for qos in ports {
        if traffic_class::write(sysfs, device, qos.port, qos.tc)? == Change::Unsupported {
            change = Change::Unsupported;
        }
    }
    Ok(change)
}

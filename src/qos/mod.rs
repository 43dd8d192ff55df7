//! RoCE quality of service: what a move resets, and what a pod may ask for.

mod configfs;
mod traffic_class;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use self::configfs::remove_leftover;
use self::configfs::with_directory;
use crate::error::Result;
use crate::kernel::netlink::nldev::Device;
use crate::kernel::sysfs::{LinkLayer, Sysfs};
use crate::lock::Lock;
use crate::types::device::DeviceName;

/// What a network asks for. `None` keeps the host's value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub tos: Option<u8>,
    pub tc: Option<u8>,
}

/// One RoCE port's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PortQos {
    pub port: u32,
    /// `None` when the connection manager does not know the device.
    pub tos: Option<u8>,
    pub roce_v1: bool,
    /// `None` when it is unset, or the driver has none.
    pub tc: Option<u8>,
}

/// The RoCE type of service that RDMA CM connections get by default, for each of the ports.
///
/// The device may be in any namespace. The map is empty if the connection manager does not know it.
/// This needs root: it makes the device's directory in configfs for a moment, under the plugin's lock.
pub fn type_of_service(device: &DeviceName, ports: &[u32]) -> Result<BTreeMap<u32, u8>> {
    let lock = Lock::poll()?;
    remove_leftover(&lock)?;
    let values = with_directory(&lock, device, |directory| {
        ports
            .iter()
            .map(|port| Ok((*port, directory.tos(*port)?)))
            .collect()
    });
    Ok(values?.unwrap_or_default())
}

/// The settings of each RoCE port of a device that `sysfs` shows.
pub(crate) fn read(lock: &Lock, sysfs: &Sysfs, device: &Device) -> Result<Vec<PortQos>> {
    let mut ports = Vec::new();
    for port in roce_ports(sysfs, device)? {
        ports.push(PortQos {
            port,
            tos: None,
            roce_v1: false,
            tc: traffic_class::read(sysfs, &device.name, port)?,
        });
    }
    if !ports.is_empty() {
        with_directory(lock, &device.name, |directory| {
            ports.iter_mut().try_for_each(|qos| {
                (qos.tos, qos.roce_v1) = (
                    Some(directory.tos(qos.port)?),
                    directory.is_roce_v1(qos.port)?,
                );
                Ok(())
            })
        })?;
    }
    Ok(ports)
}

fn roce_ports(sysfs: &Sysfs, device: &Device) -> Result<Vec<u32>> {
    match (device.protocol.as_deref(), device.last_port) {
        (Some("roce"), 1) => Ok(vec![1]),
        // The protocol is only the first port's, and mlx4 can run one port of each kind.
        (Some("roce" | "ib"), 2..) => {
            let roce = |port| {
                Ok(
                    (sysfs.link_layer(&device.name, port)? == Some(LinkLayer::Ethernet))
                        .then_some(port),
                )
            };
            sysfs
                .ports(&device.name)?
                .into_iter()
                .filter_map(|port| roce(port).transpose())
                .collect()
        }
        _ => Ok(Vec::new()),
    }
}

/// Gives each port the type of service `tos`, or else its own, and its RoCE mode. A device that has
/// just moved has the defaults, so those are only written when `overwrite` is set.
pub(crate) fn set_connection_defaults(
    lock: &Lock,
    device: &DeviceName,
    ports: &[PortQos],
    tos: Option<u8>,
    overwrite: bool,
) -> Result<()> {
    let new_tos = |qos: &PortQos| tos.or(qos.tos).filter(|value| overwrite || *value != 0);
    if !ports
        .iter()
        .any(|qos| new_tos(qos).is_some() || qos.roce_v1)
    {
        return Ok(());
    }
    let written = with_directory(lock, device, |directory| {
        ports.iter().try_for_each(|qos| {
            new_tos(qos)
                .map(|value| directory.set_tos(qos.port, value))
                .transpose()?;
            if qos.roce_v1 {
                directory.set_roce_v1(qos.port)
            } else {
                Ok(())
            }
        })
    });
    written.map(drop)
}

/// Gives each port the traffic class `tc`, or else its own. Returns whether the driver has one.
pub(crate) fn set_traffic_class(
    sysfs: &Sysfs,
    device: &DeviceName,
    ports: &[PortQos],
    tc: Option<u8>,
) -> Result<bool> {
    ports.iter().try_fold(true, |all, qos| {
        Ok(traffic_class::write(sysfs, device, qos.port, tc.or(qos.tc))? && all)
    })
}

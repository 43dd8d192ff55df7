//! `rdmactl show`

use serde::Serialize;
use serde_json::json;

use crate::Sysfs;
use crate::programs::ctl::context::{Context, Filter, PodFilter, Reading};
use crate::programs::ctl::device::argument::DeviceArgument;
use crate::programs::ctl::device::host_interface::{NamedPort, read_named_ports};
use crate::programs::ctl::device::mtu::Mtus;
use crate::programs::ctl::device::pcie::PcieLink;
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output::describe::{device_json, owner};
use crate::programs::ctl::output::{self, cell, rate_in_words};
use crate::{CharDevice, DeviceInfo, DeviceName, Gid, Namespace, NodeDevice, Place, Port};

#[derive(clap::Args)]
pub struct Args {
    /// Choose the device by its current name, its name on the host, its bus ID or its interface [default: the pod's]
    #[arg(required_unless_present_any = ["pod", "container", "netns"])]
    device: Option<DeviceArgument>,
    #[command(flatten)]
    pod: PodFilter,
}

#[derive(Serialize)]
struct Details {
    #[serde(flatten)]
    info: DeviceInfo,
    /// That of its PF, if it has one.
    pcie_link: Option<PcieLink>,
    ports: Vec<PortDetails>,
    char_devices: Vec<CharDevice>,
}

#[derive(Serialize)]
struct PortDetails {
    #[serde(flatten)]
    port: Port,
    host_interface: Option<String>,
    lid: Option<u32>,
    #[serde(flatten)]
    mtus: Mtus,
    type_of_service: Option<u8>,
    traffic_class: Option<u8>,
    gids: Vec<Gid>,
    pkeys: Vec<Partition>,
}

#[derive(Serialize)]
struct Partition {
    index: u32,
    pkey: String,
    full_member: bool,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let filter = Filter {
        device: args.device,
        pod: args.pod,
    };
    let read =
        |namespace: &Namespace, device: &NodeDevice| read_details(context, namespace, device);
    let (device, details) = choose(filter.device.as_ref(), context.read_each(&filter, read)?)?;
    let details = details?;

    if context.json {
        return output::json(&device_json(&device, json!(details)));
    }
    print_facts(&device, &details)?;
    output::print("\n")?;
    print_ports(&details.ports)?;
    output::print("\n")?;
    print_settings(&details.ports)?;
    output::print("\n")?;
    print_gids(&details.ports)?;
    print_partitions(&details.ports)
}

/// The device that the name fits best: the one that has it on the host, else one that has it now,
/// else one that had it on the host.
fn choose<T>(wanted: Option<&DeviceArgument>, mut readings: Vec<Reading<T>>) -> Result<Reading<T>> {
    let is_the_name = |name: &DeviceName| wanted.is_some_and(|wanted| wanted.is_name(name));
    let fit = |(device, _): &Reading<T>| {
        let has_it_now = is_the_name(&device.name);
        let is_on_host = device.place == Place::Host;
        (
            has_it_now && is_on_host,
            has_it_now,
            is_the_name(&device.host_name),
        )
    };
    let best = readings.iter().map(fit).max();
    readings.retain(|reading| Some(fit(reading)) == best);

    if readings.len() > 1 {
        let describe = |(device, _): &Reading<T>| format!("{} of {}", device.name, owner(device));
        return Err(Error::SeveralDevices(
            readings.iter().map(describe).collect(),
        ));
    }
    readings
        .pop()
        .ok_or_else(|| wanted.map_or(Error::NoRails, DeviceArgument::not_found))
}

fn read_details(
    context: &Context,
    namespace: &Namespace,
    device: &NodeDevice,
) -> crate::Result<Details> {
    let sysfs = namespace.sysfs()?;
    let info = sysfs.device(&device.name)?;

    let mut ports = Vec::new();
    for NamedPort {
        port,
        host_interface,
        ..
    } in read_named_ports(&context.host()?, namespace, device)?
    {
        let partition = |(index, pkey): (u32, u16)| Partition {
            index,
            pkey: format!("{pkey:#06x}"),
            full_member: pkey >= 0x8000,
        };
        ports.push(PortDetails {
            pkeys: sysfs
                .pkeys(&device.name, port.port)?
                .into_iter()
                .map(partition)
                .collect(),
            host_interface,
            lid: sysfs.lid(&device.name, port.port)?,
            mtus: Mtus::read(context, sysfs, device, &port, &info)?,
            type_of_service: type_of_service(context, sysfs, device, port.port),
            traffic_class: crate::traffic_class(sysfs, &device.name, port.port)?,
            gids: device.gids(sysfs, port.port)?,
            port,
        });
    }

    let pcie_link = match &info.physical_function {
        Some(pf) => PcieLink::of_function(context.host()?.sysfs()?, pf)?,
        None => PcieLink::read(sysfs, &device.name)?,
    };
    Ok(Details {
        info,
        pcie_link,
        ports,
        char_devices: namespace.char_devices(&device.name)?,
    })
}

/// It is unknown without root, and in a copied tree.
fn type_of_service(context: &Context, sysfs: &Sysfs, device: &NodeDevice, port: u32) -> Option<u8> {
    if context.sysfs.is_some() || !sysfs.is_roce(&device.name, port).ok()? {
        return None;
    }
    device.type_of_service(&[port]).ok()?.get(&port).copied()
}

fn print_facts(device: &NodeDevice, details: &Details) -> Result<()> {
    let info = &details.info;
    let paths: Vec<_> = details
        .char_devices
        .iter()
        .map(|found| found.path.display().to_string())
        .collect();

    let interfaces = details.ports.iter().map(|port| port.host_interface.clone());
    let interfaces: Vec<String> = interfaces.flatten().collect();

    let facts = [
        ("host name", device.host_name.to_string()),
        ("host interface", output::list_cell(&interfaces, " ")),
        ("holder", owner(device)),
        (
            "stranded",
            if device.stranded { "yes" } else { "no" }.into(),
        ),
        ("bus", cell(info.bus_id.as_ref())),
        ("physical function", cell(info.physical_function.as_ref())),
        ("driver", cell(info.driver.as_ref())),
        ("firmware", cell(info.firmware.as_ref())),
        ("PCIe root", cell(info.pcie_root.as_ref())),
        ("PCIe link", cell(details.pcie_link.as_ref())),
        ("NUMA node", cell(info.numa_node)),
        ("node type", cell(info.node_type.as_ref())),
        ("node GUID", cell(info.node_guid)),
        ("system image GUID", cell(info.sys_image_guid)),
        ("character devices", output::list_cell(&paths, " ")),
    ];
    let header = ["DEVICE", &output::printable(device.name.as_str())];
    output::table(header, facts.map(|(name, value)| [name.into(), value]))
}

fn print_ports(ports: &[PortDetails]) -> Result<()> {
    let mut rows = Vec::new();
    for PortDetails { port, .. } in ports {
        let link_layer = port.link_layer.map(|layer| format!("{layer:?}"));
        rows.push([
            port.port.to_string(),
            cell(port.state),
            cell(port.physical_state.as_ref()),
            cell(link_layer),
            cell(port.bits_per_second.map(rate_in_words)),
            cell(port.guid),
            cell(port.interface.as_ref()),
        ]);
    }

    let header = [
        "PORT",
        "STATE",
        "PHYSICAL",
        "LAYER",
        "RATE",
        "GUID",
        "INTERFACE",
    ];
    output::table(header, rows)
}

fn print_settings(ports: &[PortDetails]) -> Result<()> {
    let mut rows = Vec::new();
    for details in ports {
        let with_dscp = |tos: u8| format!("{tos} (DSCP {})", tos >> 2);
        rows.push([
            details.port.port.to_string(),
            cell(details.lid),
            cell(details.mtus.mtu),
            cell(details.mtus.interface_mtu),
            cell(details.type_of_service.map(with_dscp)),
            cell(details.traffic_class),
        ]);
    }

    let header = [
        "PORT",
        "LID",
        "MTU",
        "INTERFACE-MTU",
        "TYPE-OF-SERVICE",
        "TRAFFIC-CLASS",
    ];
    output::table(header, rows)
}

fn print_gids(ports: &[PortDetails]) -> Result<()> {
    let mut rows = Vec::new();
    for PortDetails { port, gids, .. } in ports {
        for gid in gids {
            rows.push([
                port.port.to_string(),
                gid.index.to_string(),
                gid.gid.to_string(),
                cell(gid.gid_type),
                cell(gid.interface.as_ref()),
            ]);
        }
    }

    output::table(["PORT", "INDEX", "GID", "TYPE", "INTERFACE"], rows)
}

/// Only InfiniBand has them.
fn print_partitions(ports: &[PortDetails]) -> Result<()> {
    let mut rows = Vec::new();
    for PortDetails { port, pkeys, .. } in ports {
        for partition in pkeys {
            let membership = if partition.full_member {
                "full"
            } else {
                "limited"
            };
            rows.push([
                port.port.to_string(),
                partition.index.to_string(),
                partition.pkey.clone(),
                membership.into(),
            ]);
        }
    }
    if rows.is_empty() {
        return Ok(());
    }

    output::print("\n")?;
    output::table(["PORT", "INDEX", "PKEY", "MEMBER"], rows)
}

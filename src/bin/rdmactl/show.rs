//! `rdmactl show`

use rdma_cni::{CharDevice, DeviceInfo, DeviceName, Gid, GidType, Namespace, NodeDevice, Port};
use serde::Serialize;
use serde_json::json;

use crate::context::{Context, Filter, ports};
use crate::describe::{device_json, owner};
use crate::error::Result;
use crate::output::{self, cell};

#[derive(clap::Args)]
pub struct Args {
    /// The device, by its current name or its name on the host
    device: DeviceName,
}

#[derive(Serialize)]
struct Details {
    #[serde(flatten)]
    info: DeviceInfo,
    ports: Vec<PortDetails>,
    char_devices: Vec<CharDevice>,
}

#[derive(Serialize)]
struct PortDetails {
    #[serde(flatten)]
    port: Port,
    gids: Vec<Gid>,
}

pub fn run(context: &Context, Args { device }: Args) -> Result<()> {
    let devices = context.select(&Filter {
        device: Some(device.clone()),
        ..Filter::default()
    })?;
    let Some(device) = devices.iter().min_by_key(|found| found.name != device) else {
        return Ok(());
    };
    let details = context.read(device, |namespace| read(namespace, device))?;
    if context.json {
        output::json(&device_json(device, json!(details)))
    } else {
        print(device, &details)
    }
}

fn read(namespace: &Namespace, device: &NodeDevice) -> rdma_cni::Result<Details> {
    let (sysfs, name) = (namespace.sysfs()?, &device.name);
    let with_gids = |port: Port| {
        Ok(PortDetails {
            gids: sysfs.gids(name, port.port)?,
            port,
        })
    };
    let ports = ports(namespace, device)?
        .into_iter()
        .map(with_gids)
        .collect::<rdma_cni::Result<_>>()?;
    Ok(Details {
        info: sysfs.device(name)?,
        ports,
        char_devices: sysfs.char_devices(name)?,
    })
}

fn print(
    device: &NodeDevice,
    Details {
        info,
        ports,
        char_devices,
    }: &Details,
) -> Result<()> {
    let paths: Vec<_> = char_devices
        .iter()
        .map(|found| found.path.display().to_string())
        .collect();
    let facts = [
        ("host name", device.host_name.to_string()),
        ("holder", owner(device)),
        ("bus", cell(info.bus_id.as_ref())),
        ("driver", cell(info.driver.as_ref())),
        ("firmware", cell(info.firmware.as_ref())),
        ("NUMA node", cell(info.numa_node)),
        ("node type", cell(info.node_type.as_ref())),
        ("node GUID", cell(info.node_guid)),
        ("system image GUID", cell(info.sys_image_guid)),
        (
            "character devices",
            cell(Some(paths.join(" ")).filter(|all| !all.is_empty())),
        ),
    ];
    output::table(
        ["DEVICE", &output::printable(device.name.as_str())],
        facts.map(|(name, value)| [name.into(), value]),
    )?;

    output::print("\n")?;
    let port_rows = ports.iter().map(|PortDetails { port, .. }| {
        [
            port.port.to_string(),
            cell(port.state),
            cell(port.physical_state.as_ref()),
            cell(port.link_layer.map(|layer| format!("{layer:?}"))),
            cell(
                port.bits_per_second
                    .map(|rate| format!("{} Gb/s", rate as f64 / 1e9)),
            ),
            cell(port.guid),
            cell(port.interface.as_ref()),
        ]
    });
    output::table(
        [
            "PORT",
            "STATE",
            "PHYSICAL",
            "LAYER",
            "RATE",
            "GUID",
            "INTERFACE",
        ],
        port_rows,
    )?;

    output::print("\n")?;
    let gids = ports
        .iter()
        .flat_map(|details| details.gids.iter().map(|gid| (details.port.port, gid)));
    let gid_rows = gids.map(|(port, gid)| {
        let kind = gid.gid_type.map(|kind| {
            if kind == GidType::RoceV2 {
                "RoCE v2"
            } else {
                "IB/RoCE v1"
            }
        });
        [
            port.to_string(),
            gid.index.to_string(),
            gid.gid.to_string(),
            cell(kind),
            cell(gid.interface.as_ref()),
        ]
    });
    output::table(["PORT", "INDEX", "GID", "TYPE", "INTERFACE"], gid_rows)
}

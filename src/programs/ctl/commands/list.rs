//! `rdmactl list`

use serde::Serialize;
use serde_json::{Value, json};

use crate::programs::ctl::context::{Context, Filter};
use crate::programs::ctl::device::host_interface::{NamedPort, read_named_ports};
use crate::programs::ctl::error::Result;
use crate::programs::ctl::output::describe::{
    device_json, owner, pod_name, short_id, why_stranded,
};
use crate::programs::ctl::output::fit::{self, Column, Fit};
use crate::programs::ctl::output::terminal::Terminal;
use crate::programs::ctl::output::{self, cell};
use crate::programs::ctl::system::keepers::Keepers;
use crate::{Holder, Managed, NodeDevice, Place};

const COLUMNS: [Column; 7] = [
    ("DEVICE", Fit::Name),
    ("BUS", Fit::Fixed),
    ("STATE", Fit::Name),
    ("INTERFACE", Fit::Name),
    ("HOLDER", Fit::Name),
    ("CONTAINER", Fit::Optional),
    ("NETWORK", Fit::Optional),
];

#[derive(Default, Serialize)]
struct ListedDetails {
    ports: Vec<NamedPort>,
    manages: Option<Managed>,
}

/// A device whose ports cannot be read is listed all the same.
fn read_all(context: &Context, filter: &Filter) -> Result<Vec<(NodeDevice, ListedDetails)>> {
    let readings = context.read_each(filter, |namespace, device| {
        Ok(ListedDetails {
            ports: read_named_ports(&context.host()?, namespace, device)?,
            manages: namespace.sysfs()?.manages(&device.name)?,
        })
    })?;

    let mut devices = Vec::new();
    for (device, details) in readings {
        if let Err(error) = &details
            && !device.stranded
        {
            output::note(error);
        }
        devices.push((device, details.unwrap_or_default()));
    }
    Ok(devices)
}

pub fn as_json(context: &Context) -> Result<Value> {
    to_json(context, &read_all(context, &Filter::default())?)
}

fn to_json(context: &Context, devices: &[(NodeDevice, ListedDetails)]) -> Result<Value> {
    let host = context.host()?;

    let mut objects = Vec::new();
    for (device, details) in devices {
        let place = match &device.bus_id {
            Some(bus) => host.sysfs()?.pci_place(bus)?,
            None => None,
        };
        let topology = json!({
            "pcie_root": place.as_ref().map(|place| &place.root),
            "numa_node": place.as_ref().and_then(|place| place.numa_node),
        });
        objects.push(device_json(
            device,
            output::merged(json!(details), topology),
        ));
    }
    Ok(json!({"devices": objects}))
}

pub fn run(context: &Context, filter: &Filter) -> Result<()> {
    let devices = read_all(context, filter)?;
    explain_stranded(devices.iter().map(|(device, _)| device))?;

    if context.json {
        return output::json(&to_json(context, &devices)?);
    }

    // A device has one row for each attachment.
    let mut rows = Vec::new();
    for (device, details) in &devices {
        if device.holders.is_empty() {
            rows.push(row(device, details, None));
        }
        for holder in &device.holders {
            rows.push(row(device, details, Some(holder)));
        }
    }
    if Terminal::on_stdout().is_none() {
        let titles = COLUMNS.map(|(title, _)| title);
        let rows = rows.into_iter().map(|row| row.cells);
        return output::table(titles.iter().chain(&["HOST-INTERFACE"]), rows);
    }
    fit::print(&COLUMNS, rows.into_iter().map(for_a_terminal).collect())
}

struct Row {
    /// One for each of the columns, and then the interface's name on the host.
    cells: [String; 8],
    is_held: bool,
}

/// Puts an interface's two names into one cell, and names a holder even if no container's ID is shown.
fn for_a_terminal(mut row: Row) -> Vec<String> {
    let [.., interface, holder, container, _network, on_host] = &mut row.cells;

    if interface == "-" && !row.is_held {
        interface.clone_from(on_host);
    } else if interface != on_host && on_host != "-" {
        *interface += &format!(" ({on_host})");
    }
    if holder == "-" {
        holder.clone_from(container);
    }
    row.cells.into_iter().take(COLUMNS.len()).collect()
}

fn explain_stranded<'a>(devices: impl Iterator<Item = &'a NodeDevice>) -> Result<()> {
    let stranded: Vec<_> = devices.filter(|device| device.stranded).collect();
    if stranded.is_empty() {
        return Ok(());
    }

    let keepers = Keepers::find()?;
    for device in stranded {
        output::note(why_stranded(device, &keepers));
    }
    Ok(())
}

fn row(device: &NodeDevice, details: &ListedDetails, holder: Option<&Holder>) -> Row {
    let ports = &details.ports;
    let mut name = device.name.to_string();
    if device.name != device.host_name {
        name += &format!(" ({})", device.host_name);
    }

    let is_held = holder.is_some() || device.place != Place::Host;
    let interface = match holder.and_then(|holder| holder.interface.clone()) {
        Some(interface) => interface,
        None if is_held && ports.iter().all(|port| port.is_on_host) => cell(None::<&str>),
        None => cell_of_each(ports, |port| cell(port.port.interface.as_ref())),
    };

    let mut who = match holder {
        Some(holder) if holder.shared => format!("{} (shared)", cell(pod_name(holder))),
        Some(holder) => cell(pod_name(holder)),
        None => owner(device),
    };
    if device.stranded {
        who += " (stranded)";
    }
    if let Some(managed) = details.manages {
        who += &format!(" ({managed})");
    }

    let cells = [
        name,
        cell(device.bus_id.as_ref()),
        cell_of_each(ports, |port| cell(port.port.state)),
        interface,
        who,
        cell(holder.and_then(short_id)),
        cell(holder.and_then(|holder| holder.network.as_ref())),
        cell_of_each(ports, |port| cell(port.host_interface.as_ref())),
    ];
    Row { cells, is_held }
}

/// One cell with a value of each port.
fn cell_of_each(ports: &[NamedPort], value: fn(&NamedPort) -> String) -> String {
    let values: Vec<String> = ports.iter().map(value).collect();
    output::list_cell(&values, ",")
}

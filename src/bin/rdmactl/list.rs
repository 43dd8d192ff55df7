//! `rdmactl list`

use rdma_cni::{Holder, NodeDevice, Port};
use serde_json::json;

use crate::context::{Context, Filter, ports};
use crate::describe::{device_json, owner, pod_name, short_id};
use crate::error::Result;
use crate::output::{self, cell};

pub fn run(context: &Context) -> Result<()> {
    let devices = context.select(&Filter::default())?;
    let listed = devices.iter().map(|device| {
        (
            device,
            context
                .try_read(device, |namespace| ports(namespace, device))
                .unwrap_or_default(),
        )
    });
    if context.json {
        let devices: Vec<_> = listed
            .map(|(device, ports)| device_json(device, json!({"ports": ports})))
            .collect();
        return output::json(&json!({"devices": devices}));
    }
    let header = [
        "DEVICE",
        "BUS",
        "STATE",
        "INTERFACE",
        "HOLDER",
        "CONTAINER",
        "NETWORK",
    ];
    output::table(
        header,
        listed.flat_map(|(device, ports)| rows(device, &ports)),
    )
}

/// One row for each attachment.
fn rows(device: &NodeDevice, ports: &[Port]) -> Vec<[String; 7]> {
    let each_port = |field: fn(&Port) -> String| {
        cell(
            Some(ports.iter().map(field).collect::<Vec<_>>().join(","))
                .filter(|all| !all.is_empty()),
        )
    };
    let row = |holder: Option<&Holder>| {
        let renamed = if device.name == device.host_name {
            String::new()
        } else {
            format!(" ({})", device.host_name)
        };
        let who = match holder {
            Some(holder) if holder.shared => format!("{} (shared)", cell(pod_name(holder))),
            Some(holder) => cell(pod_name(holder)),
            None => owner(device),
        };
        [
            format!("{}{renamed}", device.name),
            cell(device.bus_id.as_ref()),
            each_port(|port| cell(port.state)),
            holder
                .and_then(|holder| holder.interface.clone())
                .unwrap_or_else(|| each_port(|port| cell(port.interface.as_ref()))),
            if device.stranded {
                who + " (stranded)"
            } else {
                who
            },
            cell(holder.and_then(short_id)),
            cell(holder.and_then(|holder| holder.network.as_ref())),
        ]
    };
    if device.holders.is_empty() {
        vec![row(None)]
    } else {
        device.holders.iter().map(Some).map(row).collect()
    }
}

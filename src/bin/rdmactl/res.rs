//! `rdmactl res`

use rdma_cni::{DeviceIndex, Netlink, NodeDevice, Owner};
use serde::Serialize;
use serde_json::json;

use crate::context::{Context, Filter, successful};
use crate::describe::{device_json, owner};
use crate::device_argument::DeviceArgument;
use crate::error::Result;
use crate::output::{self, cell};

#[derive(clap::Args)]
#[command(subcommand_precedence_over_arg = true)]
pub struct Args {
    #[command(subcommand)]
    kind: Option<Kind>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(clap::Subcommand)]
enum Kind {
    /// Connection manager IDs: listeners and connections
    CmId { device: Option<DeviceArgument> },
    /// Queue pairs
    Qp { device: Option<DeviceArgument> },
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    context.need_kernel("res")?;

    // The device may stand on either side of `cm-id` or `qp`.
    let filter_with = |device: &Option<DeviceArgument>| Filter {
        device: device.clone().or(args.filter.device.clone()),
        pod: args.filter.pod.clone(),
    };
    match &args.kind {
        None => show_counts(context, &args.filter),
        Some(Kind::CmId { device }) => show_cm_ids(context, &filter_with(device)),
        Some(Kind::Qp { device }) => show_queue_pairs(context, &filter_with(device)),
    }
}

fn show_counts(context: &Context, filter: &Filter) -> Result<()> {
    let devices = ask_each(context, filter, Netlink::resource_counts)?;
    if context.json {
        return print_json("counts", &devices);
    }

    let mut rows = Vec::new();
    for (device, counts) in &devices {
        let count = |kind: &str| cell(counts.get(kind));
        rows.push([
            device.name.to_string(),
            owner(device),
            count("pd"),
            count("cq"),
            count("qp"),
            count("cm_id"),
            count("mr"),
            count("ctx"),
            count("srq"),
        ]);
    }
    let header = [
        "DEVICE", "HOLDER", "PD", "CQ", "QP", "CM_ID", "MR", "CTX", "SRQ",
    ];
    output::table(header, rows)
}

fn show_cm_ids(context: &Context, filter: &Filter) -> Result<()> {
    let devices = ask_each(context, filter, Netlink::cm_ids)?;
    if context.json {
        return print_json("cm_ids", &devices);
    }

    let mut rows = Vec::new();
    for (device, ids) in &devices {
        for id in ids {
            rows.push([
                link(device, id.port),
                owner(device),
                id.state.to_string(),
                id.port_space.to_string(),
                cell(id.source),
                cell(id.destination),
                cell(id.qp_number),
                cell(id.qp_type),
                cell(id.owner.pid),
                command(&id.owner),
            ]);
        }
    }
    let header = [
        "LINK",
        "HOLDER",
        "STATE",
        "SPACE",
        "SOURCE",
        "DESTINATION",
        "QP",
        "TYPE",
        "PID",
        "COMMAND",
    ];
    output::table(header, rows)
}

fn show_queue_pairs(context: &Context, filter: &Filter) -> Result<()> {
    let devices = ask_each(context, filter, Netlink::queue_pairs)?;
    if context.json {
        return print_json("qps", &devices);
    }

    let mut rows = Vec::new();
    for (device, queue_pairs) in &devices {
        for qp in queue_pairs {
            rows.push([
                link(device, qp.port),
                owner(device),
                qp.qp_number.to_string(),
                cell(qp.remote_qp_number),
                qp.driver_type.clone().unwrap_or(qp.qp_type.to_string()),
                qp.state.to_string(),
                cell(qp.owner.pid),
                command(&qp.owner),
            ]);
        }
    }
    let header = [
        "LINK",
        "HOLDER",
        "QP",
        "REMOTE-QP",
        "TYPE",
        "STATE",
        "PID",
        "COMMAND",
    ];
    output::table(header, rows)
}

/// Puts one question to each device that the filter allows.
fn ask_each<T>(
    context: &Context,
    filter: &Filter,
    ask: fn(&Netlink, DeviceIndex) -> rdma_cni::Result<T>,
) -> Result<Vec<(NodeDevice, T)>> {
    let readings = context.read_each(filter, |namespace, device| match device.index {
        Some(index) => ask(namespace.netlink()?, index),
        None => Err(rdma_cni::Error::NoDevice(device.name.to_string())),
    })?;
    Ok(successful(readings))
}

/// Prints each device with its answer under `field`.
fn print_json<T: Serialize>(field: &str, devices: &[(NodeDevice, T)]) -> Result<()> {
    let devices: Vec<_> = devices
        .iter()
        .map(|(device, answer)| device_json(device, json!({field: answer})))
        .collect();
    output::json(&json!({"devices": devices}))
}

fn link(device: &NodeDevice, port: Option<u32>) -> String {
    format!("{}/{}", device.name, cell(port))
}

/// A process's name, or a kernel module's in brackets.
fn command(owner: &Owner) -> String {
    match (&owner.command, &owner.module) {
        (None, Some(module)) => format!("[{module}]"),
        (command, _) => cell(command.as_ref()),
    }
}

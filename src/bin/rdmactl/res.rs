//! `rdmactl res`

use rdma_cni::{DeviceIndex, DeviceName, Netlink, NodeDevice, Owner};
use serde::Serialize;
use serde_json::json;

use crate::context::{Context, Filter};
use crate::describe::{device_json, owner};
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
    CmId { device: Option<DeviceName> },
    /// Queue pairs
    Qp { device: Option<DeviceName> },
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    context.need_kernel("res")?;
    let only = |device: &Option<DeviceName>| Filter {
        device: device.clone().or(args.filter.device.clone()),
        pod: args.filter.pod.clone(),
    };
    match &args.kind {
        None => summary(context, &args.filter),
        Some(Kind::CmId { device }) => cm_ids(context, &only(device)),
        Some(Kind::Qp { device }) => queue_pairs(context, &only(device)),
    }
}

fn summary(context: &Context, filter: &Filter) -> Result<()> {
    report(
        context,
        filter,
        "counts",
        Netlink::resource_counts,
        |found| {
            let rows = found.iter().map(|(device, counts)| {
                let [pd, cq, qp, cm_id, mr, ctx, srq] =
                    ["pd", "cq", "qp", "cm_id", "mr", "ctx", "srq"]
                        .map(|kind| cell(counts.get(kind)));
                [
                    device.name.to_string(),
                    owner(device),
                    pd,
                    cq,
                    qp,
                    cm_id,
                    mr,
                    ctx,
                    srq,
                ]
            });
            output::table(
                [
                    "DEVICE", "HOLDER", "PD", "CQ", "QP", "CM_ID", "MR", "CTX", "SRQ",
                ],
                rows,
            )
        },
    )
}

fn cm_ids(context: &Context, filter: &Filter) -> Result<()> {
    report(context, filter, "cm_ids", Netlink::cm_ids, |found| {
        let rows = each(found).map(|(device, id)| {
            [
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
            ]
        });
        output::table(
            [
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
            ],
            rows,
        )
    })
}

fn queue_pairs(context: &Context, filter: &Filter) -> Result<()> {
    report(context, filter, "qps", Netlink::queue_pairs, |found| {
        let rows = each(found).map(|(device, qp)| {
            [
                link(device, qp.port),
                owner(device),
                qp.qp_number.to_string(),
                cell(qp.remote_qp_number),
                qp.qp_type.to_string(),
                qp.state.to_string(),
                cell(qp.owner.pid),
                command(&qp.owner),
            ]
        });
        output::table(
            [
                "LINK",
                "HOLDER",
                "QP",
                "REMOTE-QP",
                "TYPE",
                "STATE",
                "PID",
                "COMMAND",
            ],
            rows,
        )
    })
}

/// Asks each device, and prints the answers under `field` or as a table.
fn report<T: Serialize>(
    context: &Context,
    filter: &Filter,
    field: &str,
    ask: fn(&Netlink, DeviceIndex) -> rdma_cni::Result<T>,
    print_table: impl FnOnce(&[(NodeDevice, T)]) -> Result<()>,
) -> Result<()> {
    let answer = |device: NodeDevice| {
        let answer = context.try_read(&device, |namespace| {
            device
                .index
                .map(|index| ask(namespace.netlink()?, index))
                .transpose()
        });
        Some((device, answer??))
    };
    let found: Vec<_> = context
        .select(filter)?
        .into_iter()
        .filter_map(answer)
        .collect();
    if !context.json {
        return print_table(&found);
    }
    let devices: Vec<_> = found
        .iter()
        .map(|(device, answer)| device_json(device, json!({field: answer})))
        .collect();
    output::json(&json!({"devices": devices}))
}

fn each<T>(found: &[(NodeDevice, Vec<T>)]) -> impl Iterator<Item = (&NodeDevice, &T)> {
    found
        .iter()
        .flat_map(|(device, items)| items.iter().map(move |item| (device, item)))
}

fn link(device: &NodeDevice, port: Option<u32>) -> String {
    format!("{}/{}", device.name, cell(port))
}

fn command(owner: &Owner) -> String {
    cell(
        owner
            .command
            .clone()
            .or_else(|| owner.module.as_ref().map(|module| format!("[{module}]"))),
    )
}

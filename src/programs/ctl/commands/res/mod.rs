//! `rdmactl res`

mod columns;
mod scope;

use serde_json::{Value, json};

use self::columns::{Resource, command};
use self::scope::Scope;
use crate::programs::ctl::context::{Context, Filter};
use crate::programs::ctl::device::argument::DeviceArgument;
use crate::programs::ctl::device::pods::counts_by_namespace;
use crate::programs::ctl::error::Result;
use crate::programs::ctl::output::describe::{device_json, owner};
use crate::programs::ctl::output::{self, cell};
use crate::{Counters, DeviceIndex, Netlink, NodeDevice};

const KINDS: [&str; 7] = ["pd", "cq", "qp", "cm_id", "mr", "ctx", "srq"];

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
    /// List connection manager IDs, which are listeners and connections
    CmId(OneDevice),
    /// List queue pairs
    Qp(OneDevice),
    /// List memory regions, with the bytes that they pin
    Mr(OneDevice),
}

#[derive(clap::Args)]
struct OneDevice {
    /// Choose one device, by its current name, its name on the host or its bus ID
    device: Option<DeviceArgument>,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    context.need_kernel("res")?;

    // The device may stand on either side of the kind.
    let scope_with = |OneDevice { device }: &OneDevice| {
        let device = device.clone().or(args.filter.device.clone());
        Scope::new(context, device, &args.filter.pod)
    };
    match &args.kind {
        None => show_counts(&scope_with(&OneDevice { device: None })?),
        Some(Kind::CmId(device)) => show(&scope_with(device)?, Netlink::cm_ids),
        Some(Kind::Qp(device)) => show(&scope_with(device)?, Netlink::queue_pairs),
        Some(Kind::Mr(device)) => show(&scope_with(device)?, Netlink::memory_regions),
    }
}

fn show_counts(scope: &Scope<'_>) -> Result<()> {
    let mut devices = scope.ask_each(|netlink, index| match scope.only_netns {
        None => netlink.resource_counts(index),
        Some(netns) => {
            let owners = netlink.resource_owners(index)?;
            let none: Counters = owners.keys().map(|kind| (kind.clone(), 0)).collect();
            Ok(counts_by_namespace(&owners).remove(&netns).unwrap_or(none))
        }
    })?;
    devices.retain(|(device, counts)| {
        scope.is_attached_to(device) || counts.values().any(|count| *count > 0)
    });

    if scope.context.json {
        let with_counts = |(device, counts): &_| device_json(device, json!({"counts": counts}));
        return output::json(&json!({"devices": Vec::from_iter(devices.iter().map(with_counts))}));
    }

    let mut header = vec!["DEVICE".to_owned(), "HOLDER".to_owned()];
    header.extend(KINDS.map(str::to_uppercase));
    let mut rows = Vec::new();
    for (device, counts) in &devices {
        let holder = match scope.only_netns {
            Some(netns) => scope.describe_namespace(netns, device),
            None => owner(device),
        };
        let mut row = vec![device.name.to_string(), holder];
        row.extend(KINDS.map(|kind| cell(counts.get(kind))));
        rows.push(row);
    }
    output::table(header, rows)
}

fn show<T: Resource>(
    scope: &Scope<'_>,
    list: fn(&Netlink, DeviceIndex) -> crate::Result<Vec<T>>,
) -> Result<()> {
    let mut devices = scope.ask_each(list)?;
    for (_, resources) in &mut devices {
        resources.retain(|resource| scope.includes(resource.owner()));
    }
    devices.retain(|(device, resources)| scope.is_attached_to(device) || !resources.is_empty());

    if scope.context.json {
        let to_json = |(device, resources): &(_, Vec<T>)| resources_json(scope, device, resources);
        return output::json(&json!({"devices": Vec::from_iter(devices.iter().map(to_json))}));
    }

    let mut rows = Vec::new();
    for (device, resources) in &devices {
        for resource in resources {
            let owner = resource.owner();
            let mut row = vec![resource.place(device), scope.describe_owner(owner, device)];
            row.extend(resource.cells());
            row.extend([cell(owner.pid), command(owner)]);
            rows.push(row);
        }
    }
    let header = [&[T::PLACE, "HOLDER"], T::TITLES, &["PID", "COMMAND"]].concat();
    output::table(header, rows)
}

fn resources_json<T: Resource>(scope: &Scope<'_>, device: &NodeDevice, resources: &[T]) -> Value {
    let mut items = Vec::new();
    for resource in resources {
        let holder = scope.holder_of(resource.owner(), device);
        items.push(output::merged(json!(resource), json!({"holder": holder})));
    }

    let own_fields = output::merged(json!({T::FIELD: items}), T::totals(resources));
    device_json(device, own_fields)
}

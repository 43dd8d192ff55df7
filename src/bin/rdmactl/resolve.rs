//! `rdmactl resolve`

use std::net::Ipv6Addr;

use rdma_cni::Namespace;
use rdma_cni::resolve::{self, Evidence, Location, Mapping};
use serde::Serialize;
use serde_json::json;

use crate::context::{Context, PodFilter};
use crate::error::{Error, Result};
use crate::output::{self, cell};

const MAX_REPEATS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// An interface, a PCI address or an auxiliary device
    #[arg(value_name = "IFACE|PCI|AUX")]
    subject: String,
    #[command(flatten)]
    pod: PodFilter,
}

#[derive(PartialEq, Serialize)]
struct Answer {
    #[serde(flatten)]
    mapping: Mapping,
    gid_index: Option<u32>,
    gid: Option<Ipv6Addr>,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let namespace = match context.netns(&args.pod)? {
        Some(netns) => Namespace::of(netns),
        None => context.host()?,
    };

    // The device can move between finding it and reading its GIDs, so two answers have to agree.
    let mut answers = find(&namespace, &args.subject);
    for _ in 0..MAX_REPEATS {
        let again = find(&namespace, &args.subject);
        if again.as_ref().ok() == answers.as_ref().ok() {
            break;
        }
        answers = again;
    }
    let answers = answers?;

    if answers.is_empty() {
        return Err(Error::Unmapped(args.subject.clone()));
    }
    if context.json {
        return output::json(&json!({"matches": answers}));
    }

    let mut rows = Vec::new();
    for Answer {
        mapping,
        gid_index,
        gid,
    } in &answers
    {
        rows.push([
            mapping.device.to_string(),
            cell(mapping.port),
            cell(*gid_index),
            cell(*gid),
            how_it_was_found(mapping),
        ]);
    }
    output::table(["DEVICE", "PORT", "GID-INDEX", "GID", "FOUND-BY"], rows)
}

fn find(namespace: &Namespace, subject: &str) -> rdma_cni::Result<Vec<Answer>> {
    // An interface can be named like an auxiliary device (eth0.10.20), and then it wins.
    let mut mappings = resolve::interface(namespace, subject);
    let is_no_interface = matches!(
        mappings,
        Err(rdma_cni::Error::NoInterface(_) | rdma_cni::Error::Invalid { .. })
    );
    if is_no_interface && let Ok(bus) = subject.parse() {
        mappings = resolve::bus(namespace, &bus);
    }

    let mut answers = Vec::new();
    for mapping in mappings? {
        let gid = resolve::roce_v2_gid(namespace, &mapping)?;
        answers.push(Answer {
            mapping,
            gid_index: gid.as_ref().map(|gid| gid.index),
            gid: gid.map(|gid| gid.gid),
        });
    }
    Ok(answers)
}

fn how_it_was_found(mapping: &Mapping) -> String {
    let mut text = match mapping.evidence {
        Evidence::BusDevice => format!("bus device {}", cell(mapping.bus_id.as_ref())),
        Evidence::Netlink => "RDMA netlink".into(),
        Evidence::PortGuid => "port GUID".into(),
        _ => "GID table".into(),
    };

    if let Some(lower) = &mapping.stacked_on {
        text += &format!(", through {lower}");
    }
    text += match mapping.location {
        Location::Here => "",
        Location::Host => "; the device is on the host",
        _ => "; the device is in another namespace",
    };
    text
}

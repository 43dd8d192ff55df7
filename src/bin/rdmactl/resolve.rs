//! `rdmactl resolve`

use std::net::Ipv6Addr;

use rdma_cni::Namespace;
use rdma_cni::resolve::{self, Evidence, Location, Mapping};
use serde::Serialize;
use serde_json::json;

use crate::context::{Context, PodFilter};
use crate::error::{Error, Result};
use crate::output::{self, cell};

#[derive(clap::Args)]
pub struct Args {
    /// An interface, a PCI address or an auxiliary device
    #[arg(value_name = "IFACE|PCI|AUX")]
    subject: String,
    #[command(flatten)]
    pod: PodFilter,
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    mapping: Mapping,
    gid_index: Option<u32>,
    gid: Option<Ipv6Addr>,
}

pub fn run(context: &Context, Args { subject, pod }: &Args) -> Result<()> {
    let namespace = context
        .netns(pod)?
        .map_or_else(|| context.host(), |netns| Ok(Namespace::of(netns)))?;
    // An interface can be named like an auxiliary device (eth0.10.20), and then it wins.
    let mappings = match (resolve::interface(&namespace, subject), subject.parse()) {
        (Err(rdma_cni::Error::NoInterface(_) | rdma_cni::Error::Invalid { .. }), Ok(bus)) => {
            resolve::bus(&namespace, &bus)?
        }
        (by_interface, _) => by_interface?,
    };
    if mappings.is_empty() {
        return Err(Error::Unmapped(subject.clone()));
    }
    let mut answers = Vec::new();
    for mapping in mappings {
        let (gid_index, gid) = resolve::roce_v2_gid(&namespace, &mapping)?
            .map(|gid| (gid.index, gid.gid))
            .unzip();
        answers.push(Answer {
            mapping,
            gid_index,
            gid,
        });
    }
    if context.json {
        return output::json(&json!({"matches": answers}));
    }
    let rows = answers.iter().map(
        |Answer {
             mapping,
             gid_index,
             gid,
         }| {
            [
                mapping.device.to_string(),
                cell(mapping.port),
                cell(*gid_index),
                cell(*gid),
                how(mapping),
            ]
        },
    );
    output::table(["DEVICE", "PORT", "GID-INDEX", "GID", "FOUND-BY"], rows)
}

fn how(mapping: &Mapping) -> String {
    let evidence = match mapping.evidence {
        Evidence::BusDevice => format!("bus device {}", cell(mapping.bus_id.as_ref())),
        Evidence::Netlink => "RDMA netlink".into(),
        Evidence::PortGuid => "port GUID".into(),
        _ => "GID table".into(),
    };
    let lower = mapping
        .stacked_on
        .as_ref()
        .map(|lower| format!(", through {lower}"))
        .unwrap_or_default();
    let place = match mapping.location {
        Location::Here => "",
        Location::Host => "; the device is on the host",
        _ => "; the device is in another namespace",
    };
    format!("{evidence}{lower}{place}")
}

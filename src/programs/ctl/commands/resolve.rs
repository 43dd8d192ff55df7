//! `rdmactl resolve`

use std::net::Ipv6Addr;

use serde::Serialize;
use serde_json::json;

use crate::programs::ctl::context::{Context, PodFilter};
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output::{self, cell};
use crate::resolve::{self, Evidence, Location, Mapping};
use crate::{DeviceRef, Namespace, NamespaceMode, Sysfs};

const MAX_REPEATS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Look up this interface, PCI address or auxiliary device [default: every interface]
    #[arg(value_name = "IFACE|PCI|AUX")]
    subject: Option<String>,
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

    let subject = args.subject.as_deref();

    // The device can move between finding it and reading its GIDs, so two answers have to agree.
    let mut answers = find(&namespace, subject);
    for _ in 0..MAX_REPEATS {
        let again = find(&namespace, subject);
        if again.as_ref().ok() == answers.as_ref().ok() {
            break;
        }
        answers = again;
    }
    let mut answers = answers?;
    if !args.pod.is_set() && context.sysfs.is_none() && is_shared(&namespace) {
        answers
            .iter_mut()
            .try_for_each(|answer| ask_sharers(context, answer))?;
    }

    if answers.is_empty() {
        return Err(match subject {
            Some(subject) => Error::Unmapped(subject.into()),
            None => Error::NoneMapped,
        });
    }
    if context.json {
        return output::json(&json!({"matches": answers}));
    }

    match subject {
        Some(_) => print_one_subject(&answers),
        None => print_each_interface(&answers),
    }
}

fn print_one_subject(answers: &[Answer]) -> Result<()> {
    let header = ["DEVICE", "PORT", "GID-INDEX", "GID", "FOUND-BY"];
    output::table(header, answers.iter().map(cells))
}

fn print_each_interface(answers: &[Answer]) -> Result<()> {
    let mut rows = Vec::new();
    for answer in answers {
        let interface = cell(answer.mapping.interface.as_ref());
        let [device, port, gid_index, gid, found_by] = cells(answer);
        rows.push([interface, device, port, gid_index, gid, found_by]);
    }

    let header = [
        "INTERFACE",
        "DEVICE",
        "PORT",
        "GID-INDEX",
        "GID",
        "FOUND-BY",
    ];
    output::table(header, rows)
}

fn cells(answer: &Answer) -> [String; 5] {
    [
        answer.mapping.device.to_string(),
        cell(answer.mapping.port),
        cell(answer.gid_index),
        cell(answer.gid),
        how_it_was_found(&answer.mapping),
    ]
}

fn mappings_of(namespace: &Namespace, subject: Option<&str>) -> crate::Result<Vec<Mapping>> {
    let Some(subject) = subject else {
        return resolve::interfaces(namespace);
    };

    // An interface can be named like an auxiliary device (eth0.10.20), and then it wins.
    let mappings = resolve::interface(namespace, subject);
    let is_no_interface = matches!(
        mappings,
        Err(crate::Error::NoInterface(_) | crate::Error::Invalid { .. })
    );
    match subject.parse() {
        Ok(bus) if is_no_interface => resolve::bus(namespace, &bus),
        _ => mappings,
    }
}

fn find(namespace: &Namespace, subject: Option<&str>) -> crate::Result<Vec<Answer>> {
    let mut answers = Vec::new();
    for mapping in mappings_of(namespace, subject)? {
        let gid = resolve::roce_v2_gid(namespace, &mapping)?;
        answers.push(Answer {
            mapping,
            gid_index: gid.as_ref().map(|gid| gid.index),
            gid: gid.map(|gid| gid.gid),
        });
    }
    Ok(answers)
}

fn is_shared(namespace: &Namespace) -> bool {
    matches!(
        namespace.sysfs().and_then(Sysfs::mode),
        Ok(NamespaceMode::Shared)
    )
}

/// Completes the answer for a port that names no interface. On NVIDIA's driver it names none while a
/// pod that shares the device has that.
fn ask_sharers(context: &Context, answer: &mut Answer) -> crate::Result<()> {
    let mapping = &answer.mapping;
    let (Some(bus), None, Location::Here) = (&mapping.bus_id, &mapping.interface, mapping.location)
    else {
        return Ok(());
    };
    let is_complete = |other: &Answer| {
        let other = &other.mapping;
        other.device == mapping.device && other.port == mapping.port && other.interface.is_some()
    };

    for device in context
        .node()
        .inventory_of_device(&DeviceRef::Bus(bus.clone()))?
        .devices
    {
        for pod in device.sharers() {
            if let Some(complete) = find(&pod?, Some(bus.as_str()))?
                .into_iter()
                .find(is_complete)
            {
                *answer = complete;
                return Ok(());
            }
        }
    }
    Ok(())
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

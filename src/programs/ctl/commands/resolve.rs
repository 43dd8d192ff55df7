//! `rdmactl resolve`

use std::net::Ipv6Addr;

use serde::Serialize;
use serde_json::json;

use crate::pod::{PodNetwork, PodRef};
use crate::programs::ctl::context::{Context, PodFilter};
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output::fit::{self, Column, Fit};
use crate::programs::ctl::output::{self, cell};
use crate::resolve::{self, Evidence, Location, Mapping};
use crate::{BusId, DeviceRef, Namespace, NamespaceMode};

const MAX_REPEATS: usize = 10;
const COLUMNS: [Column; 6] = [
    ("INTERFACE", Fit::Name),
    ("DEVICE", Fit::Name),
    ("PORT", Fit::Fixed),
    ("GID-INDEX", Fit::Fixed),
    ("GID", Fit::Fixed),
    ("FOUND-BY", Fit::Text),
];
/// Beside a longer GID, 80 columns have no room for how the device was found.
const SHORT_GID: usize = 26;

#[derive(clap::Args)]
pub struct Args {
    /// Look up this interface, PCI address or auxiliary device [default: every interface]
    #[arg(value_name = "IFACE|PCI|AUX")]
    subject: Option<String>,
    #[command(flatten)]
    pod: PodFilter,
}

#[derive(PartialEq, Serialize)]
struct Resolution {
    #[serde(flatten)]
    mapping: Mapping,
    gid_index: Option<u32>,
    gid: Option<Ipv6Addr>,
}

impl Resolution {
    fn is_on(&self, bus: &BusId) -> bool {
        self.mapping.bus_id.as_ref() == Some(bus)
    }
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let subject = args.subject.as_deref();
    let answers = match context.pod(&args.pod)?.filter(|pod| !pod.is_the_host()) {
        Some(pod) => answers_for_pod(pod, subject)?,
        None => answers_for_host(context, subject)?,
    };

    if answers.is_empty() {
        return Err(match subject {
            Some(subject) => Error::Unmapped(subject.into()),
            None => Error::NoneMapped,
        });
    }
    if context.json {
        return output::json(&json!({"matches": answers}));
    }

    let mut columns = COLUMNS;
    if answers
        .iter()
        .any(|answer| cell(answer.gid).len() > SHORT_GID)
    {
        let [.., (_, found_by)] = &mut columns;
        *found_by = Fit::Optional;
    }

    // One subject's answers need no column to tell them from another's.
    let skipped = usize::from(subject.is_some());
    let rows = answers
        .iter()
        .map(|answer| cells(answer).into_iter().skip(skipped).collect());
    fit::print(columns.get(skipped..).unwrap_or_default(), rows.collect())
}

fn answers_for_host(context: &Context, subject: Option<&str>) -> crate::Result<Vec<Resolution>> {
    let host = context.host()?;
    let mut answers = find_at_rest(&host, subject)?;

    if context.sysfs.is_none() && matches!(host.sysfs()?.mode(), Ok(NamespaceMode::Shared)) {
        for answer in &mut answers {
            ask_sharers(context, answer)?;
        }
    }
    Ok(answers)
}

fn answers_for_pod(pod: PodRef, subject: Option<&str>) -> crate::Result<Vec<Resolution>> {
    let host = Namespace::current();
    let is_claimed = |answer: &Resolution| pod.claimed.iter().any(|bus| answer.is_on(bus));

    let (namespace, mut answers) = match &pod.network {
        PodNetwork::Own(namespace) => (namespace, find_at_rest(namespace, subject)?),
        PodNetwork::HostNetwork => {
            let all = find_at_rest(&host, subject)?.into_iter();
            (&host, all.filter(is_claimed).collect())
        }
        PodNetwork::Unknown => (&host, Vec::new()),
    };

    if subject.is_some() {
        return Ok(answers);
    }

    // A claimed device is the pod's even if none of its interfaces leads there.
    for bus in &pod.claimed {
        if answers.iter().any(|answer| answer.is_on(bus)) {
            continue;
        }
        for mut mapping in resolve::bus(namespace, bus)? {
            mapping.interface = None;
            answers.push(Resolution {
                mapping,
                gid_index: None,
                gid: None,
            });
        }
    }
    Ok(answers)
}

/// The device can move between finding it and reading its GIDs, so two answers have to agree.
fn find_at_rest(namespace: &Namespace, subject: Option<&str>) -> crate::Result<Vec<Resolution>> {
    let mut answers = find(namespace, subject);
    for _ in 0..MAX_REPEATS {
        let again = find(namespace, subject);
        if again.as_ref().ok() == answers.as_ref().ok() {
            break;
        }
        answers = again;
    }
    answers
}

fn cells(answer: &Resolution) -> [String; COLUMNS.len()] {
    [
        cell(answer.mapping.interface.as_ref()),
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

fn find(namespace: &Namespace, subject: Option<&str>) -> crate::Result<Vec<Resolution>> {
    let mut answers = Vec::new();
    for mapping in mappings_of(namespace, subject)? {
        let gid = resolve::roce_v2_gid(namespace, &mapping)?;
        answers.push(Resolution {
            mapping,
            gid_index: gid.as_ref().map(|gid| gid.index),
            gid: gid.map(|gid| gid.gid),
        });
    }
    Ok(answers)
}

/// Completes the answer for a port that names no interface. On NVIDIA's driver it names none while a
/// pod that shares the device has that.
fn ask_sharers(context: &Context, answer: &mut Resolution) -> crate::Result<()> {
    let mapping = &answer.mapping;
    let (Some(bus), None, Location::Here) = (&mapping.bus_id, &mapping.interface, mapping.location)
    else {
        return Ok(());
    };
    let is_complete = |other: &Resolution| {
        let other = &other.mapping;
        other.device == mapping.device && other.port == mapping.port && other.interface.is_some()
    };

    let wanted = DeviceRef::Bus(bus.clone());
    for device in context.node().inventory_of_device(&wanted)?.devices {
        for pod in device.sharers() {
            let in_the_pod = find(&pod?, Some(bus.as_str()))?;
            if let Some(complete) = in_the_pod.into_iter().find(is_complete) {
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

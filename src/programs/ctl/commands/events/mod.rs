//! `rdmactl events`

mod table;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use self::table::Table;
use self::table::{pod_name, time_of};
use crate::programs::ctl::context::{CNI_BIN_DIR, Context, Filter};
use crate::programs::ctl::device::argument::DeviceArgument;
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output;
use crate::programs::ctl::system::vantage::Vantage;
use crate::state::journal::{self, Entry, Journal};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// Show only the calls that failed
    #[arg(long)]
    failed: bool,
    /// Keep running, and show each new call
    #[arg(long, short)]
    follow: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    context.need_kernel("events")?;
    ensure_journal_is_in_sight(context)?;
    let mut follower = Journal::default().follow();
    let mut table = Table::default();
    let mut names_by_bus = HashMap::new();

    loop {
        let mut entries = by_device(follower.new_entries()?, &mut names_by_bus);
        entries.retain(|entry| is_wanted(entry, args));

        match (context.json, args.follow) {
            (true, false) => return output::json(&all_to_json(&entries)),
            (true, true) => {
                let lines: Vec<_> = entries.iter().map(|e| to_json(e).to_string()).collect();
                output::lines(&lines)?;
            }
            (false, false) if entries.is_empty() => {
                output::note(
                    "there is no call to show. The journal has only the latest ones since the node's boot",
                );
                return Ok(());
            }
            (false, false) => return table.print(&entries),
            (false, true) => table.print(&entries)?,
        }
        sleep(POLL_INTERVAL);
    }
}

pub fn as_json(context: &Context) -> Result<Value> {
    ensure_journal_is_in_sight(context)?;
    let entries = by_device(Journal::default().read()?.entries, &mut HashMap::new());
    Ok(all_to_json(&entries))
}

/// On a node, a missing journal only means that there has been no call.
fn ensure_journal_is_in_sight(context: &Context) -> Result<()> {
    if Path::new(journal::DIRECTORY).exists() {
        return Ok(());
    }
    match Vantage::of_caller(&context.node(), Path::new(CNI_BIN_DIR))? {
        Vantage::Host | Vantage::NestedNode => Ok(()),
        Vantage::NodesContainer { .. } | Vantage::Pod => Err(Error::NeedsNode("events")),
    }
}

/// An entry for each device of each call. A call that ended early knows only a bus ID, and gets the name
/// that earlier calls found there.
fn by_device(calls: Vec<Entry>, names_by_bus: &mut HashMap<String, String>) -> Vec<Entry> {
    let mut entries = Vec::from_iter(calls.into_iter().flat_map(Entry::for_each_device));
    for entry in &mut entries {
        match (&entry.bus_id, &entry.device) {
            (Some(bus_id), Some(name)) => drop(names_by_bus.insert(bus_id.clone(), name.clone())),
            (Some(bus_id), None) => entry.device = names_by_bus.get(bus_id).cloned(),
            (None, _) => {}
        }
    }
    entries
}

/// The filters go by what each call said, since its pod may be long gone.
fn is_wanted(entry: &Entry, args: &Args) -> bool {
    let Filter { device, pod } = &args.filter;
    let has_the_name =
        |name: &String| Some(name) == entry.pod.as_ref() || Some(name) == pod_name(entry).as_ref();
    let has_the_id = |start: &String| {
        entry
            .container_id
            .as_ref()
            .is_some_and(|id| id.starts_with(start))
    };
    let has_the_path = |path: &PathBuf| {
        entry
            .netns
            .as_ref()
            .is_some_and(|its| is_same_path(its.as_ref(), path))
    };

    (entry.code != 0 || !args.failed)
        && device
            .as_ref()
            .is_none_or(|device| has_device(entry, device))
        && pod.pod.as_ref().is_none_or(has_the_name)
        && pod.container.as_ref().is_none_or(has_the_id)
        && pod.netns.as_ref().is_none_or(has_the_path)
}

fn has_device(entry: &Entry, wanted: &DeviceArgument) -> bool {
    let name = wanted.name.as_ref().map(ToString::to_string);
    let bus_id = wanted.bus_id.as_ref().map(ToString::to_string);

    let has_the_name = name.is_some() && (entry.device == name || entry.name_in_pod == name);
    has_the_name || (bus_id.is_some() && entry.bus_id == bus_id)
}

/// The file may be gone, and runtimes spell its directory both `/run/netns` and `/var/run/netns`.
fn is_same_path(a: &Path, b: &Path) -> bool {
    let directory = |path: &Path| {
        std::path::absolute(path)
            .ok()?
            .parent()?
            .canonicalize()
            .ok()
    };
    a == b
        || (a.file_name() == b.file_name()
            && directory(a).is_some()
            && directory(a) == directory(b))
}

fn all_to_json(entries: &[Entry]) -> Value {
    json!({"events": Vec::from_iter(entries.iter().map(to_json))})
}

fn to_json(entry: &Entry) -> Value {
    json!({
        "time": humantime::format_rfc3339_millis(time_of(entry)).to_string(),
        "seconds": Duration::from_micros(entry.microseconds).as_secs_f64(),
        "move_seconds": entry.move_microseconds.map(|took| Duration::from_micros(took).as_secs_f64()),
        "verb": entry.verb,
        "code": entry.code,
        "namespace": entry.namespace,
        "pod": entry.pod,
        "container_id": entry.container_id,
        "netns": entry.netns,
        "network": entry.network,
        "interface": entry.interface,
        "device": entry.device,
        "name_in_pod": entry.name_in_pod,
        "bus_id": entry.bus_id,
        "message": entry.message,
        "warnings": entry.warnings,
    })
}

//! `rdmactl cdi`

mod watch;

use std::collections::HashSet;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::programs::ctl::context::{Context, Filter};
use crate::programs::ctl::error::Result;
use crate::programs::ctl::output;
use crate::programs::ctl::output::describe::unused_name;
use crate::{CharDevice, CharDeviceKind};

const KIND: &str = "rdma-cni.local/device";
/// The CDI device that has the files of all the others.
const ALL: &str = "all";

#[derive(clap::Args)]
pub struct Args {
    /// Replace this file, such as /var/run/cdi/rdma.json, instead of printing
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also list the umad and issm files, which reach the fabric's management
    #[arg(long)]
    management_devices: bool,
    /// Keep running, and write the file again whenever a device changes
    #[arg(long, requires = "output")]
    watch: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    if args.watch
        && let Some(path) = &args.output
    {
        context.need_kernel("--watch")?;
        return watch::keep_current(path, || spec(context, args));
    }

    match spec(context, args)? {
        Some(text) => output::deliver(&text, args.output.as_deref()),
        None => Err(crate::Error::NoDevice("with character devices".into()).into()),
    }
}

/// The spec's text, or `None` if there is no device, since a spec without one is invalid.
fn spec(context: &Context, args: &Args) -> Result<Option<String>> {
    let mut readings = context.read_each(&Filter::default(), |namespace, device| {
        namespace.char_devices(&device.name)
    })?;

    // A name that comes twice would spoil the whole spec. The device that has it now keeps it.
    let mut names = HashSet::from([ALL.to_owned()]);
    readings.sort_by_key(|(device, _)| device.name != device.host_name);

    let mut entries = Vec::new();
    for (device, char_devices) in readings {
        let name = unused_name(&device, |name| names.contains(name));
        if !is_valid_name(&name) {
            output::note(format_args!(
                "{name} is left out, because CDI does not allow that name"
            ));
            continue;
        }

        // A leaked namespace must not hold up the other devices. An event comes when this one is back.
        if args.watch && device.stranded && char_devices.is_err() {
            output::note(format_args!(
                "{name} is left out while it is stranded; see rdmactl doctor"
            ));
            continue;
        }

        // Any other device that cannot be read fails the command, since a spec without it would
        // break its next pod.
        let paths = wanted_paths(char_devices?, args);
        if !paths.is_empty() {
            names.insert(name.clone());
            entries.push((device.name, name, paths));
        }
    }
    if entries.is_empty() {
        return Ok(None);
    }
    entries.sort_by(|(a, ..), (b, ..)| a.cmp(b));

    let mut devices = Vec::new();
    let mut all_paths = Vec::new();
    for (_, name, paths) in entries {
        devices.push(cdi_device(&name, &paths));
        // Every device has rdma_cm.
        all_paths.retain(|path| !paths.contains(path));
        all_paths.extend(paths);
    }
    devices.push(cdi_device(ALL, &all_paths));

    let spec = json!({"cdiVersion": "0.3.0", "kind": KIND, "devices": devices});
    Ok(Some(output::json_text(&spec)))
}

fn wanted_paths(mut nodes: Vec<CharDevice>, args: &Args) -> Vec<PathBuf> {
    if !args.management_devices {
        // A management device has no verbs device, and rdma_cm alone would be of no use.
        let has_verbs = nodes.iter().any(|node| node.kind == CharDeviceKind::Uverbs);
        nodes.retain(|node| {
            has_verbs && matches!(node.kind, CharDeviceKind::Uverbs | CharDeviceKind::RdmaCm)
        });
    }
    nodes.into_iter().map(|node| node.path).collect()
}

/// The nodes have no numbers, because the runtime looks those up at each start.
fn cdi_device(name: &str, paths: &[PathBuf]) -> Value {
    let nodes: Vec<Value> = paths.iter().map(|path| json!({"path": path})).collect();
    json!({"name": name, "containerEdits": {"deviceNodes": nodes}})
}

fn is_valid_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.ends_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.:".contains(c))
}

//! `rdmactl cdi`

use std::collections::HashSet;
use std::path::PathBuf;

use serde_json::json;

use crate::context::{Context, Filter};
use crate::describe::unused_name;
use crate::error::Result;
use crate::output;

const KIND: &str = "rdma-cni.local/device";

#[derive(clap::Args)]
pub struct Args {
    /// Replace this file, such as /var/run/cdi/rdma.json, instead of printing
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let mut readings = context.read_each(&Filter::default(), |namespace, device| {
        namespace.char_devices(&device.name)
    })?;

    // A name that comes twice would spoil the whole spec. The device that has it now keeps it.
    let mut names = HashSet::new();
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

        // A device that cannot be read fails the command, since a spec without it would break its
        // next pod. The nodes have no numbers, because the runtime looks those up at each start.
        let nodes: Vec<_> = char_devices?
            .iter()
            .map(|node| json!({"path": node.path}))
            .collect();
        if !nodes.is_empty() {
            let entry = json!({"name": name, "containerEdits": {"deviceNodes": nodes}});
            entries.push((device.name, entry));
            names.insert(name);
        }
    }

    // A spec without devices is invalid.
    if entries.is_empty() {
        return Err(rdma_cni::Error::NoDevice("with character devices".into()).into());
    }
    entries.sort_by(|(a, _), (b, _)| a.cmp(b));
    let devices: Vec<_> = entries.into_iter().map(|(_, entry)| entry).collect();

    let spec = json!({"cdiVersion": "0.3.0", "kind": KIND, "devices": devices});
    output::deliver(&output::json_text(&spec), args.output.as_deref())
}

fn is_valid_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.ends_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.:".contains(c))
}

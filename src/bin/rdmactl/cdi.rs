//! `rdmactl cdi`

use std::path::PathBuf;

use rdma_cni::NodeDevice;
use serde_json::{Value, json};

use crate::context::{Context, Filter};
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
    let mut devices = Vec::new();
    for device in context.select(&Filter::default())? {
        devices.extend(entry(context, &device)?);
    }
    // A spec without devices is invalid.
    if devices.is_empty() {
        return Err(rdma_cni::Error::NoDevice("with character devices".into()).into());
    }
    let spec = json!({"cdiVersion": "0.3.0", "kind": KIND, "devices": devices});
    output::deliver(&output::json_text(&spec), args.output.as_deref())
}

/// A device that cannot be read fails the command: a spec without it would break its next pod.
fn entry(context: &Context, device: &NodeDevice) -> Result<Option<Value>> {
    let name = device.host_name.as_str();
    let valid = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.ends_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.:".contains(c));
    if !valid {
        output::note(format_args!(
            "{name} is left out, because CDI does not allow that name"
        ));
        return Ok(None);
    }
    let found = context.read(device, |namespace| {
        namespace.sysfs()?.char_devices(&device.name)
    })?;
    // No numbers: the runtime looks them up when it starts the container.
    let nodes: Vec<_> = found
        .iter()
        .map(|node| json!({"path": node.path}))
        .collect();
    Ok(
        (!nodes.is_empty())
            .then(|| json!({"name": name, "containerEdits": {"deviceNodes": nodes}})),
    )
}

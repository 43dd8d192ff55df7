//! A claim's CDI device, which keeps its containers from starting without their RDMA devices.
//!
//! kubelet tells us nothing of a claim's second pod, but it does hand the claim's CDI devices to that
//! pod's containers. Ours only sets a variable, which the NRI plugin sees.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rdma_cni::Reservation;
use rdma_cni::programs::plumbing::publish_through;
use serde_json::json;

use crate::error::{Error, Result};
use crate::slices::DRIVER;

const DIRECTORY: &str = "/var/run/cdi";

/// The library must have accepted `key`, which makes it safe in a path.
fn spec_of(key: &str) -> PathBuf {
    Path::new(DIRECTORY).join(format!("{DRIVER}-claim-{key}.json"))
}

/// A runtime takes no file of such a name for a spec. kubelet repeats a call that a kill has cut short,
/// or unprepares the claim, and either removes the draft.
fn draft_of(key: &str) -> PathBuf {
    spec_of(key).with_extension("draft")
}

/// Writes the claim's CDI spec, and returns the name of its device.
pub fn write(key: &str) -> Result<String> {
    let kind = format!("{DRIVER}/claim");
    let variable = format!("{}{}", Reservation::MARK, key.replace('-', "_"));
    let spec = json!({
        "cdiVersion": "0.5.0",
        "kind": kind,
        "devices": [{"name": key, "containerEdits": {"env": [format!("{variable}={key}")]}}],
    });

    let (path, draft) = (spec_of(key), draft_of(key));
    remove_file(draft.clone())?;
    fs::create_dir_all(DIRECTORY)
        .and_then(|()| publish_through(&draft, &path, 0o644, spec.to_string().as_bytes()))
        .map_err(|cause| Error::Cdi { path, cause })?;
    Ok(format!("{kind}={key}"))
}

pub fn remove(key: &str) -> Result<()> {
    remove_file(draft_of(key))?;
    remove_file(spec_of(key))
}

fn remove_file(path: PathBuf) -> Result<()> {
    match fs::remove_file(&path) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::Cdi { path, cause }),
        _ => Ok(()),
    }
}

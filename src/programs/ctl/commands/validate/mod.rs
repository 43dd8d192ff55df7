//! `rdmactl validate`

mod decode;
mod file;
mod manifest;
pub mod network;
mod recognise;
mod search;
mod tree;

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

pub use self::file::{Chosen, check_file, only_network_in};
use self::network::{NetworkReport, Severity};
use crate::programs::ctl::context::Context;
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output;

/// The endings that a runtime loads, and those of manifests.
const ENDINGS: [&str; 5] = ["conf", "conflist", "json", "yaml", "yml"];

#[derive(clap::Args)]
pub struct Args {
    /// Check these conflists, single configurations, Kubernetes manifests or Helm values. A directory stands for its files, and - for stdin
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

/// A network, or a file that could not be read as any.
#[derive(Serialize)]
pub struct Checked {
    file: String,
    #[serde(flatten)]
    pub report: NetworkReport,
}

impl Checked {
    /// Names the file, the field and the network in a message.
    pub fn place(&self) -> String {
        let mut place = self.file.clone();
        if let Some(field) = &self.report.field {
            place += &format!(": {field}");
        }
        if let Some(network) = &self.report.network {
            place += &format!(": network {network}");
        }
        place
    }
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let mut all = Vec::new();
    for argument in &args.files {
        if !argument.is_dir() {
            all.extend(check_file(argument, Chosen::ByName));
            continue;
        }
        for path in files_in(argument)? {
            all.extend(check_file(&path, Chosen::ByDirectory));
        }
    }

    let problems = all.iter().flat_map(|checked| &checked.report.problems);
    let errors = problems.map(|problem| problem.errors).sum();
    let has_rdma = all.iter().any(|found| found.report.has_rdma);
    let printed = if context.json {
        output::json(&json!({"ok": errors == 0 && has_rdma, "networks": all}))
    } else {
        print(&all)
    };

    // A closed pipe must not turn a failure into exit status 0.
    if errors > 0 {
        return Err(Error::InvalidNetworks(errors));
    }
    if !has_rdma {
        return Err(Error::NoNetwork);
    }
    printed
}

/// The configurations and manifests directly in a directory, sorted.
pub fn files_in(path: &Path) -> Result<Vec<PathBuf>> {
    let failed = |cause| Error::Read {
        path: path.into(),
        cause,
    };

    let mut files = Vec::new();
    for entry in path.read_dir().map_err(failed)? {
        let file = entry.map_err(failed)?.path();
        let ending = file.extension().unwrap_or_default();
        if file.is_file() && ENDINGS.iter().any(|known| ending == *known) {
            files.push(file);
        }
    }
    files.sort();
    Ok(files)
}

fn print(all: &[Checked]) -> Result<()> {
    let mut lines = Vec::new();

    for checked in all {
        let place = checked.place();
        let report = &checked.report;
        for problem in &report.problems {
            let severity = match problem.severity {
                Severity::Error => "error",
                Severity::Warning => "warning",
            };
            lines.push(format!("{place}: {severity}: {}", problem.message));
        }

        if report.problems.is_empty() && report.has_rdma {
            lines.push(format!("{place}: ok"));
        } else if report.problems.is_empty() {
            lines.push(format!(
                "{place}: skipped, since no entry of rdma was found"
            ));
        }
    }
    output::lines(&lines)
}

/// The runtime's directory and those in it, which hold multus's networks and the networks' drop-ins.
pub fn directories_of_runtime(directory: &Path) -> Vec<PathBuf> {
    let mut directories = crate::files::list(directory).unwrap_or_default();
    directories.retain(|path| path.is_dir());
    directories.insert(0, directory.into());
    directories
}

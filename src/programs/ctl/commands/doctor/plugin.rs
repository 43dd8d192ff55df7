//! Checks of the plugin as it is installed, and of the networks that use it.

use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use serde_json::Value;

use super::examination::Examination;
use super::finding::{Check, Finding, Grade, some_of};
use crate::programs::ctl::commands::validate::network::Severity;
use crate::programs::ctl::commands::validate::{self, Checked, Chosen};
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::system::child::Child;
use crate::programs::ctl::system::versions::version_of;

const PLUGIN: Check = Check {
    name: "plugin",
    remedy: "install the Helm chart, or run `rdma-cni install --no-sleep --cni-bin-dir=DIR`",
};
const NETWORKS: Check = Check {
    name: "networks",
    remedy: "correct the files, and check them with `rdmactl validate`",
};

const RUN_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn program(examination: &Examination<'_>) -> Finding {
    if let Some(reason) = examination.blindness() {
        return PLUGIN.finds(Grade::Unknown, reason);
    }
    let path = examination.plugin_path();
    let shown = path.display();
    if !path.exists() {
        if examination.is_without_moves() {
            return PLUGIN.finds(Grade::Ok, "the route without moves needs no CNI plugin");
        }
        return PLUGIN.finds(Grade::Fail, format!("{shown} is missing"));
    }

    if let Err(cause) = ensure_speaks_cni(&path) {
        return PLUGIN.finds(Grade::Fail, format!("{shown} does not run: {cause}"));
    }
    PLUGIN.finds(Grade::Ok, format!("{shown} is {}", version_of(&path)))
}

/// Makes the one call that is about no network, and changes nothing.
fn ensure_speaks_cni(path: &Path) -> io::Result<()> {
    let answer = run(Command::new(path).env_clear().env("CNI_COMMAND", "VERSION"))?;

    match serde_json::from_str::<Value>(&answer) {
        Ok(answer) if answer.get("supportedVersions").is_some_and(Value::is_array) => Ok(()),
        _ => Err(io::Error::other("it does not answer CNI's VERSION")),
    }
}

/// Returns what the program printed.
fn run(command: &mut Command) -> io::Result<String> {
    let ended = Child::start(command, "")?.finish(RUN_TIMEOUT)?;
    if !ended.status.success() {
        return Err(io::Error::other(format!("it ended with {}", ended.status)));
    }
    Ok(ended.stdout)
}

pub(super) fn networks(examination: &Examination<'_>) -> Finding {
    if let Some(reason) = examination.blindness() {
        return NETWORKS.finds(Grade::Unknown, reason);
    }
    let directory = &examination.args.cni_conf_dir;
    if !directory.is_dir() {
        let message = format!("there is no directory {}", directory.display());
        return NETWORKS.finds(Grade::Unknown, message);
    }
    let networks = match networks_with_rdma(directory) {
        Ok(networks) => networks,
        Err(error) => return NETWORKS.finds(Grade::Unknown, error),
    };

    let mut status = Grade::Warn;
    let mut problems = Vec::new();
    for network in &networks {
        for problem in &network.report.problems {
            if problem.severity == Severity::Error && !problem.is_harmless {
                status = Grade::Fail;
            }
            problems.push(format!("{}: {}", network.place(), problem.message));
        }
    }

    let places: Vec<String> = networks.iter().map(Checked::place).collect();
    match (problems.as_slice(), places.as_slice()) {
        ([], []) => {
            let message = format!(
                "no file in {} uses rdma; multus keeps its networks in the cluster",
                directory.display()
            );
            NETWORKS.finds(Grade::Ok, message)
        }
        ([], _) => NETWORKS.finds(Grade::Ok, format!("no mistake in {}", some_of(&places))),
        _ => NETWORKS.finds(status, some_of(&problems)),
    }
}

/// The networks of the runtime and of multus. Other plugins' broken files are not ours to judge.
fn networks_with_rdma(directory: &Path) -> Result<Vec<Checked>> {
    let mut networks = Vec::new();

    for directory in validate::directories_of_runtime(directory) {
        for path in validate::files_in(&directory)? {
            let bytes = fs::read(&path).map_err(|cause| Error::Read {
                path: path.clone(),
                cause,
            })?;
            let mentions_us = String::from_utf8_lossy(&bytes).contains("\"rdma");

            for network in validate::check_file(&path, Chosen::ByDirectory) {
                let report = &network.report;
                if report.has_rdma || (mentions_us && !report.problems.is_empty()) {
                    networks.push(network);
                }
            }
        }
    }
    Ok(networks)
}

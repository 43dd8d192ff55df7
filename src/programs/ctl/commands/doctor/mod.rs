//! `rdmactl doctor`

mod device_files;
mod devices;
mod finding;
mod hardware;
mod interfaces;
mod leftovers;
mod mode;
mod modprobe;
mod mtus;
mod node;
mod nri;
mod plugin;
mod pod;
mod ports;
mod provider;
mod sight;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use self::finding::{Finding, Status};
use crate::programs::ctl::context::{CNI_BIN_DIR, Context};
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output::fit::{self, Fit};
use crate::programs::ctl::output::{self};
use crate::programs::ctl::system::keepers::Keepers;
use crate::programs::ctl::system::node_root;
use crate::programs::ctl::system::vantage::Vantage;

#[derive(clap::Args)]
#[group(id = "doctor")]
pub struct Args {
    /// Look for the runtime's plugins in this directory
    #[arg(long, value_name = "DIR", default_value = CNI_BIN_DIR, value_parser = node_root::path)]
    pub cni_bin_dir: PathBuf,
    /// Look for the runtime's networks in this directory
    #[arg(long, value_name = "DIR", default_value = "/etc/cni/net.d", value_parser = node_root::path)]
    pub cni_conf_dir: PathBuf,
    /// Accept shared mode, as "onSharedMode": "pass" does
    #[arg(long)]
    allow_shared: bool,
    /// Run a node's checks or a pod's [default: whichever fit the place where it runs]
    #[arg(long, value_enum, conflicts_with = "sysfs")]
    checks: Option<Checks>,
}

impl Args {
    pub fn asks_for_a_pods_checks(&self) -> bool {
        matches!(self.checks, Some(Checks::Pod))
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Checks {
    Node,
    Pod,
}

/// What the checks of a node have in common.
struct Examination<'a> {
    context: &'a Context,
    args: &'a Args,
    /// `None` for a sysfs tree.
    vantage: Option<Vantage>,
    /// `None` where the node's processes are out of sight.
    keepers: Option<Keepers>,
}

impl Examination<'_> {
    /// Why the node's files and processes are out of sight, if they are.
    fn blindness(&self) -> Option<&'static str> {
        match self.vantage {
            None => Some("a sysfs tree does not show this"),
            Some(Vantage::NodesContainer { .. }) => {
                Some("this container cannot see that; kubectl debug node can")
            }
            Some(_) => None,
        }
    }

    /// The same for a directory of ours, which some of our containers are given.
    fn blindness_to(&self, directory: &str) -> Option<&'static str> {
        let is_given = self.vantage.is_some() && Path::new(directory).is_dir();
        self.blindness().filter(|_| !is_given)
    }

    /// Whether the node is itself a namespace of some machine.
    fn is_nested(&self) -> bool {
        matches!(self.vantage, Some(Vantage::NestedNode | Vantage::Pod))
    }
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let findings = examine(context, args)?;
    let failures = failures_among(&findings);

    let printed = if context.json {
        output::json(&to_json(&findings))
    } else {
        print(&findings)
    };

    // A closed pipe must not turn a failure into exit status 0.
    if failures > 0 {
        return Err(Error::Unhealthy(failures));
    }
    printed
}

pub fn as_json(context: &Context, args: &Args) -> Result<Value> {
    Ok(to_json(&examine(context, args)?))
}

fn to_json(findings: &[Finding]) -> Value {
    json!({"ok": failures_among(findings) == 0, "checks": findings})
}

fn failures_among(findings: &[Finding]) -> usize {
    let has_failed = |finding: &&Finding| finding.status == Status::Fail;
    findings.iter().filter(has_failed).count()
}

fn examine(context: &Context, args: &Args) -> Result<Vec<Finding>> {
    let mut examination = Examination {
        context,
        args,
        vantage: None,
        keepers: None,
    };
    if context.sysfs.is_some() {
        return examine_node(&examination);
    }

    let vantage = Vantage::of_caller(&context.node(), &args.cni_bin_dir)?;
    if let (Some(Checks::Pod), _) | (None, Vantage::Pod) = (args.checks, vantage) {
        return pod::check(context);
    }
    examination.vantage = Some(vantage);
    if examination.blindness().is_none() {
        examination.keepers = Some(Keepers::find()?);
    }
    examine_node(&examination)
}

fn examine_node(examination: &Examination<'_>) -> Result<Vec<Finding>> {
    let context = examination.context;
    let host = context.host()?;
    let sysfs = host.sysfs()?;

    let subsystem = node::subsystem(sysfs)?;
    let is_loaded = subsystem.status == Status::Ok;
    let mut findings = vec![subsystem];

    let mut stuck_calls = Vec::new();
    if is_loaded {
        findings.extend(mode::check(examination, sysfs)?);
        findings.push(node::connection_manager(examination));
        findings.push(node::verbs_numbers(context, sysfs)?);

        let mut inventory = context.inventory()?;
        stuck_calls.append(&mut inventory.stuck_calls);
        findings.extend(devices::check(examination, &inventory));
        findings.extend(leftovers::check(examination, inventory));
    }

    findings.push(node::lock(examination, &stuck_calls));
    findings.extend(nri::check(examination));
    findings.push(plugin::program(examination));
    findings.push(plugin::networks(examination));
    Ok(findings)
}

fn print(findings: &[Finding]) -> Result<()> {
    let mut rows = Vec::new();

    for finding in findings {
        let status = match finding.status {
            Status::Ok => "ok",
            Status::Unknown => "unknown",
            Status::Warn => "WARN",
            Status::Fail => "FAIL",
        };
        rows.push(vec![
            status.into(),
            finding.check.into(),
            finding.message.clone(),
        ]);
        if let Some(remedy) = &finding.remedy {
            rows.push(vec![String::new(), String::new(), format!("-> {remedy}")]);
        }
    }
    let columns = [
        ("STATUS", Fit::Fixed),
        ("CHECK", Fit::Fixed),
        ("FINDING", Fit::Text),
    ];
    fit::print(&columns, rows)
}

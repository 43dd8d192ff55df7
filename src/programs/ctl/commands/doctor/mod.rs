//! `rdmactl doctor`

mod claims;
mod device_files;
mod devices;
mod examination;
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

use serde_json::{Value, json};

pub use self::examination::Args;
use self::examination::{Checks, Examination};
use self::finding::{Finding, Grade};
use self::hardware::NodeHardware;
use crate::programs::ctl::context::Context;
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output;
use crate::programs::ctl::output::fit::{self, Fit};
use crate::programs::ctl::system::keepers::Keepers;
use crate::programs::ctl::system::vantage::Vantage;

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
    let has_failed = |finding: &&Finding| finding.status == Grade::Fail;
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
    let is_loaded = subsystem.status == Grade::Ok;
    let mut findings = vec![subsystem];

    let mut stuck_calls = Vec::new();
    if is_loaded {
        let mut inventory = context.inventory()?;
        let hardware = NodeHardware::read(context, &inventory);

        findings.extend(mode::check(examination, sysfs, &hardware)?);
        findings.push(node::connection_manager(examination));
        findings.push(node::verbs_numbers(context, sysfs)?);

        stuck_calls.append(&mut inventory.stuck_calls);
        findings.extend(devices::check(examination, &inventory, &hardware));
        findings.extend(claims::check(examination, &inventory));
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
            Grade::Ok => "ok",
            Grade::Unknown => "unknown",
            Grade::Warn => "WARN",
            Grade::Fail => "FAIL",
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

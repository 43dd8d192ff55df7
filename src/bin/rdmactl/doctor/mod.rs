//! `rdmactl doctor`

mod devices;
mod modprobe;
mod node;

use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use crate::context::Context;
use crate::error::{Error, Result};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Where the runtime looks for plugins
    #[arg(long, value_name = "DIR", default_value = "/opt/cni/bin")]
    cni_bin_dir: PathBuf,
    /// Accept shared mode, as "onSharedMode": "pass" does
    #[arg(long)]
    allow_shared: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// It could not be checked.
    Unknown,
    Warn,
    /// Pods would fail.
    Fail,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    status: Status,
    message: String,
    remedy: Option<&'static str>,
}

struct Check {
    name: &'static str,
    remedy: &'static str,
}

impl Check {
    fn finds(&self, status: Status, message: impl ToString) -> Finding {
        let needs_remedy = matches!(status, Status::Warn | Status::Fail);

        Finding {
            check: self.name,
            status,
            message: message.to_string(),
            remedy: needs_remedy.then_some(self.remedy),
        }
    }

    /// Lists what has this `fault`, under `status`. If nothing has it, the check is ok.
    fn blames(&self, status: Status, fault: &str, at_fault: &[String]) -> Finding {
        match at_fault {
            [] => self.finds(Status::Ok, format!("no {fault}")),
            _ => self.finds(status, format!("{fault}: {}", at_fault.join(", "))),
        }
    }
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let findings = examine(context, args)?;
    let failures = findings
        .iter()
        .filter(|finding| finding.status == Status::Fail)
        .count();

    let printed = if context.json {
        output::json(&json!({"ok": failures == 0, "checks": findings}))
    } else {
        print(&findings)
    };

    // A closed pipe must not turn a failure into exit status 0.
    if failures > 0 {
        return Err(Error::Unhealthy(failures));
    }
    printed
}

fn examine(context: &Context, args: &Args) -> Result<Vec<Finding>> {
    let host = context.host()?;
    let sysfs = host.sysfs()?;
    let mut findings = node::subsystem(context, sysfs, args)?;

    let is_loaded = findings
        .first()
        .is_some_and(|first| first.status == Status::Ok);
    if is_loaded {
        findings.push(node::connection_manager(context));
        findings.push(node::verbs_numbers(context, sysfs)?);
        findings.extend(devices::check(context)?);
    }

    findings.push(node::plugin(context, &args.cni_bin_dir));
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
        rows.push([status.into(), finding.check.into(), finding.message.clone()]);
        if let Some(remedy) = finding.remedy {
            rows.push([String::new(), String::new(), format!("-> {remedy}")]);
        }
    }
    output::table(["STATUS", "CHECK", "FINDING"], rows)
}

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
        let remedy = matches!(status, Status::Warn | Status::Fail).then_some(self.remedy);
        Finding {
            check: self.name,
            status,
            message: message.to_string(),
            remedy,
        }
    }

    /// `status` if anything is at fault, which `fault` then introduces.
    fn blames(&self, status: Status, fault: &str, at_fault: &[String]) -> Finding {
        match at_fault {
            [] => self.finds(Status::Ok, format!("no {fault}")),
            _ => self.finds(status, format!("{fault}: {}", at_fault.join(", "))),
        }
    }
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let host = context.host()?;
    let mut findings = node::subsystem(context, host.sysfs()?, args.allow_shared)?;
    if findings
        .first()
        .is_some_and(|loaded| loaded.status == Status::Ok)
    {
        findings.extend([
            node::connection_manager(context),
            node::verbs_numbers(context, host.sysfs()?)?,
        ]);
        findings.extend(devices::check(context)?);
    }
    findings.push(node::plugin(context, &args.cni_bin_dir));

    let failures = findings
        .iter()
        .filter(|finding| finding.status == Status::Fail)
        .count();
    let printed = if context.json {
        output::json(&json!({"ok": failures == 0, "checks": findings}))
    } else {
        print(&findings)
    };
    if failures > 0 {
        Err(Error::Unhealthy(failures))
    } else {
        printed
    }
}

fn print(findings: &[Finding]) -> Result<()> {
    let rows = findings.iter().flat_map(|finding| {
        let status = match finding.status {
            Status::Ok => "ok",
            Status::Unknown => "unknown",
            Status::Warn => "WARN",
            Status::Fail => "FAIL",
        };
        let remedy = finding
            .remedy
            .map(|remedy| [String::new(), String::new(), format!("-> {remedy}")]);
        [[status.into(), finding.check.into(), finding.message.clone()]]
            .into_iter()
            .chain(remedy)
    });
    output::table(["STATUS", "CHECK", "FINDING"], rows)
}

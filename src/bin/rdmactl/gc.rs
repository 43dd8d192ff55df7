//! `rdmactl gc`

use std::path::PathBuf;

use serde_json::json;

use crate::context::Context;
use crate::error::{Error, Result};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Only list the records that would be released
    #[arg(long)]
    dry_run: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    context.need_kernel("gc")?;
    if args.dry_run {
        return print(context, args, &context.node().garbage()?);
    }

    let report = context.node().release_stale_records()?;
    if report.errors.is_empty() {
        return print(context, args, &report.released);
    }

    if context.json || !report.released.is_empty() {
        print(context, args, &report.released)?;
    }
    let failures = report.errors.len();
    for error in report.errors {
        output::note(Error::from(error));
    }
    Err(Error::NotAllReleased(failures))
}

fn print(context: &Context, args: &Args, paths: &[PathBuf]) -> Result<()> {
    let paths: Vec<_> = paths
        .iter()
        .map(|path| path.display().to_string())
        .collect();

    if context.json {
        return output::json(&json!({"dry_run": args.dry_run, "records": paths}));
    }
    if paths.is_empty() {
        output::note("no dead pod has left anything to release");
        return Ok(());
    }
    let title = if args.dry_run {
        "WOULD-RELEASE"
    } else {
        "RELEASED"
    };
    output::table([title], paths.into_iter().map(|path| [path]))
}

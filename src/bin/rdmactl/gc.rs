//! `rdmactl gc`

use serde_json::json;

use crate::context::Context;
use crate::error::Result;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Only list the records that would be released
    #[arg(long)]
    dry_run: bool,
}

pub fn run(context: &Context, Args { dry_run }: &Args) -> Result<()> {
    context.need_kernel("gc")?;
    let paths = if *dry_run {
        context.node().garbage()?
    } else {
        context.node().collect_garbage()?
    };
    let paths: Vec<_> = paths
        .iter()
        .map(|path| path.display().to_string())
        .collect();
    if context.json {
        return output::json(&json!({"dry_run": dry_run, "records": paths}));
    }
    if paths.is_empty() {
        output::note("no dead pod has left anything to release");
        return Ok(());
    }
    output::table(
        [if *dry_run {
            "WOULD-RELEASE"
        } else {
            "RELEASED"
        }],
        paths.into_iter().map(|path| [path]),
    )
}

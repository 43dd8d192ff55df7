//! `rdmactl gc`

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::json;

use super::verify::undo_killed_tests;
use crate::RecordedDevice;
use crate::programs::ctl::context::Context;
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output::describe::holder_name;
use crate::programs::ctl::output::{self, cell};

#[derive(clap::Args)]
pub struct Args {
    /// Only list the records that would be released
    #[arg(long)]
    dry_run: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    context.need_kernel("gc")?;
    let node = context.node();

    let mut errors = undo_killed_tests(&node, args.dry_run);

    // Only a record knows its pod and its device, so they are read before any is removed.
    let by_path = |record: RecordedDevice| (record.record.clone(), record);
    let records: HashMap<_, _> = node.records().into_iter().map(by_path).collect();

    let report = if args.dry_run {
        node.find_stale_records()?
    } else {
        node.release_stale_records()?
    };
    errors.extend(report.errors.into_iter().map(Error::from));
    if errors.is_empty() {
        return print(context, args, &report.released, &records);
    }

    if context.json || !report.released.is_empty() {
        print(context, args, &report.released, &records)?;
    }
    let failures = errors.len();
    errors.into_iter().for_each(output::note);
    Err(Error::NotAllReleased(failures))
}

/// A damaged record is not among `records`.
fn print(
    context: &Context,
    args: &Args,
    paths: &[PathBuf],
    records: &HashMap<PathBuf, RecordedDevice>,
) -> Result<()> {
    if context.json {
        let texts: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        let devices: Vec<_> = paths.iter().map(|path| records.get(path)).collect();
        return output::json(
            &json!({"dry_run": args.dry_run, "records": texts, "devices": devices}),
        );
    }
    if paths.is_empty() {
        output::note("no dead pod has left anything to release");
        return Ok(());
    }

    let mut rows = Vec::new();
    for path in paths {
        let record = records.get(path);
        rows.push([
            path.display().to_string(),
            cell(record.map(|record| &record.host_name)),
            cell(record.map(|record| holder_name(&record.holder))),
        ]);
    }
    let title = if args.dry_run {
        "WOULD-RELEASE"
    } else {
        "RELEASED"
    };
    output::table([title, "DEVICE", "HOLDER"], rows)
}

//! `rdmactl gc`

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::verify::undo_killed_tests;
use crate::RecordedDevice;
use crate::programs::ctl::context::{CNI_BIN_DIR, Context};
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output::describe::holder_name;
use crate::programs::ctl::output::fit::{self, Fit};
use crate::programs::ctl::output::{self, cell};
use crate::programs::ctl::system::vantage::is_in_a_container;
use crate::state::reservation::{self, Reservations};
use crate::survey::claims;

#[derive(clap::Args)]
pub struct Args {
    /// Only list the records that would be released
    #[arg(long)]
    dry_run: bool,
    /// First remove each reservation that has no running pod or cannot be read, as after DRA is turned off
    #[arg(long)]
    reservations: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    context.need_kernel("gc")?;
    let node = context.node();

    let mut errors = undo_killed_tests(&node, args.dry_run);
    if args.reservations {
        errors.extend(remove_reservations(args.dry_run).err());
    }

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

/// A pod that is about to start does not run either, so this is done only when it is asked for.
fn remove_reservations(is_dry_run: bool) -> Result<()> {
    // To a container, no pod seems to run.
    if is_in_a_container() && !Path::new(CNI_BIN_DIR).is_dir() {
        return Err(Error::NeedsNode("--reservations"));
    }
    let done = if is_dry_run {
        "would remove"
    } else {
        "removed"
    };

    let Reservations {
        readable: mut abandoned,
        unreadable,
    } = claims::abandoned()?;
    if !abandoned.is_empty() && runs_dra_driver() {
        output::note("the DRA driver runs, so the reservations that it can read are left to it");
        abandoned.clear();
    }
    for abandoned in abandoned {
        if !is_dry_run {
            reservation::remove(&abandoned.key)?;
        }
        output::note(format_args!("{done} the reservation {}", abandoned.name));
    }
    for (path, _) in unreadable {
        if !is_dry_run && let Err(cause) = fs::remove_file(&path).or_else(|_| fs::remove_dir(&path))
        {
            return Err(Error::File { path, cause });
        }
        output::note(format_args!("{done} {}", path.display()));
    }
    Ok(())
}

fn runs_dra_driver() -> bool {
    let mut processes = procfs::process::all_processes()
        .into_iter()
        .flatten()
        .flatten();
    processes.any(|process| process.stat().is_ok_and(|stat| stat.comm == "rdma-dra"))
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
        rows.push(vec![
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
    fit::print(
        &[title, "DEVICE", "HOLDER"].map(|title| (title, Fit::Name)),
        rows,
    )
}

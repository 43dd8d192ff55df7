//! GC: releases the records that pods left when they died without a DEL.
//!
//! It takes no device out of a namespace, because callers send GC empty lists while their pods run.

use std::collections::BTreeSet;
use std::path::Path;

use super::host::Host;
use super::locked::{Call, LockedParent};
use super::stale::{self, GcReport, Scope};
use crate::error::{Error, Result};
use crate::files;
use crate::kernel::scan::NamespaceFinder;
use crate::state::attachment::{Attachment, PodName};
use crate::state::lock::{self, Caller};
use crate::state::record::{Record, Role};
use crate::state::records::Records;
use crate::state::store::Store;

/// Says whether the caller wants a file collected. It is given the file's path, and its attachment
/// if that is known.
pub(crate) type Wanted<'a> = &'a dyn Fn(&Path, Option<Attachment>) -> bool;

/// Releases the stale records that are wanted.
pub(crate) fn collect(store: &Store, is_wanted: Wanted<'_>) -> Result<GcReport> {
    let host = Host::open()?;
    let mut records = store.load();
    host.ensure_is_host(&records.all)?;
    let caller = Caller::new("GC", PodName::default(), None);
    let call = Call {
        host: &host,
        store,
        caller,
    };
    let mut report = remove_crashes_files(store, &mut records, is_wanted);

    let scope = Scope {
        includes: &|record| is_wanted(&record.path, record.attachment()),
        ..Scope::ALL
    };
    let wanted = Vec::from_iter(records.all.iter().filter(|record| (scope.includes)(record)));
    for parent in BTreeSet::from_iter(wanted.iter().map(|record| &record.parent)) {
        if !lock::is_held(parent)? {
            stale::release_on(&call, parent, scope, &mut report);
        }
    }
    for name in std::mem::take(&mut report.awaited_names) {
        stale::hand_over(&call, &name, &mut report)?;
    }

    let mut finder = NamespaceFinder::default();
    for record in wanted {
        if let Err(error) = remove_if_dead_sharer(&call, &mut finder, record, &mut report) {
            report.errors.push(error);
        }
    }
    report.released.sort();
    Ok(report)
}

fn remove_if_dead_sharer(
    call: &Call<'_>,
    finder: &mut NamespaceFinder,
    record: &Record,
    report: &mut GcReport,
) -> Result<()> {
    if let Some(identity) = record.identity_in(&call.host.boot_id)
        && identity.role == Role::Shared
        && !finder.is_alive(&identity.netns_path, identity.netns)?
    {
        let mut locked = LockedParent::open(call, &record.parent)?;
        if locked.records.at(&record.path) == Some(record) {
            locked.remove(record)?;
            report.released.push(record.path.clone());
        }
    }
    Ok(())
}

/// As [`collect`], on a node without the RDMA subsystem, where every device is gone.
pub(crate) fn collect_without_subsystem(store: &Store, is_wanted: Wanted<'_>) -> GcReport {
    let mut records = store.load();
    let mut report = remove_crashes_files(store, &mut records, is_wanted);

    for record in records.all {
        if is_wanted(&record.path, record.attachment()) {
            remove(store, &record.path, &mut report);
        }
    }
    report
}

fn remove_crashes_files(store: &Store, records: &mut Records, is_wanted: Wanted<'_>) -> GcReport {
    let mut report = GcReport::default();
    report.errors = std::mem::take(&mut records.unreadable);

    for file in &records.damaged {
        let attachment = Attachment::from_file_name(files::name_of(&file.path));
        if file.was_left_by_a_crash() && is_wanted(&file.path, attachment) {
            remove(store, &file.path, &mut report);
        }
    }
    report
}

fn remove(store: &Store, path: &Path, report: &mut GcReport) {
    let removed: Result<(), Error> = store.remove(path);
    match removed {
        Ok(()) => report.released.push(path.into()),
        Err(error) => report.errors.push(error),
    }
}

//! Releases stale records: those that pods left when they died without a DEL.
//!
//! Nothing here takes a device out of a namespace, because callers send GC empty lists while their
//! pods run.

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use super::host::{Host, lock};
use super::locate::{DeviceLocation, Located, ParentState};
use super::release::release_on_host;
use crate::error::{Error, Result};
use crate::files;
use crate::kernel::scan::NamespaceFinder;
use crate::state::attachment::Attachment;
use crate::state::record::{Record, Role};
use crate::state::records::Records;
use crate::state::store::{LockedStore, Store};
use crate::types::bus::BusId;

/// The kernel gives a lock to whoever asks first, and a call that has to wake up loses to one that
/// is running. So GC pauses for this long before it takes the lock again.
const TURN_FOR_OTHERS: Duration = Duration::from_millis(1);
/// How many files to remove in one turn with the lock.
const FILES_PER_TURN: usize = 50;

/// Says whether a file is one that the caller wants collected. It is given the file's name, and its
/// attachment if that is known.
pub(crate) type Scope<'a> = &'a dyn Fn(&str, Option<Attachment>) -> bool;

/// What a collection of stale records did. One failure does not stop it.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct GcReport {
    /// The paths of the records that it released.
    pub released: Vec<PathBuf>,
    /// Each thing that went wrong.
    pub errors: Vec<Error>,
}

/// A file that needs no more than to be removed, and when it was written.
type UnneededFile = (PathBuf, SystemTime);

/// Releases the stale records in `listing` that are in `scope`.
pub(crate) fn collect(
    host: &Host,
    store: &Store,
    listing: Records,
    scope: Scope<'_>,
) -> Result<GcReport> {
    host.ensure_is_host(&listing.all)?;
    let (mut records, mut unneeded, mut report) = narrow(listing, scope);
    unneeded.extend(find_dead_sharers(host, &records, &mut report));

    // The lock is taken anew for each parent, so that pods can start meanwhile.
    records.sort_by(|a, b| parent_name(a).cmp(&parent_name(b)));
    for group in records.chunk_by(|a, b| a.parent == b.parent) {
        let [Record { parent, .. }, ..] = group else {
            continue;
        };
        let mut names = Vec::from_iter(group.iter().map(|record| record.path.file_name()));
        names.sort();

        let mut store = match lock(store) {
            Ok(store) => store,
            Err(error) => {
                // Each further try would wait as long, or fail in the same way.
                report.errors.push(error);
                return Ok(report);
            }
        };

        let is_in_scope = |record: &Record| names.binary_search(&record.path.file_name()).is_ok();
        match ParentState::read(host, &mut store, None, parent) {
            Ok(mut state) => release_stale(host, &mut store, &mut state, is_in_scope, &mut report),
            Err(error) => report.errors.push(error),
        }

        drop(store);
        sleep(TURN_FOR_OTHERS);
    }

    remove_files(store, unneeded, &mut report);
    report.released.sort();
    Ok(report)
}

/// As [`collect`], on a node without the RDMA subsystem, where every device is gone.
pub(crate) fn collect_without_subsystem(
    store: &Store,
    listing: Records,
    scope: Scope<'_>,
) -> GcReport {
    let (records, mut unneeded, mut report) = narrow(listing, scope);
    for record in records {
        unneeded.push((record.path, record.written));
    }

    remove_files(store, unneeded, &mut report);
    report
}

/// The records that are in scope, the files in scope that a crash left, and a report of whatever
/// could not be read.
fn narrow(listing: Records, scope: Scope<'_>) -> (Vec<Record>, Vec<UnneededFile>, GcReport) {
    let mut records = listing.all;
    records.retain(|record| scope(files::name_of(&record.path), record.attachment()));

    let mut left_by_a_crash = Vec::new();
    for file in listing.damaged {
        let name = files::name_of(&file.path);
        if file.was_left_by_a_crash() && scope(name, Attachment::from_file_name(name)) {
            left_by_a_crash.push((file.path, file.written));
        }
    }

    let report = GcReport {
        released: Vec::new(),
        errors: listing.unreadable,
    };
    (records, left_by_a_crash, report)
}

fn parent_name(record: &Record) -> Option<&str> {
    record.parent.bus().map(BusId::as_str)
}

/// Releases a parent's stale records, and takes them out of `state`. The devices in `state` get
/// their restored names.
///
/// If one record of a device is in scope, all of that device's are released. They have to be undone
/// in order, and none of them can belong to a pod that still has the device.
pub(super) fn release_stale(
    host: &Host,
    store: &mut LockedStore,
    state: &mut ParentState,
    is_in_scope: impl Fn(&Record) -> bool,
    report: &mut GcReport,
) {
    let stale: Vec<Located> = state
        .records
        .extract_if(.., |located| located.is_stale())
        .collect();

    for Located { record, location } in &stale {
        if *location == DeviceLocation::Gone && is_in_scope(record) {
            match store.remove(record) {
                Ok(()) => report.released.push(record.path.clone()),
                Err(error) => report.errors.push(error),
            }
        }
    }

    for device in &mut state.devices.on_host {
        let location = DeviceLocation::Host(device.clone());
        let mut of_device = stale.clone();
        of_device.retain(|located| located.location == location);

        if of_device.iter().any(|located| is_in_scope(&located.record))
            && let Err(error) =
                release_on_host(host, store, device, of_device, &mut report.released)
        {
            report.errors.push(error);
        }
    }
}

/// Removes the records of pods that shared a device and have died. The caller must not hold the
/// lock.
pub(super) fn release_dead_sharers(host: &Host, store: &Store, records: &[Record]) -> GcReport {
    let mut report = GcReport::default();
    let dead = find_dead_sharers(host, records, &mut report);

    remove_files(store, dead, &mut report);
    report
}

/// A shared device is always on the host, so it is the pod's namespace that has to be gone. Finding
/// that out can take a look at every process, and a dead namespace stays dead, so it needs no lock.
fn find_dead_sharers(host: &Host, records: &[Record], report: &mut GcReport) -> Vec<UnneededFile> {
    let mut finder = NamespaceFinder::default();
    let mut dead = Vec::new();

    for record in records {
        let Some(identity) = record.identity_in(&host.boot_id) else {
            continue;
        };
        if identity.role != Role::Shared {
            continue;
        }
        match finder.is_alive(&identity.netns_path, identity.netns) {
            Ok(true) => {}
            Ok(false) => dead.push((record.path.clone(), record.written)),
            Err(error) => report.errors.push(error),
        }
    }
    dead
}

fn remove_files(store: &Store, unneeded: Vec<UnneededFile>, report: &mut GcReport) {
    for (turn, files) in unneeded.chunks(FILES_PER_TURN).enumerate() {
        if turn > 0 {
            sleep(TURN_FOR_OTHERS);
        }
        let store = match store.lock() {
            Ok(store) => store,
            Err(error) => return report.errors.push(error),
        };

        for (path, written) in files {
            match remove_if_unchanged(&store, path, *written) {
                Ok(true) => report.released.push(path.clone()),
                Ok(false) => {}
                Err(error) => report.errors.push(error),
            }
        }
    }
}

/// Container IDs can recur, so a new pod may have written its record at this path meanwhile.
fn remove_if_unchanged(store: &LockedStore, path: &Path, written: SystemTime) -> Result<bool> {
    let Some(status) = files::status(path)? else {
        return Ok(false);
    };
    if status.modified().ok() != Some(written) {
        return Ok(false);
    }

    store.remove_file(path)?;
    Ok(true)
}

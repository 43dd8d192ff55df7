//! GC: releases the records that pods left when they died without a DEL.
//!
//! It takes no device out of a namespace, because callers send GC empty lists while their pods run.

pub(super) mod stale;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use self::stale::{GcReport, GcScope};
use super::change::locked::{LockedParent, Operation};
use crate::error::{Error, Result};
use crate::files;
use crate::kernel::boot;
use crate::kernel::netns::search::inode_at;
use crate::state::attachment::Attachment;
use crate::state::lock::Caller;
use crate::state::record::{DamagedFile, Record, Role};
use crate::state::store::Store;
use crate::survey::{Host, Parents, Patience, Reach, Survey};
use crate::types::bus::Parent;
use crate::types::pod::PodName;

/// Says whether the caller wants a file collected. It is given the file's path, and its attachment
/// if that is known.
pub(crate) type Wanted<'a> = &'a dyn Fn(&Path, Option<Attachment>) -> bool;

/// What GC would release. A dry run and a real one both start from this.
pub(crate) struct Garbage {
    records: Vec<Record>,
    left_by_a_crash: Vec<DamagedFile>,
    /// What could not be read.
    errors: Vec<Error>,
}

impl Garbage {
    pub fn find(host: &Host, store: &Store) -> Result<Self> {
        let survey = Survey::take(host, store, Parents::All, Reach::None, &Patience::default())?;

        let mut errors = Vec::new();
        for gap in survey.gaps {
            match gap {
                Error::NotHost => return Err(gap),
                // Whoever is moving that device has it.
                Error::KeptMoving(_) => {}
                _ => errors.push(gap),
            }
        }
        Ok(Self {
            records: survey.stale,
            left_by_a_crash: survey.left_by_a_crash,
            errors,
        })
    }

    pub fn into_report(self) -> GcReport {
        GcReport {
            released: self.paths(),
            errors: self.errors,
            ..GcReport::default()
        }
    }

    fn paths(&self) -> Vec<PathBuf> {
        let records = self.records.iter().map(|record| record.path.clone());
        let damaged = self.left_by_a_crash.iter().map(|file| file.path.clone());

        let mut paths: Vec<_> = records.chain(damaged).collect();
        paths.sort();
        paths
    }

    fn narrow_to(&mut self, is_wanted: Wanted<'_>) {
        self.records
            .retain(|record| is_wanted(&record.path, record.attachment()));
        self.left_by_a_crash.retain(|file| {
            is_wanted(
                &file.path,
                Attachment::from_file_name(files::name_of(&file.path)),
            )
        });
    }
}

/// Releases the stale records that are wanted.
pub(crate) fn collect(store: &Store, is_wanted: Wanted<'_>) -> Result<GcReport> {
    let host = Host::open()?;
    let mut garbage = Garbage::find(&host, store)?;
    garbage.narrow_to(is_wanted);

    let caller = Caller::new("GC", PodName::default(), None);
    let call = Operation {
        host: &host,
        store,
        caller,
    };
    let mut report = GcReport {
        errors: garbage.errors,
        ..GcReport::default()
    };

    let mut by_parent: BTreeMap<Parent, Vec<Record>> = BTreeMap::new();
    for record in garbage.records {
        by_parent
            .entry(record.parent.clone())
            .or_default()
            .push(record);
    }
    for (parent, records) in by_parent {
        if let Err(error) = collect_on(&call, &parent, &records, &mut report) {
            report.errors.push(error);
        }
    }
    for name in std::mem::take(&mut report.awaited_names) {
        if let Err(error) = stale::hand_over(&call, &name, &mut report) {
            report.errors.push(error);
        }
    }

    for file in garbage.left_by_a_crash {
        report.note_removal(&file.path, store.remove(&file.path));
    }
    report.released.sort();
    Ok(report)
}

/// Releases those of a parent's records that are still stale under its lock.
fn collect_on(
    call: &Operation<'_>,
    parent: &Parent,
    stale: &[Record],
    report: &mut GcReport,
) -> Result<()> {
    let mut locked = LockedParent::open(call, parent)?;

    // A sharer's dead namespace stays dead, but a new pod may have written its record at that path.
    for record in stale.iter().filter(|record| record.role() == Role::Shared) {
        if locked.records.at(&record.path) == Some(record) {
            report.note_removal(&record.path, locked.remove(record));
        }
    }

    let paths = BTreeSet::from_iter(stale.iter().map(|record| &record.path));
    let scope = GcScope {
        includes: &|record| record.role() != Role::Shared && paths.contains(&record.path),
        ..GcScope::ALL
    };
    let mut state = locked.locate(None)?;
    stale::release(&mut locked, &mut state, scope, report);
    Ok(())
}

/// As [`collect`], on a node without the RDMA subsystem, where every device is gone.
pub(crate) fn collect_without_subsystem(store: &Store, is_wanted: Wanted<'_>) -> GcReport {
    let mut records = store.load();
    records.damaged.retain(DamagedFile::was_left_by_a_crash);
    if let Ok(boot_id) = boot::id() {
        records
            .all
            .retain(|record| !may_be_of_running_pod(record, &boot_id));
    }
    let mut garbage = Garbage {
        records: records.all,
        left_by_a_crash: records.damaged,
        errors: Vec::new(),
    };
    garbage.narrow_to(is_wanted);

    let mut report = GcReport {
        errors: records.unreadable,
        ..GcReport::default()
    };
    for path in garbage.paths() {
        report.note_removal(&path, store.remove(&path));
    }
    report
}

/// Without the subsystem a namespace has no identity but its inode number.
fn may_be_of_running_pod(record: &Record, boot_id: &str) -> bool {
    let Some(identity) = record.identity_in(boot_id) else {
        return false;
    };
    inode_at(&identity.netns_path).is_ok_and(|inode| inode == Some(identity.netns.inode))
}

//! The one reader: where each device is, who has it, and which records are stale.
//!
//! It takes no lock. `snapshot` reads once and notices what moved meanwhile, `matching` ties the
//! records to the devices, and [`Survey::take`] reads again each parent that was not at rest.

pub(crate) mod claims;
mod host;
pub(crate) mod locate;
mod matching;
mod patience;
mod place;
mod pods;
pub(crate) mod runtime;
mod snapshot;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::HashSet;
use std::time::Duration;

pub(crate) use self::host::{Host, Standing};
pub(crate) use self::matching::SurveyedDevice;
pub(crate) use self::patience::Patience;
pub use self::place::Place;
pub(crate) use self::pods::{Pod, PodFinder};
use self::snapshot::Snapshot;
pub(crate) use self::snapshot::{Parents, Reach};
use self::verdict::Judge;
use crate::error::{Error, Result};
use crate::state::lock::Progress;
use crate::state::record::{DamagedFile, Record};
use crate::state::store::Store;
use crate::types::bus::Parent;

/// How long a device has to stay missing or stranded before that is believed. A dead pod's device
/// looks so until the kernel has returned it.
const TRANSIT_TIMEOUT: Duration = Duration::from_secs(1);
/// A parent whose device moved in the middle of a snapshot gets this many more, with no pause, when
/// the patience has run out.
const LAST_TRIES: usize = 3;

/// What was found. Each parent's part is as it was at one moment.
#[derive(Default)]
pub(crate) struct Survey {
    pub devices: Vec<SurveyedDevice>,
    /// The records that GC would release.
    pub stale: Vec<Record>,
    pub left_by_a_crash: Vec<DamagedFile>,
    /// The records of running pods whose devices no longer exist. They are not stale.
    pub missing: Vec<Record>,
    /// The calls that hold a parent's lock and make no progress.
    pub stuck: Vec<(Parent, Progress)>,
    /// Whether a device was in no namespace that was looked into, or was moving.
    pub lacks_a_device: bool,
    /// What could not be seen.
    pub gaps: Vec<Error>,
}

impl Survey {
    /// Takes snapshots until each parent has been seen at rest, or the patience has run out. Each
    /// one covers only the parents that are left.
    pub fn take(
        host: &Host,
        store: &Store,
        parents: Parents,
        reach: Reach<'_>,
        patience: &Patience,
    ) -> Result<Self> {
        let mut survey = Self::default();
        let mut last_tries = LAST_TRIES;
        let mut snapshot = Snapshot::take(host, store, parents, reach)?;

        loop {
            let left = survey.add(host, snapshot, patience, last_tries > 0)?;
            if left.is_empty() {
                return Ok(survey);
            }
            if patience.has_run_out() {
                last_tries = last_tries.saturating_sub(1);
            }
            snapshot = patience
                .after_a_pause(|| Snapshot::take(host, store, Parents::Only(left), reach))?;
        }
    }

    /// Looks for one or two parents' devices in every namespace, and waits for nothing.
    pub fn at_once(host: &Host, store: &Store, parents: Vec<Parent>) -> Result<Self> {
        Self::take(
            host,
            store,
            Parents::Only(parents),
            Reach::All,
            &Patience::none(),
        )
    }

    /// Adds each parent that is not worth reading again, and returns the others.
    fn add(
        &mut self,
        host: &Host,
        mut snapshot: Snapshot,
        patience: &Patience,
        has_tries: bool,
    ) -> Result<Vec<Parent>> {
        let mut judge = Judge::new(host, &snapshot.node);
        let mut left = Vec::new();

        for (parent, read) in std::mem::take(&mut snapshot.parents) {
            let mut verdict = judge.parent(&parent, &read)?;
            let is_worth_waiting = read.stuck.is_none()
                && (read.was_busy
                    || (verdict.may_be_in_transit && patience.spent() < TRANSIT_TIMEOUT));
            if (is_worth_waiting && !patience.has_run_out()) || (read.has_moved && has_tries) {
                left.push(parent);
                continue;
            }

            // Halfway through an ADD or a DEL, its record looks stale.
            if read.is_at_rest() {
                self.stale.append(&mut verdict.stale);
                self.missing.append(&mut verdict.missing);
            }
            if read.has_moved {
                self.gaps.push(Error::KeptMoving(format!("on {parent}")));
            }
            self.lacks_a_device |= read.has_moved || read.has_unseen_devices();
            self.devices.append(&mut verdict.devices);
            self.gaps.append(&mut verdict.gaps);
            self.stuck
                .extend(read.stuck.map(|progress| (parent, progress)));
        }

        // Each snapshot meets the same files, and one mention of each is enough.
        let mut known: HashSet<String> = self.gaps.iter().map(Error::to_string).collect();
        for gap in snapshot.gaps {
            if known.insert(gap.to_string()) {
                self.gaps.push(gap);
            }
        }
        self.left_by_a_crash = snapshot.node.records.damaged;
        self.left_by_a_crash
            .retain(DamagedFile::was_left_by_a_crash);
        Ok(left)
    }
}

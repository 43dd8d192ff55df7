//! Clears what dead pods left. It never takes a device out of a namespace: callers send GC empty
//! lists while pods run.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::time::{ClockId, clock_gettime};

use super::{Custodian, Host, Outcome, Whereabouts};
use crate::error::{Error, Result};
use crate::store::{Claim, Listing, Role};
use crate::{files, survey};

/// The records that no pod needs any longer.
pub(crate) struct Garbage {
    claims: Vec<Claim>,
    damaged: Vec<PathBuf>,
    /// The records that could not be judged.
    pub errors: Vec<Error>,
}

impl Garbage {
    pub fn paths(&self) -> Vec<PathBuf> {
        self.claims
            .iter()
            .map(|claim| &claim.path)
            .chain(&self.damaged)
            .cloned()
            .collect()
    }
}

impl Host {
    /// Whether the record's device is home or gone. A shared device is always home, so there the
    /// pod must be gone.
    pub fn is_dead(&self, claim: &Claim) -> Result<bool> {
        Ok(
            match (self.locate(&claim.record, None)?, &claim.record.details) {
                (Whereabouts::Home(_), Some(details)) if details.role == Role::Shared => {
                    !survey::is_alive(details)
                }
                (whereabouts, _) => whereabouts != Whereabouts::Away,
            },
        )
    }

    pub fn garbage_in(&self, listing: Listing) -> Garbage {
        let Listing {
            mut claims,
            mut damaged,
            mut errors,
        } = listing;
        claims.retain(|claim| {
            self.is_dead(claim)
                .map_err(|error| errors.push(error))
                .unwrap_or(false)
        });
        damaged.retain(|path| is_left_by_a_crash(path));
        Garbage {
            claims,
            damaged,
            errors,
        }
    }
}

/// While its pod may run, even a damaged record tells DEL that there is a device to fetch. And a
/// wrong data directory holds files that were never records.
pub(crate) fn is_left_by_a_crash(path: &Path) -> bool {
    const START: &[u8] = br#"{"version":"1.0","deviceID""#;
    let is_cut_short = |bytes: Vec<u8>| {
        bytes
            .iter()
            .zip(START)
            .all(|(byte, expected)| byte == expected || *byte == 0)
    };
    let is_named_so = files::name_of(path).matches('-').count() >= 2;
    is_named_so
        && is_from_an_earlier_boot(path)
        && files::read(path).ok().flatten().is_some_and(is_cut_short)
}

fn is_from_an_earlier_boot(path: &Path) -> bool {
    let age =
        files::modified(path).and_then(|written| SystemTime::now().duration_since(written).ok());
    age.zip(clock_gettime(ClockId::CLOCK_BOOTTIME).ok())
        .is_some_and(|(age, uptime)| age > Duration::from(uptime))
}

impl Custodian<'_> {
    /// Releases all that it can, and then returns the paths or the first failure.
    pub fn collect(&self, listing: Listing) -> Result<Vec<PathBuf>> {
        self.store.discard_draft();
        let Garbage {
            claims,
            damaged,
            mut errors,
        } = self.host.garbage_in(listing);
        let mut released = Vec::new();
        for claim in claims {
            match self.release(&claim, None) {
                Ok(Outcome::Released) => released.push(claim.path),
                Ok(Outcome::Away) => {}
                Ok(Outcome::RecordStuck(error)) | Err(error) => errors.push(error),
            }
        }
        for path in damaged {
            files::remove(&path).map_or_else(|error| errors.push(error), |()| released.push(path));
        }
        errors.into_iter().next().map_or(Ok(released), Err)
    }
}

//! One small file in `/run` for each bus device, so that nobody reads every record or dumps every
//! device. DEL leaves it, and it is believed only as far as the records and the kernel agree.
//!
//! It holds two JSON values: the holders when it was written, and then a copy of their records,
//! which is decoded only when a record is damaged.

use std::collections::HashMap;
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Claim, Record, Slot, Store, to_json};
use crate::error::{Error, Result};
use crate::files;
use crate::types::bus::BusId;
use crate::types::device::{DeviceIndex, DeviceName};

const DIRECTORY: &str = "/run/rdma-cni/devices";
/// The data directories whose records have been entered into the hints.
const DATA_DIRECTORIES: &str = "/run/rdma-cni/data-dirs";

/// A record's path, and its device's host name and index.
#[derive(PartialEq, Serialize, Deserialize)]
struct Entry(PathBuf, DeviceName, Option<DeviceIndex>);

impl Entry {
    fn of(Claim { path, record }: &Claim) -> Self {
        Self(path.clone(), record.host_name.clone(), record.index())
    }
}

fn path_of(parent: Option<&BusId>) -> PathBuf {
    Path::new(DIRECTORY).join(parent.map_or("virtual", BusId::as_str))
}

/// The file's first value. An absent file gives the default, and a damaged one `None`.
fn read<T: DeserializeOwned + Default>(path: &Path) -> Option<T> {
    match files::read(path).ok()? {
        Some(bytes) => T::deserialize(&mut serde_json::Deserializer::from_slice(&bytes)).ok(),
        None => Some(T::default()),
    }
}

/// One write over the old text, whose tail no reader looks at: cheaper than a rename, and if it is
/// torn the records are read instead.
fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = files::create(path, OpenOptions::new().mode(0o600))?;
    file.write_all(bytes)
        .map_err(|cause| Error::io("write", path, cause))
}

fn write_hint(path: &Path, claims: &[Claim]) -> Result<()> {
    let (entries, copies): (Vec<_>, Vec<_>) = claims
        .iter()
        .map(|claim| (Entry::of(claim), &claim.record))
        .unzip();
    write(
        path,
        &[to_json(path, &entries)?, to_json(path, &copies)?].concat(),
    )
}

fn copies_in(hint: &Path) -> Option<Vec<Claim>> {
    let bytes = files::read(hint).ok()??;
    let mut values = serde_json::Deserializer::from_slice(&bytes);
    let (entries, copies) = (
        Vec::<Entry>::deserialize(&mut values).ok()?,
        Vec::deserialize(&mut values).ok()?,
    );
    Some(
        entries
            .into_iter()
            .zip(copies)
            .map(|(Entry(path, ..), record)| Claim { path, record })
            .collect(),
    )
}

pub(super) fn data_directories() -> Vec<PathBuf> {
    read(DATA_DIRECTORIES.as_ref()).unwrap_or_default()
}

/// The newest copy of the record at `path`.
pub(super) fn copy_of(path: &Path) -> Option<Record> {
    let copies = files::list(DIRECTORY.as_ref())
        .ok()?
        .into_iter()
        .filter_map(|hint| {
            let claim = copies_in(&hint)?
                .into_iter()
                .find(|claim| claim.path == path)?;
            Some((files::modified(&hint)?, claim.record))
        });
    copies
        .max_by_key(|(written, _)| *written)
        .map(|(_, record)| record)
}

/// Who holds the devices of one parent.
pub(crate) struct Holders {
    /// The records that exist now.
    pub claims: Vec<Claim>,
    /// The host name and index of each device as it was last attached.
    pub last_seen: Vec<(DeviceName, DeviceIndex)>,
}

impl Holders {
    /// Names the holders of a parent's devices, ahead of their records.
    pub fn announce(parent: Option<&BusId>, claims: &[Claim]) -> Result<()> {
        write_hint(&path_of(parent), claims)
    }
}

impl Store {
    /// The holders that the hint names or, if `thorough`, that any record names.
    pub fn holders(&self, parent: Option<&BusId>, thorough: bool) -> Result<Holders> {
        let mut hinted: Option<Vec<Entry>> = read(&path_of(parent));
        let used_before = hinted
            .iter()
            .flatten()
            .any(|Entry(path, ..)| path.parent() == Some(&self.directory));
        if !used_before && self.enrol()? {
            hinted = read(&path_of(parent));
        }
        let mut claims = match hinted.as_ref().filter(|_| !thorough) {
            Some(hinted) => still_there(hinted)?,
            None => self.list_node()?.claims,
        };
        claims.retain(|claim| claim.record.bus().as_ref() == parent);
        let last_seen = hinted
            .into_iter()
            .flatten()
            .filter_map(|Entry(_, name, index)| Some((name, index?)));
        Ok(Holders {
            claims,
            last_seen: last_seen.collect(),
        })
    }

    /// The other records of the parent whose device `claim` holds.
    pub fn neighbours(&self, claim: &Claim) -> Result<Vec<Claim>> {
        let parent = claim.record.bus();
        let mut hinted: Vec<Entry> = read(&path_of(parent.as_ref())).unwrap_or_default();
        let trusted = claim.record.details.is_some() && hinted.contains(&Entry::of(claim));
        hinted.retain(|Entry(path, ..)| *path != claim.path);
        let mut others = if trusted {
            still_there(&hinted)?
        } else {
            self.list_node()?.claims
        };
        others.retain(|other| other.path != claim.path && other.record.bus() == parent);
        Ok(others)
    }

    /// Enters this directory's records into the hints, once in a boot: a Go plugin wrote none.
    /// Returns whether there was any to enter.
    fn enrol(&self) -> Result<bool> {
        let mut directories = data_directories();
        if directories.contains(&self.directory) {
            return Ok(false);
        }
        let mut by_hint: HashMap<PathBuf, Vec<Claim>> = HashMap::new();
        for claim in self.list()?.claims {
            let hint = by_hint.entry(path_of(claim.record.bus().as_ref()));
            let claims = hint.or_insert_with_key(|path| copies_in(path).unwrap_or_default());
            claims.retain(|known| known.path != claim.path);
            claims.push(claim);
        }
        by_hint
            .iter()
            .try_for_each(|(path, claims)| write_hint(path, claims))?;
        directories.push(self.directory.clone());
        write(
            DATA_DIRECTORIES.as_ref(),
            &to_json(DATA_DIRECTORIES.as_ref(), &directories)?,
        )?;
        Ok(!by_hint.is_empty())
    }
}

fn still_there(hinted: &[Entry]) -> Result<Vec<Claim>> {
    hinted
        .iter()
        .filter_map(|Entry(path, ..)| Slot::read(path).map(Slot::claim).transpose())
        .collect()
}

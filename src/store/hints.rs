//! One small file in `/run` for each bus device, so that nobody reads every record or dumps every
//! device. It holds a copy of each record that was last written for the device. DEL leaves it, and
//! it is believed only as far as the records and the kernel agree.

use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Claim, Record, Slot, Store, to_json};
use crate::bus::BusId;
use crate::device::{DeviceIndex, DeviceName};
use crate::error::{Error, Result};
use crate::files;

const FOLDER: &str = "/run/rdma-cni/devices";
/// The data directories whose records have been entered into the hints.
const DATA_FOLDERS: &str = "/run/rdma-cni/data-dirs";

fn path_of(parent: Option<&BusId>) -> PathBuf {
    Path::new(FOLDER).join(parent.map_or("virtual", BusId::as_str))
}

/// An absent file gives the default value, and a damaged one `None`.
fn read<T: DeserializeOwned + Default>(path: &Path) -> Option<T> {
    match files::read(path).ok()? {
        Some(bytes) => serde_json::Deserializer::from_slice(&bytes).into_iter().next()?.ok(),
        None => Some(T::default()),
    }
}

/// One write over the old text, whose tail `read` ignores: cheaper than a rename, and if it is torn
/// the records are read instead.
fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    let mut file = files::create(path, OpenOptions::new().mode(0o600))?;
    file.write_all(&to_json(path, value)?).map_err(|cause| Error::io("write", path, cause))
}

pub(super) fn data_folders() -> Vec<PathBuf> {
    read(DATA_FOLDERS.as_ref()).unwrap_or_default()
}

/// The newest copy of the record at `path`.
pub(super) fn copy_of(path: &Path) -> Option<Record> {
    let copies = files::list(FOLDER.as_ref()).ok()?.into_iter().filter_map(|hint| {
        let claim = read::<Vec<Claim>>(&hint)?.into_iter().find(|claim| claim.path == path)?;
        Some((fs::metadata(&hint).ok()?.modified().ok()?, claim.record))
    });
    copies.max_by_key(|(written, _)| *written).map(|(_, record)| record)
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
        write(&path_of(parent), &claims)
    }
}

impl Store {
    /// The holders that the hint names or, if `thorough`, that any record names.
    pub fn holders(&self, parent: Option<&BusId>, thorough: bool) -> Result<Holders> {
        let mut hinted: Option<Vec<Claim>> = read(&path_of(parent));
        let used_before = hinted.iter().flatten().any(|claim| claim.path.parent() == Some(&self.folder));
        if !used_before && self.enrol()? {
            hinted = read(&path_of(parent));
        }
        let index = |claim: &Claim| Some((claim.record.host_name.clone(), claim.record.details.as_ref()?.index));
        let last_seen = hinted.iter().flatten().filter_map(index).collect();
        let mut claims = match hinted.filter(|_| !thorough) {
            Some(hinted) => still_there(&hinted)?,
            None => self.list_node()?.claims,
        };
        claims.retain(|claim| claim.record.bus().as_ref() == parent);
        Ok(Holders { claims, last_seen })
    }

    /// The other records of the device that `claim` holds.
    pub fn neighbours(&self, claim: &Claim) -> Result<Vec<Claim>> {
        let parent = claim.record.bus();
        let mut hinted: Vec<Claim> = read(&path_of(parent.as_ref())).unwrap_or_default();
        let trusted = claim.record.details.is_some() && hinted.contains(claim);
        hinted.retain(|other| other.path != claim.path);
        let mut others = if trusted { still_there(&hinted)? } else { self.list_node()?.claims };
        others.retain(|other| other.path != claim.path && other.record.bus() == parent);
        Ok(others)
    }

    /// Enters this directory's records into the hints, once in a boot: a Go plugin wrote none.
    /// Returns whether there was any to enter.
    fn enrol(&self) -> Result<bool> {
        let mut folders = data_folders();
        if folders.contains(&self.folder) {
            return Ok(false);
        }
        let mut by_hint: HashMap<PathBuf, Vec<Claim>> = HashMap::new();
        for claim in self.list()?.claims {
            let hint = by_hint.entry(path_of(claim.record.bus().as_ref()));
            let claims = hint.or_insert_with_key(|path| read(path).unwrap_or_default());
            claims.retain(|known| known.path != claim.path);
            claims.push(claim);
        }
        by_hint.iter().try_for_each(|(path, claims)| write(path, claims))?;
        folders.push(self.folder.clone());
        write(DATA_FOLDERS.as_ref(), &folders)?;
        Ok(!by_hint.is_empty())
    }
}

fn still_there(hinted: &[Claim]) -> Result<Vec<Claim>> {
    hinted.iter().filter_map(|claim| Slot::read(&claim.path).map(Slot::claim).transpose()).collect()
}

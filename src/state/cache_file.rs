//! The cache's files: one for each parent, which lists the paths of that parent's records.

use std::collections::HashMap;
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::host_names::{self, HostNames};
use super::record::Record;
use super::stamp::Stamp;
use crate::error::{Error, Result};
use crate::files;
use crate::types::bus::BusId;
use crate::types::device::{DeviceIndex, DeviceName};

const DIRECTORY: &str = "/run/rdma-cni/devices";
/// The file that lists the records of software devices.
const NO_BUS_DEVICE: &str = "virtual";

/// One listed record. The first release wrote these three fields as an array, which decodes too.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub path: PathBuf,
    /// Lets DEL restore the name even if the record is damaged.
    pub host_name: DeviceName,
    /// Spares the device's next ADD a dump of all devices. The kernel is asked to confirm it.
    pub index: Option<DeviceIndex>,
}

impl Entry {
    pub fn of(record: &Record) -> Self {
        Self {
            path: record.path.clone(),
            host_name: record.host_name().clone(),
            index: record.index(),
        }
    }
}

pub(super) type EntriesByParent = HashMap<Option<BusId>, Vec<Entry>>;

fn path_of(parent: &Option<BusId>) -> PathBuf {
    Path::new(DIRECTORY).join(parent.as_ref().map_or(NO_BUS_DEVICE, BusId::as_str))
}

/// A parent's entries, or `None` if its file is torn, unreadable or may have been deleted.
/// `directory` is the stamp of the cache's directory.
pub(super) fn read(parent: &Option<BusId>, directory: &Stamp) -> Option<Vec<Entry>> {
    match files::read(&path_of(parent)).ok()? {
        Some(bytes) => decode(&bytes),
        None => directory.is_intact().then(Vec::new),
    }
}

/// Returns `None` for a file that is torn. No file is written without entries.
fn decode(bytes: &[u8]) -> Option<Vec<Entry>> {
    let entries: Vec<Entry> = files::first_json_value(bytes)?;
    (!entries.is_empty()).then_some(entries)
}

/// Writes one parent's file. Writing over the old text is cheaper than a rename, and leaves the
/// directory's stamp alone.
pub(super) fn write(
    parent: &Option<BusId>,
    entries: &[Entry],
    directory: Option<&Stamp>,
) -> Result<()> {
    let path = path_of(parent);
    let bytes = files::to_json(&path, &entries)?;

    match (OpenOptions::new().write(true).open(&path), directory) {
        (Ok(mut file), _) => file
            .write_all(&bytes)
            .map_err(|cause| Error::io("write", &path, cause)),
        (Err(_), Some(stamp)) => stamp.keep_through(|| create(&path, &bytes)),
        (Err(_), None) => create(&path, &bytes),
    }
}

/// Writes each parent's file and the list of host names, and returns a new stamp of the cache's
/// directory.
pub(super) fn write_all(entries: &EntriesByParent) -> Result<Stamp> {
    let directory = Path::new(DIRECTORY);
    files::make_private_directory(directory)?;
    let mut names = HostNames::default();
    let mut written = vec![PathBuf::from(host_names::PATH)];

    // The file of a parent without records stays, and its next ADD takes its names to be listed.
    for path in files::list(directory)? {
        let parent = files::name_of(&path).parse().ok();
        if !entries.contains_key(&parent) {
            let bytes = files::read(&path)?.unwrap_or_default();
            add_names(&mut names, &parent, &decode(&bytes).unwrap_or_default());
        }
    }

    for (parent, entries) in entries {
        let path = path_of(parent);
        create(&path, &files::to_json(&path, entries)?)?;
        add_names(&mut names, parent, entries);
        written.push(path);
    }
    names.write()?;

    // The stamp must not hide a file that was deleted between our write and now.
    let stamp = Stamp::put_on(directory)?;
    let present = files::list(directory)?;
    for path in written {
        let position = present.binary_search_by(|other| other.as_os_str().cmp(path.as_os_str()));
        if position.is_err() {
            return Err(Error::io("find", path, Errno::ENOENT));
        }
    }
    Ok(stamp)
}

fn add_names(names: &mut HostNames, parent: &Option<BusId>, entries: &[Entry]) {
    let mut added = Vec::new();

    for Entry { host_name, .. } in entries {
        if !added.contains(&host_name) {
            names.add(parent, host_name);
            added.push(host_name);
        }
    }
}

fn create(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = files::create(path, OpenOptions::new().mode(0o600))?;
    file.write_all(bytes)
        .map_err(|cause| Error::io("write", path, cause))
}

/// The entry of the record at `path`, with its parent. This reads every file of the cache.
///
/// Container IDs recur, so earlier records at this path may still be listed for other parents. The
/// file that was written last has the right one.
pub(super) fn search(path: &Path) -> Result<Option<(Option<BusId>, Entry)>> {
    let mut newest = None;
    let mut newest_time = SystemTime::UNIX_EPOCH;

    for file in files::list(Path::new(DIRECTORY))? {
        let Some((bytes, written)) = files::read_with_time(&file)? else {
            continue;
        };
        for entry in decode(&bytes).unwrap_or_default() {
            if entry.path == path && written >= newest_time {
                newest = Some((files::name_of(&file).parse().ok(), entry));
                newest_time = written;
            }
        }
    }
    Ok(newest)
}

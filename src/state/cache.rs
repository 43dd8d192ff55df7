//! Finds the records of one bus device without reading every record on the node.
//!
//! `/run/rdma-cni/devices` has a file for each bus device, which lists the paths of its records. A
//! path is listed before its record is written, and may stay listed after it is removed.
//!
//! **The cache is believed only while the [`Stamp`] of each directory involved is intact.**
//! Whenever it is not believed, or a file of it does not decode, it is rebuilt from the records. So
//! a failure to write the cache is never an error: it costs the next call a rebuild.

use std::collections::{HashMap, HashSet};
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use log::debug;
use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::data_dirs;
use super::listing::Listing;
use super::lock::Lock;
use super::record::{DamagedFile, Record};
use super::stamp::Stamp;
use crate::error::{Error, Result};
use crate::files;
use crate::types::bus::BusId;
use crate::types::device::{DeviceIndex, DeviceName};

const DIRECTORY: &str = "/run/rdma-cni/devices";
/// The file that lists the records of software devices.
const NO_BUS_DEVICE: &str = "virtual";

/// One listed record.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub path: PathBuf,
    /// Lets DEL restore the name even if the record is damaged.
    pub host_name: DeviceName,
    /// Spares the device's next ADD a dump of all devices. The kernel is asked to confirm it.
    pub index: Option<DeviceIndex>,
}

impl Entry {
    fn of(record: &Record) -> Self {
        Self {
            path: record.path.clone(),
            host_name: record.host_name().clone(),
            index: record.index(),
        }
    }
}

/// What the cache was built from. It is kept in the lock's file, which every call has open anyway.
#[derive(Serialize, Deserialize)]
struct Stamps {
    data_dirs: Vec<Stamp>,
    /// The cache's own directory, so that a deleted file is not taken for "no records".
    cache_dir: Stamp,
    /// This boot's files that did not decode. The Go plugins create a record before they write it,
    /// so any of these may yet become the record of any device.
    undecoded: Vec<PathBuf>,
}

pub(super) struct Cache {
    /// The caller's data directory, spelled as the cache spells it.
    pub own_dir: PathBuf,
    /// `None` if this call could not leave a cache for the next one to believe.
    stamps: Option<Stamps>,
    /// The entries that this call has read or built.
    entries: HashMap<Option<BusId>, Vec<Entry>>,
    /// The entries whose records this call has found to be missing, or has removed.
    forgotten: HashSet<(Option<BusId>, PathBuf)>,
    /// Whether this call has read every record, so that a parent without entries has no records.
    is_rebuilt: bool,
}

impl Cache {
    pub fn open(lock: &Lock, own_dir: &Path) -> Result<Self> {
        let mut cache = Self {
            own_dir: own_dir.into(),
            stamps: None,
            entries: HashMap::new(),
            forgotten: HashSet::new(),
            is_rebuilt: false,
        };

        if let Some(stamps) = files::first_json_value::<Stamps>(&lock.read_stamps()?)
            && stamps.data_dirs.iter().all(Stamp::is_intact)
            && let Some(stamp) = stamp_of(&stamps.data_dirs, own_dir)?
        {
            cache.own_dir = stamp.directory.clone();
            cache.stamps = Some(stamps);
        } else {
            cache.rebuild(lock)?;
        }
        Ok(cache)
    }

    /// The listed records of a parent's devices. Some of them may no longer exist.
    pub fn entries(&mut self, lock: &Lock, parent: &Option<BusId>) -> Result<Vec<Entry>> {
        if !self.entries.contains_key(parent) {
            match self.load(parent) {
                Some(entries) => {
                    self.entries.insert(parent.clone(), entries);
                }
                None if self.is_rebuilt => {}
                None => self.rebuild(lock)?,
            }
        }
        Ok(self.entries.entry(parent.clone()).or_default().clone())
    }

    /// The files that must be read for every parent, because their device is not known yet.
    pub fn undecoded(&self) -> Vec<PathBuf> {
        match &self.stamps {
            Some(stamps) => stamps.undecoded.clone(),
            None => Vec::new(),
        }
    }

    /// Leaves a record that is not there out of its parent's file, when that is next written.
    pub fn forget(&mut self, parent: &Option<BusId>, path: &Path) {
        self.forgotten.insert((parent.clone(), path.into()));
    }

    /// Lists a record that is about to be written.
    pub fn add(&mut self, lock: &Lock, record: &Record) -> Result<()> {
        let mut entries = self.entries(lock, &record.parent)?;
        let key = |path: &Path| (record.parent.clone(), path.to_owned());
        entries.retain(|entry| {
            entry.path != record.path && !self.forgotten.contains(&key(&entry.path))
        });
        entries.push(Entry::of(record));
        self.forgotten.remove(&key(&record.path));

        if let Err(error) = self.write(&record.parent, &entries) {
            debug!("{error}");
            self.stamps = None;
            lock.clear_stamps()?;
        }
        self.entries.insert(record.parent.clone(), entries);

        // Without stamps, this may be the first record in the caller's directory.
        if self.stamps.is_none() {
            data_dirs::add_to_lists(&self.own_dir)?;
        }
        Ok(())
    }

    /// Adds or removes a file of our own in a data directory, without making the cache stale.
    pub fn change(&self, path: &Path, change: impl FnOnce() -> Result<()>) -> Result<()> {
        match self.stamp_over(path) {
            Some(stamp) => stamp.keep_through(change),
            None => change(),
        }
    }

    fn stamp_over(&self, path: &Path) -> Option<&Stamp> {
        let stamps = &self.stamps.as_ref()?.data_dirs;
        stamps
            .iter()
            .find(|stamp| path.parent() == Some(&stamp.directory))
    }

    /// A parent's entries, or `None` if the cache cannot be believed about them.
    fn load(&self, parent: &Option<BusId>) -> Option<Vec<Entry>> {
        let stamps = self.stamps.as_ref()?;
        let Some(bytes) = files::read(&path_of(parent)).ok()? else {
            return stamps.cache_dir.is_intact().then(Vec::new);
        };

        let mut entries = decode_entries(&bytes)?;
        // An entry from before the last rebuild may spell its directory another way.
        entries.retain(|entry| self.stamp_over(&entry.path).is_some());
        Some(entries)
    }

    /// Reads every record on the node, and leaves a cache that the next call can believe.
    fn rebuild(&mut self, lock: &Lock) -> Result<()> {
        debug!("rebuilding the cache from the records");
        self.stamps = None;
        lock.clear_stamps()?;

        let listed = data_dirs::listed()?;
        let mut stamps = Vec::new();
        let mut listing = Listing::default();
        for directory in data_dirs::distinct(&self.own_dir, &listed)? {
            // A killed write leaves this file and a broken stamp, and so ends up here.
            let _ = files::remove(&temporary_file_in(&directory));
            stamps.push(Stamp::put_on(&directory));
            listing.add_directory(&directory);
        }
        let listing = listing.complete()?;

        self.is_rebuilt = true;
        self.entries.clear();
        for record in &listing.records {
            self.entries
                .entry(record.parent.clone())
                .or_default()
                .push(Entry::of(record));
        }

        // A directory is listed only once it has a record, since a DEL or GC may have mistyped it.
        let is_in_own_dir = |record: &Record| record.path.parent() == Some(&self.own_dir);
        if !listed.contains(&self.own_dir) && !listing.records.iter().any(is_in_own_dir) {
            return Ok(());
        }
        data_dirs::add_to_lists(&self.own_dir)?;

        match self.write_all(lock, stamps, &listing.damaged) {
            Ok(stamps) => self.stamps = Some(stamps),
            Err(error) => debug!("{error}"),
        }
        Ok(())
    }

    /// Writes the file of each parent that has records, and then the stamps that vouch for them.
    fn write_all(
        &self,
        lock: &Lock,
        data_dirs: Vec<Result<Stamp>>,
        damaged: &[DamagedFile],
    ) -> Result<Stamps> {
        let data_dirs = data_dirs.into_iter().collect::<Result<_>>()?;
        let directory = Path::new(DIRECTORY);

        files::make_private_directory(directory)?;
        for (parent, entries) in &self.entries {
            let path = path_of(parent);
            create(&path, &files::to_json(&path, entries)?)?;
        }

        // The stamp must not hide a file that was deleted between our write and now.
        let cache_dir = Stamp::put_on(directory)?;
        let present = files::list(directory)?;
        for path in self.entries.keys().map(path_of) {
            if present.binary_search(&path).is_err() {
                return Err(Error::io("find", path, Errno::ENOENT));
            }
        }

        let mut undecoded = Vec::new();
        for file in damaged {
            if !file.is_from_an_earlier_boot() {
                undecoded.push(file.path.clone());
            }
        }

        let stamps = Stamps {
            data_dirs,
            cache_dir,
            undecoded,
        };
        lock.write_stamps(&files::to_json(directory, &stamps)?)?;
        Ok(stamps)
    }

    /// Writes one parent's file. Writing over the old text is cheaper than a rename, and leaves the
    /// directory's stamp alone.
    fn write(&self, parent: &Option<BusId>, entries: &[Entry]) -> Result<()> {
        let path = path_of(parent);
        let bytes = files::to_json(&path, &entries)?;

        match (OpenOptions::new().write(true).open(&path), &self.stamps) {
            (Ok(mut file), _) => file
                .write_all(&bytes)
                .map_err(|cause| Error::io("write", &path, cause)),
            (Err(_), Some(stamps)) => stamps.cache_dir.keep_through(|| create(&path, &bytes)),
            (Err(_), None) => create(&path, &bytes),
        }
    }
}

/// What any file of the cache says of the record at `path`, with the parent that it is listed for.
pub(super) fn search(path: &Path) -> Result<Option<(Option<BusId>, Entry)>> {
    for file in files::list(Path::new(DIRECTORY))? {
        let bytes = files::read(&file)?.unwrap_or_default();
        for entry in decode_entries(&bytes).unwrap_or_default() {
            if entry.path == path {
                return Ok(Some((files::name_of(&file).parse().ok(), entry)));
            }
        }
    }
    Ok(None)
}

/// The file that a record is written to before it is renamed. The lock makes one name enough, so
/// kills cannot pile such files up.
pub(super) fn temporary_file_in(directory: &Path) -> PathBuf {
    directory.join(".draft")
}

/// The stamp of a directory, under this spelling or another.
fn stamp_of<'a>(stamps: &'a [Stamp], directory: &Path) -> Result<Option<&'a Stamp>> {
    if let Some(stamp) = stamps.iter().find(|stamp| stamp.directory == directory) {
        return Ok(Some(stamp));
    }
    let Some(id) = data_dirs::id_of(directory)? else {
        return Ok(None);
    };
    Ok(stamps.iter().find(|stamp| stamp.id() == Some(id)))
}

fn path_of(parent: &Option<BusId>) -> PathBuf {
    Path::new(DIRECTORY).join(parent.as_ref().map_or(NO_BUS_DEVICE, BusId::as_str))
}

/// Returns `None` for a file that is torn. No file is written empty.
fn decode_entries(bytes: &[u8]) -> Option<Vec<Entry>> {
    let entries: Vec<Entry> = files::first_json_value(bytes)?;
    (!entries.is_empty()).then_some(entries)
}

fn create(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = files::create(path, OpenOptions::new().mode(0o600))?;
    file.write_all(bytes)
        .map_err(|cause| Error::io("write", path, cause))
}

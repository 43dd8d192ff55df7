//! The node's records. Anybody may read them, and only a [`LockedStore`] can change them.

use std::path::{Path, PathBuf};

use super::attachment::Attachment;
use super::cache::{self, Cache, Entry};
use super::data_dirs;
use super::listing::Listing;
use super::lock::{Lock, LockFile};
use super::record::{DamagedFile, Record};
use super::record_file::{self, Content};
use crate::error::Result;
use crate::files;
use crate::types::bus::BusId;
use crate::types::device::DeviceIndex;

pub(crate) use super::data_dirs::DEFAULT_DATA_DIR;

/// The node's records, as a caller with one `dataDir` sees them. It writes in that directory, and
/// reads the node's other data directories as well.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Store {
    pub directory: PathBuf,
}

impl Store {
    /// What is at the path of an attachment's record.
    pub fn read(&self, attachment: &Attachment) -> Result<Content> {
        record_file::read(&self.directory.join(attachment.file_name()))
    }

    /// The records in the caller's own directory.
    pub fn list_own(&self) -> Listing {
        let mut listing = Listing::default();
        listing.add_directory(&self.directory);
        listing
    }

    /// Every record on the node. This uses neither the lock nor the cache.
    pub fn list_all(&self) -> Listing {
        let directories =
            data_dirs::listed().and_then(|listed| data_dirs::distinct(&self.directory, &listed));

        match directories {
            Ok(directories) => {
                let mut listing = Listing::default();
                for directory in directories {
                    listing.add_directory(&directory);
                }
                listing
            }
            Err(error) => {
                let mut listing = self.list_own();
                listing.errors.push(error);
                listing
            }
        }
    }

    /// Takes the node's lock, and rebuilds the cache if that is stale.
    pub fn lock(&self) -> Result<LockedStore> {
        let lock = Lock::acquire()?;
        let cache = Cache::open(&lock, &self.directory)?;
        Ok(LockedStore { lock, cache })
    }
}

/// The right to change records and devices. Whoever has one must not sleep, or scan namespaces or
/// processes, because every other ADD and DEL is waiting.
pub(crate) struct LockedStore {
    lock: Lock,
    cache: Cache,
}

/// The records of one parent's devices.
pub(crate) struct ParentRecords {
    pub records: Vec<Record>,
    /// The indexes that the parent's devices had when they were last attached.
    pub index_hints: Vec<DeviceIndex>,
}

impl LockedStore {
    /// The path of an attachment's record. Under the lock each record has one path, however the
    /// networks spell their `dataDir`.
    pub fn path_of(&self, attachment: &Attachment) -> PathBuf {
        self.cache.own_dir.join(attachment.file_name())
    }

    pub fn read(&self, attachment: &Attachment) -> Result<Content> {
        record_file::read(&self.path_of(attachment))
    }

    /// Every record on the node.
    pub fn read_all(&self) -> Result<Vec<Record>> {
        let store = Store {
            directory: self.cache.own_dir.clone(),
        };
        Ok(store.list_all().complete()?.records)
    }

    /// The records of a parent's devices. `known` is one of them that the caller has read already.
    pub fn records_on(
        &mut self,
        parent: &Option<BusId>,
        known: Option<Record>,
    ) -> Result<ParentRecords> {
        let entries = self.cache.entries(&self.lock, parent)?;
        let index_hints = entries.iter().filter_map(|entry| entry.index).collect();
        let known_path = known.as_ref().map(|record| record.path.clone());
        let mut records = Vec::from_iter(known);

        for entry in entries {
            if known_path.as_ref() == Some(&entry.path) {
                continue;
            }
            match read_listed(&entry, parent)? {
                Some(record) => records.push(record),
                None => self.cache.forget(parent, &entry.path),
            }
        }

        for path in self.cache.undecoded() {
            if records.iter().all(|record| record.path != path)
                && let Content::Record(record) = record_file::read(&path)?
                && record.parent == *parent
            {
                records.push(record);
            }
        }
        Ok(ParentRecords {
            records,
            index_hints,
        })
    }

    /// What the cache remembers of a damaged record.
    pub fn recover(&self, file: &DamagedFile) -> Result<Option<Record>> {
        match cache::search(&file.path)? {
            Some((parent, entry)) => Ok(recover_from(&entry, parent, file)),
            None => Ok(None),
        }
    }

    pub fn save(&mut self, record: &Record) -> Result<()> {
        let bytes = record_file::encode(record)?;
        let temporary =
            cache::temporary_file_in(record.path.parent().unwrap_or(&self.cache.own_dir));

        self.cache.add(&self.lock, record)?;
        self.cache.change(&record.path, || {
            files::replace(&record.path, &temporary, 0o600, &bytes)
        })
    }

    pub fn remove(&mut self, record: &Record) -> Result<()> {
        self.remove_file(&record.path)?;
        self.cache.forget(&record.parent, &record.path);
        Ok(())
    }

    pub fn remove_file(&self, path: &Path) -> Result<()> {
        self.cache.change(path, || files::remove(path))
    }

    /// Tells readers that this device is being changed, so that they read it again afterwards.
    pub fn mark_busy(&mut self, index: DeviceIndex) -> Result<()> {
        self.lock.mark_busy(index)
    }

    /// The file that notes which configfs directory is ours.
    pub fn note_file(&self) -> &LockFile {
        self.lock.note_file()
    }

    pub fn old_note_file(&self) -> &LockFile {
        self.lock.old_note_file()
    }
}

/// The record that an entry lists, unless that is gone or is by now another parent's.
fn read_listed(entry: &Entry, parent: &Option<BusId>) -> Result<Option<Record>> {
    match record_file::read(&entry.path)? {
        Content::Record(record) if record.parent == *parent => Ok(Some(record)),
        Content::Damaged(file) => Ok(recover_from(entry, parent.clone(), &file)),
        Content::Record(_) | Content::Missing => Ok(None),
    }
}

fn recover_from(entry: &Entry, parent: Option<BusId>, file: &DamagedFile) -> Option<Record> {
    Some(Record::in_place_of(
        file,
        parent,
        entry.index?,
        entry.host_name.clone(),
    ))
}

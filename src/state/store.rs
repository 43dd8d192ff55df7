//! The node's records. Anybody may read them, and only a [`LockedStore`] can change them.

use std::path::{Path, PathBuf};

use super::attachment::Attachment;
use super::cache::Cache;
use super::cache_file::{self, Entry};
use super::data_dirs;
use super::listing::{Listing, may_hide_a_record_of};
use super::lock::{Lock, LockFile};
use super::record::{DamagedFile, Record};
use super::record_file::{self, Content};
use crate::error::{Error, Result};
use crate::files;
use crate::types::bus::BusId;
use crate::types::device::{DeviceIndex, DeviceName};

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

    /// What the first file in the caller's own directory holds, if that is a record.
    pub fn first_record(&self) -> Option<Record> {
        let entry = std::fs::read_dir(&self.directory).ok()?.next()?.ok()?;
        match record_file::read(&entry.path()) {
            Ok(Content::Record(record)) => Some(record),
            _ => None,
        }
    }

    /// Every record on the node. This uses neither the lock nor the cache.
    pub fn list_all(&self) -> Listing {
        self.list_into(Listing::default())
    }

    /// As [`Self::list_all`], but it may leave out a file that has none of these words in its name
    /// or its text.
    pub fn list_mentioning(&self, words: &[&str]) -> Listing {
        self.list_into(Listing::mentioning(words))
    }

    fn list_into(&self, mut listing: Listing) -> Listing {
        let mut errors = Vec::new();
        let listed = data_dirs::listed(&mut errors);

        // The caller's own directory comes last, so that an error about it is never passed over.
        for directory in data_dirs::distinct(&self.directory, &listed).iter().skip(1) {
            listing.add_listed_directory(directory);
        }
        listing.add_directory(&self.directory);

        listing.errors.extend(errors);
        listing
    }

    /// The files whose names say that they are a container's records, as far as the directories can
    /// be listed. This opens none of them.
    #[cfg(feature = "nri")]
    pub fn files_of_container(&self, container_id: &str) -> Vec<PathBuf> {
        let listed = data_dirs::listed(&mut Vec::new());
        let part = format!("-{container_id}-");

        let mut paths = Vec::new();
        for directory in data_dirs::distinct(&self.directory, &listed) {
            paths.extend(files::list(&directory).unwrap_or_default());
        }
        paths.retain(|path| files::name_of(path).contains(&part));
        paths
    }

    /// Takes the node's lock, and rebuilds the cache if that is stale.
    pub fn lock(&self) -> Result<LockedStore> {
        let lock = Lock::acquire()?;
        let cache = Cache::open(&lock, &self.directory);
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

    /// Every record on the node that can be read.
    pub fn read_all(&self) -> Vec<Record> {
        let store = Store {
            directory: self.cache.own_dir.clone(),
        };
        store.list_all().records
    }

    /// What could not be read when the cache was rebuilt. [`Self::records_on`] may then lack a
    /// record.
    pub fn unreadable(&self) -> &[Error] {
        &self.cache.unreadable
    }

    /// Fails if something that could not be read may be a record of this container.
    pub fn ensure_saw_records_of(&mut self, container_id: &str) -> Result<()> {
        let may_be_one = |error: &mut Error| may_hide_a_record_of(error, container_id);
        match self.cache.unreadable.extract_if(.., may_be_one).next() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    /// Fails if anything could not be read.
    pub fn ensure_saw_all_records(&mut self) -> Result<()> {
        match self.cache.unreadable.pop() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    /// The records of a parent's devices. `known` is one of them that the caller has read already.
    pub fn records_on(
        &mut self,
        parent: &Option<BusId>,
        known: Option<Record>,
    ) -> Result<ParentRecords> {
        let entries = self.cache.entries(&self.lock, parent);
        let index_hints = entries.iter().filter_map(|entry| entry.index).collect();
        let known_path = known.as_ref().map(|record| record.path.clone());
        let mut records = Vec::from_iter(known);

        for entry in entries {
            if known_path.as_ref() == Some(&entry.path) {
                continue;
            }
            match self.read_listed(&entry.path, parent)? {
                Some(record) => records.push(record),
                None => self.cache.forget(parent, &entry.path),
            }
        }

        for path in self.cache.damaged() {
            if records.iter().all(|record| record.path != *path)
                && let Content::Record(record) = record_file::read(path)?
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

    /// The records, of any parent, that have this as their device's host name.
    pub fn records_with_host_name(&mut self, name: &DeviceName) -> Result<Vec<Record>> {
        let mut parents = self.cache.parents_with_host_name(&self.lock, name);
        for path in self.cache.damaged() {
            if let Content::Record(record) = record_file::read(path)?
                && !parents.contains(&record.parent)
            {
                parents.push(record.parent);
            }
        }

        let mut records = Vec::new();
        for parent in parents {
            records.extend(self.records_on(&parent, None)?.records);
        }
        records.retain(|record| record.host_name() == name);
        Ok(records)
    }

    /// The record at a listed path, unless that is gone or is by now another parent's.
    fn read_listed(&self, path: &Path, parent: &Option<BusId>) -> Result<Option<Record>> {
        let record = match record_file::read(path)? {
            Content::Record(record) => Some(record),
            Content::Damaged(file) => self.recover(&file)?,
            Content::Missing => None,
        };
        Ok(record.filter(|record| record.parent == *parent))
    }

    /// What the cache remembers of a damaged record.
    pub fn recover(&self, file: &DamagedFile) -> Result<Option<Record>> {
        match cache_file::search(&file.path)? {
            Some((
                parent,
                Entry {
                    host_name,
                    index: Some(index),
                    ..
                },
            )) => Ok(Some(Record::in_place_of(file, parent, index, host_name))),
            _ => Ok(None),
        }
    }

    pub fn save(&mut self, record: &Record) -> Result<()> {
        let bytes = record_file::encode(record)?;
        let temporary =
            record_file::temporary_file_in(record.path.parent().unwrap_or(&self.cache.own_dir));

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

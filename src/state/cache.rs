//! Finds the records of one parent, or of one host name, without reading every record on the node.
//!
//! A record's path is listed in its parent's file before the record is written, and may stay listed
//! after it is removed.
//!
//! **The cache is believed only while the [`Stamp`] of each directory involved is intact.**
//! Otherwise it is rebuilt from the records. So a failure to read or write the cache is never an
//! error: this call goes on with what it has in memory, and the next one rebuilds.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use log::debug;

use super::cache_file::{self, EntriesByParent, Entry};
use super::cache_header::Header;
use super::data_dirs;
use super::host_names::HostNames;
use super::listing::Listing;
use super::lock::Lock;
use super::record::{Record, is_from_an_earlier_boot};
use super::record_file;
use super::stamp::Stamp;
use crate::error::{Error, Result};
use crate::files;
use crate::types::bus::BusId;
use crate::types::device::DeviceName;

#[derive(Default)]
pub(super) struct Cache {
    /// The caller's data directory, spelled as the cache spells it.
    pub own_dir: PathBuf,
    /// What a rebuild could not read. The entries may then lack a record.
    pub unreadable: Vec<Error>,
    /// `None` if this call could not leave a cache for the next one to believe.
    header: Option<Header>,
    /// The entries that this call has read or built.
    entries: EntriesByParent,
    /// The entries whose records this call has found to be missing, or has removed.
    forgotten: HashSet<(Option<BusId>, OsString)>,
    /// Whether this call has read every record, so that a parent without entries has no records.
    is_rebuilt: bool,
}

impl Cache {
    pub fn open(lock: &Lock, own_dir: &Path) -> Self {
        let mut cache = Self {
            own_dir: own_dir.into(),
            ..Self::default()
        };

        if let Ok(bytes) = lock.read_cache_header()
            && let Some(header) = Header::if_intact(&bytes)
            && let Some(stamp) = header.stamp_of(own_dir)
        {
            cache.own_dir = stamp.directory.clone();
            cache.header = Some(header);
        } else {
            cache.rebuild(lock);
        }
        cache
    }

    /// The listed records of a parent's devices. Some of them may no longer exist.
    pub fn entries(&mut self, lock: &Lock, parent: &Option<BusId>) -> Vec<Entry> {
        if !self.entries.contains_key(parent) {
            match self
                .header
                .as_ref()
                .and_then(|header| header.entries(parent))
            {
                Some(entries) => {
                    self.entries.insert(parent.clone(), entries);
                }
                None if self.is_rebuilt => {}
                None => self.rebuild(lock),
            }
        }
        self.entries.entry(parent.clone()).or_default().clone()
    }

    /// The parents that may have a record with this host name.
    pub fn parents_with_host_name(&mut self, lock: &Lock, name: &DeviceName) -> Vec<Option<BusId>> {
        if !self.is_rebuilt {
            match HostNames::read() {
                Ok(Some(names)) if self.header.is_some() => return names.parents_of(name),
                _ => self.rebuild(lock),
            }
        }

        let mut parents = Vec::new();
        for (parent, entries) in &self.entries {
            if entries.iter().any(|entry| entry.host_name == *name) {
                parents.push(parent.clone());
            }
        }
        parents
    }

    /// The files that must be read for every parent, because their device is not known.
    pub fn damaged(&self) -> &[PathBuf] {
        match &self.header {
            Some(header) => &header.damaged,
            None => &[],
        }
    }

    /// Leaves a record that is not there out of its parent's file, when that is next written.
    pub fn forget(&mut self, parent: &Option<BusId>, path: &Path) {
        self.forgotten.insert((parent.clone(), path.into()));
    }

    /// Lists a record that is about to be written. It fails only if that is in a new data
    /// directory, and other networks cannot be told of it.
    pub fn add(&mut self, lock: &Lock, record: &Record) -> Result<()> {
        let parent = &record.parent;
        let key = |path: &Path| (parent.clone(), OsString::from(path));
        self.forgotten.remove(&key(&record.path));

        let mut entries = self.entries(lock, parent);
        let is_name_listed = entries
            .iter()
            .any(|entry| entry.host_name == *record.host_name());
        entries.retain(|entry| {
            entry.path != record.path && !self.forgotten.contains(&key(&entry.path))
        });
        entries.push(Entry::of(record));

        let cache_dir = self.header.as_ref().map(|header| &header.cache_dir);
        let mut written = Ok(());
        if !is_name_listed {
            written = list_host_name(record);
        }
        if let Err(error) = written.and_then(|()| cache_file::write(parent, &entries, cache_dir)) {
            // Without a header we put back no stamp, so writing the record makes the cache stale.
            debug!("{error}");
            self.header = None;
        }
        self.entries.insert(parent.clone(), entries);

        // A header shows that the caller's directory is on the node's list already.
        if self.header.is_none() && self.own_dir != Path::new(data_dirs::DEFAULT_DATA_DIR) {
            data_dirs::add_to_lists(&self.own_dir)?;
        }
        Ok(())
    }

    /// Adds or removes a file of our own in a data directory, without making the cache stale.
    pub fn change(&self, path: &Path, change: impl FnOnce() -> Result<()>) -> Result<()> {
        match self
            .header
            .as_ref()
            .and_then(|header| header.stamp_over(path))
        {
            Some(stamp) => stamp.keep_through(change),
            None => change(),
        }
    }

    /// Reads every record on the node, and leaves a cache that the next call can believe.
    fn rebuild(&mut self, lock: &Lock) {
        debug!("rebuilding the cache from the records");
        self.header = None;
        // New stamps outdate the old header anyway, unless the file system's clock is very coarse.
        let _ = lock.write_cache_header(&[0]);

        let mut listing = Listing::default();
        let listed = data_dirs::listed(&mut listing.errors);
        let mut stamps = Vec::new();
        for directory in data_dirs::distinct(&self.own_dir, &listed) {
            // A directory that is not listed yet may be a typing mistake, and is left as it is.
            if listed.contains(&directory) {
                // A killed write leaves this file and a broken stamp, and so ends up here.
                let _ = files::remove(&record_file::temporary_file_in(&directory));
                stamps.push(Stamp::put_on(&directory));
            }
            listing.add_listed_directory(&directory);
        }

        self.is_rebuilt = true;
        self.entries.clear();
        for record in &listing.records {
            self.entries
                .entry(record.parent.clone())
                .or_default()
                .push(Entry::of(record));
        }

        if let Err(error) = self.write_out(lock, &listed, stamps, &listing) {
            debug!("{error}");
        }
        self.unreadable = listing.errors;
    }

    /// Writes the rebuilt entries, and then the header that vouches for them.
    fn write_out(
        &mut self,
        lock: &Lock,
        listed: &[PathBuf],
        stamps: Vec<Result<Stamp>>,
        listing: &Listing,
    ) -> Result<()> {
        let own_dir_is_listed = listed.contains(&self.own_dir);
        let is_in_own_dir = |record: &Record| record.path.parent() == Some(&self.own_dir);
        if own_dir_is_listed || listing.records.iter().any(is_in_own_dir) {
            data_dirs::add_to_lists(&self.own_dir)?;
        }

        // Nothing can vouch for a directory without a stamp, or for what could not be read.
        if !own_dir_is_listed || !listing.errors.is_empty() {
            return Ok(());
        }

        let mut damaged = Vec::new();
        for file in &listing.damaged {
            if !is_from_an_earlier_boot(file.written) {
                damaged.push(file.path.clone());
            }
        }
        let header = Header {
            data_dirs: stamps.into_iter().collect::<Result<_>>()?,
            cache_dir: cache_file::write_all(&self.entries)?,
            damaged,
        };

        lock.write_cache_header(&files::to_json(&header.cache_dir.directory, &header)?)?;
        self.header = Some(header);
        Ok(())
    }
}

/// A list that is missing or torn is left so. Whoever needs it next rebuilds the cache.
fn list_host_name(record: &Record) -> Result<()> {
    let Some(mut names) = HostNames::read()? else {
        return Ok(());
    };
    if names
        .parents_of(record.host_name())
        .contains(&record.parent)
    {
        return Ok(());
    }

    names.add(&record.parent, record.host_name());
    names.write()
}

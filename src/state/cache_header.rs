//! The cache's header, which says whether the rest can be believed.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::cache_file::{self, Entry};
use super::data_dirs;
use super::stamp::Stamp;
use crate::files;
use crate::types::bus::BusId;

/// What the cache was built from. It is kept in the lock's file, which every call has open anyway.
#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    /// Earlier releases call this `data_dirs` and keep no list of host names. So neither they nor we
    /// can decode the other's header, and each rebuilds the cache.
    #[serde(rename = "directories")]
    pub data_dirs: Vec<Stamp>,
    /// The cache's own directory, so that a deleted file is not taken for "no records".
    pub cache_dir: Stamp,
    /// This boot's damaged files. The Go plugins create a record before they write it, so any of
    /// these may yet become the record of any device.
    pub damaged: Vec<PathBuf>,
}

impl Header {
    /// Returns `None` unless the bytes decode, and no data directory has changed since.
    pub fn if_intact(bytes: &[u8]) -> Option<Self> {
        let header: Self = files::first_json_value(bytes)?;
        let is_intact = header.data_dirs.iter().all(Stamp::is_intact);
        is_intact.then_some(header)
    }

    /// The stamp of a directory, under this spelling or another.
    pub fn stamp_of(&self, directory: &Path) -> Option<&Stamp> {
        let stamps = &self.data_dirs;
        if let Some(stamp) = stamps.iter().find(|stamp| stamp.directory == directory) {
            return Some(stamp);
        }
        let id = data_dirs::id_of(directory)?;
        stamps.iter().find(|stamp| stamp.id() == Some(id))
    }

    /// The stamp of the directory that a record's path is in.
    pub fn stamp_over(&self, path: &Path) -> Option<&Stamp> {
        let mut stamps = self.data_dirs.iter();
        stamps.find(|stamp| path.parent() == Some(&stamp.directory))
    }

    /// A parent's entries, or `None` if the cache cannot be believed about them.
    pub fn entries(&self, parent: &Option<BusId>) -> Option<Vec<Entry>> {
        let entries = cache_file::read(parent, &self.cache_dir)?;

        // An entry may be in a directory that has no stamp, or has one under another spelling.
        let all_are_stamped = entries
            .iter()
            .all(|entry| self.stamp_over(&entry.path).is_some());
        all_are_stamped.then_some(entries)
    }
}

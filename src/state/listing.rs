//! Reads every record of a data directory.

use std::path::Path;

use nix::errno::Errno;

use super::data_dirs;
use super::record::{DamagedFile, Record};
use super::record_file::{self, Content};
use crate::error::{Error, Result};
use crate::files;

/// The files of one or more data directories.
#[derive(Default)]
pub(crate) struct Listing {
    pub records: Vec<Record>,
    pub damaged: Vec<DamagedFile>,
    /// The files and directories that could not be read.
    pub errors: Vec<Error>,
}

impl Listing {
    pub(super) fn add_directory(&mut self, directory: &Path) {
        let paths = match files::list(directory) {
            Ok(paths) => paths,
            Err(error) => return self.errors.push(error),
        };

        for path in paths {
            // A network's name cannot start with a dot, so neither can a record's.
            let name = path.file_name().unwrap_or_default();
            if name.as_encoded_bytes().starts_with(b".") {
                continue;
            }

            match record_file::read(&path) {
                Ok(Content::Record(record)) => self.records.push(record),
                Ok(Content::Damaged(file)) => self.damaged.push(file),
                Ok(Content::Missing) => {}
                // A directory, a socket or a loop of links is no record.
                Err(error)
                    if error.is(Errno::EISDIR)
                        || error.is(Errno::ENXIO)
                        || error.is(Errno::ELOOP) => {}
                Err(error) => self.errors.push(error),
            }
        }
    }

    /// As [`Self::add_directory`], for one that was in use once. A file may be there by now.
    pub(super) fn add_listed_directory(&mut self, directory: &Path) {
        self.add_directory(directory);
        self.errors.retain(|error| !error.is(Errno::ENOTDIR));
    }

    /// Fails if anything could not be read, since that may be the very record that matters.
    pub fn complete(mut self) -> Result<Self> {
        match self.errors.pop() {
            Some(error) => Err(error),
            None => Ok(self),
        }
    }
}

/// Whether what could not be read may be a record of this container. A record's file name has its
/// container's ID, and a directory can hold any record.
pub(crate) fn may_hide_a_record_of(error: &Error, container_id: &str) -> bool {
    match error {
        Error::Io {
            action: "read",
            path,
            ..
        } if !data_dirs::is_list(path) => files::name_of(path).contains(container_id),
        _ => true,
    }
}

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
    /// If there are any, a file that mentions none of them is left out.
    words: Vec<String>,
}

impl Listing {
    /// An empty listing that will take only the files which may have one of these words in their
    /// name or their text. Searching a record costs a fraction of decoding it.
    pub(super) fn mentioning(words: &[&str]) -> Self {
        Self {
            words: words.iter().map(ToString::to_string).collect(),
            ..Self::default()
        }
    }

    fn is_wanted(&self, path: &Path) -> bool {
        let has_a_word = |text: &str| self.words.iter().any(|word| text.contains(word));
        if self.words.is_empty() || has_a_word(files::name_of(path)) {
            return true;
        }

        // A file that cannot be read is wanted for its error. An escape in JSON can hide a word.
        let Ok(Some(bytes)) = files::read(path) else {
            return true;
        };
        match str::from_utf8(&bytes) {
            Ok(text) => text.contains('\\') || has_a_word(text),
            Err(_) => true,
        }
    }

    pub(super) fn add_directory(&mut self, directory: &Path) {
        let paths = match files::list(directory) {
            Ok(paths) => paths,
            Err(error) => return self.errors.push(error),
        };

        for path in paths {
            // A network's name cannot start with a dot, so neither can a record's.
            let name = path.file_name().unwrap_or_default();
            if name.as_encoded_bytes().starts_with(b".") || !self.is_wanted(&path) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_keeps_every_file_that_can_be_about_its_word() {
        let directory = tempfile::tempdir().unwrap();
        let record = include_str!("../../tests/data/records/format-1.json");
        for (name, text) in [
            ("a-1-net1", record),
            ("a-2-net1", &record.replace("worker", "other")),
            ("a-3-net1", &record.replace("worker", r"w\u006frker")),
            ("a-worker-net1", ""),
            ("a-5-net1", ""),
        ] {
            std::fs::write(directory.path().join(name), text).unwrap();
        }

        let mut listing = Listing::mentioning(&["worker"]);
        listing.add_directory(directory.path());
        let records = listing.records.iter().map(|record| &record.path);
        let paths = records.chain(listing.damaged.iter().map(|file| &file.path));

        let names = Vec::from_iter(paths.map(|path| files::name_of(path)));
        assert_eq!(names, ["a-1-net1", "a-3-net1", "a-worker-net1"]);
    }
}

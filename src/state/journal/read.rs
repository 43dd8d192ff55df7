//! Reads the journal beside the calls that write it.

use super::file::JournalFile;
use super::{Entry, Journal, Totals};
use crate::error::Result;

/// How often to start again if a new file is started between opening the two.
const ATTEMPTS: usize = 5;

#[derive(Debug, Default)]
pub struct Contents {
    /// The calls that are still kept, the oldest first.
    pub entries: Vec<Entry>,
    /// All the calls of this boot.
    pub totals: Totals,
}

/// Gives each entry once, as it is written.
pub struct Follower {
    journal: Journal,
    /// The previous file and the current one, as far as they exist.
    files: Vec<JournalFile>,
}

impl Journal {
    pub fn read(&self) -> Result<Contents> {
        let mut files = self.open_files()?;
        let entries = read_on(&mut files)?;

        let mut totals = files
            .pop()
            .map(|file| file.header.totals)
            .unwrap_or_default();
        for entry in &entries {
            totals.add(entry);
        }
        Ok(Contents { entries, totals })
    }

    pub fn follow(self) -> Follower {
        Follower {
            journal: self,
            files: Vec::new(),
        }
    }

    /// The previous file, and then the current one.
    fn open_files(&self) -> Result<Vec<JournalFile>> {
        let mut files = Vec::new();

        for _ in 0..ATTEMPTS {
            let Some(current) = JournalFile::open(&self.current_file())? else {
                return Ok(Vec::new());
            };
            let previous = self.open_previous(&current.header)?;
            let is_whole = previous.is_some() || current.header.generation == 0;

            files = previous.into_iter().chain([current]).collect();
            if is_whole {
                break;
            }
        }
        Ok(files)
    }
}

impl Follower {
    /// The entries that are new since the last call. The first call gives all that are kept.
    pub fn new_entries(&mut self) -> Result<Vec<Entry>> {
        let mut now = self.journal.open_files()?;
        let mut entries = read_on(&mut self.files)?;

        // A file that we had open already is read on from where we were.
        for known in self.files.drain(..) {
            if let Some(same) = now.iter_mut().find(|file| file.inode == known.inode) {
                *same = known;
            }
        }
        self.files = now;

        entries.extend(read_on(&mut self.files)?);
        Ok(entries)
    }
}

fn read_on(files: &mut [JournalFile]) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for file in files {
        while let Some(entry) = file.next_entry()? {
            entries.push(entry);
        }
    }
    Ok(entries)
}

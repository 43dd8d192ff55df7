//! One file of the journal: a line of JSON for its header, and one for each entry.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Entry, Totals};
use crate::error::{Error, Result};
use crate::files;

/// Far above any line of ours. A longer one is read in pieces, none of which decodes.
const MAX_LINE_BYTES: u64 = 1 << 17;

/// The first file of a boot has no header, and so has the default one.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Header {
    pub generation: u64,
    /// The calls of every generation before the previous one.
    pub totals: Totals,
}

pub(super) struct JournalFile {
    pub header: Header,
    pub inode: u64,
    /// Its size when it was opened.
    pub bytes: u64,
    reader: BufReader<File>,
    path: PathBuf,
    /// The start of a line whose writer has not finished it.
    line: Vec<u8>,
}

impl JournalFile {
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let Some(file) = files::open(path)? else {
            return Ok(None);
        };
        let failed = |cause| Error::io("read", path, cause);
        let status = file.metadata().map_err(failed)?;
        let mut opened = Self {
            header: Header::default(),
            inode: status.ino(),
            bytes: status.len(),
            reader: BufReader::new(file),
            path: path.into(),
            line: Vec::new(),
        };

        if opened.read_line()?
            && let Ok(header) = serde_json::from_slice(&opened.line)
        {
            opened.header = header;
        }

        // The first line may have been an entry. A header does not decode as one.
        opened.line.clear();
        opened.reader.rewind().map_err(failed)?;
        Ok(Some(opened))
    }

    /// The next entry, or `None` at the end. Ask again to get later ones.
    pub fn next_entry(&mut self) -> Result<Option<Entry>> {
        while self.read_line()? {
            let decoded = serde_json::from_slice(&self.line);
            self.line.clear();

            // A line that a full file system cut short costs only itself.
            if let Ok(value) = decoded {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// Adds to `line`, and returns whether that is complete.
    fn read_line(&mut self) -> Result<bool> {
        let room = MAX_LINE_BYTES.saturating_sub(self.line.len() as u64);
        let read = (&mut self.reader)
            .take(room)
            .read_until(b'\n', &mut self.line);
        read.map_err(|cause| Error::io("read", &self.path, cause))?;

        Ok(self.line.ends_with(b"\n") || self.line.len() as u64 >= MAX_LINE_BYTES)
    }
}

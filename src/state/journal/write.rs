//! Appends an entry, and starts a new file when one is full. Nothing here waits for another call.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;

use nix::libc::O_NONBLOCK;

use super::file::{Header, JournalFile};
use super::{Entry, Journal};
use crate::error::{Error, Result};
use crate::files;

impl Journal {
    pub fn append(&self, mut entry: Entry) -> Result<()> {
        let path = self.current_file();
        let failed = |cause| Error::io("write", &path, cause);
        entry.cut_to_size();

        // The first newline ends whatever line a failed write has left unfinished.
        let json = files::to_json(&path, &entry)?;
        let line = [b"\n", json.as_slice(), b"\n"].concat();

        // The call that should start the next file may be stopped, or may keep failing.
        let (mut file, mut bytes) = self.open_to_append()?;
        if bytes >= 2 * self.file_bytes {
            self.start_next_file()?;
            (file, bytes) = self.open_to_append()?;
        }
        if bytes >= 2 * self.file_bytes {
            return Err(failed(io::ErrorKind::FileTooLarge.into()));
        }

        // One write is one step, so the lines of concurrent calls do not mix.
        file.write_all(&line).map_err(failed)?;
        if bytes >= self.file_bytes {
            self.start_next_file()?;
        }
        Ok(())
    }

    /// The current file, and its size.
    fn open_to_append(&self) -> Result<(File, u64)> {
        let path = self.current_file();
        let mut options = OpenOptions::new();
        options.append(true).mode(0o600).custom_flags(O_NONBLOCK);

        let mut file = files::create(&path, &mut options)?;
        let bytes = file
            .seek(SeekFrom::End(0))
            .map_err(|cause| Error::io("write", &path, cause))?;
        Ok((file, bytes))
    }

    /// One rename changes the generation, so a reader or a kill meets the old totals or the new.
    fn start_next_file(&self) -> Result<()> {
        let lock = File::open(&self.directory);
        let lock = lock.map_err(|cause| Error::io("open", &self.directory, cause))?;
        if lock.try_lock().is_err() {
            return Ok(());
        }

        // Another call may have done the work since we looked.
        let current = self.current_file();
        let header = match JournalFile::open(&current)? {
            Some(file) if file.bytes >= self.file_bytes => file.header,
            _ => return Ok(()),
        };
        let full = self.full_file(header.generation);
        let next = self.header_after(header)?;

        // A call that has the file open still adds to it under its new name.
        files::remove(&full)?;
        fs::hard_link(&current, &full).map_err(|cause| Error::io("write", &full, cause))?;
        let line = [files::to_json(&current, &next)?.as_slice(), b"\n"].concat();
        files::replace(&current, &self.directory.join("next"), 0o600, &line)?;

        for path in files::list(&self.directory)? {
            if path != current && path != full {
                files::remove(&path)?;
            }
        }
        Ok(())
    }

    /// The next file's header, which also counts the file that is about to be deleted.
    fn header_after(&self, mut header: Header) -> Result<Header> {
        if let Some(mut previous) = self.open_previous(&header)? {
            while let Some(call) = previous.next_entry()? {
                header.totals.add(&call);
            }
        }

        header.generation = header.generation.wrapping_add(1);
        Ok(header)
    }

    /// The file before the one that has this header.
    pub(super) fn open_previous(&self, header: &Header) -> Result<Option<JournalFile>> {
        match header.generation.checked_sub(1) {
            Some(generation) => JournalFile::open(&self.full_file(generation)),
            None => Ok(None),
        }
    }
}

//! Tells whether anybody else has added a file to a directory, or removed one.
//!
//! A stamp is the directory's identity and a modification time that we give it. That time lies in
//! the past, so any later change replaces it with another, even within one tick of the kernel's
//! clock. After a change of our own we put it back. A call that is killed before it can do so
//! leaves the stamp broken, just as another plugin does.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::data_dirs::DirectoryId;
use crate::error::{Error, Result};
use crate::files;

/// More than the coarsest clock of any file system.
const BACKDATING: Duration = Duration::from_secs(3);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub directory: PathBuf,
    /// `None` if the directory does not exist.
    state: Option<State>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct State {
    id: DirectoryId,
    /// Seconds and nanoseconds.
    modified: (i64, i64),
}

impl Stamp {
    /// Gives a directory a new stamp. Read the directory only after this.
    pub fn put_on(directory: &Path) -> Result<Self> {
        if state_of(directory)?.is_none() {
            return Ok(Self {
                directory: directory.into(),
                state: None,
            });
        }

        let now = clock_gettime(ClockId::CLOCK_REALTIME)
            .map_err(|errno| Error::io("stamp", directory, errno))?;
        set_modified(directory, now - TimeSpec::from(BACKDATING))?;

        // The file system may have rounded the time.
        Ok(Self {
            directory: directory.into(),
            state: state_of(directory)?,
        })
    }

    pub fn id(&self) -> Option<DirectoryId> {
        Some(self.state?.id)
    }

    /// Whether the directory is seen to be unchanged.
    pub fn is_intact(&self) -> bool {
        matches!(state_of(&self.directory), Ok(state) if state == self.state)
    }

    /// Makes a change of our own in the directory. The stamp is put back only if it was intact just
    /// before, so that it never hides what somebody else did earlier.
    pub fn keep_through(&self, change: impl FnOnce() -> Result<()>) -> Result<()> {
        let was_intact = self.is_intact();
        change()?;

        if was_intact
            && let Some(State {
                modified: (seconds, nanoseconds),
                ..
            }) = self.state
        {
            // If this fails the stamp stays broken, which only costs the next call a rebuild.
            let _ = set_modified(&self.directory, TimeSpec::new(seconds, nanoseconds));
        }
        Ok(())
    }
}

fn state_of(directory: &Path) -> Result<Option<State>> {
    match files::status(directory)? {
        Some(status) if status.is_dir() => Ok(Some(State {
            id: (status.dev(), status.ino()),
            modified: (status.mtime(), status.mtime_nsec()),
        })),
        _ => Ok(None),
    }
}

fn set_modified(directory: &Path, time: TimeSpec) -> Result<()> {
    let flags = UtimensatFlags::FollowSymlink;
    utimensat(AT_FDCWD, directory, &TimeSpec::UTIME_OMIT, &time, flags)
        .map_err(|errno| Error::io("stamp", directory, errno))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn create(path: PathBuf) -> Result<()> {
        fs::write(path, "").unwrap();
        Ok(())
    }

    #[test]
    fn our_own_change_keeps_the_stamp_and_anothers_breaks_it_at_once() {
        let directory = tempfile::tempdir().unwrap();
        let stamp = Stamp::put_on(directory.path()).unwrap();

        stamp
            .keep_through(|| create(directory.path().join("ours")))
            .unwrap();
        assert!(stamp.is_intact());

        create(directory.path().join("theirs")).unwrap();
        assert!(!stamp.is_intact());
    }

    #[test]
    fn our_own_change_does_not_mend_a_broken_stamp() {
        let directory = tempfile::tempdir().unwrap();
        let stamp = Stamp::put_on(directory.path()).unwrap();
        create(directory.path().join("theirs")).unwrap();

        stamp
            .keep_through(|| create(directory.path().join("ours")))
            .unwrap();
        assert!(!stamp.is_intact());
    }

    #[test]
    fn a_directory_that_appears_breaks_its_stamp() {
        let parent = tempfile::tempdir().unwrap();
        let directory = parent.path().join("later");
        let stamp = Stamp::put_on(&directory).unwrap();
        assert!(stamp.is_intact());

        fs::create_dir(&directory).unwrap();
        assert!(!stamp.is_intact());
    }
}

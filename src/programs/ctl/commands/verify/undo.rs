//! What a test has to put back. That is written down before the test changes anything, so that
//! `rdmactl gc` can do it for one that was killed.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::interface::SavedInterface;
use super::runtime::TestAttachment;
use super::steps::{Miss, Outcome, failed};
use super::waiting::despite_signals;
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output;

/// This has a file for each device under test, which the test keeps locked.
const DIRECTORY: &str = "/run/rdma-cni-verify";
/// How long `gc` waits for an interface to come back from a killed test's namespace.
const RETURN_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub(super) struct Changes {
    pub attachment: TestAttachment,
    pub interfaces: Vec<SavedInterface>,
}

impl Changes {
    /// Waits for the kernel to return each interface, and makes it as it was.
    pub fn restore_interfaces(&self, timeout: Duration) -> Outcome<()> {
        let mut outcome = Ok(());
        for interface in &self.interfaces {
            let restore = || interface.restore().map(|is_done| is_done.then_some(()));
            let problem = match despite_signals(timeout, restore) {
                Ok(Some(())) => continue,
                Ok(None) => format!("interface {} has not come back", interface.name),
                Err(error) => error.to_string(),
            };
            outcome = Err(failed(problem, "run `rdmactl gc`, which tries again"));
        }
        outcome
    }
}

/// The right to test one device, and the file that says what that test changes.
pub(super) struct UndoFile {
    file: File,
    path: PathBuf,
}

impl UndoFile {
    /// Returns `None` if another test has the device.
    pub fn claim(device: &str) -> io::Result<Option<Self>> {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(DIRECTORY)?;
        Self::lock(&Path::new(DIRECTORY).join(device))
    }

    fn lock(path: &Path) -> io::Result<Option<Self>> {
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self {
                file,
                path: path.into(),
            })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }

    /// What a test has left to undo. A file that was cut short is from before any change.
    pub fn read(&mut self) -> io::Result<Option<Changes>> {
        let mut bytes = Vec::new();
        self.file.rewind()?;
        self.file.read_to_end(&mut bytes)?;
        Ok(serde_json::from_slice(&bytes).ok())
    }

    pub fn write(&mut self, changes: &Changes) -> io::Result<()> {
        self.clear()?;
        self.file.write_all(&serde_json::to_vec(changes)?)
    }

    /// Says that nothing is left to undo. The file stays, since another test may have it open.
    pub fn clear(&mut self) -> io::Result<()> {
        self.file.set_len(0)?;
        self.file.rewind()
    }
}

/// The files of the tests that have ended, and have left something to undo.
pub fn killed_tests() -> Vec<PathBuf> {
    let is_left = |path: &PathBuf| {
        matches!(UndoFile::lock(path), Ok(Some(_)))
            && path.metadata().is_ok_and(|status| status.len() > 0)
    };
    let entries = fs::read_dir(DIRECTORY).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(is_left).collect()
}

/// Undoes what killed tests have left, and returns an error for each that it could not.
pub fn undo_killed_tests(is_dry_run: bool) -> Vec<Error> {
    let outcomes = killed_tests()
        .into_iter()
        .map(|path| undo_one(&path, is_dry_run));
    outcomes.filter_map(Result::err).collect()
}

fn undo_one(path: &Path, is_dry_run: bool) -> Result<()> {
    let unreadable = |cause| Error::Read {
        path: path.into(),
        cause,
    };
    let Some(mut file) = UndoFile::lock(path).map_err(unreadable)? else {
        return Ok(());
    };
    let Some(changes) = file.read().map_err(unreadable)? else {
        return Ok(());
    };
    let device = path.file_name().unwrap_or_default().display();
    if is_dry_run {
        output::note(format_args!(
            "an unfinished verify of {device} would be undone"
        ));
        return Ok(());
    }

    // Whatever our DEL cannot finish, its record keeps for a later one.
    let _ = changes.attachment.del(None);
    if let Err(Miss::Failed { message, .. }) = changes.restore_interfaces(RETURN_TIMEOUT) {
        return Err(Error::Verify(format!(
            "an unfinished verify of {device} cannot be undone: {message}. To give up, delete {}",
            file.path.display()
        )));
    }
    output::note(format_args!("undid an unfinished verify of {device}"));
    file.clear().map_err(unreadable)
}

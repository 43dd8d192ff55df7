//! The DEL that a test owes. That is written down before the ADD, so that `rdmactl gc` can send it for a
//! test that was killed. The kernel gives back everything else.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::network::Network;
use super::plan::{ensure_has_no_holder, ensure_interfaces_can_leave};
use super::runtime::TestAttachment;
use super::steps::{Outcome, not_tested};
use super::waiting::despite_signals;
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output;
use crate::{DeviceRef, Node, files};

/// This has a file for each device under test, which the test keeps locked.
const DIRECTORY: &str = "/run/rdma-cni-verify";
/// How long `gc` waits for a device to come back from a killed test's namespace.
const RETURN_TIMEOUT: Duration = Duration::from_secs(3);

/// The right to test one device, and the file that holds the attachment of that test.
pub(super) struct UndoFile {
    file: File,
}

impl UndoFile {
    /// Returns `None` if another test has the device.
    pub fn claim(device: &DeviceRef) -> io::Result<Option<Self>> {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(DIRECTORY)?;
        Self::lock(&Path::new(DIRECTORY).join(device.to_string()))
    }

    fn lock(path: &Path) -> io::Result<Option<Self>> {
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }

    /// What a test has left to undo. Each write adds a line, so one that was cut short loses nothing.
    pub fn read(&mut self) -> io::Result<Option<TestAttachment>> {
        let mut bytes = Vec::new();
        self.file.rewind()?;
        self.file.read_to_end(&mut bytes)?;
        let mut lines = bytes.rsplit(|byte| *byte == b'\n');
        Ok(lines.find_map(|line| serde_json::from_slice(line).ok()))
    }

    pub fn write(&mut self, attachment: &TestAttachment) -> io::Result<()> {
        let line = serde_json::to_string(attachment)? + "\n";
        self.file.write_all(line.as_bytes())
    }

    /// Says that nothing is left to undo. The file stays, since another test may have it open.
    pub fn clear(&mut self) -> io::Result<()> {
        self.file.set_len(0)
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
pub fn undo_killed_tests(node: &Node, is_dry_run: bool) -> Vec<Error> {
    let outcomes = killed_tests()
        .into_iter()
        .map(|path| undo_one(node, &path, is_dry_run));
    outcomes.filter_map(Result::err).collect()
}

fn undo_one(node: &Node, path: &Path, is_dry_run: bool) -> Result<()> {
    let unreadable = |cause| Error::Read {
        path: path.into(),
        cause,
    };
    let Some(mut file) = UndoFile::lock(path).map_err(unreadable)? else {
        return Ok(());
    };
    let Some(attachment) = file.read().map_err(unreadable)? else {
        return Ok(());
    };
    let device = files::name_of(path);
    if is_dry_run {
        output::note(format_args!(
            "an unfinished verify of {device} would be undone"
        ));
        return Ok(());
    }

    let giving_up = format!("To give up, delete {}", path.display());

    // sriov's DEL resets the VF, whoever has that by now. Ours spares a new owner.
    if !attachment.network.is_ours_alone()
        && let Err(miss) = await_free(node, &device.parse()?, &attachment.network)
    {
        output::note(format_args!(
            "the DEL of an unfinished verify of {device} waits, because {}. {giving_up}",
            miss.message()
        ));
        return Ok(());
    }

    if let Err(miss) = attachment.del(None) {
        return Err(Error::Verify(format!(
            "an unfinished verify of {device} cannot be undone: {}. {giving_up}",
            miss.message()
        )));
    }
    output::note(format_args!("undid an unfinished verify of {device}"));
    file.clear().map_err(unreadable)
}

fn await_free(node: &Node, key: &DeviceRef, network: &Network) -> Outcome<()> {
    despite_signals(RETURN_TIMEOUT, || {
        Outcome::Ok(ensure_is_free(node, key, network).ok())
    })?;
    ensure_is_free(node, key, network)
}

fn ensure_is_free(node: &Node, key: &DeviceRef, network: &Network) -> Outcome<()> {
    let devices = node.inventory_of_device(key)?.devices;
    // A VF that has been given to vfio-pci has no device.
    if devices.is_empty() {
        return Err(not_tested("the node has no such device now"));
    }
    for device in &devices {
        ensure_has_no_holder(device)?;
        if network.may_take_interface() {
            ensure_interfaces_can_leave(device)?;
        }
    }
    Ok(())
}

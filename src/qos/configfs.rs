//! The connection manager's settings, in `rdma_cm/<device>/ports/<port>` of configfs.
//!
//! A device's directory exists only after `mkdir` and is bound to nothing but the name, while the
//! values belong to the device and outlive `rmdir`. So we make the directory for a moment, and
//! leave alone one that somebody else made.
//!
//! A call notes the directory in its parent's lock, for the next call to remove after a kill. A
//! reader has no lock and writes no file, so one that is killed can leave the directory behind, empty.

use std::path::Path;
use std::time::Duration;

use log::warn;
use nix::errno::Errno;

use crate::backoff::Backoff;
use crate::error::{Error, Result, Unless};
use crate::kernel::tree::Tree;
use crate::state::lock::ParentLock;
use crate::types::device::DeviceName;

const ROCE_V1: &str = "IB/RoCE v1";

/// How long to go on trying while another process makes or removes the directory.
const CONTENTION_TIMEOUT: Duration = Duration::from_secs(2);

/// One device's directory.
pub(super) struct Directory {
    tree: Tree,
    path: String,
}

impl Directory {
    /// Returns `None` if the `rdma_cm` module is not loaded.
    fn locate(device: &DeviceName) -> Result<Option<Self>> {
        let mounted = Tree::open(Path::new("/sys/kernel/config/rdma_cm"));
        if let Some(tree) = mounted.unless(Errno::ENOENT)? {
            return Ok(Some(Self {
                tree,
                path: device.to_string(),
            }));
        }

        // configfs may just not be mounted. ENODEV means that the kernel has none.
        let Some(tree) = Tree::mount("configfs", "[configfs]".into()).unless(Errno::ENODEV)? else {
            return Ok(None);
        };
        if !tree.exists("rdma_cm")? {
            return Ok(None);
        }
        Ok(Some(Self {
            tree,
            path: format!("rdma_cm/{device}"),
        }))
    }

    fn file(&self, port: u32, setting: &str) -> String {
        format!("{}/ports/{port}/default_roce_{setting}", self.path)
    }

    pub fn tos(&self, port: u32) -> Result<u8> {
        let text = self.tree.read(&self.file(port, "tos"))?;
        text.parse()
            .map_err(|_| Error::invalid("type of service", &text, "0 to 255"))
    }

    pub fn set_tos(&self, port: u32, tos: u8) -> Result<()> {
        self.tree.write(&self.file(port, "tos"), &tos.to_string())
    }

    pub fn is_roce_v1(&self, port: u32) -> Result<bool> {
        Ok(self.tree.read(&self.file(port, "mode"))? == ROCE_V1)
    }

    pub fn set_roce_v1(&self, port: u32) -> Result<()> {
        self.tree.write(&self.file(port, "mode"), ROCE_V1)
    }

    /// Removes the directory, and then the note that names it.
    fn remove(&self, lock: Option<&ParentLock>) -> Result<()> {
        self.tree
            .remove_directory(&self.path)
            .unless(Errno::ENOENT)?;
        set_note(lock, None)
    }

    /// Makes the directory unless it exists, runs `work`, and removes what it made.
    fn lend_to<T>(
        &self,
        lock: Option<&ParentLock>,
        device: &DeviceName,
        work: impl Fn(&Self) -> Result<T>,
    ) -> Result<T> {
        if self.tree.exists(&self.path)? {
            return work(self);
        }

        // If we are killed, the note tells the next call that the directory was ours.
        set_note(lock, Some(device))?;
        if let Err(error) = self.tree.make_directory(&self.path) {
            set_note(lock, None)?;
            return Err(error);
        }

        let result = work(self);
        if let Err(error) = self.remove(lock) {
            warn!("{error}");
        }
        result
    }
}

fn set_note(lock: Option<&ParentLock>, device: Option<&DeviceName>) -> Result<()> {
    lock.map_or(Ok(()), |lock| lock.set_note(device))
}

/// Runs `work` on a device's directory. Returns `None` if the `rdma_cm` module is not loaded, and
/// fails with ENODEV if that module does not know the device.
pub(super) fn with_directory<T>(
    lock: Option<&ParentLock>,
    device: &DeviceName,
    work: impl Fn(&Directory) -> Result<T>,
) -> Result<Option<T>> {
    if let Some(lock) = lock {
        remove_leftover(lock)?;
    }
    let Some(directory) = Directory::locate(device)? else {
        return Ok(None);
    };

    // Readers share no lock with the plugin, so the directory can come and go at any moment.
    // Halfway through a `mkdir` or an `rmdir` it exists without its files, and the process that has
    // to finish that may need our processor. So trying again at once is not enough.
    let mut backoff = Backoff::new(CONTENTION_TIMEOUT);
    while !backoff.has_timed_out() {
        match directory.lend_to(lock, device, &work) {
            Err(error) if error.is(Errno::EEXIST) || error.is(Errno::ENOENT) => backoff.pause(),
            result => return result.map(Some),
        }
    }
    directory.lend_to(lock, device, &work).map(Some)
}

/// Removes the directory that a killed call has left.
pub(crate) fn remove_leftover(lock: &ParentLock) -> Result<()> {
    let Some(device) = lock.note()? else {
        return Ok(());
    };

    match Directory::locate(&device)? {
        Some(directory) => directory.remove(Some(lock)),
        None => lock.set_note(None),
    }
}

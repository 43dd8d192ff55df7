//! The connection manager's settings, in `rdma_cm/<device>/ports/<port>` of configfs.
//!
//! A device's directory exists only after `mkdir`, and is bound to nothing but the name, so we remove
//! what we make. The name goes into the lock's note first, for the next holder if we are killed.

use std::path::Path;

use nix::errno::Errno;

use crate::error::{Error, Result, Unless};
use crate::kernel::tree::Tree;
use crate::lock::Lock;
use crate::types::device::DeviceName;

const ROCE_V1: &str = "IB/RoCE v1";

pub(super) struct Directory {
    tree: Tree,
    path: String,
}

impl Directory {
    /// `None` without the `rdma_cm` module.
    fn locate(device: &DeviceName) -> Result<Option<Self>> {
        if let Some(tree) =
            Tree::open("/sys/kernel/config/rdma_cm".as_ref()).unless(Errno::ENOENT)?
        {
            return Ok(Some(Self {
                tree,
                path: device.to_string(),
            }));
        }
        if !Path::new("/sys/module/rdma_cm").exists() {
            return Ok(None);
        }
        // ENODEV: the kernel was built without configfs.
        let tree = Tree::mount("configfs", "[configfs]".into()).unless(Errno::ENODEV)?;
        Ok(tree.map(|tree| Self {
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

    fn remove(&self) -> Result<()> {
        self.tree
            .remove_directory(&self.path)
            .unless(Errno::ENOENT)
            .map(drop)
    }
}

/// Runs `work` on a device's directory; `None` if the connection manager does not know the device.
pub(super) fn with_directory<T>(
    lock: &Lock,
    device: &DeviceName,
    work: impl FnOnce(&Directory) -> Result<T>,
) -> Result<Option<T>> {
    let Some(directory) = Directory::locate(device)? else {
        return Ok(None);
    };
    if directory.tree.exists(&directory.path)? {
        return work(&directory).unless(Errno::ENODEV);
    }
    lock.set_note(Some(device))?;
    let result = directory
        .tree
        .make_directory(&directory.path)
        .and_then(|()| work(&directory));
    directory.remove()?;
    lock.set_note(None)?;
    Ok(result
        .unless(Errno::ENODEV)
        .unless(Errno::ENOENT)?
        .flatten())
}

/// Removes the directory that a killed holder of the lock left.
pub(crate) fn remove_leftover(lock: &Lock) -> Result<()> {
    let Some(device) = lock.note()? else {
        return Ok(());
    };
    Directory::locate(&device)?
        .as_ref()
        .map(Directory::remove)
        .transpose()?;
    lock.set_note(None)
}

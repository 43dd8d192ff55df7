//! Verbs devices, as witnesses of moves.
//!
//! Every namespace sees every verbs device. A move destroys it and makes a new one, whose sysfs
//! directory has a new inode number. So one that is unchanged proves that its RDMA device has not
//! moved meanwhile, not even out and back.

use super::Sysfs;
use super::parent::parent_directory;
use crate::error::Result;
use crate::types::bus::Parent;
use crate::types::device::DeviceName;

/// One `uverbsN`, as it was at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct VerbsDevice {
    directory: String,
    inode: u64,
    /// The name of its RDMA device.
    pub owner: DeviceName,
}

impl Sysfs {
    /// The verbs devices of a parent's RDMA devices. For `Software`, they are those of every
    /// device that is neither on a PCI function nor on an auxiliary device.
    pub(crate) fn verbs_devices_on(&self, parent: &Parent) -> Result<Vec<VerbsDevice>> {
        let class = match parent {
            Parent::Bus(_) => parent_directory(parent, "infiniband_verbs"),
            Parent::Software => "class/infiniband_verbs".to_owned(),
        };

        let mut found = Vec::new();
        for entry in self.tree.list(&class)? {
            let directory = format!("{class}/{entry}");
            if parent.bus().is_none() && self.bus_under(&directory)?.is_some() {
                continue;
            }
            if let Some(inode) = self.tree.inode(&directory)?
                && let Some(owner) = self.owner_of(&directory)?
            {
                found.push(VerbsDevice {
                    directory,
                    inode,
                    owner,
                });
            }
        }
        Ok(found)
    }

    /// Whether the RDMA device has stayed where it was, and still has its name.
    pub(crate) fn is_unchanged(&self, verbs: &VerbsDevice) -> Result<bool> {
        let has_same_owner = self.owner_of(&verbs.directory)?.as_ref() == Some(&verbs.owner);
        Ok(has_same_owner && self.tree.inode(&verbs.directory)? == Some(verbs.inode))
    }
}

#[cfg(test)]
impl VerbsDevice {
    pub(crate) fn of(owner: DeviceName) -> Self {
        Self {
            directory: String::new(),
            inode: 0,
            owner,
        }
    }
}

//! The files in `/dev/infiniband` that a device is used through.

use std::path::{Path, PathBuf};

use nix::errno::Errno;
use serde::Serialize;

use super::Sysfs;
use crate::error::{Error, Result};
use crate::types::device::{DeviceName, natural_order};

/// What a character device is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CharDeviceKind {
    /// The user-space connection manager that Linux dropped in 5.3.
    Ucm,
    /// Marks a port as running a subnet manager.
    Issm,
    /// A port's management datagrams.
    Umad,
    /// Verbs: the data path.
    Uverbs,
    /// The RDMA connection manager, which all devices share.
    RdmaCm,
}

/// A character device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CharDevice {
    /// What it is for.
    pub kind: CharDeviceKind,
    /// Its path in `/dev/infiniband`.
    pub path: PathBuf,
    /// The port, for `issm` and `umad`.
    pub port: Option<u32>,
    /// Its major number.
    pub major: Option<u32>,
    /// Its minor number.
    pub minor: Option<u32>,
}

const CLASSES: [(&str, &str, CharDeviceKind); 4] = [
    ("infiniband_cm", "ucm", CharDeviceKind::Ucm),
    ("infiniband_mad", "issm", CharDeviceKind::Issm),
    ("infiniband_mad", "umad", CharDeviceKind::Umad),
    ("infiniband_verbs", "uverbs", CharDeviceKind::Uverbs),
];

impl Sysfs {
    /// A device's character devices: `ucm`, each port's `issm` and `umad`, `uverbs` and `rdma_cm`,
    /// as far as they exist.
    ///
    /// sysfs ties these to a bus device and a name. If that fits several devices, as with software
    /// devices in different pods, this fails with [`Error::SharedName`].
    /// [`Namespace::char_devices`](crate::Namespace::char_devices) can tell those apart.
    pub fn char_devices(&self, device: &DeviceName) -> Result<Vec<CharDevice>> {
        let found = self.char_devices_by_name(device)?;

        let is_verbs = |node: &&CharDevice| node.kind == CharDeviceKind::Uverbs;
        if found.iter().filter(is_verbs).count() > 1 {
            return Err(Error::SharedName(device.to_string()));
        }
        Ok(found)
    }

    /// The character devices of a device, and of any twin that sysfs cannot tell from it.
    pub(crate) fn char_devices_by_name(&self, device: &DeviceName) -> Result<Vec<CharDevice>> {
        // A bus device holds its own few entries, which spares reading the whole node's.
        let parent = format!("{}/device", self.directory(device)?);
        let parent_has_entries = self.tree.exists(&format!("{parent}/infiniband_verbs"))?;
        let root = if parent_has_entries { &parent } else { "class" };

        let mut found = Vec::new();
        for (class, prefix, kind) in CLASSES {
            let directory = format!("{root}/{class}");
            for (entry, owner) in self.owners_in(&directory)? {
                if owner == *device && entry.starts_with(prefix) {
                    found.push(self.char_device(&directory, &entry, kind)?);
                }
            }
        }

        if self.tree.exists("class/misc/rdma_cm")? {
            found.push(self.char_device("class/misc", "rdma_cm", CharDeviceKind::RdmaCm)?);
        }
        Ok(found)
    }

    /// The `uverbsN` numbers in use in all namespaces, sorted.
    pub fn verbs_numbers(&self) -> Result<Vec<u32>> {
        let mut numbers = Vec::new();
        for (entry, _) in self.owners_in("class/infiniband_verbs")? {
            if let Some(digits) = entry.strip_prefix("uverbs")
                && let Ok(number) = digits.parse()
            {
                numbers.push(number);
            }
        }
        Ok(numbers)
    }

    /// Whether devices in different namespaces have this name. This reads a file for each device on
    /// the node.
    pub(crate) fn has_twins(&self, name: &DeviceName) -> Result<bool> {
        let owners = self.owners_in("class/infiniband_verbs")?;
        Ok(owners.iter().filter(|(_, owner)| owner == name).count() > 1)
    }

    fn char_device(&self, class: &str, entry: &str, kind: CharDeviceKind) -> Result<CharDevice> {
        let directory = format!("{class}/{entry}");
        let port = self.attribute(&directory, "port")?.unwrap_or_default();
        let numbers = self.attribute(&directory, "dev")?.unwrap_or_default();
        let (major, minor) = numbers.split_once(':').unwrap_or_default();

        Ok(CharDevice {
            kind,
            path: Path::new("/dev/infiniband").join(entry),
            port: port.parse().ok(),
            major: major.parse().ok(),
            minor: minor.parse().ok(),
        })
    }

    /// Each entry of a class, sorted, with the device that it belongs to.
    pub(super) fn owners_in(&self, class: &str) -> Result<Vec<(String, DeviceName)>> {
        let mut entries = self.tree.list(class)?;
        entries.sort_by(|a, b| natural_order(a, b));

        let mut owners = Vec::new();
        for entry in entries {
            if let Some(owner) = self.owner_of(&format!("{class}/{entry}"))? {
                owners.push((entry, owner));
            }
        }
        Ok(owners)
    }

    /// The device that a class entry belongs to, or `None` if the entry is being removed or is a
    /// plain file such as `abi_version`.
    pub(super) fn owner_of(&self, entry: &str) -> Result<Option<DeviceName>> {
        // A name can start or end with white space.
        match self.tree.read_exactly(&format!("{entry}/ibdev")) {
            Ok(name) => Ok(Some(DeviceName::from_kernel(&name))),
            Err(error)
                if error.is(Errno::ENOENT)
                    || error.is(Errno::ENODEV)
                    || error.is(Errno::ENOTDIR) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

//! The node's records, or one parent's, loaded once. Every lookup is a filter with no I/O.

use std::path::{Path, PathBuf};

use super::attachment::is_named_for;
use super::history;
use super::record::{DamagedFile, Record, Role};
use crate::error::{Error, Result};
use crate::kernel::netlink::nldev::Device;
use crate::kernel::netns::NetnsId;
use crate::types::device::DeviceName;

#[derive(Default)]
pub(crate) struct Records {
    /// Sorted by their paths.
    pub all: Vec<Record>,
    pub damaged: Vec<DamagedFile>,
    /// Why a file, a directory or the list of directories could not be read.
    pub unreadable: Vec<Error>,
    /// The caller's own data directory.
    pub(super) own_directory: PathBuf,
}

impl Records {
    pub fn at(&self, path: &Path) -> Option<&Record> {
        self.all.get(self.position_of(path).ok()?)
    }

    /// Adds a record, in place of any that has its path.
    pub fn insert(&mut self, record: Record) {
        self.remove(&record.path);
        let (Ok(position) | Err(position)) = self.position_of(&record.path);
        self.all.insert(position, record);
    }

    pub fn remove(&mut self, path: &Path) {
        if let Ok(position) = self.position_of(path) {
            self.all.remove(position);
        }
    }

    fn position_of(&self, path: &Path) -> Result<usize, usize> {
        self.all
            .binary_search_by(|record| record.path.as_path().cmp(path))
    }

    pub fn with_host_name(&self, name: &DeviceName) -> impl Iterator<Item = &Record> {
        self.all
            .iter()
            .filter(move |record| record.host_name() == name)
    }

    /// Whether a device on the host has its name only from a dead pod.
    pub fn is_borrowed_by(&self, boot_id: &str, device: &Device) -> bool {
        let mut own: Vec<&Record> = self.moved_in(boot_id).collect();
        own.retain(|record| record.index() == Some(device.index));
        history::host_name_whoever_renamed(&own, &device.name) != device.name
    }

    /// The name that its `stale` records give back to a device on the host. A name that no pod was
    /// given stays, unless another device needs it back.
    pub fn host_name_of(&self, boot_id: &str, device: &Device, stale: &[&Record]) -> DeviceName {
        let needs_it = |other: &Record| {
            *other.host_name() == device.name && other.index() != Some(device.index)
        };

        if !stale.is_empty() && self.moved_in(boot_id).any(needs_it) {
            return history::host_name_whoever_renamed(stale, &device.name);
        }
        history::host_name(stale, &device.name)
    }

    /// This boot's records of devices that have gone into pods.
    fn moved_in(&self, boot_id: &str) -> impl Iterator<Item = &Record> {
        let is_moved = move |record: &&Record| {
            record.identity_in(boot_id).is_some() && record.role() != Role::Shared
        };
        self.all.iter().filter(is_moved)
    }

    /// The records of the pod that has this namespace. A Go record names none, and is left out.
    pub fn of_pod(&self, boot_id: &str, pod: NetnsId) -> impl Iterator<Item = &Record> {
        self.all.iter().filter(move |record| {
            let identity = record.identity_in(boot_id);
            identity.is_some_and(|identity| identity.netns.is_same_as(pod))
        })
    }

    /// Fails if a record of this container may be missing: a file that is named for it could not be
    /// read, or the caller's own directory. Another network's directory is that network's trouble.
    pub fn ensure_has_all_of(&mut self, container_id: &str) -> Result<()> {
        let may_hide_one = |error: &mut Error| match error {
            Error::Io { path, .. } => {
                *path == self.own_directory || is_named_for(path, container_id)
            }
            _ => true,
        };
        match self.unreadable.extract_if(.., may_hide_one).next() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    /// Fails if anything could not be read, since that may be the very record that matters.
    pub fn ensure_complete(&mut self) -> Result<()> {
        match self.unreadable.pop() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}

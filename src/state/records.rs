//! The node's records, loaded once. Every lookup is a filter with no I/O.

use std::path::{Path, PathBuf};

use super::record::{DamagedFile, Identity, Record};
use crate::error::{Error, Result};
use crate::files;
use crate::kernel::netns::NetnsId;
use crate::types::bus::Parent;
use crate::types::device::DeviceName;

#[derive(Default)]
pub(crate) struct Records {
    pub all: Vec<Record>,
    pub damaged: Vec<DamagedFile>,
    /// Why a file, a directory or the list of directories could not be read.
    pub unreadable: Vec<Error>,
    /// The caller's own data directory.
    pub(super) own_directory: PathBuf,
}

impl Records {
    pub fn at(&self, path: &Path) -> Option<&Record> {
        self.all.iter().find(|record| record.path == path)
    }

    pub fn on(&self, parent: &Parent) -> impl Iterator<Item = &Record> + use<'_> {
        let parent = parent.clone();
        self.all
            .iter()
            .filter(move |record| record.parent == parent)
    }

    pub fn with_host_name(&self, name: &DeviceName) -> impl Iterator<Item = &Record> {
        self.all
            .iter()
            .filter(move |record| record.host_name() == name)
    }

    /// The records of the pod that has this namespace. A Go record names none, and is left out.
    pub fn of_pod(&self, boot_id: &str, pod: NetnsId) -> Vec<(&Record, &Identity)> {
        let mut found = Vec::new();
        for record in &self.all {
            if let Some(identity) = record.identity_in(boot_id)
                && identity.netns.is_same_as(pod)
            {
                found.push((record, identity));
            }
        }
        found
    }

    /// Fails if a record of this container may be missing: a file that is named for it could not be
    /// read, or the caller's own directory. Another network's directory is that network's trouble.
    pub fn ensure_has_all_of(&mut self, container_id: &str) -> Result<()> {
        let may_hide_one = |error: &mut Error| match error {
            Error::Io { path, .. } => {
                *path == self.own_directory || files::name_of(path).contains(container_id)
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

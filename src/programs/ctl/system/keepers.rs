//! What keeps each network namespace alive.
//!
//! A socket that was made in a namespace keeps it too, but `/proc` does not show that.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

use super::process::{Process, id_of};
use crate::error::Result;
use crate::files;
use crate::kernel::namespace::Namespace;
use crate::kernel::netns::{Netns, search};
use crate::node::{NodeDevice, Place};

/// How a process keeps a namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hold {
    /// One of its threads is in it.
    Inside,
    Descriptor,
    /// It is mounted at this path in the process's mount namespace.
    Mount(PathBuf),
}

#[derive(Clone, Debug)]
pub struct Keeper {
    pub process: Process,
    pub hold: Hold,
    /// A path by which the caller can open the namespace.
    path: PathBuf,
}

impl fmt::Display for Keeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let process = &self.process;
        match &self.hold {
            Hold::Inside => write!(f, "{process} runs in it"),
            Hold::Descriptor => write!(f, "{process} has it open, as {}", self.path.display()),
            Hold::Mount(path) => write!(f, "{process} has it mounted, at {}", path.display()),
        }
    }
}

/// The keepers of each namespace, by its inode number.
pub struct Keepers(BTreeMap<u64, Vec<Keeper>>);

impl Keepers {
    /// Without root this finds only the caller's own processes.
    pub fn find() -> Result<Self> {
        let mut keepers = Self(BTreeMap::new());
        let mut mount_namespaces = HashSet::new();

        for process in Process::all()? {
            keepers.add_threads(&process);
            keepers.add_descriptors(&process);
            if mount_namespaces.insert(process.mount_namespace()) {
                keepers.add_mounts(&process);
            }
        }
        Ok(keepers)
    }

    fn add_threads(&mut self, process: &Process) {
        for thread in files::list(&process.file("task")).unwrap_or_default() {
            let path = thread.join("ns/net");
            if let Some((.., inode)) = id_of(&path) {
                self.add(inode, process, Hold::Inside, path);
            }
        }
    }

    /// Every kind of namespace is on one file system, so this also adds those of other kinds.
    fn add_descriptors(&mut self, process: &Process) {
        let Some((major, minor, _)) = id_of(Path::new("/proc/self/ns/net")) else {
            return;
        };
        for (path, (its_major, its_minor, inode)) in process.descriptors() {
            if (its_major, its_minor) == (major, minor) {
                self.add(inode, process, Hold::Descriptor, path);
            }
        }
    }

    fn add_mounts(&mut self, process: &Process) {
        let table = process.text("mountinfo");
        for (inode, mount_point) in table.lines().filter_map(search::mounted_namespace) {
            let path = process.file(&format!("root{}", mount_point.display()));
            self.add(inode, process, Hold::Mount(mount_point), path);
        }
    }

    fn add(&mut self, inode: u64, process: &Process, hold: Hold, path: PathBuf) {
        let keepers = self.0.entry(inode).or_default();
        let is_known = |last: &Keeper| last.process == *process && last.hold == hold;

        if !keepers.last().is_some_and(is_known) {
            keepers.push(Keeper {
                process: process.clone(),
                hold,
                path,
            });
        }
    }

    pub fn of_namespace(&self, inode: u64) -> &[Keeper] {
        self.0.get(&inode).map_or(&[], Vec::as_slice)
    }

    /// The keepers of the namespace that a device is in. If no path leads to that, this looks for
    /// the device in each namespace.
    pub fn of_device(&self, device: &NodeDevice) -> &[Keeper] {
        if let Place::Namespace { inode, .. } = device.place {
            return self.of_namespace(inode);
        }

        let has_the_device = |keeper: &Keeper| {
            let namespace = Namespace::of(Netns::open(&keeper.path)?);
            let sysfs = namespace.sysfs()?;
            Ok(sysfs.has_device(&device.name)? && sysfs.bus_of(&device.name)? == device.bus_id)
        };
        let is_the_one = |keepers: &&Vec<Keeper>| {
            let answer: Option<Result<bool>> = keepers.first().map(has_the_device);
            matches!(answer, Some(Ok(true)))
        };
        self.0.values().find(is_the_one).map_or(&[], Vec::as_slice)
    }

    /// One keeper of each network namespace but the caller's: its mount, if it has one.
    pub fn of_other_namespaces(&self) -> Result<Vec<&Keeper>> {
        let own = Netns::current()?.inode();
        let mut found = Vec::new();

        for (_, keepers) in self.0.iter().filter(|(inode, _)| **inode != own) {
            let mount = keepers
                .iter()
                .find(|keeper| matches!(keeper.hold, Hold::Mount(_)));
            if let Some(keeper) = mount.or(keepers.first())
                && (keeper.hold != Hold::Descriptor || is_a_network_namespace(&keeper.path))
            {
                found.push(keeper);
            }
        }
        Ok(found)
    }
}

fn is_a_network_namespace(path: &Path) -> bool {
    Netns::open(path)
        .and_then(|netns| netns.enter(|| Ok(())))
        .is_ok()
}

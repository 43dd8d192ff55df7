//! A process, as `/proc` shows it. It can end at any moment, and then shows nothing.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

use crate::error::Result;
use crate::files;
use crate::kernel::netns::search;

/// A file's device numbers and inode number.
pub(super) type FileId = (u32, u32, u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    pub command: String,
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PID {} ({})", self.pid, self.command)
    }
}

impl Process {
    pub fn with_id(pid: u32) -> Option<Self> {
        let name = fs::read(format!("/proc/{pid}/comm")).ok()?;
        let command = String::from_utf8_lossy(name.trim_ascii_end()).into_owned();
        Some(Self { pid, command })
    }

    /// Every process that the caller can see, lowest PID first.
    pub(super) fn all() -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for directory in search::processes()? {
            let pid = files::name_of(&directory).parse().ok();
            all.extend(pid.and_then(Self::with_id));
        }
        Ok(all)
    }

    /// The path of a file in its `/proc` directory.
    pub fn file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid).into()
    }

    pub(super) fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.file(name)).unwrap_or_default()).into_owned()
    }

    /// The inode number of its mount namespace, which tells one container from another.
    pub fn mount_namespace(&self) -> Option<u64> {
        let (.., inode) = id_of(&self.file("ns/mnt"))?;
        Some(inode)
    }

    /// The path of each of its descriptors, and the file that is open there.
    pub(super) fn descriptors(&self) -> Vec<(PathBuf, FileId)> {
        let paths = files::list(&self.file("fd")).unwrap_or_default();
        let with_id = |path: PathBuf| id_of(&path).map(|id| (path, id));
        paths.into_iter().filter_map(with_id).collect()
    }

    /// The directory of the control group that decides which devices it may open.
    pub fn device_control_group(&self) -> Option<PathBuf> {
        let groups = self.details()?.cgroups().ok()?.0;
        let group_of = |controller: &str| {
            let group = groups
                .iter()
                .find(|group| group.controllers.concat() == controller)?;
            Some(PathBuf::from(format!(
                "/sys/fs/cgroup/{controller}{}",
                group.pathname
            )))
        };
        // Version 2 has one hierarchy, without a name.
        group_of("devices")
            .filter(|path| path.is_dir())
            .or_else(|| group_of(""))
    }

    /// Its state in the kernel's words, such as `stopped` or `disk sleep`.
    pub fn state(&self) -> Option<String> {
        let state = self.details()?.status().ok()?.state;
        let (_letter, words) = state.strip_suffix(')')?.split_once('(')?;
        Some(words.to_owned())
    }

    fn details(&self) -> Option<procfs::process::Process> {
        procfs::process::Process::new(self.pid.try_into().ok()?).ok()
    }
}

/// This does not ask a network file system's server, which may be dead.
pub(super) fn id_of(path: &Path) -> Option<FileId> {
    let status = statx(CWD, path, AtFlags::STATX_DONT_SYNC, StatxFlags::INO).ok()?;
    Some((status.stx_dev_major, status.stx_dev_minor, status.stx_ino))
}

//! Finds the node's network namespaces. One that only a descriptor holds has no path to find.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use crate::error::{Error, Result};
use crate::files;

/// A path to each namespace that has one, by inode. A mounted path wins over a process's, since it
/// lasts.
pub(crate) fn all() -> Result<BTreeMap<u64, PathBuf>> {
    let mut paths = of_processes()?;
    paths.extend(mounted()?);
    Ok(paths)
}

/// A path to each namespace that a process is in, by inode.
pub(crate) fn of_processes() -> Result<BTreeMap<u64, PathBuf>> {
    let mut found = BTreeMap::new();

    for process in processes()? {
        let path = process.join("ns/net");
        match inode_at(&path) {
            Ok(Some(inode)) => {
                found.entry(inode).or_insert(path);
            }
            Ok(None) => {}
            // Without CAP_SYS_PTRACE, other users' processes do not show their namespaces.
            Err(error) if error.is(Errno::EACCES) || error.is(Errno::EPERM) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(found)
}

/// A path to each namespace that is mounted, by inode.
pub(crate) fn mounted() -> Result<BTreeMap<u64, PathBuf>> {
    let path = "/proc/self/mountinfo";
    let table = fs::read(path).map_err(|cause| Error::io("read", path, cause))?;
    Ok(String::from_utf8_lossy(&table)
        .lines()
        .filter_map(mounted_namespace)
        .collect())
}

/// The inode number of what is at a path now, if anything is. Looking does not keep a namespace
/// alive.
pub(crate) fn inode_at(path: &Path) -> Result<Option<u64>> {
    match files::status(path) {
        Ok(status) => Ok(status.map(|status| status.ino())),
        // The path is in /proc, and its process has just ended.
        Err(error) if error.is(Errno::ESRCH) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The `/proc/PID` directories, lowest PID first.
pub(crate) fn processes() -> Result<Vec<PathBuf>> {
    let mut by_pid = BTreeMap::new();
    for path in files::list(Path::new("/proc"))? {
        if let Ok(pid) = files::name_of(&path).parse::<u32>() {
            by_pid.insert(pid, path);
        }
    }
    Ok(by_pid.into_values().collect())
}

/// The inode and mount point in a line of `mountinfo`, if that is a network namespace's.
pub(crate) fn mounted_namespace(line: &str) -> Option<(u64, PathBuf)> {
    let mut fields = line.split(' ').skip(3);
    let root = fields.next()?;
    let mount_point = fields.next()?;

    let inode = root.strip_prefix("net:[")?.strip_suffix(']')?;
    let path = mount_point
        .replace("\\040", " ")
        .replace("\\011", "\t")
        .replace("\\012", "\n")
        .replace("\\134", "\\");
    Some((inode.parse().ok()?, path.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_network_namespaces_are_taken_from_the_mount_table() {
        let line = r"47 46 0:4 net:[4026532198] /run/netns/a\040b rw shared:16 - nsfs nsfs rw";
        assert_eq!(
            mounted_namespace(line),
            Some((4026532198, "/run/netns/a b".into()))
        );
        assert_eq!(
            mounted_namespace("47 46 0:4 uts:[4026532198] /run/utsns/a rw - nsfs nsfs rw"),
            None
        );
    }
}

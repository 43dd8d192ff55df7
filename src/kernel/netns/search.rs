//! Finds the node's network namespaces. One that only a descriptor holds has no path to find.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::files;

/// A path to each namespace, by inode. A mounted path wins over a process's, since it lasts.
pub(crate) fn all() -> Result<BTreeMap<u64, PathBuf>> {
    let of_processes = processes()?
        .into_iter()
        .rev()
        .map(|process| process.join("ns/net"));
    let mut found: BTreeMap<u64, PathBuf> = of_processes
        .filter_map(|path| Some((inode_at(&path)?, path)))
        .collect();
    let path = "/proc/self/mountinfo";
    let table = fs::read(path).map_err(|cause| Error::io("read", path, cause))?;
    found.extend(String::from_utf8_lossy(&table).lines().filter_map(mounted));
    Ok(found)
}

/// The inode number of what is at a path now. Looking does not keep a namespace alive.
pub(crate) fn inode_at(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().map(|status| status.ino())
}

/// The `/proc/PID` directories, lowest PID first.
pub(crate) fn processes() -> Result<Vec<PathBuf>> {
    let pid = |path: PathBuf| Some((path.file_name()?.to_str()?.parse::<u32>().ok()?, path));
    let by_pid: BTreeMap<u32, PathBuf> = files::list("/proc".as_ref())?
        .into_iter()
        .filter_map(pid)
        .collect();
    Ok(by_pid.into_values().collect())
}

fn mounted(line: &str) -> Option<(u64, PathBuf)> {
    let mut fields = line.split(' ').skip(3);
    let inode = fields
        .next()?
        .strip_prefix("net:[")?
        .strip_suffix(']')?
        .parse()
        .ok()?;
    let escapes = [
        ("\\040", " "),
        ("\\011", "\t"),
        ("\\012", "\n"),
        ("\\134", "\\"),
    ];
    let path = escapes
        .iter()
        .fold(fields.next()?.to_owned(), |path, (code, plain)| {
            path.replace(code, plain)
        });
    Some((inode, path.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_network_namespaces_are_taken_from_the_mount_table() {
        let line = r"47 46 0:4 net:[4026532198] /run/netns/a\040b rw shared:16 - nsfs nsfs rw";
        assert_eq!(mounted(line), Some((4026532198, "/run/netns/a b".into())));
        assert_eq!(
            mounted("47 46 0:4 uts:[4026532198] /run/utsns/a rw - nsfs nsfs rw"),
            None
        );
    }
}

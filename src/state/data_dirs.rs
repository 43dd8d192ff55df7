//! The node's data directories.
//!
//! Each network may have its own `dataDir`, yet all of them hand out the same devices. So every
//! directory that holds records is on a list, and every call reads them all.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::lock_file::{DIRECTORY, LockFile, STUCK_SECONDS};
use crate::error::{Error, Result};
use crate::files;

/// Always counts as listed, so a node that uses no other directory has no list.
pub(crate) const DEFAULT_DATA_DIR: &str = "/var/lib/cni/rdma";

/// The list, as a JSON array of paths. Either copy is enough: a network may have its own `dataDir`
/// because `/var/lib/cni` is read-only, and `/run/rdma-cni` may be deleted at any time.
const LISTS: [&str; 2] = ["/var/lib/cni/rdma-data-dirs", "/run/rdma-cni/data-dirs"];

/// `own`, and then the node's other directories. A list that cannot be read is added to `errors`.
pub(super) fn all(own: &Path, errors: &mut Vec<Error>) -> Vec<PathBuf> {
    let mut others = vec![PathBuf::from(DEFAULT_DATA_DIR)];
    for list in LISTS {
        match read_list(list) {
            Ok(listed) => others.extend(listed),
            Err(error) => errors.push(error),
        }
    }

    let mut directories = vec![own.to_owned()];
    for other in others {
        if !directories.iter().any(|known| is_same(known, &other)) {
            directories.push(other);
        }
    }
    directories
}

/// A symbolic link or a bind mount gives a directory more than one path.
fn is_same(a: &Path, b: &Path) -> bool {
    let id = |path| fs::metadata(path).map(|status| (status.dev(), status.ino()));
    a == b || matches!((id(a), id(b)), (Ok(a), Ok(b)) if a == b)
}

/// Puts a directory on the list. Call this once the record is in it, which keeps it there.
pub(super) fn enlist(directory: &Path) -> Result<()> {
    if directory == Path::new(DEFAULT_DATA_DIR) {
        return Ok(());
    }

    let _lock = lock_lists()?;
    let mut directories = listed()?;
    if !directories.iter().any(|listed| listed == directory) {
        directories.push(directory.to_owned());
    }
    write_lists(&directories)
}

pub(super) fn delist_if_empty(directory: &Path) -> Result<()> {
    if directory == Path::new(DEFAULT_DATA_DIR) {
        return Ok(());
    }

    let _lock = lock_lists()?;
    if files::is_empty(directory)? {
        let mut directories = listed()?;
        directories.retain(|listed| !is_same(listed, directory));
        write_lists(&directories)?;
    }
    Ok(())
}

/// Calls for different parents share the lists. No record is written under this lock, since a disk can be slow.
fn lock_lists() -> Result<LockFile> {
    let file = LockFile::open(Path::new(DIRECTORY).join("data-dirs"))?;
    file.lock_unless_stalled(STUCK_SECONDS)?;
    Ok(file)
}

fn listed() -> Result<Vec<PathBuf>> {
    let mut directories = match LISTS.map(read_list) {
        [Ok(lasting), Ok(in_run)] => [lasting, in_run].concat(),
        [lasting, in_run] => lasting.or(in_run)?,
    };
    directories.sort();
    directories.dedup();
    Ok(directories)
}

fn read_list(list: &str) -> Result<Vec<PathBuf>> {
    let bytes = files::read(Path::new(list))?.unwrap_or_default();
    Ok(serde_json::from_slice(&bytes).unwrap_or_default())
}

fn write_lists(directories: &[PathBuf]) -> Result<()> {
    let [lasting, in_run] = LISTS.map(|list| {
        if read_list(list)? == directories {
            return Ok(());
        }
        let (path, draft) = (Path::new(list), PathBuf::from(format!("{list}.new")));
        files::replace(path, &draft, 0o600, &files::to_json(path, &directories)?)
    });
    lasting.or(in_run)
}

//! The node's data directories.
//!
//! Each network may have its own `dataDir`, yet all of them hand out the same devices. So every
//! directory that holds records is put on a list, and every call reads them all.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::files;

/// Always counts as listed, so a node that uses no other directory has no list.
pub(crate) const DEFAULT_DATA_DIR: &str = "/var/lib/cni/rdma";

/// The list, as a JSON array of paths. This file outlives the cache.
const LASTING_LIST: &str = "/var/lib/cni/rdma-data-dirs";
/// The same list, within reach of the exporter's container. The first release wrote only this one.
const LIST_IN_RUN: &str = "/run/rdma-cni/data-dirs";

/// A directory's device and inode numbers. A directory is known by these, because a symbolic link
/// or a bind mount gives it more than one path.
pub(super) type DirectoryId = (u64, u64);

/// `None` if there is no such directory, or if it cannot be seen. Reading it then shows which.
pub(super) fn id_of(directory: &Path) -> Option<DirectoryId> {
    let status = fs::metadata(directory).ok()?;
    Some((status.dev(), status.ino()))
}

/// The listed directories, and the default one. A list that cannot be read is added to `errors`.
pub(super) fn listed(errors: &mut Vec<Error>) -> Vec<PathBuf> {
    let mut directories = vec![PathBuf::from(DEFAULT_DATA_DIR)];

    for list in [LASTING_LIST, LIST_IN_RUN] {
        match read_list(Path::new(list)) {
            Ok(listed) => {
                for directory in listed {
                    if !directories.contains(&directory) {
                        directories.push(directory);
                    }
                }
            }
            Err(error) => errors.push(error),
        }
    }
    directories
}

fn read_list(list: &Path) -> Result<Vec<PathBuf>> {
    let bytes = files::read(list)?.unwrap_or_default();
    Ok(files::first_json_value(&bytes).unwrap_or_default())
}

/// `own` and then the listed directories, with each directory under one path only.
pub(super) fn distinct(own: &Path, listed: &[PathBuf]) -> Vec<PathBuf> {
    let mut directories = vec![own.to_owned()];
    let mut ids = Vec::from_iter(id_of(own));

    for directory in listed {
        let id = id_of(directory);
        let is_known = directories.contains(directory) || id.is_some_and(|id| ids.contains(&id));
        if !is_known {
            directories.push(directory.clone());
            ids.extend(id);
        }
    }
    directories
}

/// Makes both lists complete, with this directory on them. The caller holds the lock.
pub(super) fn add_to_lists(directory: &Path) -> Result<()> {
    // Writing a list that was not read whole would drop directories from it.
    let mut errors = Vec::new();
    let mut directories = listed(&mut errors);
    if let Some(error) = errors.pop() {
        return Err(error);
    }

    if !directories.iter().any(|listed| listed == directory) {
        directories.push(directory.to_owned());
    }
    directories.retain(|listed| listed != Path::new(DEFAULT_DATA_DIR));

    // One list is enough. A network may have its own dataDir because /var/lib/cni is read-only, and
    // /run/rdma-cni may be being deleted.
    let lasting = write_list(Path::new(LASTING_LIST), &directories);
    let in_run = write_list(Path::new(LIST_IN_RUN), &directories);
    lasting.or(in_run)
}

fn write_list(list: &Path, directories: &[PathBuf]) -> Result<()> {
    if read_list(list)? == directories {
        return Ok(());
    }
    let temporary = list.with_added_extension("new");
    files::replace(
        list,
        &temporary,
        0o600,
        &files::to_json(list, &directories)?,
    )
}

pub(super) fn is_list(path: &Path) -> bool {
    path == Path::new(LASTING_LIST) || path == Path::new(LIST_IN_RUN)
}

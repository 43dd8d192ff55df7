//! Ordinary files, read within bounds and replaced whole.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::errno::Errno;
use nix::libc::O_NONBLOCK;

use crate::error::{Error, Result, Unless};

/// Far above any file of ours. Whatever is longer is cut, and then fails to parse.
const MAX_BYTES: u64 = 1 << 20;

fn read_bounded(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(2048);
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The file's bytes, or `None` if there is no such file and, by its path, can be none.
pub(crate) fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(O_NONBLOCK)
        .open(path);
    match file
        .and_then(|file| read_bounded(&file))
        .map_err(|cause| Error::io("read", path, cause))
    {
        Err(error) if error.is(Errno::ENOTDIR) || error.is(Errno::ENAMETOOLONG) => Ok(None),
        other => other.unless(Errno::ENOENT),
    }
}

/// The paths in a directory, sorted. A missing directory is empty.
pub(crate) fn list(directory: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(directory)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let paths = paths
        .map_err(|cause| Error::io("list", directory, cause))
        .unless(Errno::ENOENT)?;
    let mut paths: Vec<PathBuf> = paths.unwrap_or_default();
    paths.sort();
    Ok(paths)
}

pub(crate) fn make_private_directory(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(|cause| Error::io("create", path, cause))
}

/// Opens a file, making it and its directory if need be.
pub(crate) fn create(path: &Path, options: &mut OpenOptions) -> Result<File> {
    let options = options.write(true).create(true);
    let open = || {
        options
            .open(path)
            .map_err(|cause| Error::io("write", path, cause))
    };
    match (open(), path.parent()) {
        (Err(error), Some(directory)) if error.is(Errno::ENOENT) => {
            make_private_directory(directory).and_then(|()| open())
        }
        (result, _) => result,
    }
}

/// Replaces a file by rename, so that no reader and no kill meets half of it.
pub(crate) fn replace(path: &Path, draft: &Path, mode: u32, bytes: &[u8]) -> Result<()> {
    let mut file = create(draft, OpenOptions::new().truncate(true).mode(mode))?;
    file.write_all(bytes)
        .and_then(|()| fs::rename(draft, path))
        .map_err(|cause| {
            let _ = fs::remove_file(draft);
            Error::io("write", path, cause)
        })
}

/// Removes a file that may be gone already.
pub(crate) fn remove(path: &Path) -> Result<()> {
    fs::remove_file(path)
        .map_err(|cause| Error::io("remove", path, cause))
        .unless(Errno::ENOENT)
        .map(drop)
}

/// A path's last component; empty if it has none that is text.
pub(crate) fn name_of(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

/// When a file was last written, if that can be learnt.
pub(crate) fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|status| status.modified()).ok()
}

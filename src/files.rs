//! Ordinary files, read within bounds and replaced whole.
//!
//! A missing file is `None` or an empty list here. Every other failure stays an error, so that no
//! caller takes "could not look" for "is not there".

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::fcntl::{OFlag, openat};
use nix::libc::{ENAMETOOLONG, ENOENT, ENOTDIR, O_NONBLOCK};
use nix::sys::stat::Mode;
use nix::unistd;
use serde::Serialize;

use crate::error::{Error, Result};

/// Far above any file of ours. Whatever is longer is cut, and then fails to parse.
const MAX_BYTES: u64 = 1 << 20;
const GLANCE_BYTES: usize = 4096;

/// Whether the error says that there is no such file, or that by its path there can be none.
fn is_missing(cause: &io::Error) -> bool {
    matches!(cause.raw_os_error(), Some(ENOENT | ENOTDIR | ENAMETOOLONG))
}

/// Opens a file for reading. Without `O_NONBLOCK` a FIFO would make us wait for a writer.
pub(crate) fn open(path: &Path) -> Result<Option<File>> {
    match OpenOptions::new()
        .read(true)
        .custom_flags(O_NONBLOCK)
        .open(path)
    {
        Ok(file) => Ok(Some(file)),
        Err(cause) if is_missing(&cause) => Ok(None),
        Err(cause) => Err(Error::io("read", path, cause)),
    }
}

/// The file's bytes.
pub(crate) fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    Ok(read_with_time(path)?.map(|(bytes, _)| bytes))
}

/// The file's bytes, and when they were written.
pub(crate) fn read_with_time(path: &Path) -> Result<Option<(Vec<u8>, SystemTime)>> {
    let Some(file) = open(path)? else {
        return Ok(None);
    };
    let failed = |cause| Error::io("read", path, cause);

    let status = file.metadata().map_err(failed)?;
    let mut bytes = Vec::with_capacity(status.len().min(MAX_BYTES).try_into().unwrap_or(0));
    file.take(MAX_BYTES)
        .read_to_end(&mut bytes)
        .map_err(failed)?;
    Ok(Some((bytes, status.modified().map_err(failed)?)))
}

/// The status of a file, or of what a link leads to.
pub(crate) fn status(path: &Path) -> Result<Option<Metadata>> {
    match fs::metadata(path) {
        Ok(status) => Ok(Some(status)),
        Err(cause) if is_missing(&cause) => Ok(None),
        Err(cause) => Err(Error::io("examine", path, cause)),
    }
}

/// The paths in a directory, sorted.
pub(crate) fn list(directory: &Path) -> Result<Vec<PathBuf>> {
    let failed = |cause| Error::io("list", directory, cause);
    let entries = match fs::read_dir(directory) {
        Ok(entries) => entries,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        Err(cause) => return Err(failed(cause)),
    };

    let mut paths = Vec::new();
    for entry in entries {
        paths.push(entry.map_err(failed)?.path());
    }
    paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(paths)
}

/// Whether [`list`] would find nothing.
pub(crate) fn is_empty(directory: &Path) -> Result<bool> {
    match fs::read_dir(directory) {
        Ok(mut entries) => Ok(entries.next().is_none()),
        Err(cause) if is_missing(&cause) => Ok(true),
        Err(cause) => Err(Error::io("list", directory, cause)),
    }
}

/// As [`list`], without the small files whose bytes show that they are not wanted. Such a glance takes
/// a fraction of the time that reading and decoding a file does.
pub(crate) fn list_if(
    directory: &Path,
    may_be_wanted: impl Fn(&[u8]) -> bool,
) -> Result<Vec<PathBuf>> {
    let mut paths = list(directory)?;
    let Ok(Some(opened)) = open(directory) else {
        return Ok(paths);
    };

    let mut buffer = [0; GLANCE_BYTES];
    paths.retain(|path| {
        let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        let file = openat(&opened, name_of(path), flags, Mode::empty());
        match file.and_then(|file| unistd::read(file, &mut buffer)) {
            Ok(length @ ..GLANCE_BYTES) => buffer.get(..length).is_none_or(&may_be_wanted),
            _ => true,
        }
    });
    Ok(paths)
}

/// The files that hold this text, and perhaps some others.
pub(crate) fn list_with(directory: &Path, text: &str) -> Result<Vec<PathBuf>> {
    list_if(directory, |bytes| {
        String::from_utf8_lossy(bytes).contains(text)
    })
}

pub(crate) fn make_private_directory(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.map_err(|cause| Error::io("create", path, cause))
}

/// Opens a file for writing, making it and its directory if need be.
pub(crate) fn create(path: &Path, options: &mut OpenOptions) -> Result<File> {
    let options = options.write(true).create(true);
    let mut opened = options.open(path);

    // This takes several tries if somebody is deleting the directory at this moment.
    for _ in 0..3 {
        let is_missing = matches!(&opened, Err(cause) if cause.kind() == io::ErrorKind::NotFound);
        match path.parent() {
            Some(directory) if is_missing => make_private_directory(directory)?,
            _ => break,
        }
        opened = options.open(path);
    }
    opened.map_err(|cause| Error::io("write", path, cause))
}

/// Replaces a file by rename, so that no reader and no kill meets half of it. It makes the directory if
/// need be. A `draft` that is always the same leaves no litter when a writer is killed.
pub(crate) fn replace(path: &Path, draft: &Path, mode: u32, bytes: &[u8]) -> Result<()> {
    let file = create(draft, OpenOptions::new().truncate(true).mode(mode))?;
    finish(file, draft, path, |file| file.write_all(bytes))
        .map_err(|cause| Error::io("write", path, cause))
}

/// As [`replace`], for a file that other programs read or run, in a directory that exists. It has
/// exactly this mode, and is whole even after a power cut.
///
/// Several writers can be at work at once, so each has a draft of its own, which a kill leaves behind.
pub(crate) fn publish(path: &Path, mode: u32, bytes: &[u8]) -> io::Result<()> {
    // A runtime takes no file of such a name for a plugin or a CDI spec.
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let draft = path.with_file_name(format!(".rdma-{}", now.as_nanos()));
    publish_through(&draft, path, mode, bytes)
}

/// As `publish`, for a file's only writer, who can find its `draft` again. That must not exist yet.
pub fn publish_through(draft: &Path, path: &Path, mode: u32, bytes: &[u8]) -> io::Result<()> {
    let file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(draft)?;
    finish(file, draft, path, |file| {
        file.write_all(bytes)?;
        file.set_permissions(fs::Permissions::from_mode(mode))?;
        file.sync_all()
    })
}

fn finish(
    mut file: File,
    draft: &Path,
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let filled = fill(&mut file);
    // A program that is open for writing cannot be run.
    drop(file);

    let replaced = filled.and_then(|()| fs::rename(draft, path));
    if replaced.is_err() {
        let _ = fs::remove_file(draft);
    }
    replaced
}

/// Removes a file that may be gone already.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(cause) if !is_missing(&cause) => Err(Error::io("remove", path, cause)),
        _ => Ok(()),
    }
}

/// Encodes a value for the file at `path`.
pub(crate) fn to_json(path: &Path, value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|cause| Error::io("write", path, cause))
}

/// A path's last component; empty if it has none that is text.
pub(crate) fn name_of(path: &Path) -> &str {
    let name = path.file_name().unwrap_or_default();
    name.to_str().unwrap_or_default()
}

//! Small files under the root of a kernel file system: sysfs or configfs.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, open, openat, readlinkat};
use nix::sys::stat::{Mode, fstatat, mkdirat};
use nix::unistd::{UnlinkatFlags, read, unlinkat, write};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

use crate::error::{Error, Result, Unless};

#[derive(Debug)]
pub(crate) struct Tree {
    root: OwnedFd,
    /// What errors call the root.
    label: PathBuf,
}

impl Tree {
    pub fn open(path: &Path) -> Result<Self> {
        let root = open(
            path,
            OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC,
            Mode::empty(),
        );
        Ok(Self {
            root: root.map_err(|errno| Error::io("open", path, errno))?,
            label: path.into(),
        })
    }

    /// A mount that is attached nowhere, so that a kill leaves nothing to clean up. The context,
    /// which would keep the thread's namespace alive, is closed here.
    pub fn mount(file_system: &str, label: PathBuf) -> Result<Self> {
        let root = fsopen(file_system, FsOpenFlags::FSOPEN_CLOEXEC).and_then(|context| {
            fsconfig_create(&context)?;
            fsmount(
                &context,
                FsMountFlags::FSMOUNT_CLOEXEC,
                MountAttrFlags::empty(),
            )
        });
        Ok(Self {
            root: root.map_err(|errno| Error::io("mount", &label, errno))?,
            label,
        })
    }

    fn failed(&self, action: &'static str, path: &str) -> impl FnOnce(Errno) -> Error {
        move |errno| Error::io(action, self.label.join(path), errno)
    }

    /// A copied tree can hold a FIFO, so nothing here may block.
    fn file(&self, path: &str, access: OFlag) -> nix::Result<OwnedFd> {
        openat(
            &self.root,
            path,
            access | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK,
            Mode::empty(),
        )
    }

    /// The file's text, trimmed. The kernel hands over an attribute in one read.
    pub fn read(&self, path: &str) -> Result<String> {
        let mut buffer = [0; 512];
        let length = self
            .file(path, OFlag::O_RDONLY)
            .and_then(|file| read(file, &mut buffer));
        let bytes = buffer
            .get(..length.map_err(self.failed("read", path))?)
            .unwrap_or_default();
        Ok(String::from_utf8_lossy(bytes).trim().to_owned())
    }

    pub fn write(&self, path: &str, text: &str) -> Result<()> {
        let written = self
            .file(path, OFlag::O_WRONLY)
            .and_then(|file| write(file, text.as_bytes()));
        written.map(drop).map_err(self.failed("write", path))
    }

    /// The names in a directory, in no order. A missing directory is empty.
    pub fn list(&self, path: &str) -> Result<Vec<String>> {
        let names = self
            .file(path, OFlag::O_DIRECTORY)
            .and_then(Dir::from_fd)
            .and_then(|directory| {
                let names = directory
                    .into_iter()
                    .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
                names
                    .filter(|name| !matches!(name.as_deref(), Ok("." | "..")))
                    .collect()
            });
        Ok(names
            .map_err(self.failed("list", path))
            .unless(Errno::ENOENT)?
            .unwrap_or_default())
    }

    /// The last component of a link's target.
    pub fn link_name(&self, path: &str) -> Option<String> {
        let target = readlinkat(&self.root, path).ok()?;
        Some(Path::new(&target).file_name()?.to_str()?.to_owned())
    }

    /// How many directories a directory holds, from its link count; `None` if it is missing.
    pub fn directory_count(&self, path: &str) -> Result<Option<usize>> {
        let status =
            fstatat(&self.root, path, AtFlags::empty()).map_err(self.failed("examine", path));
        let count = |links| {
            usize::try_from(links)
                .unwrap_or(usize::MAX)
                .saturating_sub(2)
        };
        Ok(status
            .unless(Errno::ENOENT)?
            .map(|status| count(status.st_nlink)))
    }

    pub fn exists(&self, path: &str) -> Result<bool> {
        Ok(self.directory_count(path)?.is_some())
    }

    pub fn make_directory(&self, path: &str) -> Result<()> {
        mkdirat(&self.root, path, Mode::from_bits_truncate(0o755))
            .map_err(self.failed("create", path))
    }

    pub fn remove_directory(&self, path: &str) -> Result<()> {
        unlinkat(&self.root, path, UnlinkatFlags::RemoveDir).map_err(self.failed("remove", path))
    }
}

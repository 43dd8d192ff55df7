//! Reads and writes the files of the records. Whoever writes one must hold its parent's lock.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use log::debug;
use nix::errno::Errno;

use super::attachment::Attachment;
use super::data_dirs;
use super::record::Record;
use super::record_file::{self, Content, Summary};
use super::records::Records;
use crate::error::Result;
use crate::files;
use crate::types::bus::{BusId, Parent};
use crate::types::device::DeviceName;

pub(crate) use super::data_dirs::DEFAULT_DATA_DIR;

/// The node's records, as a caller with one `dataDir` sees them. It writes new ones in that
/// directory, and reads the node's other data directories as well.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Store {
    pub directory: PathBuf,
}

impl Store {
    pub fn path_of(&self, attachment: &Attachment) -> PathBuf {
        self.directory.join(attachment.file_name())
    }

    /// What is at the path of an attachment's record.
    pub fn read(&self, attachment: &Attachment) -> Result<Content> {
        record_file::read(&self.path_of(attachment))
    }

    /// The claimed devices for which this attachment has a file, or the draft of one.
    pub fn claimed_by(&self, attachment: &Attachment) -> Result<BTreeSet<BusId>> {
        let record = self.directory.join(format!("{}:", attachment.file_name()));
        let starts = [draft_of(&record), record];

        let mut buses = BTreeSet::new();
        for path in files::list(&self.directory)? {
            for start in &starts {
                let rest = files::name_of(&path).strip_prefix(files::name_of(start));
                buses.extend(rest.and_then(|bus| bus.parse().ok()));
            }
        }
        Ok(buses)
    }

    /// Whether a file is named as a record of this container. This opens none.
    #[cfg(feature = "nri")]
    pub fn has_file_of(&self, container_id: &str) -> bool {
        let directories = data_dirs::all(&self.directory, &mut Vec::new());

        let mut paths = directories
            .iter()
            .flat_map(|directory| files::list(directory).unwrap_or_default());
        paths.any(|path| super::attachment::is_named_for(&path, container_id))
    }

    /// Whether any file may hold this text. This decodes none.
    #[cfg(feature = "nri")]
    pub fn has_file_with(&self, text: &str) -> bool {
        let directories = data_dirs::all(&self.directory, &mut Vec::new());
        let has_one = |directory: &PathBuf| {
            files::list_with(directory, text).is_ok_and(|paths| !paths.is_empty())
        };
        directories.iter().any(has_one)
    }

    /// Every record on the node.
    pub fn load(&self) -> Records {
        self.load_files(files::list)
    }

    /// One parent's records, and every file that cannot be told from those.
    pub fn load_on(&self, parent: &Parent) -> Records {
        let may_be_on_it = |bytes: &[u8]| {
            Summary::of(bytes).is_none_or(|summary| parent.bus() == Some(&summary.bus))
        };
        let mut records = self.load_files(|directory| files::list_if(directory, may_be_on_it));
        records.all.retain(|record| record.parent == *parent);
        records
    }

    /// The records of the devices that have this name on the host.
    pub fn load_with_host_name(&self, name: &DeviceName) -> Vec<Record> {
        let may_have_it =
            |bytes: &[u8]| Summary::of(bytes).is_none_or(|summary| summary.host_name == *name);
        let mut records = self
            .load_files(|directory| files::list_if(directory, may_have_it))
            .all;
        records.retain(|record| record.host_name() == name);
        records
    }

    fn load_files(&self, list: impl Fn(&Path) -> Result<Vec<PathBuf>>) -> Records {
        let mut records = Records {
            own_directory: self.directory.clone(),
            ..Records::default()
        };

        for directory in data_dirs::all(&self.directory, &mut records.unreadable) {
            let paths = match list(&directory) {
                Ok(paths) => paths,
                // A file has taken the place of a directory that another network used.
                Err(error) if error.is(Errno::ENOTDIR) && directory != self.directory => continue,
                Err(error) => {
                    records.unreadable.push(error);
                    continue;
                }
            };

            for path in paths {
                // A network's name cannot start with a dot, so neither can a record's.
                if !files::name_of(&path).starts_with('.') {
                    add_file(&mut records, &path);
                }
            }
        }
        records.all.sort_by(|a, b| a.path.cmp(&b.path));
        records
    }

    pub fn save(&self, record: &Record) -> Result<()> {
        let bytes = record_file::encode(record)?;
        files::replace(&record.path, &draft_of(&record.path), 0o600, &bytes)?;
        self.enlist(record)
    }

    /// Has the node's other networks read the record's directory.
    pub fn enlist(&self, record: &Record) -> Result<()> {
        data_dirs::enlist(self.directory_of(&record.path))
    }

    /// Removes a record, and whatever a killed write of it has left. Either may be missing.
    pub fn remove(&self, path: &Path) -> Result<()> {
        self.remove_draft(path)?;
        files::remove(path)?;

        // A directory that stays on the list is only read in vain.
        if let Err(error) = data_dirs::delist_if_empty(self.directory_of(path)) {
            debug!("{error}");
        }
        Ok(())
    }

    fn directory_of<'a>(&'a self, record: &'a Path) -> &'a Path {
        record.parent().unwrap_or(&self.directory)
    }

    pub fn remove_draft(&self, path: &Path) -> Result<()> {
        // On a read-only file system, even removing a file that is missing fails.
        let draft = draft_of(path);
        match files::status(&draft)? {
            Some(_) => files::remove(&draft),
            None => Ok(()),
        }
    }
}

fn add_file(records: &mut Records, path: &Path) {
    // A directory, a socket or a loop of links is no record.
    let no_record = [Errno::EISDIR, Errno::ENXIO, Errno::ELOOP];

    match record_file::read(path) {
        Ok(Content::Record(record)) => records.all.push(record),
        Ok(Content::Damaged(file)) => records.damaged.push(file),
        Ok(Content::Missing) => {}
        Err(error) if no_record.iter().any(|errno| error.is(*errno)) => {}
        Err(error) => records.unreadable.push(error),
    }
}

/// The file that a record is written to before it is renamed. A dot takes the place of the name's
/// first letter, because the name may have the greatest length already.
fn draft_of(path: &Path) -> PathBuf {
    let rest: String = files::name_of(path).chars().skip(1).collect();
    path.with_file_name(format!(".{rest}"))
}

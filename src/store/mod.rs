//! The records on disk. Whoever changes them holds the node's lock.

mod attachment;
mod hints;
mod record;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

pub(crate) use self::attachment::{Attachment, PodName};
pub(crate) use self::hints::Holders;
pub(crate) use self::record::{Details, Record, Role, Tenant, Terms};
use crate::error::{Error, Result};
use crate::files;

pub(crate) const DEFAULT_DATA_DIR: &str = "/var/lib/cni/rdma";

/// The lock makes one name enough, so that kills cannot pile drafts up. No record starts with a dot.
const DRAFT: &str = ".draft";

/// A record and its file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Claim {
    pub path: PathBuf,
    pub record: Record,
}

impl Claim {
    pub fn file_name(&self) -> &str {
        files::name_of(&self.path)
    }

    pub fn attachment(&self) -> Option<Attachment> {
        match &self.record.details {
            Some(details) => Some(details.attachment.clone()),
            None => Attachment::from_file_name(self.file_name()),
        }
    }

    /// Two attachments can spell one file name, so the content decides where there is any.
    pub fn belongs_to(&self, attachment: &Attachment) -> bool {
        match &self.record.details {
            Some(details) => details.attachment == *attachment,
            None => self.file_name() == attachment.file_name(),
        }
    }

    /// Whether this is a Go record whose file name holds the container's ID.
    pub fn is_go_record_of(&self, container_id: &str) -> bool {
        self.record.details.is_none() && self.file_name().contains(&format!("-{container_id}-"))
    }

    pub fn pod(&self) -> PodName {
        self.record
            .details
            .as_ref()
            .map(|details| details.pod.clone())
            .unwrap_or_default()
    }

    pub fn describe_holder(&self) -> String {
        match self.attachment() {
            Some(attachment) => self.pod().describe(&attachment.container_id),
            None => format!("the attachment {}", self.file_name()),
        }
    }

    pub fn save(&self) -> Result<()> {
        files::replace(
            &self.path,
            &self.path.with_file_name(DRAFT),
            0o600,
            &to_json(&self.path, &self.record)?,
        )
    }
}

fn to_json(path: &Path, value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1024);
    serde_json::to_writer(&mut bytes, value).map_err(|cause| Error::io("write", path, cause))?;
    Ok(bytes)
}

/// What is at a record's path.
pub(crate) enum Slot {
    Empty,
    /// No record, and no copy of it among the hints.
    Damaged,
    Filled(Box<Claim>),
}

impl Slot {
    pub fn read(path: &Path) -> Result<Self> {
        let Some(bytes) = files::read(path)? else {
            return Ok(Self::Empty);
        };
        Ok(
            match Record::decode(&bytes).or_else(|| hints::copy_of(path)) {
                Some(record) => Self::Filled(Box::new(Claim {
                    path: path.into(),
                    record,
                })),
                None => Self::Damaged,
            },
        )
    }

    pub fn claim(self) -> Option<Claim> {
        match self {
            Self::Filled(claim) => Some(*claim),
            _ => None,
        }
    }
}

/// Every record of one or more data directories.
#[derive(Default)]
pub(crate) struct Listing {
    pub claims: Vec<Claim>,
    pub damaged: Vec<PathBuf>,
    /// The files that could not be read.
    pub errors: Vec<Error>,
}

impl Listing {
    fn extend(&mut self, directory: &Path) -> Result<()> {
        let hidden = |path: &Path| {
            path.file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        for path in files::list(directory)?
            .into_iter()
            .filter(|path| !hidden(path))
        {
            match Slot::read(&path) {
                Ok(Slot::Empty) => {}
                Ok(Slot::Damaged) => self.damaged.push(path),
                Ok(Slot::Filled(claim)) => self.claims.push(*claim),
                Err(error) if error.is(nix::errno::Errno::EISDIR) => {}
                Err(error) => self.errors.push(error),
            }
        }
        Ok(())
    }
}

/// One data directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Store {
    pub directory: PathBuf,
}

impl Store {
    pub fn path_of(&self, attachment: &Attachment) -> PathBuf {
        self.directory.join(attachment.file_name())
    }

    /// Removes what a killed write left.
    pub fn discard_draft(&self) {
        let _ = std::fs::remove_file(self.directory.join(DRAFT));
    }

    pub fn list(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        listing.extend(&self.directory)?;
        Ok(listing)
    }

    /// The records here, and in every other data directory that an ADD has used since the boot.
    pub fn list_node(&self) -> Result<Listing> {
        let mut listing = self.list()?;
        let mut seen = BTreeSet::from_iter(self.directory.canonicalize());
        for other in hints::data_directories() {
            if other.canonicalize().is_ok_and(|real| seen.insert(real))
                && let Err(error) = listing.extend(&other)
            {
                listing.errors.push(error);
            }
        }
        Ok(listing)
    }
}

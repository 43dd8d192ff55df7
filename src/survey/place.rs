//! Where a device is.

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::kernel::namespace::Namespace;
use crate::kernel::netns::{Netns, is_in_initial_namespace};

/// The namespace that a device is in.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// The caller's.
    Host,
    /// Another one.
    Namespace {
        /// A path to it.
        path: PathBuf,
        /// Its inode number.
        inode: u64,
    },
    /// One that the caller cannot find or may not enter.
    Unreachable,
}

impl Place {
    /// Opens the namespace; `None` if it is out of reach.
    pub fn open(&self) -> Result<Option<Namespace>> {
        match self {
            Self::Host => Ok(Some(Namespace::current())),
            Self::Namespace { path, inode } => {
                let netns = Netns::open(path)?;
                if netns.inode() != *inode {
                    return Err(Error::NoNamespace(path.clone()));
                }
                Ok(Some(Namespace::of(netns)))
            }
            Self::Unreachable => Ok(None),
        }
    }

    /// Whether the node is itself a namespace, as a kind node is, and this place is beyond it. Such
    /// a node seldom sees the machine's processes, and so cannot find the machine's namespace.
    pub(crate) fn is_outside_node(&self) -> Result<bool> {
        match self {
            Self::Host => Ok(false),
            Self::Unreachable => Ok(!is_in_initial_namespace()?),
            Self::Namespace { path, .. } => match Netns::open(path) {
                Ok(netns) => netns.enter(is_in_initial_namespace),
                Err(Error::NoNamespace(_) | Error::NotANamespace(_)) => Ok(false),
                Err(error) => Err(error),
            },
        }
    }
}

//! The journal: one entry for each call of the plugin, so that a failure can be explained later.
//!
//! Entries are appended to the file `calls`, with no lock. A full file becomes `calls.N`, where N
//! is its *generation*, and the one before that is deleted. Each new file starts with a header that
//! has the totals of all deleted files, so the counts of calls never fall.

mod entry;
mod file;
mod read;
#[cfg(test)]
mod tests;
mod totals;
mod write;

use std::path::PathBuf;

pub use self::entry::{Entry, microseconds};
pub use self::read::Contents;
pub use self::totals::{BUCKET_MICROSECONDS, Total, Totals};

/// This is outside `/run/rdma-cni`, which may be deleted at any time.
pub const DIRECTORY: &str = "/run/rdma-cni-journal";
/// A file of this size is full. It holds about 2,500 calls.
const FILE_BYTES: u64 = 1 << 20;

pub struct Journal {
    directory: PathBuf,
    file_bytes: u64,
}

impl Default for Journal {
    /// The node's journal.
    fn default() -> Self {
        Self {
            directory: DIRECTORY.into(),
            file_bytes: FILE_BYTES,
        }
    }
}

impl Journal {
    fn current_file(&self) -> PathBuf {
        self.directory.join("calls")
    }

    fn full_file(&self, generation: u64) -> PathBuf {
        self.directory.join(format!("calls.{generation}"))
    }
}

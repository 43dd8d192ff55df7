//! Who holds the node's lock. Asking takes no lock.

use std::path::Path;

use super::process::{Process, id_of};
use crate::error::Result;
use crate::files;

/// The processes that have the lock at this moment. There are several if its holder has forked.
///
/// `/proc/locks` would name the process that took it, which may have ended since.
pub fn lock_holders() -> Result<Vec<Process>> {
    let lock_files = Vec::from_iter(
        files::list(Path::new("/run/rdma-cni-locks"))?
            .iter()
            .map(|path| id_of(path)),
    );
    let mut holders = Process::all()?;

    holders.retain(|process| {
        process.descriptors().iter().any(|(path, id)| {
            let details = format!("fdinfo/{}", files::name_of(path));
            lock_files.contains(&Some(*id)) && process.text(&details).contains("OFDLCK")
        })
    });
    Ok(holders)
}

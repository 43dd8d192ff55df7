//! STATUS: whether an ADD could succeed. A node with no free device is ready all the same.

use std::io::Write;

use super::config::Request;
use super::error::CniError;
use crate::custody::Host;
use crate::error::{Error, Result};
use crate::files;
use crate::store::Store;

pub(super) fn run(request: &Request<'_>) -> Result<(), CniError> {
    let (store, passes_shared_mode) = (
        request.netconf.store()?,
        request.netconf.passes_shared_mode()?,
    );
    readiness(&store, passes_shared_mode).map_err(CniError::NotReady)
}

fn readiness(store: &Store, passes_shared_mode: bool) -> Result<()> {
    if Host::open()?.is_shared() && !passes_shared_mode {
        return Err(Error::SharedMode);
    }
    files::make_private_directory(&store.directory)?;
    // Only a write shows a full disk. The file has no name, so nothing is left.
    let probe = tempfile::tempfile_in(&store.directory).and_then(|mut file| file.write_all(b"?"));
    probe.map_err(|cause| Error::io("write in", &store.directory, cause))
}

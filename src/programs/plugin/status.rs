//! STATUS: whether an ADD could succeed. A node with no free device is ready all the same.

use std::io::Write;
use std::path::Path;

use super::call::Call;
use super::config::OnSharedMode;
use super::error::CniError;
use crate::error::{Error, Result};
use crate::files;
use crate::state::{lock_file, turn};
use crate::survey::Host;

pub(super) fn run(call: &Call<'_>) -> Result<(), CniError> {
    let store = call.netconf.store()?;
    let on_shared_mode = call.netconf.on_shared_mode()?;

    ensure_ready(on_shared_mode, &store.directory).map_err(CniError::not_ready)
}

fn ensure_ready(on_shared_mode: OnSharedMode, data_dir: &Path) -> Result<()> {
    on_shared_mode.ensure_allows(&Host::open()?)?;

    ensure_can_write_in(data_dir)?;
    ensure_can_write_in(Path::new(lock_file::DIRECTORY))?;
    turn::ensure_can_open()
}

fn ensure_can_write_in(directory: &Path) -> Result<()> {
    files::make_private_directory(directory)?;

    // Only a write shows a full disk. The file has no name, so nothing is left.
    let failed = |cause| Error::io("write in", directory, cause);
    let mut probe = tempfile::tempfile_in(directory).map_err(failed)?;
    probe.write_all(b"?").map_err(failed)
}

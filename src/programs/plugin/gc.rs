//! GC: releases this network's stale records, except those that the caller lists as valid.

use std::collections::HashSet;
use std::path::Path;

use log::info;

use super::call::Call;
use super::error::CniError;
use crate::attach::gc;
use crate::error::Error;
use crate::files;
use crate::state::attachment::Attachment;
use crate::state::journal::Entry;

pub(super) fn run(call: &Call<'_>, entry: &mut Entry) -> Result<(), CniError> {
    let network = call.netconf.network()?;
    let store = call.netconf.store()?;
    let valid = call.netconf.valid_attachments(&network)?;
    let is_wanted = |path: &Path, attachment| {
        path.parent() == Some(&store.directory)
            && is_unlisted(&network, &valid, files::name_of(path), attachment)
    };

    let mut report = match gc::collect(&store, &is_wanted) {
        Err(Error::NoSubsystem) => gc::collect_without_subsystem(&store, &is_wanted),
        result => result?,
    };

    // Another network's directory is that network's trouble.
    let is_foreign = |error: &Error| matches!(error, Error::Io { action: "list" | "read", path, .. } if !path.starts_with(&store.directory));
    report.errors.retain(|error| !is_foreign(error));

    for path in &report.released {
        info!("GC released {}", path.display());
    }
    entry.message = format!("GC has released {} of the records", report.released.len());

    // The first error gives the code, and the message has them all.
    let message = Vec::from_iter(report.errors.iter().map(Error::to_string)).join("; ");
    match report.errors.into_iter().next() {
        Some(first) => Err(CniError {
            message,
            ..first.into()
        }),
        None => Ok(()),
    }
}

/// Whether a record is this network's, and is not among the `valid` ones.
fn is_unlisted(
    network: &str,
    valid: &HashSet<Attachment>,
    file_name: &str,
    attachment: Option<Attachment>,
) -> bool {
    if let Some(attachment) = attachment {
        return attachment.network == network && !valid.contains(&attachment);
    }

    // Hyphens make this file's name ambiguous, so it is compared whole.
    let is_valid = valid
        .iter()
        .any(|attachment| attachment.file_name() == file_name);
    file_name.starts_with(&format!("{network}-")) && !is_valid
}

//! DEL. An error from it would stop the chain and leak the VF and its address, so it fails only for
//! input that does not say which attachment is meant. Whatever else goes wrong is a warning, and a
//! failure in the journal: the record then stays, and a later call finishes the work.

use log::warn;

use super::call::Call;
use super::device_info;
use super::error::CniError;
use crate::attach::{self, AttachError, DetachRequest, NothingToRestore, Outcome, WantedDevice};
use crate::state::journal::{Entry, microseconds};
use crate::state::store::Store;

pub(super) fn run(call: &Call<'_>, entry: &mut Entry) -> Result<(), CniError> {
    let attachment = call.attachment()?;
    let store = call.netconf.store()?;

    // A wrong value in any other key must not keep a pod from being deleted.
    let request = DetachRequest {
        netns_path: call.environment.netns().ok(),
        selector: call.netconf.selector(&attachment.ifname).ok(),
        attachment,
    };
    if let Ok(Some(path)) = call.netconf.device_info_file() {
        device_info::remove_temporary_file(&path);
    }
    if let Some(selector) = &request.selector {
        entry.set_device(&selector.wanted());
    }

    entry.message = detach_and_describe(&store, &request, entry);
    Ok(())
}

/// Returns the journal's message.
pub(super) fn detach_and_describe(
    store: &Store,
    request: &DetachRequest,
    entry: &mut Entry,
) -> String {
    detach(store, request, entry).unwrap_or_else(|error| note_failure(entry, error))
}

pub(super) fn note_failure(entry: &mut Entry, error: AttachError) -> String {
    warn!("{error}. The record stays, and the next ADD or GC will finish this DEL");
    entry.code = CniError::from(error).code;
    "DEL could not finish, but lets the chain go on".into()
}

/// Returns what was done, in words.
fn detach(
    store: &Store,
    request: &DetachRequest,
    entry: &mut Entry,
) -> Result<String, AttachError> {
    let path = store.path_of(&request.attachment);
    let nothing_to_do = format!("DEL has no record {}, and so nothing to do", path.display());
    let Some(record) = attach::find_record(store, request)? else {
        return Ok(nothing_to_do);
    };
    entry.set_record(&record);

    let (device, pod) = (record.host_name(), record.describe_pod());
    let container_id = &request.attachment.container_id;
    let message = match attach::detach(store, &record, container_id, request.netns_path.as_deref())?
    {
        Outcome::NoRecord => nothing_to_do,
        Outcome::Released { name, move_time } => {
            entry.move_microseconds = move_time.map(microseconds);
            if name == *device {
                format!("DEL released {device} from {pod}")
            } else {
                format!("DEL released the device of {pod}, which is now named {name}")
            }
        }
        Outcome::RestoredInPod => {
            format!(
                "DEL restored {device}, and left it in {pod} for the plugin that moved it there"
            )
        }
        Outcome::RecordRemoved(NothingToRestore::Gone) => {
            format!("DEL removed the record of {pod}, whose device no longer exists")
        }
        Outcome::RecordRemoved(NothingToRestore::Shared) => {
            format!("DEL removed the record of {pod}, which shared {device}")
        }
        Outcome::RecordRemoved(NothingToRestore::StillInUse) => {
            format!("DEL left {device} in {pod}, where another attachment uses it")
        }
        Outcome::RecordRemoved(NothingToRestore::NewerOwner) => {
            format!("DEL of {pod} left {device} with a newer pod")
        }
        Outcome::RecordKept => format!(
            "DEL of {pod} left {device} with a newer pod. The record stays, so that the device \
             gets its name and QoS back after that pod"
        ),
        Outcome::LeftNode => return Err(AttachError::LeftNode(WantedDevice::of(&record))),
        Outcome::NotBack => {
            return Err(AttachError::Returning {
                device: format!("RDMA device {device}"),
                holder: format!(
                    "{pod}, because something keeps its namespace or holds up its move"
                ),
            });
        }
    };
    Ok(message)
}

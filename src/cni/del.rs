//! DEL. An error from it would stop the chain and leak the VF and its address, so it fails only for
//! input that does not say which attachment is meant. Whatever else goes wrong is a warning: the
//! record then stays, and a later call finishes the work.

use log::warn;

use super::call::Call;
use super::device_info;
use super::error::CniError;
use crate::attach::{self, DetachRequest, Detached, Outcome, Reason};
use crate::journal::Entry;
use crate::state::record::Record;

const UNFINISHED: &str = "DEL could not finish, but lets the chain go on";
const FINISHED_LATER: &str = "The record stays, and the next ADD or GC will finish this DEL";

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

    entry.message = match attach::detach(&store, &request) {
        Ok(None) => {
            let path = store.directory.join(request.attachment.file_name());
            format!("DEL has no record {}, and so nothing to do", path.display())
        }
        Ok(Some(Detached { record, outcome })) => {
            if outcome == Outcome::NotBack {
                let (device, pod) = (record.host_name(), record.describe_pod());
                warn!(
                    "{device} has not come back from {pod}: something keeps it in a namespace. \
                     {FINISHED_LATER}"
                );
            }
            entry.set_record(&record);
            describe_outcome(&record, &outcome)
        }
        Err(error) => {
            warn!("{error}. {FINISHED_LATER}");
            UNFINISHED.into()
        }
    };
    Ok(())
}

fn describe_outcome(record: &Record, outcome: &Outcome) -> String {
    let device = record.host_name();
    let pod = record.describe_pod();

    match outcome {
        Outcome::Released(name) if name == device => format!("DEL released {device} from {pod}"),
        Outcome::Released(name) => {
            format!("DEL released the device of {pod}, which is now named {name}")
        }
        Outcome::RestoredInPod => {
            format!(
                "DEL restored {device}, and left it in {pod} for the plugin that moved it there"
            )
        }
        Outcome::RecordRemoved(Reason::Gone) => {
            format!("DEL removed the record of {pod}, whose device no longer exists")
        }
        Outcome::RecordRemoved(Reason::Shared) => {
            format!("DEL removed the record of {pod}, which shared {device}")
        }
        Outcome::RecordRemoved(Reason::StillInUse) => {
            format!("DEL left {device} in {pod}, where another attachment uses it")
        }
        Outcome::RecordRemoved(Reason::NewerOwner) => {
            format!("DEL of {pod} left {device} with a newer pod")
        }
        Outcome::RecordKept => format!(
            "DEL of {pod} left {device} with a newer pod. The record stays, so that the device \
             gets its name and QoS back after that pod"
        ),
        Outcome::NotBack => UNFINISHED.into(),
    }
}

//! DEL. An error from it would stop the chain and leak the VF and its address, so it fails only for
//! input that does not say which attachment is meant. Whatever else goes wrong is a warning: the
//! record then stays, and a later call finishes the work.

use log::{info, warn};

use super::call::Call;
use super::device_info;
use super::error::CniError;
use crate::attach::{self, DetachRequest, Detached, Outcome, Reason};
use crate::state::record::Record;

const FINISHED_LATER: &str = "The record stays, and the next ADD or GC will finish this DEL";

pub(super) fn run(call: &Call<'_>) -> Result<(), CniError> {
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

    match attach::detach(call.threading, &store, &request) {
        Ok(None) => {
            let path = store.directory.join(request.attachment.file_name());
            info!("DEL has no record {}, and so nothing to do", path.display());
        }
        Ok(Some(Detached { record, outcome })) => log_outcome(&record, &outcome),
        Err(error) => warn!("{error}. {FINISHED_LATER}"),
    }
    Ok(())
}

fn log_outcome(record: &Record, outcome: &Outcome) {
    let device = record.host_name();
    let pod = record.describe_pod();

    match outcome {
        Outcome::Released(name) if name == device => info!("DEL released {device} from {pod}"),
        Outcome::Released(name) => {
            info!("DEL released the device of {pod}, which is now named {name}")
        }
        Outcome::RestoredInPod => {
            info!("DEL restored {device}, and left it in {pod} for the plugin that moved it there")
        }
        Outcome::RecordRemoved(Reason::Gone) => {
            info!("DEL removed the record of {pod}, whose device no longer exists")
        }
        Outcome::RecordRemoved(Reason::Shared) => {
            info!("DEL removed the record of {pod}, which shared {device}")
        }
        Outcome::RecordRemoved(Reason::StillInUse) => {
            info!("DEL left {device} in {pod}, where another attachment uses it")
        }
        Outcome::RecordRemoved(Reason::NewerOwner) => {
            info!("DEL of {pod} left {device} with a newer pod")
        }
        Outcome::RecordKept => info!(
            "DEL of {pod} left {device} with a newer pod. The record stays, so that the device \
             gets its name and QoS back after that pod"
        ),
        Outcome::NotBack => warn!(
            "{device} has not come back from {pod}: something keeps it in a namespace. \
             {FINISHED_LATER}"
        ),
    }
}

//! Learns what it can of a damaged record, so that DEL can still take its device back.

use std::io;

use log::{info, warn};

use crate::attach::error::{AttachError, NotDone};
use crate::attach::request::{DetachRequest, DeviceId, Selector};
use crate::attach::select;
use crate::error::{Error, Result};
use crate::state::record::{DamagedFile, Record};
use crate::survey::locate::ParentDevices;
use crate::survey::{Host, Pod};
use crate::types::bus::Parent;

/// A record to use in place of a damaged file. `None` means that there is no device to take back,
/// or that no later DEL could find it either, so that the file can go.
pub(super) fn stand_in_for(
    file: &DamagedFile,
    host: &Host,
    request: &DetachRequest,
    pod: Option<&Pod>,
) -> Result<Option<Record>> {
    let path = file.path.display();

    // Its pod ended with that boot, so whatever is at the caller's path now is a newer pod.
    if file.was_left_by_a_crash() {
        info!("the record {path} was damaged by a crash in an earlier boot");
        return Ok(None);
    }

    warn!("the record {path} is damaged, so the device is found from the configuration");
    let path_is_gone = pod.is_none() && request.netns_path.is_some();
    match (pod, &request.selector) {
        (Some(pod), Some(selector)) => find_in_pod(file, host, pod, selector),
        _ if path_is_gone => Ok(None),
        (None, Some(selector)) if all_are_on_host(host, selector)? => Ok(None),
        _ => {
            let cause = io::Error::other("this call does not say where its device is");
            Err(Error::io("recover", &file.path, cause))
        }
    }
}

fn find_in_pod(
    file: &DamagedFile,
    host: &Host,
    pod: &Pod,
    selector: &Selector,
) -> Result<Option<Record>> {
    match select::without_records(host, pod, selector) {
        Ok(found) if found.is_in_pod => Ok(Some(Record::in_place_of(
            file,
            found.parent,
            found.device.index,
            found.device.name,
        ))),
        Err(NotDone::Failed(AttachError::System(error))) => Err(error),
        // The configuration leads to no device in this pod.
        Ok(_) | Err(_) => Ok(None),
    }
}

/// Whether it is certain that no device which the selector could mean is in any pod.
fn all_are_on_host(host: &Host, selector: &Selector) -> Result<bool> {
    // In shared mode no device leaves the host, whatever the parent's count suggests.
    if host.is_shared() {
        return Ok(true);
    }
    let Some(DeviceId::Trusted(bus)) = &selector.device_id else {
        return Ok(false);
    };

    let devices = ParentDevices::read(host, None, &Parent::Bus(bus.clone()), &[])?;
    Ok(devices.hidden == 0)
}

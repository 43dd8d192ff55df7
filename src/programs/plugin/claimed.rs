//! A network with `claimedDevices`, whose one attachment takes every device that the pod has claimed.
//!
//! Each device gets a record of its own, so the rest of the plugin sees ordinary attachments. Such a
//! network is usually every pod's, so a pod without a claim needs nothing of the node's RDMA.

use std::collections::BTreeSet;

use super::call::Call;
use super::error::CniError;
use super::{add, del};
use crate::attach::{self, AttachRequest, DetachRequest, Selector, check};
use crate::state::attachment::Attachment;
use crate::state::journal::Entry;
use crate::state::presence;
use crate::state::reservation::Reserved;
use crate::state::store::Store;
use crate::types::bus::BusId;

/// The runtime's own `K8S_POD_UID` comes first, so a pod's author cannot pass for another pod.
fn claimed_devices(call: &Call<'_>) -> Result<BTreeSet<BusId>, CniError> {
    match call.environment.pod_name().uid {
        Some(uid) => Ok(Reserved::for_pod(&uid)?.devices()),
        None => Ok(BTreeSet::new()),
    }
}

/// Returns the result to print.
pub(super) fn add(call: &Call<'_>, entry: &mut Entry) -> Result<String, CniError> {
    add::warn_of_unknown_keys(call);
    let (whole, store) = (&call.attachment()?, &call.netconf.store()?);
    let result = call.netconf.result(call.version)?;

    let pod_name = call.environment.pod_name();
    let mut requests = Vec::new();
    for bus in claimed_devices(call)? {
        let attachment = whole.of_claimed(&bus);
        add::ensure_file_name_fits(&attachment)?;
        let settings = call.netconf.settings(&attachment, &pod_name)?;
        requests.push(AttachRequest {
            attachment,
            pod_name: pod_name.clone(),
            selector: Selector::of_bus(bus),
            name_in_pod: settings.name_in_pod,
            qos: settings.qos,
        });
    }
    if requests.is_empty() {
        entry.message = "ADD has nothing to do, because the pod has claimed no device".into();
        entry.is_idle = true;
        return Ok(result);
    }

    let (host, pod) = call.open_host_and_pod()?;
    if !presence::await_plugin()? {
        return Err(CniError::nri_plugin_away());
    }

    let had_already = store.claimed_by(whole)?;
    for request in &requests {
        next_device(entry);
        match attach::attach(&host, &pod, store, request, &|_| Ok(())) {
            Ok(attached) => entry.message = add::note_outcome(entry, &attached, whole),
            Err(failure) => {
                let taken = &store.claimed_by(whole).unwrap_or_default() - &had_already;
                give_back(call, whole, store, taken, entry);

                next_device(entry);
                entry.set_device(&failure.device);
                return Err(failure.error.into());
            }
        }
    }
    Ok(result)
}

/// DEL goes by the records, since the claim may have ended.
pub(super) fn del(call: &Call<'_>, entry: &mut Entry) -> Result<(), CniError> {
    let (whole, store) = (&call.attachment()?, &call.netconf.store()?);
    match store.claimed_by(whole) {
        Ok(buses) if buses.is_empty() => {
            entry.message = "DEL has no record, and so nothing to do".into();
            entry.is_idle = true;
        }
        Ok(buses) => give_back(call, whole, store, buses, entry),
        Err(error) => entry.message = del::note_failure(entry, error.into()),
    }
    Ok(())
}

fn give_back(
    call: &Call<'_>,
    whole: &Attachment,
    store: &Store,
    buses: BTreeSet<BusId>,
    entry: &mut Entry,
) {
    for bus in buses {
        next_device(entry);
        let request = DetachRequest {
            attachment: whole.of_claimed(&bus),
            netns_path: call.environment.netns().ok(),
            selector: Some(Selector::of_bus(bus)),
        };
        entry.message = del::detach_and_describe(store, &request, entry);
    }
}

fn next_device(entry: &mut Entry) {
    if !entry.message.is_empty() {
        log::info!("{}", entry.message);
        entry.start_next_device();
    }
}

pub(super) fn check(call: &Call<'_>, entry: &mut Entry) -> Result<(), CniError> {
    let buses = claimed_devices(call)?;
    entry.message = format!("CHECK found each of the {} claimed devices", buses.len());
    entry.is_idle = buses.is_empty();

    for bus in buses {
        let (host, pod) = call.open_host_and_pod()?;
        check::selected(&host, &pod, &Selector::of_bus(bus))?;
    }
    Ok(())
}

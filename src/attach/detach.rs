//! DEL: takes a device back from a pod.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use log::{debug, info, warn};

use super::detach_plan::{self, Reason, Sighting, Step};
use super::error::AttachError;
use super::host::{Host, Threading, lock};
use super::locate::{DeviceLocation, Located, ParentState};
use super::pod::{Pod, Sockets};
use super::release::{move_to_host, release_on_host, restore};
use super::request::DetachRequest;
use super::select::{self, Selected};
use crate::backoff::Backoff;
use crate::error::{Error, Result};
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::Device;
use crate::kernel::netns::Netns;
use crate::kernel::scan::{KnownParents, NamespaceFinder, NetnsDevices};
use crate::state::record::{DamagedFile, Record, Role};
use crate::state::record_file::Content;
use crate::state::store::{LockedStore, Store};
use crate::types::device::{DeviceIndex, DeviceName};

/// A device that is not back by then is worth a look into every namespace.
const USUAL_RETURN: Duration = Duration::from_millis(250);
const RETURN_TIMEOUT: Duration = Duration::from_secs(5);

/// An attachment's record, and what became of it.
pub(crate) struct Detached {
    pub record: Record,
    pub outcome: Outcome,
}

#[derive(PartialEq, Eq)]
pub(crate) enum Outcome {
    /// The device is restored, on the host and under this name. The record is removed.
    Released(DeviceName),
    /// The device is restored, and left in the pod for an earlier plugin. The record is removed.
    RestoredInPod,
    /// The record is removed, and the device was not touched.
    RecordRemoved(Reason),
    /// A newer pod has the device. The record stays, to restore the device after that pod.
    RecordKept,
    /// The device has not come back. The record stays.
    NotBack,
}

/// Detaches a device. Returns `None` if the attachment has no record.
///
/// Whatever fails, the record stays until the device is restored or is seen to be gone, so a later
/// DEL, ADD or GC can finish the work.
pub(crate) fn detach(
    threading: Threading,
    store: &Store,
    request: &DetachRequest,
) -> Result<Option<Detached>> {
    let host = match Host::open(threading) {
        Ok(host) => host,
        Err(Error::NoSubsystem) => return remove_without_subsystem(store, request),
        Err(error) => return Err(error),
    };
    // This closes the pod again, because an open namespace cannot die and return its device.
    let attempt = |pod: Option<Pod>, sighting: &Sighting| {
        try_detach(&host, store, request, pod.as_ref(), sighting)
    };

    // The usual case: the device is in the namespace that the caller names, or is on the host.
    let mut detached = attempt(open_callers_pod(&host, request)?, &Sighting::None)?;

    // The caller's path may be empty or gone while a mount or a process keeps the namespace.
    if let Some(record) = not_back(&detached)
        && let Some(pod) = open_recorded_pod(record)?
    {
        detached = attempt(Some(pod), &Sighting::None)?;
    }

    // The namespace is dead, so the kernel returns the device.
    let mut backoff = Backoff::new(RETURN_TIMEOUT);
    while not_back(&detached).is_some() && backoff.waited() < USUAL_RETURN {
        backoff.pause();
        detached = attempt(None, &Sighting::None)?;
    }

    // It may also have done so long ago, and a newer pod has the device now.
    if let Some(record) = not_back(&detached) {
        let sighting = look_everywhere(&host, record, request.netns_path.as_deref())?;
        detached = attempt(None, &sighting)?;

        while not_back(&detached).is_some() && !backoff.has_timed_out() {
            backoff.pause();
            detached = attempt(None, &sighting)?;
        }
    }
    Ok(detached)
}

/// The record, if its device has not come back.
fn not_back(detached: &Option<Detached>) -> Option<&Record> {
    match detached {
        Some(Detached {
            record,
            outcome: Outcome::NotBack,
        }) => Some(record),
        _ => None,
    }
}

/// One try, under the lock. The device is taken out of no namespace but `pod`.
fn try_detach(
    host: &Host,
    store: &Store,
    request: &DetachRequest,
    pod: Option<&Pod>,
    sighting: &Sighting,
) -> Result<Option<Detached>> {
    let mut store = lock(store)?;
    let Some(record) = read_own_record(host, &store, request, pod)? else {
        return Ok(None);
    };

    // In shared mode nothing was moved or changed.
    if record.role() == Role::Shared {
        store.remove(&record)?;
        return Ok(Some(Detached {
            record,
            outcome: Outcome::RecordRemoved(Reason::Shared),
        }));
    }
    // A DEL that is run inside its own pod would take the pod for the host.
    if pod.is_some_and(|pod| pod.id == host.id) {
        host.ensure_is_host(std::slice::from_ref(&record))?;
    }

    let state = ParentState::read(host, &mut store, pod, &record.parent, Some(record.clone()))?;
    let own = state.devices.locate(host, pod, record.clone())?;
    let others = state.others_of_same_device(&own);

    // Leaving the pod is safe only if no other record can have a claim on the device.
    if matches!(own.location, DeviceLocation::Pod(_)) {
        if record.proves_its_namespace() {
            store.ensure_saw_records_of(&request.attachment.container_id)?;
        } else {
            store.ensure_saw_all_records()?;
        }
    }

    let step = detach_plan::decide(&own, &request.attachment.container_id, &others, sighting);
    debug!("decided on {step:?}");

    let outcome = carry_out(host, pod, &mut store, step, own, others)?;
    Ok(Some(Detached { record, outcome }))
}

fn carry_out(
    host: &Host,
    pod: Option<&Pod>,
    store: &mut LockedStore,
    step: Step,
    own: Located,
    mut others: Vec<Located>,
) -> Result<Outcome> {
    match (step, pod) {
        (Step::MoveToHost(mut device), Some(pod)) => {
            store.mark_busy(device.index)?;
            if !move_to_host(host, pod, &device)? {
                return Ok(Outcome::NotBack);
            }
            restore_and_remove(store, &host.namespace, &mut device, &own.record)?;

            // Any other record of the device is a dead pod's, and has just become stale.
            release_on_host(host, store, &mut device, others, &mut Vec::new())?;
            Ok(Outcome::Released(device.name))
        }
        (Step::RestoreOnHost(mut device), _) => {
            others.push(own);
            release_on_host(host, store, &mut device, others, &mut Vec::new())?;
            Ok(Outcome::Released(device.name))
        }
        (Step::RestoreInPod(mut device), Some(pod)) => {
            restore_and_remove(store, &pod.namespace, &mut device, &own.record)?;
            Ok(Outcome::RestoredInPod)
        }
        (Step::RemoveRecord(reason), _) => {
            store.remove(&own.record)?;
            Ok(Outcome::RecordRemoved(reason))
        }
        (Step::KeepRecord, _) => Ok(Outcome::RecordKept),
        // Without a pod, no device is ever located in one.
        (Step::Wait, _) | (Step::MoveToHost(_) | Step::RestoreInPod(_), None) => {
            Ok(Outcome::NotBack)
        }
    }
}

fn restore_and_remove(
    store: &mut LockedStore,
    namespace: &Namespace,
    device: &mut Device,
    record: &Record,
) -> Result<()> {
    let settings = &record.settings;
    restore(
        store,
        namespace,
        device,
        &settings.original,
        settings.requested.qos,
    )?;
    store.remove(record)
}

/// The attachment's record, or one that stands in for it if it is damaged. A damaged file of which
/// nothing can be learnt is removed.
fn read_own_record(
    host: &Host,
    store: &LockedStore,
    request: &DetachRequest,
    pod: Option<&Pod>,
) -> Result<Option<Record>> {
    match store.read(&request.attachment)? {
        Content::Record(record) if record.belongs_to(&request.attachment) => Ok(Some(record)),
        Content::Record(_) | Content::Missing => Ok(None),
        Content::Damaged(file) => {
            let record = recover(host, store, request, pod, &file)?;
            if record.is_none() {
                store.remove_file(&file.path)?;
            }
            Ok(record)
        }
    }
}

fn recover(
    host: &Host,
    store: &LockedStore,
    request: &DetachRequest,
    pod: Option<&Pod>,
    file: &DamagedFile,
) -> Result<Option<Record>> {
    let path = file.path.display();

    // Its pod ended with that boot, so whatever is at the caller's path now is a newer pod.
    if file.was_left_by_a_crash() {
        info!("the record {path} was damaged by a crash in an earlier boot");
        return Ok(None);
    }
    if let Some(record) = store.recover(file)? {
        info!("the record {path} is damaged, so only the device's name can be restored");
        return Ok(Some(record));
    }

    warn!("the record {path} is damaged, so the device is found from the configuration");
    let (Some(pod), Some(selector)) = (pod, &request.selector) else {
        return Ok(None);
    };
    match select::without_records(host, pod, selector) {
        Ok(Selected {
            parent,
            device,
            is_in_pod: true,
        }) => Ok(Some(Record::in_place_of(
            file,
            parent,
            device.index,
            device.name,
        ))),
        Err(AttachError::System(error)) => Err(error),
        // The configuration leads to no device in this pod.
        Ok(_) | Err(_) => Ok(None),
    }
}

/// The namespace at the caller's path, if there is one.
fn open_callers_pod(host: &Host, request: &DetachRequest) -> Result<Option<Pod>> {
    let Some(path) = &request.netns_path else {
        return Ok(None);
    };

    match Netns::open(path).and_then(|netns| Pod::open(host, netns, Sockets::Rdma)) {
        Ok(pod) => Ok(Some(pod)),
        Err(error @ (Error::NoNamespace(_) | Error::NotANamespace(_))) => {
            debug!("{error}");
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// The record's own namespace, if anything still leads to it.
fn open_recorded_pod(record: &Record) -> Result<Option<Pod>> {
    let Some(identity) = record.identity() else {
        return Ok(None);
    };

    match NamespaceFinder::default().open(&identity.netns_path, identity.netns)? {
        Some(namespace) => Ok(Some(Pod::of(namespace)?)),
        None => Ok(None),
    }
}

/// Looks for the record's device in every namespace that can be found.
fn look_everywhere(host: &Host, record: &Record, callers_path: Option<&Path>) -> Result<Sighting> {
    let Some(index) = record.index() else {
        return Ok(Sighting::None);
    };
    let count = || host.namespace.sysfs()?.count_on(record.parent.as_ref());

    let count_before = count()?;
    let mut scan = host.scan_pods_of([record]);
    if let Some(path) = callers_path {
        scan.visit(path);
    }
    scan.visit_all()?;
    let on_host = NetnsDevices::read(&host.namespace, &KnownParents::new())?;

    let mut seen: HashSet<DeviceIndex> = on_host
        .devices_on(&record.parent)
        .map(|device| device.index)
        .collect();
    for (namespace, device) in scan.devices_on(&record.parent) {
        let is_another_pod = record
            .identity()
            .is_some_and(|identity| identity.netns != namespace.id);
        if device.index == index && is_another_pod {
            return Ok(Sighting::InAnotherNamespace(device.clone()));
        }
        seen.insert(device.index);
    }

    let saw_them_all = seen.len() >= count_before.max(count()?);
    if saw_them_all && !seen.contains(&index) {
        return Ok(Sighting::Gone);
    }
    Ok(Sighting::None)
}

/// Without the RDMA subsystem, every device is gone.
fn remove_without_subsystem(store: &Store, request: &DetachRequest) -> Result<Option<Detached>> {
    match store.read(&request.attachment)? {
        Content::Record(record) if record.belongs_to(&request.attachment) => {
            store.lock()?.remove(&record)?;
            Ok(Some(Detached {
                record,
                outcome: Outcome::RecordRemoved(Reason::Gone),
            }))
        }
        Content::Damaged(file) => {
            store.lock()?.remove_file(&file.path)?;
            Ok(None)
        }
        Content::Record(_) | Content::Missing => Ok(None),
    }
}

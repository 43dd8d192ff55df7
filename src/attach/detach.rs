//! DEL: takes a device back from a pod.

use std::time::Duration;

use log::debug;

use super::damaged;
use super::detach_plan::{self, Reason, Step};
use super::host::{Host, lock};
use super::locate::{DeviceLocation, Located, ParentState};
use super::pod::Pod;
use super::release::{move_to_host, release_on_host, restore};
use super::request::DetachRequest;
use super::sighting::{Sighting, look_everywhere};
use crate::backoff::Backoff;
use crate::error::{Error, Result};
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::Device;
use crate::kernel::netns::Netns;
use crate::kernel::scan::NamespaceFinder;
use crate::state::record::{Record, Role};
use crate::state::record_file::Content;
use crate::state::store::{LockedStore, Store};
use crate::types::device::DeviceName;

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
pub(crate) fn detach(store: &Store, request: &DetachRequest) -> Result<Option<Detached>> {
    store.remove_draft(&store.path_of(&request.attachment))?;
    let host = match Host::open() {
        Ok(host) => host,
        Err(Error::NoSubsystem) => return remove_without_subsystem(store, request),
        Err(error) => return Err(error),
    };
    // This closes the pod again, because an open namespace cannot die and return its device.
    let attempt = |pod: Option<Pod>, sighting: &Sighting| {
        try_detach(&host, store, request, pod.as_ref(), sighting)
    };

    // The usual case: the device is in the namespace that the caller names, or is on the host.
    let mut detached = attempt(open_callers_pod(request)?, &Sighting::None)?;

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
    let container_id = &request.attachment.container_id;
    let mut store = lock(store)?;

    let record = match store.read(&request.attachment)? {
        Content::Record(record) if record.belongs_to(&request.attachment) => record,
        Content::Record(_) | Content::Missing => return Ok(None),
        Content::Damaged(file) => match damaged::stand_in_for(&file, host, request, pod)? {
            Some(record) => record,
            None => {
                store.remove_file(&file.path)?;
                return Ok(None);
            }
        },
    };

    // In shared mode nothing was moved or changed.
    if record.role() == Role::Shared {
        store.remove(&record)?;
        let outcome = Outcome::RecordRemoved(Reason::Shared);
        return Ok(Some(Detached { record, outcome }));
    }

    let (own, others) = ParentState::read_around(host, &mut store, pod, &record)?;
    ensure_runs_on_host(host, &store, &own)?;

    // The device may leave the pod only if no record that could not be read has a claim on it.
    if let DeviceLocation::Pod(_) = own.location {
        store.records.ensure_has_all_of(container_id)?;
    }

    let step = detach_plan::decide(&own, container_id, &others, sighting);
    debug!("decided on {step:?}");

    let outcome = carry_out(host, pod, &mut store, step, own, others)?;
    Ok(Some(Detached { record, outcome }))
}

/// A DEL that is run inside a pod would move the device into that pod, or take it for returned.
fn ensure_runs_on_host(host: &Host, store: &LockedStore, own: &Located) -> Result<()> {
    let recorded_host = own
        .record
        .identity()
        .and_then(|identity| identity.host_netns);
    if recorded_host.is_some_and(|id| id.is_same_as(host.id)) || host.has_process_1()? {
        return Ok(());
    }

    match host.is_host_by(&store.records.all)? {
        Some(true) => Ok(()),
        // The runtime's word is good enough, unless the caller's namespace has the device already.
        None if !matches!(own.location, DeviceLocation::Host(_)) => Ok(()),
        Some(false) | None => Err(Error::NotHost),
    }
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
            if !move_to_host(host, pod, &own.record.parent, &mut device)? {
                return Ok(Outcome::NotBack);
            }

            // The move has reset the pod's type of service, so only a host's value needs writing.
            let mut record = own.record;
            record.settings.requested.qos.tos = None;
            restore_and_remove(host, store, &host.namespace, &mut device, &record)?;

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
            restore_and_remove(host, store, &pod.namespace, &mut device, &own.record)?;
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
    host: &Host,
    store: &mut LockedStore,
    namespace: &Namespace,
    device: &mut Device,
    record: &Record,
) -> Result<()> {
    let settings = &record.settings;
    restore(
        host,
        store,
        namespace,
        device,
        &settings.original,
        settings.requested.qos,
    )?;
    store.remove(record)
}

/// The namespace at the caller's path, if there is one.
fn open_callers_pod(request: &DetachRequest) -> Result<Option<Pod>> {
    let Some(path) = &request.netns_path else {
        return Ok(None);
    };

    match Netns::open(path).and_then(|netns| Pod::of(Namespace::of(netns))) {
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

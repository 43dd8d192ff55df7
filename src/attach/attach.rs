//! ADD: gives a pod its device.

use std::time::{Duration, SystemTime};

use log::{debug, warn};

use super::apply::Publish;
use super::apply::{apply, roll_back};
use super::error::AttachError;
use super::host::{Host, lock};
use super::locate::Located;
use super::plan::{self, Facts};
use super::pod::Pod;
use super::request::AttachRequest;
use super::select::{self, Selected};
use super::{gids, guard, holder, stale};
use crate::backoff::Backoff;
use crate::error::Result;
use crate::qos;
use crate::state::record::Record;
use crate::state::store::{LockedStore, Store};

/// How long to wait for a dead pod's device to come back.
const RETURN_TIMEOUT: Duration = Duration::from_secs(10);

/// Attaches a device and returns its record. A repeated call finishes whatever is missing, and one
/// that fails leaves the device as it was.
pub(crate) fn attach(
    host: &Host,
    pod: &Pod,
    store: &Store,
    request: &AttachRequest,
    publish: Publish<'_>,
) -> Result<Record, AttachError> {
    let ifname = &request.selector.ifname;
    gids::await_queued_updates(host, pod, ifname)?;

    let mut backoff = Backoff::new(RETURN_TIMEOUT);
    loop {
        let error = match try_attach(host, pod, store, request, publish) {
            Ok(record) => {
                gids::repair(host, pod, ifname);
                return Ok(record);
            }
            // The lock is free again, so there is time to find out who is in the way.
            Err(error) => holder::explain(host, pod, store, error),
        };

        let is_worth_waiting = matches!(error, AttachError::Returning { .. });
        if !is_worth_waiting || backoff.has_timed_out() {
            return Err(error);
        }
        backoff.pause();
        debug!("waited: {error}");
    }
}

fn try_attach(
    host: &Host,
    pod: &Pod,
    store: &Store,
    request: &AttachRequest,
    publish: Publish<'_>,
) -> Result<Record, AttachError> {
    let mut locked = lock(store)?;
    // Our own DEL may have come and gone while we waited for the lock.
    pod.ensure_alive()?;

    // Releasing a stale record can change a device's name, but never its parent.
    let parent = select::parent(host, pod, &locked, request)?;
    let state = stale::release_on(host, pod, &mut locked, &parent)?;
    let selected = select::device(host, pod, &request.selector, &state.devices, &state.records)?;
    let records = stale::release_in_the_way(host, pod, &mut locked, request, state)?;

    // Taking a device that the pod has already for a new one would lose its original settings. A
    // dead pod's record that is missed now still restores them later.
    if selected.is_in_pod {
        locked.ensure_saw_records_of(&request.attachment.container_id)?;
    }
    for error in locked.unreadable() {
        warn!("{error}, so a dead pod's record may have been missed");
    }

    let facts = gather_facts(host, pod, &locked, request, selected, records)?;
    let plan = plan::decide(request, &facts)?;
    debug!("decided on {plan:?}");
    let mut losses = Vec::new();
    if plan.moves {
        losses = guard::ensure_move_is_safe(host, pod, &request.selector, &facts.selected)?;
    }

    if let Err(error) = apply(host, pod, &mut locked, &facts.selected, &plan, publish) {
        if let Err(error) = roll_back(host, pod, &mut locked, request, &plan) {
            warn!("the failed ADD is left for DEL to undo: {error}");
        }
        return Err(error);
    }
    drop(locked);

    for warning in plan.warnings.iter().chain(&losses) {
        warn!("{warning}");
    }
    if host.is_shared() {
        stale::release_dead_sharers(host, store, facts.records);
    }
    Ok(plan.record)
}

fn gather_facts(
    host: &Host,
    pod: &Pod,
    store: &LockedStore,
    request: &AttachRequest,
    selected: Selected,
    records: Vec<Located>,
) -> Result<Facts> {
    let mut ports = Vec::new();
    if !host.is_shared() {
        let sysfs = selected.namespace(host, pod).sysfs()?;
        ports = qos::read(store.note_file(), sysfs, &selected.device)?;
    }

    Ok(Facts {
        now: SystemTime::now(),
        boot_id: host.boot_id.clone(),
        mode: host.mode,
        host_netns: host.id,
        pod_netns: pod.id,
        pod_netns_path: pod.path()?.into(),
        record_path: store.path_of(&request.attachment),
        selected,
        ports,
        records,
    })
}

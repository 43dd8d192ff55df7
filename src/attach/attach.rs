//! ADD: gives a pod its device.

use std::time::{Duration, SystemTime};

use log::{debug, warn};

use super::apply::{change_device, roll_back, write_records};
use super::error::{AttachError, AttachFailure, WantedDevice};
use super::holder::Explanation;
use super::host::{Host, lock};
use super::ipoib::IpoibInterfaces;
use super::locate::Located;
use super::plan::{self, Facts, Plan};
use super::pod::Pod;
use super::request::AttachRequest;
use super::select::{self, Selected};
use super::{gids, guard, names, stale};
use crate::backoff::Backoff;
use crate::error::Result;
use crate::kernel::netlink::nldev::NameScope;
use crate::qos;
use crate::state::record::{InterfaceNames, Record};
use crate::state::store::{LockedStore, Store};

/// How long to wait for a dead pod's device to come back.
const RETURN_TIMEOUT: Duration = Duration::from_secs(10);
/// A device that another program is moving is in no namespace for about this long at most.
const MOVE_TIMEOUT: Duration = Duration::from_secs(1);

/// The caller's own last step, such as publishing the device's name. If it fails, ADD is undone.
type Publish<'a> = &'a dyn Fn(&Record) -> Result<()>;

/// Attaches a device and returns its record. A repeated call finishes whatever is missing, and one
/// that fails leaves the device as it was.
pub(crate) fn attach(
    host: &Host,
    pod: &Pod,
    store: &Store,
    request: &AttachRequest,
    publish: Publish<'_>,
) -> Result<Record, Box<AttachFailure>> {
    let mut device = request.selector.wanted();

    attach_when_free(host, pod, store, request, publish, &mut device)
        .map_err(|error| Box::new(AttachFailure { error, device }))
}

/// Tries until the device is back from a dead pod. `wanted` is filled in as the device is found.
fn attach_when_free(
    host: &Host,
    pod: &Pod,
    store: &Store,
    request: &AttachRequest,
    publish: Publish<'_>,
    wanted: &mut WantedDevice,
) -> Result<Record, AttachError> {
    gids::await_queued_updates(host, pod, &request.selector)?;

    let mut backoff = Backoff::new(RETURN_TIMEOUT);
    let mut earlier: Option<Explanation> = None;
    loop {
        let obstacle = match try_attach(host, pod, store, request, publish, wanted) {
            Ok(record) => {
                gids::repair(host, pod, &request.selector);
                return Ok(record);
            }
            Err(error) => error,
        };

        // The lock is free again, so there is time to find out who is in the way.
        let explanation = match earlier {
            Some(explanation) if explanation.still_serves_for(host, &obstacle) => explanation,
            _ => Explanation::find(host, pod, store, obstacle),
        };

        let is_worth_waiting = match explanation.error {
            AttachError::Returning { .. } => true,
            AttachError::OutsideNode(_) => backoff.waited() < MOVE_TIMEOUT,
            _ => false,
        };
        if !is_worth_waiting || backoff.has_timed_out() {
            return Err(explanation.error);
        }
        backoff.pause();
        debug!("waited: {}", explanation.error);
        earlier = Some(explanation);
    }
}

fn try_attach(
    host: &Host,
    pod: &Pod,
    store: &Store,
    request: &AttachRequest,
    publish: Publish<'_>,
    wanted: &mut WantedDevice,
) -> Result<Record, AttachError> {
    let mut locked = lock(store)?;
    // Our own DEL may have come and gone while we waited for the lock.
    pod.ensure_alive()?;

    // Releasing a stale record can change a device's name, but never its parent.
    let parent = select::parent(host, pod, &mut locked, request)?;
    let state = stale::release_on(host, pod, &mut locked, &parent)?;
    wanted.parent = parent;
    wanted.name = request
        .selector
        .host_name
        .clone()
        .or(state.only_host_name());

    let selected = select::device(host, pod, &request.selector, &state.devices, &state.records)?;
    wanted.name.get_or_insert(selected.device.name.clone());
    let name_scope = name_scope(host, pod, &selected)?;
    let records = stale::release_in_the_way(host, pod, &mut locked, request, name_scope, state)?;

    // Taking a device that the pod has already for a new one would lose its original settings. A
    // dead pod's record that is missed now still restores them later.
    if selected.is_in_pod {
        locked
            .records
            .ensure_has_all_of(&request.attachment.container_id)?;
    }
    for error in &locked.records.unreadable {
        warn!("{error}, so a dead pod's record may have been missed");
    }

    let mut facts = gather_facts(host, pod, &locked, request, selected, name_scope, records)?;
    let mut plan = plan::decide(request, &facts)?;
    debug!("decided on {plan:?}");
    let mut losses = Vec::new();
    if plan.moves {
        losses = guard::ensure_move_is_safe(host, pod, &request.selector, &facts.selected)?;
    }

    let result = carry_out(host, pod, &mut locked, request, &mut facts, &mut plan)
        .and_then(|()| Ok(publish(&plan.record)?));
    if let Err(error) = result {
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

/// In shared mode every namespace sees every device, so no kernel allows twins there.
fn name_scope(host: &Host, pod: &Pod, selected: &Selected) -> Result<NameScope> {
    if host.is_shared() {
        return Ok(NameScope::Node);
    }
    let netlink = selected.namespace(host, pod).netlink()?;
    netlink.name_scope(&selected.device)
}

fn gather_facts(
    host: &Host,
    pod: &Pod,
    store: &LockedStore,
    request: &AttachRequest,
    selected: Selected,
    name_scope: NameScope,
    records: Vec<Located>,
) -> Result<Facts> {
    let mut ports = None;
    let mut names_in_pod = Vec::new();

    if name_scope == NameScope::Namespace {
        for other in pod.namespace.netlink()?.devices()? {
            if other.index != selected.device.index {
                names_in_pod.push(other.name);
            }
        }
    } else if !host.is_shared() {
        let sysfs = selected.namespace(host, pod).sysfs()?;
        ports = Some(qos::read(store.note_file(), sysfs, &selected.device)?);
    }

    let mut interfaces = InterfaceNames::new();
    if !selected.is_in_pod && !host.is_shared() {
        interfaces = IpoibInterfaces::read(host, &selected.parent, &selected.device)?.names();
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
        name_scope,
        names_in_pod,
        ports,
        interfaces,
        records,
    })
}

/// Where devices can be twins, a device's QoS can be read only under a private name, and it may be
/// renamed only once it has a record. So there the first plan lacks the QoS, and is made again.
fn carry_out(
    host: &Host,
    pod: &Pod,
    store: &mut LockedStore,
    request: &AttachRequest,
    facts: &mut Facts,
    plan: &mut Plan,
) -> Result<(), AttachError> {
    let namespace = facts.selected.namespace(host, pod);
    let mut device = facts.selected.device.clone();
    store.mark_busy(device.index)?;

    if facts.name_scope == NameScope::Namespace {
        write_records(store, plan)?;
        names::make_private(namespace, &mut device)?;
        facts.ports = Some(qos::read(store.note_file(), namespace.sysfs()?, &device)?);
        *plan = plan::decide(request, facts)?;
    }

    write_records(store, plan)?;
    change_device(host, pod, store, facts, plan, device)
}

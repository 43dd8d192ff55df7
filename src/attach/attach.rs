//! ADD: gives a pod its device.

use std::time::{Duration, SystemTime};

use log::{debug, warn};
use nix::errno::Errno;

use super::error::AttachError;
use super::host::{Host, lock};
use super::ipoib::IpoibInterfaces;
use super::locate::{DeviceLocation, Located, locate_alone};
use super::plan::{self, Facts, Plan};
use super::pod::Pod;
use super::request::AttachRequest;
use super::select::{self, Selected};
use super::{gids, guard, holder, release, stale};
use crate::backoff::Backoff;
use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::qos::{self, Change};
use crate::state::record::{DeviceSettings, Record, Role};
use crate::state::store::{LockedStore, Store};
use crate::types::device::DeviceName;
use crate::types::qos::PortQos;

/// How long to wait for a dead pod's device to come back.
const RETURN_TIMEOUT: Duration = Duration::from_secs(10);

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
        let sysfs = namespace_of(host, pod, &selected).sysfs()?;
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

fn namespace_of<'a>(host: &'a Host, pod: &'a Pod, selected: &Selected) -> &'a Namespace {
    if selected.is_in_pod {
        &pod.namespace
    } else {
        &host.namespace
    }
}

/// Carries out the plan. The records come first, so that DEL can undo a call that is killed.
fn apply(
    host: &Host,
    pod: &Pod,
    store: &mut LockedStore,
    selected: &Selected,
    plan: &Plan,
    publish: Publish<'_>,
) -> Result<(), AttachError> {
    let namespace = namespace_of(host, pod, selected);
    let mut device = selected.device.clone();
    let settings = &plan.record.settings;
    let ports = qos::overlay(&settings.original.ports, settings.requested.qos);

    store.mark_busy(device.index)?;
    for record in &plan.writes {
        debug!("writing {}", record.path.display());
        store.save(record)?;
    }

    // Renaming before the move means that a name which is taken costs the device's users nothing.
    if let Some(name) = &plan.rename {
        debug!("renaming {} to {name}", device.name);
        namespace.netlink()?.rename(device.index, name)?;
        device.name = name.clone();
    }

    // NVIDIA's driver takes a traffic class only on the host.
    if plan.sets_traffic_class
        && qos::set_traffic_class(namespace.sysfs()?, &device.name, &ports)? == Change::Unsupported
    {
        warn!(
            "rdmaQoS.tc is not applied: {} has no tc/<port>/traffic_class, which NVIDIA's own \
             driver adds",
            device.name
        );
    }

    // A repeated ADD moves nothing, but the first may have been killed straight after its move.
    if plan.record.role() == Role::Moved {
        let ipoib = IpoibInterfaces::read(host, &selected.parent, &device)?;
        if plan.moves {
            pod.take_from(host, &device)?;
        }
        ipoib.fetch_from(pod, host)?;
        ipoib.restore_names(host);
    }

    // The move has reset the type of service and the RoCE mode, so these are set after it.
    set_connection_settings(store, &device.name, &ports, settings)?;

    Ok(publish(&plan.record)?)
}

/// A type of service that the network asks for has to be set. Losing the host's is only a warning.
fn set_connection_settings(
    store: &LockedStore,
    device: &DeviceName,
    ports: &[PortQos],
    settings: &DeviceSettings,
) -> Result<(), AttachError> {
    let requested = settings.requested.qos;
    match qos::set_connection_settings(store.note_file(), device, ports, requested) {
        Ok(Change::Made) => return Ok(()),
        Ok(Change::Unsupported) => {}
        Err(error) if error.is(Errno::ENODEV) => {}
        Err(error) => return Err(error.into()),
    }

    let host_name = &settings.original.name;
    if requested.tos.is_some() {
        return Err(AttachError::NoConnectionManager(host_name.clone()));
    }
    warn!(
        "{host_name} does not keep the host's type of service and RoCE mode, because the RDMA \
         connection manager no longer knows it"
    );
    Ok(())
}

/// Puts the device back as it was, and then the records.
fn roll_back(
    host: &Host,
    pod: &Pod,
    store: &mut LockedStore,
    request: &AttachRequest,
    plan: &Plan,
) -> Result<()> {
    // A device that cannot be restored now still needs its record.
    let is_untouched = plan.record.role() == Role::Shared;
    if !is_untouched && !put_device_back(host, pod, store, request, plan)? {
        return Ok(());
    }

    for written in plan.writes.iter().rev() {
        let is_its_predecessor = |record: &&Record| record.path == written.path;
        match plan.records_before.iter().find(is_its_predecessor) {
            Some(previous) => store.save(previous)?,
            None => store.remove(written)?,
        }
    }
    Ok(())
}

/// Returns false if the device is out of reach. The kernel is asked where it is, because a request
/// can take effect and still end in an error.
fn put_device_back(
    host: &Host,
    pod: &Pod,
    store: &mut LockedStore,
    request: &AttachRequest,
    plan: &Plan,
) -> Result<bool> {
    let (namespace, mut device) = match locate_alone(host, pod, &plan.record)? {
        DeviceLocation::Pod(device) if plan.moves => {
            if !release::move_to_host(host, pod, &plan.record.parent, &device)? {
                return Ok(false);
            }
            (&host.namespace, device)
        }
        DeviceLocation::Pod(device) => (&pod.namespace, device),
        DeviceLocation::Host(device) => (&host.namespace, device),
        DeviceLocation::Elsewhere => return Ok(false),
        DeviceLocation::Gone => return Ok(true),
    };

    release::restore(
        store,
        namespace,
        &mut device,
        &plan.device_before,
        request.qos,
    )?;
    Ok(true)
}

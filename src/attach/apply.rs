//! Carries out the plan of an ADD, and undoes it if that fails.

use log::{debug, warn};
use nix::errno::Errno;

use super::error::AttachError;
use super::host::Host;
use super::ipoib::IpoibInterfaces;
use super::locate::{DeviceLocation, locate_alone};
use super::names;
use super::plan::{Facts, Plan};
use super::pod::Pod;
use super::release;
use super::request::AttachRequest;
use crate::error::{Error, Result};
use crate::kernel::netlink::nldev::{Device, NameScope};
use crate::qos::{self, Change};
use crate::state::record::{DeviceSettings, Record, Role};
use crate::state::store::LockedStore;
use crate::types::device::DeviceName;
use crate::types::qos::PortQos;

/// The records come before any change, so that DEL can undo a call that is killed.
pub(super) fn write_records(store: &mut LockedStore, plan: &Plan) -> Result<()> {
    for record in &plan.writes {
        debug!("writing {}", record.path.display());
        store.save(record)?;
    }
    Ok(())
}

/// `device` is the selected device as it is now. Where devices can be twins it has a private name,
/// and keeps that until the last step.
pub(super) fn change_device(
    host: &Host,
    pod: &Pod,
    store: &LockedStore,
    facts: &Facts,
    plan: &Plan,
    mut device: Device,
) -> Result<(), AttachError> {
    let selected = &facts.selected;
    let namespace = selected.namespace(host, pod);
    let final_name = plan.rename.as_ref().unwrap_or(&selected.device.name);
    let settings = &plan.record.settings;
    let ports = qos::overlay(&settings.original.ports, settings.requested.qos);

    // Renaming before the move means that a name which is taken costs the device's users nothing.
    if facts.name_scope == NameScope::Node {
        names::rename(namespace, &mut device, final_name)?;
    }

    // NVIDIA's driver takes a traffic class only on the host.
    if plan.sets_traffic_class
        && qos::set_traffic_class(namespace.sysfs()?, &device.name, &ports)? == Change::Unsupported
    {
        warn!(
            "the traffic class is not applied: {} has no tc/<port>/traffic_class, which NVIDIA's own \
             driver adds",
            settings.original.name
        );
    }

    // A repeated ADD moves nothing, but the first may have been killed straight after its move.
    if plan.record.role() == Role::Moved {
        let ipoib = IpoibInterfaces::read(host, &selected.parent, &device)?;
        if plan.moves {
            // The request goes by the index, and a message should not show a private name.
            pod.take_from(host, &selected.device)?;
        }
        ipoib.fetch_from(pod, host)?;
        ipoib.restore_names(host, &settings.original.interfaces);
    }

    // The move has reset the type of service and the RoCE mode, so these are set after it.
    set_connection_settings(store, &device.name, &ports, settings)?;

    match names::rename(&pod.namespace, &mut device, final_name) {
        Err(Error::NameTaken(_)) => Err(AttachError::NameTakenInPod(final_name.clone())),
        result => Ok(result?),
    }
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
pub(super) fn roll_back(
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
        DeviceLocation::Pod(mut device) if plan.moves => {
            if !release::move_to_host(host, pod, &plan.record.parent, &mut device)? {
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
        host,
        store,
        namespace,
        &mut device,
        &plan.device_before,
        request.qos,
    )?;
    Ok(true)
}

//! Carries out the plan of an ADD, and undoes it if that fails.

use log::{debug, warn};
use nix::errno::Errno;

use super::error::AttachError;
use super::host::Host;
use super::ipoib::IpoibInterfaces;
use super::locate::{DeviceLocation, locate_alone};
use super::plan::Plan;
use super::pod::Pod;
use super::release;
use super::request::AttachRequest;
use super::select::Selected;
use crate::error::Result;
use crate::qos::{self, Change};
use crate::state::record::{DeviceSettings, Record, Role};
use crate::state::store::LockedStore;
use crate::types::device::DeviceName;
use crate::types::qos::PortQos;

/// The caller's own last step, such as publishing the device's name. If it fails, ADD is undone.
pub(super) type Publish<'a> = &'a dyn Fn(&Record) -> Result<()>;

/// Carries out the plan. The records come first, so that DEL can undo a call that is killed.
pub(super) fn apply(
    host: &Host,
    pod: &Pod,
    store: &mut LockedStore,
    selected: &Selected,
    plan: &Plan,
    publish: Publish<'_>,
) -> Result<(), AttachError> {
    let namespace = selected.namespace(host, pod);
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

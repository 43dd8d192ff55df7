//! From a selector to one device. It never guesses, and it changes nothing.

use log::debug;

use super::error::{AttachError, NotDone, Obstacle, WantedDevice};
use super::request::{AttachRequest, DeviceId, Selector};
use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::Device;
use crate::resolve::{self, Location, Mapping};
use crate::state::record::{Record, Role};
use crate::state::store::Store;
use crate::survey::locate::{DeviceLocation, Located, ParentDevices, locate_alone};
use crate::survey::{Host, Pod};
use crate::types::bus::{BusId, Parent};
use crate::types::device::DeviceName;
use crate::types::link::Link;

/// The device that was chosen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Selected {
    pub parent: Parent,
    pub device: Device,
    /// Whether it is in the pod already. Otherwise it is on the host.
    pub is_in_pod: bool,
}

impl Selected {
    /// The namespace that the device was in when it was chosen.
    pub fn namespace<'a>(&self, host: &'a Host, pod: &'a Pod) -> &'a Namespace {
        if self.is_in_pod {
            &pod.namespace
        } else {
            &host.namespace
        }
    }
}

/// Chooses a device by the selector and the kernel alone, for an attachment that has no record.
pub(super) fn without_records(
    host: &Host,
    pod: &Pod,
    selector: &Selector,
) -> Result<Selected, NotDone> {
    let parent = parent_without_records(host, pod, selector)?;
    let devices = ParentDevices::read(host, Some(pod), &parent, &[])?;
    device(host, pod, selector, &devices, &[])
}

/// The bus device that the wanted device sits on.
pub(super) fn parent(
    host: &Host,
    pod: &Pod,
    store: &Store,
    request: &AttachRequest,
) -> Result<Parent, NotDone> {
    let selector = &request.selector;

    // Only a record knows the host name of a device that a pod's network has renamed.
    if selector.device_id.is_none()
        && let Some(name) = &selector.host_name
        && let Some(record) = record_with_host_name(host, pod, store, request, name)?
    {
        return Ok(record.parent);
    }
    parent_without_records(host, pod, selector)
}

fn record_with_host_name(
    host: &Host,
    pod: &Pod,
    store: &Store,
    request: &AttachRequest,
    name: &DeviceName,
) -> Result<Option<Record>> {
    let records = store.load();

    // A repeated ADD means the device that it got before, even if another now has that name.
    if let Some(own) = records.at(&store.path_of(&request.attachment))
        && own.host_name() == name
        && matches!(
            locate_alone(host, pod, own)?.location,
            DeviceLocation::Pod(_)
        )
    {
        return Ok(Some(own.clone()));
    }
    if host.namespace.sysfs()?.has_device(name)? && !host.is_name_borrowed(&records, name)? {
        return Ok(None);
    }

    for record in records.with_host_name(name) {
        if locate_alone(host, pod, record)?.location != DeviceLocation::Gone {
            return Ok(Some(record.clone()));
        }
    }
    Ok(None)
}

fn parent_without_records(host: &Host, pod: &Pod, selector: &Selector) -> Result<Parent, NotDone> {
    match (&selector.device_id, &selector.host_name) {
        (Some(DeviceId::Trusted(bus)), _) => Ok(Parent::Bus(bus.clone())),
        (Some(DeviceId::Untrusted(bus)), _) => match selector.link(pod)? {
            Some(link) if link.bus.as_ref() == Some(bus) => {
                parent_by_interface(host, pod, selector)
            }
            _ => Err(AttachError::ForeignDeviceId {
                bus: bus.clone(),
                ifname: selector.interface_name(),
            }
            .into()),
        },
        (None, Some(name)) => parent_by_name(host, name),
        (None, None) => parent_by_interface(host, pod, selector),
    }
}

fn parent_by_name(host: &Host, name: &DeviceName) -> Result<Parent, NotDone> {
    let sysfs = host.namespace.sysfs()?;

    // A device in another namespace shows only through its verbs device.
    if !sysfs.has_device(name)? {
        for (owner, parent) in sysfs.verbs_owners()? {
            if owner == *name {
                return Ok(parent.into());
            }
        }
    }

    // This looks again, because a device that was in mid-move may have arrived by now.
    if sysfs.has_device(name)? {
        return Ok(sysfs.bus_of(name)?.into());
    }
    Err(AttachError::UnknownDevice(format!("RDMA device {name}")).into())
}

fn parent_by_interface(host: &Host, pod: &Pod, selector: &Selector) -> Result<Parent, NotDone> {
    let Some(link) = selector.link(pod)? else {
        return Err(AttachError::NoInterface(selector.interface_name()).into());
    };
    let ifname = &link.name;

    // The usual case: a VF's interface and its RDMA device sit on the same function.
    if link.bus.is_some()
        && !link.is_representor()
        && host.namespace.sysfs()?.count_on(&link.bus.clone().into())? > 0
    {
        return Ok(link.bus.into());
    }

    match devices_behind(host, pod, &link)?.as_slice() {
        [] => Err(Obstacle::NoDeviceBehind(ifname.clone()).into()),
        [only] => {
            if let Some(lower) = &only.stacked_on
                && !selector.may_take_parent
                && !host.is_shared()
            {
                return Err(AttachError::Stacked {
                    ifname: ifname.clone(),
                    lower: lower.clone(),
                    device: only.device.clone(),
                }
                .into());
            }
            Ok(only.bus_id.clone().into())
        }
        several => Err(AttachError::Ambiguous {
            subject: format!("interface {ifname}"),
            devices: several
                .iter()
                .map(|mapping| mapping.device.to_string())
                .collect(),
        }
        .into()),
    }
}

/// The devices behind an interface of the pod, each of them once.
pub(super) fn devices_behind(host: &Host, pod: &Pod, link: &Link) -> Result<Vec<Mapping>> {
    let mut mappings =
        resolve::Search::new(&pod.namespace, Some(&host.namespace)).devices_of(link)?;
    mappings.dedup_by(|a, b| a.is_of_same_device(b));

    debug!("interface {} leads to {mappings:?}", link.name);
    Ok(mappings)
}

/// Chooses among a parent's devices. Its stale `records` have been released.
pub(super) fn device(
    host: &Host,
    pod: &Pod,
    selector: &Selector,
    devices: &ParentDevices,
    records: &[Located],
) -> Result<Selected, NotDone> {
    let location = match &selector.host_name {
        Some(name) => by_host_name(name, devices, records),
        None => the_only_candidate(host, pod, selector, devices)?,
    };

    let parent = devices.parent.clone();
    match location {
        DeviceLocation::Host(device) => Ok(Selected {
            parent,
            device,
            is_in_pod: false,
        }),
        DeviceLocation::Pod(device) => Ok(Selected {
            parent,
            device,
            is_in_pod: true,
        }),
        DeviceLocation::Elsewhere => Err(Obstacle::Elsewhere(WantedDevice {
            parent,
            name: selector.host_name.clone(),
        })
        .into()),
        DeviceLocation::Gone => {
            let missing = describe_missing(host, &parent, selector)?;
            Err(AttachError::UnknownDevice(missing).into())
        }
    }
}

fn by_host_name(name: &DeviceName, devices: &ParentDevices, records: &[Located]) -> DeviceLocation {
    let mut is_recorded_elsewhere = false;
    for Located { record, location } in records {
        match location {
            DeviceLocation::Pod(_) if record.host_name() == name => return location.clone(),
            // The device still waits for its name.
            DeviceLocation::Host(_)
                if record.host_name() == name && record.role() != Role::Shared =>
            {
                return location.clone();
            }
            DeviceLocation::Elsewhere if record.host_name() == name => is_recorded_elsewhere = true,
            _ => {}
        }
    }

    // A device that our network has renamed does not go by its name in the pod.
    if let Some(location) = devices.named(name)
        && records.iter().all(|located| {
            located.location != location || !matches!(location, DeviceLocation::Pod(_))
        })
    {
        return location;
    }
    if is_recorded_elsewhere || devices.hidden_names.contains(name) || devices.has_nameless() {
        return DeviceLocation::Elsewhere;
    }
    DeviceLocation::Gone
}

/// The parent's only data device, or else the one that carries the pod's interface.
fn the_only_candidate(
    host: &Host,
    pod: &Pod,
    selector: &Selector,
    devices: &ParentDevices,
) -> Result<DeviceLocation, NotDone> {
    let mut candidates = data_device_names(devices);

    // Software devices have nothing in common, so even a single one needs the interface's word.
    let is_software = devices.parent.bus().is_none();
    if candidates.len() > 1 || is_software {
        match device_of_interface(host, pod, selector)? {
            Some(mapping) if candidates.contains(&mapping.device) => {
                // The host can have a twin of a device that is in the pod.
                let has_the_name = |device: &&Device| device.name == mapping.device;
                if mapping.location == Location::Here
                    && let Some(device) = devices.in_pod.iter().find(has_the_name)
                {
                    return Ok(DeviceLocation::Pod(device.clone()));
                }
                candidates = vec![mapping.device];
            }
            _ if is_software => {
                return Err(Obstacle::NoDeviceBehind(selector.interface_name()).into());
            }
            _ => {}
        }
    }

    match candidates.as_slice() {
        [] if devices.hidden > 0 => Ok(DeviceLocation::Elsewhere),
        [] => Ok(DeviceLocation::Gone),
        [only] => match devices.named(only) {
            Some(DeviceLocation::Host(device)) if sibling_is_moving(host, devices, &device)? => {
                Ok(DeviceLocation::Elsewhere)
            }
            Some(location) => Ok(location),
            // The name tells this device from the parent's others.
            None if devices.hidden > 1 => Err(Obstacle::Elsewhere(WantedDevice {
                parent: devices.parent.clone(),
                name: Some(only.clone()),
            })
            .into()),
            None => Ok(DeviceLocation::Elsewhere),
        },
        several => Err(AttachError::Ambiguous {
            subject: format!("device {}", devices.parent.bus().map_or("", BusId::as_str)),
            devices: several.iter().map(DeviceName::to_string).collect(),
        }
        .into()),
    }
}

/// Whether another device of the same function is in mid-move, and so may be the one that is meant.
fn sibling_is_moving(host: &Host, devices: &ParentDevices, device: &Device) -> Result<bool> {
    if devices.parent == Parent::Software {
        return Ok(false);
    }
    // An InfiniBand function's nameless device may be a management device, which stays so.
    if device.protocol.as_deref() == Some("ib") {
        return Ok(false);
    }
    Ok(devices.has_nameless() && host.namespace.sysfs()?.has_verbs_class()?)
}

/// The names of the parent's devices, sorted, without its management (SMI) devices.
fn data_device_names(devices: &ParentDevices) -> Vec<DeviceName> {
    // A hidden device's name comes from its verbs device, which a management device lacks.
    let mut names = devices.hidden_names.clone();

    for device in devices.on_host.iter().chain(&devices.in_pod) {
        if !device.is_management {
            names.push(device.name.clone());
        }
    }
    names.sort();
    names
}

/// The device behind an interface of the pod, if there is exactly one.
fn device_of_interface(host: &Host, pod: &Pod, selector: &Selector) -> Result<Option<Mapping>> {
    let Some(link) = selector.link(pod)? else {
        return Ok(None);
    };

    match devices_behind(host, pod, &link)?.as_slice() {
        [only] => Ok(Some(only.clone())),
        _ => Ok(None),
    }
}

/// A warning, if the network names one function and the pod's interface is on another that has an RDMA
/// device of its own. A job can mean that, so it is no error.
pub(super) fn differs_from_interface(
    host: &Host,
    pod: &Pod,
    selector: &Selector,
) -> Result<Option<String>> {
    let Some(DeviceId::Trusted(named)) = &selector.device_id else {
        return Ok(None);
    };
    // Usually the named function's interface has gone into the pod, which spares a look there.
    let sysfs = host.namespace.sysfs()?;
    if sysfs.interfaces_on(named)?.is_empty() {
        return Ok(None);
    }

    let Some(Link {
        name,
        bus: Some(bus),
        ..
    }) = selector.link(pod)?
    else {
        return Ok(None);
    };
    if bus == *named || sysfs.count_on(&Parent::Bus(bus.clone()))? == 0 {
        return Ok(None);
    }
    Ok(Some(format!(
        "the network names the device on {named}, but the pod's interface {name} is on {bus}, so the \
         pod's RDMA device is not that of its interface. Give both plugins the same address"
    )))
}

/// Completes "this node has no".
fn describe_missing(host: &Host, parent: &Parent, selector: &Selector) -> Result<String> {
    let device = match &selector.host_name {
        Some(name) => format!("RDMA device {name}"),
        None => "RDMA device".to_owned(),
    };

    match parent.bus() {
        Some(bus) if host.namespace.sysfs()?.has_bus_device(bus)? => {
            Ok(format!("{device} on {bus}"))
        }
        Some(bus) => Ok(format!("{} device {bus}", bus.bus_name())),
        None => Ok(device),
    }
}

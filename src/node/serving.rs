//! Whether a scheduler may give a device to a new pod.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use super::attach::public_error;
use super::{Availability, DeviceRef, Holder, NodeDevice, Place, PortHealth, uplinks};
use crate::attach::{Hardware, NfsMounts, Selector, ensure_may_leave_host};
use crate::error::{Error, Refusal, Result};
use crate::kernel::netlink::nldev::Device;
use crate::survey::Host;
use crate::types::bus::{BusId, Parent};
use crate::types::device::DeviceIndex;

/// What the host relies on, which is the same whichever device is asked about.
pub(super) struct HostNeeds {
    host: Host,
    mounts: NfsMounts,
    uplinks: BTreeSet<BusId>,
    hardware: KnownHardware,
}

/// The hardware of each device that has been asked about. No later device gets the same index, so this
/// is never out of date.
#[derive(Clone, Debug, Default)]
pub(super) struct KnownHardware(Arc<Mutex<BTreeMap<DeviceIndex, Hardware>>>);

impl KnownHardware {
    fn of(&self, host: &Host, device: &Device) -> Result<Hardware> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(hardware) = known().get(&device.index) {
            return Ok(*hardware);
        }

        let hardware = Hardware::read(host, device)?;
        // A refusal rests on counts that other programs change too, so that is checked again.
        if hardware.can_move == Some(true) {
            known().insert(device.index, hardware);
        }
        Ok(hardware)
    }
}

impl HostNeeds {
    pub fn read(hardware: &KnownHardware) -> Result<Self> {
        let mut needs = Self {
            host: Host::open()?,
            mounts: NfsMounts::default(),
            uplinks: BTreeSet::new(),
            hardware: hardware.clone(),
        };

        // In shared mode the host gives up nothing.
        if !needs.host.is_shared() {
            needs.mounts = NfsMounts::read(&needs.host)?;
            needs.uplinks = uplinks::find(&needs.host.namespace)?;
        }
        Ok(needs)
    }

    pub fn ensure_can_serve(&self, device: &NodeDevice) -> Result<()> {
        let host = &self.host;
        let (Availability::Free | Availability::Shared, Some(index)) =
            (device.availability(), device.index)
        else {
            let holder = device.holders.first();
            return Err(Error::Held {
                device: format!("RDMA device {}", device.host_name),
                holder: holder.map_or("another namespace".into(), Holder::describe),
            });
        };
        let Some(details) = host.namespace.netlink()?.device(index)? else {
            return Err(Error::NoDevice(device.name.to_string()));
        };

        let sysfs = host.namespace.sysfs()?;
        let health = device.health(sysfs, sysfs)?;
        let refuse = |reason, fault: &str| {
            let message = format!("RDMA device {} {fault}", device.name);
            Err(Error::CannotAttach { reason, message })
        };
        if !health.is_healthy() {
            return refuse(Refusal::Unhealthy, &health.to_string());
        }
        // A VF's network brings its interface up. In shared mode none does that for a PF's.
        let is_active = health.has(PortHealth::Active);
        if host.is_shared() && !is_active && sysfs.physical_function(&device.name)?.is_none() {
            return refuse(Refusal::Unhealthy, "has an interface that is down");
        }
        if host.namespace.netlink()?.verbs_name(index)?.is_none() {
            return refuse(Refusal::Unhealthy, "has no uverbsN");
        }
        if let Some(bus) = &device.bus_id
            && host.namespace.devices_for_pods_on(bus)?.len() > 1
        {
            return refuse(Refusal::Ambiguous, &format!("is one of several on {bus}"));
        }

        if host.is_shared() {
            return Ok(());
        }
        // A pod's network may take the interface too, and a claim's author cannot know what that would cut off.
        if let Some(bus) = &device.bus_id {
            if self.uplinks.contains(bus) {
                return refuse(Refusal::UsedByHost, "carries the node's default route");
            }
            if sysfs.has_functions(bus)? {
                return refuse(
                    Refusal::UsedByHost,
                    "is a PF, whose functions need it on the host",
                );
            }
        }

        let parent = device.bus_id.clone().into();
        match ensure_may_leave_host(
            host,
            &self.mounts,
            &parent,
            &details,
            self.hardware.of(host, &details)?,
            None,
            &Selector::default(),
        ) {
            Ok(_) => Ok(()),
            Err(error) => Err(public_error(error, &DeviceRef::Name(device.name.clone()))),
        }
    }

    /// This reads no record, and enters no pod.
    pub fn ensure_will_serve(&self, bus: &BusId) -> Result<()> {
        let host = &self.host;
        let Some(name) = host.namespace.devices_for_pods_on(bus)?.pop() else {
            let is_in_a_pod = host
                .namespace
                .sysfs()?
                .count_on(&Parent::Bus(bus.clone()))?
                > 0;
            return is_in_a_pod
                .then_some(())
                .ok_or_else(|| DeviceRef::Bus(bus.clone()).not_found());
        };

        let mut device = NodeDevice::unheld(name, Some(bus.clone()), Place::Host);
        device.index = host
            .namespace
            .netlink()?
            .device_named(&device.name)?
            .map(|details| details.index);
        match self.ensure_can_serve(&device) {
            // An earlier pod's ADD has just taken it.
            Err(Error::Held { .. }) => Ok(()),
            result => result,
        }
    }
}

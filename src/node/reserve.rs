//! Promises devices to pods that do not exist yet, as a DRA driver does.

use std::time::Instant;

use super::attach::public_error;
use super::{Availability, DeviceRef, Holder, Node, NodeDevice, Place, PortHealth};
use crate::attach::{NfsMounts, Selector, ensure_may_leave_host};
use crate::backoff::Backoff;
use crate::error::{Error, Refusal, Result};
use crate::state::presence;
use crate::state::reservation::{self, Draft, Reservation};
use crate::survey::Host;
use crate::types::bus::{BusId, Parent};

impl Node {
    /// Fails unless a new pod could be given this device of an inventory now. The error is the
    /// reason: [`Error::Held`], [`Error::Immovable`], [`Error::HasSubDevice`], or
    /// [`Error::CannotAttach`] for a device that is not [healthy](NodeDevice::health) or that the host
    /// uses. It changes nothing, and takes no lock.
    ///
    /// To find out whether the driver can move the device, this opens its `uverbsN` for a moment.
    pub fn ensure_can_serve(&self, device: &NodeDevice) -> Result<()> {
        let host = Host::open()?;
        ensure_can_serve(&host, &NfsMounts::read(&host)?, device)
    }

    /// As [`Self::ensure_can_serve`] for each of these devices, in their order. What is not about one
    /// device is read only once.
    pub fn ensure_each_can_serve(&self, devices: &[NodeDevice]) -> Result<Vec<Result<()>>> {
        let host = Host::open()?;
        let mounts = NfsMounts::read(&host)?;
        let judge = |device| ensure_can_serve(&host, &mounts, device);
        Ok(devices.iter().map(judge).collect())
    }

    /// Promises devices to pods. Nothing moves now. A network with `claimedDevices` moves them into
    /// the pod, and the NRI plugin gives its containers their files, or fails those that cannot have
    /// them.
    ///
    /// It fails as [`Self::ensure_can_serve`] does, except that an earlier pod may still have a
    /// device. It waits for the NRI plugin until `deadline`, and reserves nothing after that. It
    /// replaces a reservation that has this key.
    pub fn reserve(&self, reservation: &Reservation, deadline: Instant) -> Result<()> {
        await_nri_plugin(deadline)?;
        for bus in reservation.devices.values() {
            self.ensure_will_serve(bus)?;
        }
        if Instant::now() > deadline {
            return Err(Error::DeadlinePassed);
        }
        reservation::write(reservation, Draft::New)
    }

    /// This reads no record and no other device, so it does not grow with the node.
    fn ensure_will_serve(&self, bus: &BusId) -> Result<()> {
        let host = Host::open()?;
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

    /// Replaces the reservation that has this one's key, without any check, since its pods may be
    /// running. Returns false, and writes nothing, if there is none.
    pub fn update_reservation(&self, reservation: &Reservation) -> Result<bool> {
        match reservation::read(&reservation.key)? {
            None => Ok(false),
            Some(old) if old == *reservation => Ok(true),
            Some(_) => reservation::write(reservation, Draft::Update).map(|()| true),
        }
    }

    /// Ends a reservation, if there is one. A device that a pod has stays there until that pod's DEL.
    pub fn unreserve(&self, key: &str) -> Result<()> {
        reservation::remove(key)
    }

    /// The reservation that has this key.
    pub fn reservation(&self, key: &str) -> Result<Option<Reservation>> {
        reservation::read(key)
    }

    /// Every reservation that can be read, sorted by key.
    pub fn reservations(&self) -> Result<Vec<Reservation>> {
        Ok(reservation::all()?.readable)
    }
}

fn ensure_can_serve(host: &Host, mounts: &NfsMounts, device: &NodeDevice) -> Result<()> {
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
    let is_active = health
        .ports
        .values()
        .any(|port| *port == PortHealth::Active);
    if host.is_shared() && !is_active && sysfs.device(&device.name)?.physical_function.is_none() {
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
    let parent = device.bus_id.clone().into();
    match ensure_may_leave_host(host, mounts, &parent, &details, None, &Selector::default()) {
        Ok(_) => Ok(()),
        Err(error) => Err(public_error(error, &DeviceRef::Name(device.name.clone()))),
    }
}

fn await_nri_plugin(deadline: Instant) -> Result<()> {
    let mut backoff = Backoff::new(deadline.saturating_duration_since(Instant::now()));
    while !presence::is_serving()? {
        if backoff.has_timed_out() {
            return Err(Error::CannotAttach {
                reason: Refusal::NoNriPlugin,
                message:
                    "this node's NRI plugin rdma-cni is not connected to the container runtime, \
                          so the pod would start without its RDMA device files"
                        .into(),
            });
        }
        backoff.pause();
    }
    Ok(())
}

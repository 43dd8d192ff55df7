//! Promises devices to pods that do not exist yet, as a DRA driver does.

use std::time::Instant;

use super::serving::HostNeeds;
use super::{Node, NodeDevice};
use crate::backoff::Backoff;
use crate::error::{Error, Refusal, Result};
use crate::state::presence;
use crate::state::reservation::{self, Draft, Reservation};

impl Node {
    /// Fails unless a new pod could be given this device of an inventory now. The error is the
    /// reason: [`Error::Held`], [`Error::Immovable`], [`Error::HasSubDevice`], or
    /// [`Error::CannotAttach`] for a device that is not [healthy](NodeDevice::health) or that the host
    /// uses. In exclusive mode the host uses an adapter that has VFs, or carries its default route.
    /// This changes nothing, and takes no lock.
    ///
    /// To find out whether the driver can move the device, this opens its `uverbsN` for a moment. A
    /// `Node` and its clones do that once for a device that can move.
    pub fn ensure_can_serve(&self, device: &NodeDevice) -> Result<()> {
        HostNeeds::read(&self.hardware)?.ensure_can_serve(device)
    }

    /// As [`Self::ensure_can_serve`] for each of these devices, in their order. What is not about one
    /// device is read only once.
    pub fn ensure_each_can_serve(&self, devices: &[NodeDevice]) -> Result<Vec<Result<()>>> {
        let needs = HostNeeds::read(&self.hardware)?;
        Ok(devices
            .iter()
            .map(|device| needs.ensure_can_serve(device))
            .collect())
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
        let needs = HostNeeds::read(&self.hardware)?;
        for bus in reservation.devices.values() {
            needs.ensure_will_serve(bus)?;
        }
        if Instant::now() > deadline {
            return Err(Error::DeadlinePassed);
        }
        reservation::write(reservation, Draft::New)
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

//! The one release procedure of DEL, GC and a failed ADD: bring the device home, restore its name
//! and QoS, and remove the record last. It can be killed at any point and run again.

use log::{debug, warn};
use nix::errno::Errno;

use super::{Custodian, Pod, Whereabouts};
use crate::error::{Error, Result, Unless};
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::Device;
use crate::store::{Claim, Role, Terms};
use crate::{files, qos};

pub(crate) enum Outcome {
    Released,
    /// The device is out of reach, so the record stays.
    Away,
    /// All is done, but the record could not be removed.
    RecordStuck(Error),
}

impl Outcome {
    pub fn of_removing(claim: &Claim) -> Self {
        files::remove(&claim.path).map_or_else(Self::RecordStuck, |()| Self::Released)
    }
}

impl Custodian<'_> {
    /// The device is taken out of no namespace but `pod`.
    pub fn release(&self, claim: &Claim, pod: Option<&Pod>) -> Result<Outcome> {
        let mut terms = claim.record.terms();
        let home = &self.host.namespace;
        let whereabouts = self.host.locate(&claim.record, pod)?;
        debug!("releasing {}: {whereabouts:?}", claim.path.display());
        match (whereabouts, pod) {
            (Whereabouts::Gone, _) => {}
            _ if terms.role == Role::Shared => {}
            (Whereabouts::Home(device), _) if home.netlink()?.await_arrival(&device)? => {
                // A Go record may be from an earlier boot, which named its devices otherwise.
                if claim.record.details.is_none() && device.name != terms.pod_name {
                    terms.host_name = device.name.clone();
                }
                self.restore(&device, &terms, home);
            }
            (Whereabouts::InPod(_), Some(_)) if self.is_still_used(claim)? => {}
            (Whereabouts::InPod(device), Some(pod)) if terms.role == Role::Found => {
                self.restore(&device, &terms, &pod.namespace);
            }
            (Whereabouts::InPod(device), Some(pod)) => {
                // The device may be removed, or the pod may move it, at this very moment.
                let moved = self
                    .transfer(&device, &pod.namespace, home)
                    .unless(Errno::EINVAL)
                    .unless(Errno::ENODEV)?;
                if moved.flatten().is_none() {
                    return Ok(Outcome::Away);
                }
                self.restore(&device, &terms, home);
            }
            _ => return Ok(Outcome::Away),
        }
        Ok(Outcome::of_removing(claim))
    }

    /// Whether another attachment of this pod, or a newer pod, has the device.
    pub fn is_still_used(&self, claim: &Claim) -> Result<bool> {
        let same_device = |other: &Claim| other.record.host_name == claim.record.host_name;
        let uses = |other: &Claim| match (&claim.record.details, &other.record.details) {
            (Some(ours), Some(theirs)) => {
                (ours.index, ours.netns, &ours.boot_id)
                    == (theirs.index, theirs.netns, &theirs.boot_id)
            }
            (Some(ours), None) => {
                same_device(other) && other.is_go_record_of(&ours.attachment.container_id)
            }
            // A Go record names no pod, so only a later record shows that the device has moved on.
            (None, Some(theirs)) => same_device(other) && theirs.boot_id == self.host.boot_id,
            (None, None) => files::modified(&other.path) > files::modified(&claim.path),
        };
        Ok(self.store.neighbours(claim)?.iter().any(uses))
    }

    /// A failure here is only a warning: DEL's error would stop the chain, and a retry would fare
    /// no better.
    fn restore(&self, device: &Device, terms: &Terms, place: &Namespace) {
        let attempt = |result: Result<()>| {
            result
                .map_err(|error| warn!("{} is not as it was before the pod: {error}", device.name))
                .is_ok()
        };
        let renamed = device.name != terms.host_name
            && attempt(
                place
                    .netlink()
                    .and_then(|netlink| netlink.rename(device.index, &terms.host_name)),
            );
        let name = if renamed {
            &terms.host_name
        } else {
            &device.name
        };
        if terms.pod_qos.tc.is_some() {
            attempt(
                place
                    .sysfs()
                    .and_then(|sysfs| qos::set_traffic_class(sysfs, name, &terms.host_qos))
                    .map(drop),
            );
        }
        attempt(
            qos::set_connection_settings(self.lock.file(), name, &terms.host_qos, terms.pod_qos)
                .map(drop),
        );
    }
}

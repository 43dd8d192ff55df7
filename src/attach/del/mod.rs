//! DEL: takes a device back from a pod.

mod damaged;
mod plan;
mod sub_devices;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::time::Duration;

use log::{debug, warn};

pub(crate) use self::plan::NothingToRestore;
use self::plan::{DetachStep, Sighting};
use super::change::locked::{LockedParent, Operation};
use super::change::release::{self, Release};
use super::change::{moves, names};
use super::gc::stale::{self, GcReport};
use super::request::DetachRequest;
use crate::backoff::Backoff;
use crate::error::{Error, Result};
use crate::kernel::netlink::nldev::Device;
use crate::state::history;
use crate::state::lock::Caller;
use crate::state::record::{Origin, Record, Role};
use crate::state::record_file::Content;
use crate::state::store::Store;
use crate::survey::locate::{DeviceLocation, Located};
use crate::survey::{Host, Place, Pod, PodFinder, Standing, Survey};
use crate::types::device::DeviceName;

/// A device that is not back by then is worth a look into every namespace.
const USUAL_RETURN: Duration = Duration::from_millis(250);
const RETURN_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(PartialEq, Eq)]
pub(crate) enum Outcome {
    /// Another call has released the record meanwhile.
    NoRecord,
    /// The device is restored, on the host and under this name.
    Released {
        name: DeviceName,
        /// How long the kernel took to move it, if this call did that.
        move_time: Option<Duration>,
    },
    /// The device is restored, and left in the pod for an earlier plugin. The record is removed.
    RestoredInPod,
    /// The record is removed, and the device was not touched.
    RecordRemoved(NothingToRestore),
    /// A newer pod has the device. The record stays, to restore the device after that pod.
    RecordKept,
    /// The node is itself a namespace, and the kernel returns the device to the machine's. The record
    /// stays.
    LeftNode,
    /// The device has not come back. The record stays.
    NotBack,
}

/// The record that a DEL is about, or `None` if there is nothing to take back. This takes no lock.
pub(crate) fn find_record(store: &Store, request: &DetachRequest) -> Result<Option<Record>> {
    store.remove_draft(&store.path_of(&request.attachment))?;

    match store.read(&request.attachment)? {
        Content::Record(record) if record.belongs_to(&request.attachment) => Ok(Some(record)),
        Content::Record(_) | Content::Missing => Ok(None),
        Content::Damaged(file) => {
            let stand_in = match Host::open() {
                Ok(host) => {
                    let pod = open_pod(request.netns_path.as_deref())?;
                    damaged::stand_in_for(&file, &host, request, pod.as_ref())?
                }
                Err(Error::NoSubsystem) => None,
                Err(error) => return Err(error),
            };
            if stand_in.is_none() {
                store.remove(&file.path)?;
            }
            Ok(stand_in)
        }
    }
}

/// Detaches a record's device. `netns_path` is where the caller says that the pod is.
///
/// Whatever fails, the record stays until the device is restored or is seen to be gone, so a later
/// DEL, ADD or GC can finish the work.
pub(crate) fn detach(
    store: &Store,
    record: &Record,
    container_id: &str,
    netns_path: Option<&Path>,
) -> Result<Outcome> {
    let host = match Host::open() {
        Ok(host) => host,
        // Without the RDMA subsystem every device is gone, and no call can be at work on one.
        Err(Error::NoSubsystem) => {
            store.remove(&record.path)?;
            return Ok(Outcome::RecordRemoved(NothingToRestore::Gone));
        }
        Err(error) => return Err(error),
    };
    let caller = Caller::new("DEL", record.pod(), Some(container_id));
    let del = Del {
        call: Operation {
            host: &host,
            store,
            caller,
        },
        record,
        container_id,
    };

    // The usual case: the device is in the namespace that the caller names, or is on the host.
    let mut outcome = del.try_once(open_pod(netns_path)?, &Sighting::None)?;

    // The caller's path may be empty or gone while a mount or a process keeps the namespace.
    if outcome == Outcome::NotBack
        && let Some(identity) = record.identity()
        && let Some(pod) = PodFinder::default().running_or_kept(identity)?
    {
        outcome = del.try_once(Some(pod), &Sighting::None)?;
    }

    // The namespace is dead, so the kernel returns the device.
    let mut backoff = Backoff::new(RETURN_TIMEOUT);
    while outcome == Outcome::NotBack && backoff.waited() < USUAL_RETURN {
        backoff.pause();
        outcome = del.try_once(None, &Sighting::None)?;
    }

    // It may also have done so long ago, and a newer pod has the device now.
    if outcome == Outcome::NotBack {
        let sighting = look_everywhere(&del.call, record)?;
        outcome = del.try_once(None, &sighting)?;

        while outcome == Outcome::NotBack && !backoff.has_timed_out() {
            backoff.pause();
            outcome = del.try_once(None, &sighting)?;
        }
    }
    Ok(outcome)
}

/// The namespace at the caller's path, if there is one.
fn open_pod(path: Option<&Path>) -> Result<Option<Pod>> {
    path.map_or(Ok(None), Pod::at)
}

/// Looks into every namespace for a device that DEL has waited for in vain.
fn look_everywhere(call: &Operation<'_>, record: &Record) -> Result<Sighting> {
    let survey = Survey::at_once(call.host, call.store, vec![record.parent.clone()])?;
    let in_reach = Vec::from_iter(
        survey
            .devices
            .iter()
            .filter(|device| device.place != Place::Unreachable),
    );

    for device in &in_reach {
        let index = device.details.as_ref().map(|details| details.index);
        let Some(identity) = record
            .identity()
            .filter(|identity| Some(identity.index) == index)
        else {
            continue;
        };
        if device.place == Place::Host
            || device.netns.is_some_and(|id| id.is_same_as(identity.netns))
        {
            return Ok(Sighting::None);
        }
        if device.place.is_outside_node()? {
            return Ok(Sighting::OutsideNode);
        }
        return Ok(Sighting::InAnotherNamespace(device.name.clone()));
    }
    if !survey.lacks_a_device {
        return Ok(if record.identity().is_some() {
            Sighting::Gone
        } else {
            Sighting::None
        });
    }

    let is_out_of_reach = |name: &DeviceName| in_reach.iter().all(|device| device.name != *name);
    sub_devices::delete(call.host, &record.parent, is_out_of_reach)?;
    if Place::Unreachable.is_outside_node()? {
        return Ok(Sighting::OutsideNode);
    }
    Ok(Sighting::None)
}

/// One DEL.
struct Del<'a> {
    call: Operation<'a>,
    /// The record as it was before the lock.
    record: &'a Record,
    container_id: &'a str,
}

impl Del<'_> {
    /// One try, under the lock. The device is taken out of no namespace but `pod`, which is closed
    /// afterwards, because an open namespace cannot die and return its device.
    fn try_once(&self, pod: Option<Pod>, sighting: &Sighting) -> Result<Outcome> {
        let mut locked = LockedParent::open(&self.call, &self.record.parent)?;
        let Some(record) = self.record_now(&locked) else {
            locked.records.ensure_has_all_of(self.container_id)?;
            return Ok(Outcome::NoRecord);
        };

        // In shared mode nothing was moved or changed.
        if record.role() == Role::Shared {
            locked.remove(&record)?;
            return Ok(Outcome::RecordRemoved(NothingToRestore::Shared));
        }

        let state = locked.locate(pod.as_ref())?;
        let own =
            state
                .devices
                .locate(&locked.host.boot_id, pod.as_ref().map(|pod| pod.id), record);
        let others = state.others_of_device(&own);
        ensure_runs_on_host(&locked, &own)?;

        // The device may leave the pod only if no record that could not be read has a claim on it.
        if let DeviceLocation::Pod(_) = own.location {
            locked.records.ensure_has_all_of(self.container_id)?;
        }

        let step = plan::decide(&own, self.container_id, &others, sighting);
        debug!("decided on {step:?}");
        if let DetachStep::MoveToHost(device) | DetachStep::RestoreInPod(device) = &step {
            sub_devices::delete(locked.host, &locked.parent, |name| *name == device.name)?;
        }
        let mut records = vec![&own.record];
        records.extend(others.iter().map(|other| &other.record));

        match (step, &pod) {
            (DetachStep::MoveToHost(mut device), Some(pod)) => {
                let former_name = device.name.clone();
                let move_time = moves::to_host(&locked, pod, &mut device)?;
                if move_time.is_none() {
                    return Ok(Outcome::NotBack);
                }
                // Any other record of the device is a dead pod's, and has just become stale.
                let host_name = history::host_name(&records, own.record.name_in_pod());
                let name = self.release(locked, device, &records, &host_name, &former_name)?;
                Ok(Outcome::Released { name, move_time })
            }
            (DetachStep::RestoreOnHost(device), _) => {
                let host_name = history::host_name_whoever_renamed(&records, &device.name);
                let former_name = device.name.clone();
                let name = self.release(locked, device, &records, &host_name, &former_name)?;
                Ok(Outcome::Released {
                    name,
                    move_time: None,
                })
            }
            (DetachStep::RestoreInPod(mut device), Some(pod)) => {
                release::restore_for_good(
                    &locked,
                    &pod.namespace,
                    &mut device,
                    &own.record.settings,
                )?;
                locked.remove(&own.record)?;
                Ok(Outcome::RestoredInPod)
            }
            (DetachStep::RemoveRecord(reason), _) => {
                // A killed ADD of this attachment may have left the device under a private name.
                if let (DeviceLocation::Pod(mut device), Some(pod)) = (own.location.clone(), &pod)
                    && reason == NothingToRestore::StillInUse
                    && device.name.is_private()
                {
                    names::rename_or_make_neutral(
                        &pod.namespace,
                        &mut device,
                        own.record.name_in_pod(),
                    )?;
                }
                locked.remove(&own.record)?;
                Ok(Outcome::RecordRemoved(reason))
            }
            (DetachStep::GiveUp, _) => Ok(Outcome::LeftNode),
            (DetachStep::KeepRecord, _) => Ok(Outcome::RecordKept),
            // Without a pod, no device is ever located in one.
            (DetachStep::Wait, _)
            | (DetachStep::MoveToHost(_) | DetachStep::RestoreInPod(_), None) => {
                Ok(Outcome::NotBack)
            }
        }
    }

    /// The record as it is under the lock. Container IDs recur, so a later pod's may be at its path.
    fn record_now(&self, locked: &LockedParent<'_>) -> Option<Record> {
        let (earlier, records) = (self.record, &locked.records);

        let Some(now) = records.at(&earlier.path) else {
            let is_damaged = records.damaged.iter().any(|file| file.path == earlier.path);
            let stands_in = matches!(earlier.origin, Origin::Damaged(_));
            return (is_damaged && stands_in).then(|| earlier.clone());
        };
        let is_same_pod = match (now.identity(), earlier.identity()) {
            (Some(now), Some(earlier)) => now.netns.is_same_as(earlier.netns),
            _ => true,
        };
        (is_same_pod && now.parent == earlier.parent).then(|| now.clone())
    }

    /// Releases a device that is on the host. Then it gives up the lock, and settles the names that
    /// this device and another one have had of each other. Returns its name.
    fn release(
        &self,
        mut locked: LockedParent<'_>,
        mut device: Device,
        records: &[&Record],
        host_name: &DeviceName,
        former_name: &DeviceName,
    ) -> Result<DeviceName> {
        let released = release::on_host(&mut locked, &mut device, records, host_name)?;
        drop(locked);

        let mut report = GcReport::default();
        if *former_name != device.name {
            stale::hand_over(&self.call, former_name, &mut report)?;
        }
        if let Release::AwaitsName(name) = released {
            stale::hand_over(&self.call, &name, &mut report)?;
            let now = self.call.host.namespace.netlink()?.device(device.index)?;
            device = now.unwrap_or(device);
            if device.name != name {
                warn!(
                    "a pod's RDMA device is named {name}, so the device that had that name is {} \
                     until it is free again",
                    device.name
                );
            }
        }

        // The other device's record stays, so its trouble is no failure of this DEL.
        if let Err(error) = report.finish() {
            warn!("{error}");
        }
        Ok(device.name)
    }
}

/// A DEL that is run inside a pod would move the device into that pod, or take it for returned.
fn ensure_runs_on_host(locked: &LockedParent<'_>, own: &Located) -> Result<()> {
    let mut standing = locked.host.standing(&locked.records.all)?;
    if standing != Standing::Recorded {
        standing = locked.host.standing(&locked.store.load().all)?;
    }

    match standing {
        Standing::Recorded | Standing::Presumed => Ok(()),
        // The runtime's word is good enough, unless the caller's namespace has the device already.
        Standing::Unsure if !matches!(own.location, DeviceLocation::Host(_)) => Ok(()),
        Standing::Unsure | Standing::NotHost => Err(Error::NotHost),
    }
}

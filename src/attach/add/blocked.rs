//! Says who has the device or the name that an ADD could not get.
//!
//! That decides whether ADD waits, since a dead pod's device comes back and a running pod's does
//! not. It can take a look into every namespace, so it is done without the lock.

use crate::attach::change::locked::Operation;
use crate::attach::error::{AttachError, Obstacle, WantedDevice};
use crate::attach::select::devices_behind;
use crate::error::{Error, Result};
use crate::kernel::sysfs::VerbsDevice;
use crate::resolve;
use crate::survey::locate::{DeviceLocation, locate_alone};
use crate::survey::{Host, Place, Pod, PodFinder, Survey, SurveyedDevice};
use crate::types::bus::Parent;
use crate::types::device::DeviceName;

/// An error that says who is in an ADD's way.
pub(super) struct Explanation {
    pub error: AttachError,
    obstacle: Obstacle,
    /// The verbs devices of the device that is waited for. Every move replaces them.
    witnesses: Vec<VerbsDevice>,
}

impl Explanation {
    pub fn find(call: &Operation<'_>, pod: &Pod, obstacle: Obstacle) -> Result<Self> {
        let device = match &obstacle {
            Obstacle::Elsewhere(wanted) | Obstacle::NameReserved(wanted) => {
                find(call, vec![wanted.parent.clone()], |device| {
                    is_wanted(device, wanted)
                })?
            }
            Obstacle::NameTaken(name) => {
                let parents = call.host.namespace.sysfs()?.parents_of_verbs_owner(name)?;
                find(call, parents, |device| device.name == *name)?
            }
            Obstacle::NoDeviceBehind(_) => None,
        };

        let error = match &obstacle {
            Obstacle::Elsewhere(wanted) => explain_absence(wanted, device.as_ref())?,
            Obstacle::NameReserved(wanted) => explain_reserved_name(wanted, device.as_ref()),
            Obstacle::NameTaken(name) => explain_taken_name(name, device.as_ref()),
            Obstacle::NoDeviceBehind(ifname) => explain_bare_interface(call, pod, ifname)?,
        };
        Ok(Self {
            error,
            obstacle,
            witnesses: device.map(|device| device.verbs).unwrap_or_default(),
        })
    }

    /// Whether a later try, which has met this obstacle, can go on waiting without a new search. It
    /// can if the device has not moved since, because a dead pod stays dead.
    pub fn still_serves_for(&self, host: &Host, obstacle: &Obstacle) -> bool {
        let is_unchanged = |verbs| {
            let sysfs = host.namespace.sysfs();
            sysfs
                .and_then(|sysfs| sysfs.is_unchanged(verbs))
                .unwrap_or(false)
        };
        self.obstacle == *obstacle
            && !self.witnesses.is_empty()
            && self.witnesses.iter().all(is_unchanged)
    }
}

/// Of several devices that fit, one on the host is the least likely to be in the way.
fn find(
    call: &Operation<'_>,
    parents: Vec<Parent>,
    fits: impl Fn(&SurveyedDevice) -> bool,
) -> Result<Option<SurveyedDevice>> {
    let devices = Survey::at_once(call.host, call.store, parents)?.devices;
    Ok(devices
        .into_iter()
        .filter(fits)
        .min_by_key(|device| device.place == Place::Host))
}

fn is_wanted(device: &SurveyedDevice, wanted: &WantedDevice) -> bool {
    // Software devices share a parent, and every pod's can have one name.
    wanted.name.as_ref().is_none_or(|name| {
        *name == device.host_name || (*name == device.name && device.parent != Parent::Software)
    })
}

/// Names whoever has a device for good. That is a pod only if the device is seen in its namespace.
fn running_holder(device: &SurveyedDevice) -> Option<String> {
    let Place::Namespace { path, .. } = &device.place else {
        return None;
    };
    let place = format!("the namespace {}", path.display());

    match device.holders.first() {
        None => Some(place),
        // A Go record cannot prove that this namespace is its own.
        Some(record) if record.identity().is_none() => Some(format!(
            "{place} (last recorded for {})",
            record.describe_pod()
        )),
        Some(record) => (!device.is_stranded).then(|| record.describe_pod()),
    }
}

/// The error for a device that is on its way back from a dead pod, or has just arrived.
fn returning(device: &SurveyedDevice, words: String) -> Option<AttachError> {
    let record = device.holders.first().or(device.leftovers.first())?;
    let mut holder = record.describe_pod();
    if !device.is_at_rest {
        holder += ", whose own ADD or DEL has not finished";
    }
    Some(AttachError::Returning {
        device: words,
        holder,
    })
}

fn explain_absence(wanted: &WantedDevice, device: Option<&SurveyedDevice>) -> Result<AttachError> {
    let place = device.map_or(&Place::Unreachable, |device| &device.place);
    let has_record = device.is_some_and(|device| !device.holders.is_empty());
    if !has_record && place.is_outside_node()? {
        return Ok(AttachError::OutsideNode(wanted.clone()));
    }

    if let Some(device) = device {
        let words = format!("RDMA device {}", device.host_name);
        if let Some(holder) = running_holder(device) {
            return Ok(AttachError::Held {
                device: words,
                holder,
            });
        }
        if let Some(error) = returning(device, words) {
            return Ok(error);
        }
    }
    Ok(AttachError::Returning {
        device: wanted.to_string(),
        holder: "another namespace".into(),
    })
}

fn explain_reserved_name(wanted: &WantedDevice, device: Option<&SurveyedDevice>) -> AttachError {
    let holder = device.and_then(running_holder);
    if holder.is_none()
        && let Some(error) = device.and_then(|device| returning(device, wanted.to_string()))
    {
        return error;
    }

    AttachError::NameClash {
        name: wanted
            .name
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default(),
        reason: format!(
            "the host name of a device that {} holds",
            holder.as_deref().unwrap_or("a pod")
        ),
    }
}

fn explain_taken_name(name: &DeviceName, device: Option<&SurveyedDevice>) -> AttachError {
    let without_a_holder = Error::NameTaken(name.to_string()).into();
    let Some(device) = device else {
        return without_a_holder;
    };

    let host_name = &device.host_name;
    match running_holder(device) {
        Some(holder) => AttachError::NameClash {
            name: name.to_string(),
            reason: format!("already taken by RDMA device {host_name} of {holder}"),
        },
        None => returning(device, format!("RDMA device {host_name}, named {name},"))
            .unwrap_or(without_a_holder),
    }
}

/// The interface may have a device all the same. The host sees nothing of a software device that is
/// in a pod, nor of any device in mid-move.
fn explain_bare_interface(call: &Operation<'_>, pod: &Pod, ifname: &str) -> Result<AttachError> {
    let host = call.host;
    let mut error = AttachError::NoDeviceBehind(ifname.into());
    let Some(link) = pod.namespace.link(ifname)? else {
        return Ok(error);
    };

    let mut pods = PodFinder::default();
    for record in call.store.load().all {
        let Some(identity) = record.identity_in(&host.boot_id) else {
            continue;
        };
        let is_in_sight = record.parent != Parent::Software
            && !host
                .namespace
                .sysfs()?
                .verbs_owners_on(&record.parent)?
                .is_empty();
        if is_in_sight || locate_alone(host, pod, &record)?.location != DeviceLocation::Elsewhere {
            continue;
        }

        let device = format!("RDMA device {}", record.host_name());
        let Some(other) = pods.running(identity)? else {
            // Whether this is the interface's device shows only once it is back, so no pod is named.
            error = AttachError::Returning {
                device: format!("{device}, which may be that of interface {ifname},"),
                holder: "a deleted pod".into(),
            };
            continue;
        };
        let search = resolve::Search::new(&pod.namespace, Some(&host.namespace));
        if !search
            .within(&other.namespace)
            .devices_of(&link)?
            .is_empty()
        {
            let holder = record.describe_pod();
            return Ok(AttachError::Held { device, holder });
        }
    }

    // The device may also have come back since ADD looked.
    if let Some(mapping) = devices_behind(host, pod, &link)?.first() {
        error = AttachError::Returning {
            device: format!("RDMA device {}", mapping.device),
            holder: "another namespace".into(),
        };
    }
    Ok(error)
}

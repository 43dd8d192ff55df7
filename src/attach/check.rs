//! CHECK: asks the kernel whether a device is in its pod. It takes no lock and changes nothing.
//!
//! A false alarm stops pods from starting, so a name or a setting that the pod has changed is none.

use super::error::{AttachError, NotDone, Obstacle};
use super::request::Selector;
use super::select;
use crate::state::record::Record;
use crate::survey::locate::{DeviceLocation, locate_alone};
use crate::survey::{Host, Pod};
use crate::types::device::DeviceName;

/// Checks a record's device, and returns its host name.
pub(crate) fn recorded(host: &Host, pod: &Pod, record: &Record) -> Result<DeviceName, AttachError> {
    let name = record.host_name().clone();

    match locate_alone(host, pod, record)?.location {
        DeviceLocation::Pod(_) => Ok(name),
        DeviceLocation::Host(_) if host.is_shared() => Ok(name),
        _ => Err(AttachError::NotInPod(format!("RDMA device {name}"))),
    }
}

/// Checks the device of an attachment that has no record, and returns its name.
pub(crate) fn selected(
    host: &Host,
    pod: &Pod,
    selector: &Selector,
) -> Result<DeviceName, AttachError> {
    match select::without_records(host, pod, selector) {
        Ok(selected) if selected.is_in_pod || host.is_shared() => Ok(selected.device.name),
        Ok(selected) => Err(AttachError::NotInPod(format!(
            "RDMA device {}",
            selected.device.name
        ))),
        Err(NotDone::Failed(error)) => Err(error),
        Err(NotDone::Blocked(Obstacle::NoDeviceBehind(ifname))) => {
            Err(AttachError::NoDeviceBehind(ifname))
        }
        Err(NotDone::Blocked(Obstacle::Elsewhere(wanted))) => {
            Err(AttachError::NotInPod(wanted.to_string()))
        }
        Err(_) => Err(AttachError::NotInPod(selector.wanted().to_string())),
    }
}

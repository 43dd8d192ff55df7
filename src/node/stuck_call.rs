//! A call of the plugin that makes no progress.

use std::time::Duration;

use crate::state::lock::Progress;
use crate::state::record::Record;
use crate::survey::SurveyedDevice;
use crate::types::bus::{BusId, Parent};
use crate::types::device::DeviceName;

/// A call that holds a bus device's lock and makes no progress. Every other call for that bus device
/// fails until it ends.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StuckCall {
    /// `ADD`, `DEL` or `GC`. [`Node::attach`](super::Node::attach) counts as an ADD.
    pub verb: String,
    /// The host name of the device, if that can be told.
    pub device: Option<DeviceName>,
    /// The bus device. Software devices have none, and share one lock.
    pub bus_id: Option<BusId>,
    /// The pod's Kubernetes namespace.
    pub namespace: Option<String>,
    /// The pod's name.
    pub pod: Option<String>,
    /// The ID of the pod's sandbox container.
    pub container_id: Option<String>,
    /// The call's process, as its own PID namespace numbers it.
    pub pid: u32,
    /// The time since its last progress.
    pub duration: Duration,
}

impl StuckCall {
    pub(super) fn of(parent: &Parent, progress: Progress, devices: &[SurveyedDevice]) -> Self {
        let duration = progress.age();
        let caller = progress.caller;

        // Of a parent's several devices, the call's own has a record of its container.
        let on_parent = Vec::from_iter(devices.iter().filter(|device| device.parent == *parent));
        let is_callers = |record: &Record| {
            caller
                .container_id
                .as_ref()
                .is_some_and(|id| record.is_of_container(id))
        };
        let device = match on_parent.as_slice() {
            [only] => Some(only),
            several => several.iter().find(|device| {
                device
                    .holders
                    .iter()
                    .chain(&device.leftovers)
                    .any(is_callers)
            }),
        };

        Self {
            device: device.map(|device| device.host_name.clone()),
            verb: caller.verb,
            bus_id: parent.bus().cloned(),
            namespace: caller.pod.namespace,
            pod: caller.pod.name,
            container_id: caller.container_id,
            pid: caller.pid,
            duration,
        }
    }
}

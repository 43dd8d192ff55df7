//! How each kind of resource is listed.

use serde::Serialize;
use serde_json::{Value, json};

use crate::programs::ctl::output::cell;
use crate::{CmId, MemoryRegion, NodeDevice, Owner, QueuePair};

pub(super) trait Resource: Serialize + Sized {
    /// The JSON field that holds a device's list.
    const FIELD: &str;
    /// The title of the first column, which says where the resource is.
    const PLACE: &str;
    /// The titles of the columns that only this kind has.
    const TITLES: &[&str];

    fn owner(&self) -> &Owner;

    fn place(&self, device: &NodeDevice) -> String;

    fn cells(&self) -> Vec<String>;

    /// Further JSON fields of a device that has these.
    fn totals(_: &[Self]) -> Value {
        json!({})
    }
}

impl Resource for CmId {
    const FIELD: &str = "cm_ids";
    const PLACE: &str = "LINK";
    const TITLES: &[&str] = &["STATE", "SPACE", "SOURCE", "DESTINATION", "QP", "TYPE"];

    fn owner(&self) -> &Owner {
        &self.owner
    }

    fn place(&self, device: &NodeDevice) -> String {
        link(device, self.port)
    }

    fn cells(&self) -> Vec<String> {
        vec![
            self.state.to_string(),
            self.port_space.to_string(),
            cell(self.source),
            cell(self.destination),
            cell(self.qp_number),
            cell(self.qp_type),
        ]
    }
}

impl Resource for QueuePair {
    const FIELD: &str = "qps";
    const PLACE: &str = "LINK";
    const TITLES: &[&str] = &["QP", "REMOTE-QP", "TYPE", "STATE"];

    fn owner(&self) -> &Owner {
        &self.owner
    }

    fn place(&self, device: &NodeDevice) -> String {
        link(device, self.port)
    }

    fn cells(&self) -> Vec<String> {
        vec![
            self.qp_number.to_string(),
            cell(self.remote_qp_number),
            self.driver_type.clone().unwrap_or(self.qp_type.to_string()),
            self.state.to_string(),
        ]
    }
}

impl Resource for MemoryRegion {
    const FIELD: &str = "mrs";
    const PLACE: &str = "DEVICE";
    const TITLES: &[&str] = &["MR", "PINNED-BYTES"];

    fn owner(&self) -> &Owner {
        &self.owner
    }

    fn place(&self, device: &NodeDevice) -> String {
        device.name.to_string()
    }

    fn cells(&self) -> Vec<String> {
        vec![cell(self.id), cell(pinned_bytes(self))]
    }

    fn totals(regions: &[Self]) -> Value {
        let each = regions.iter().filter_map(pinned_bytes);
        json!({"pinned_bytes": each.fold(0, u64::saturating_add)})
    }
}

/// A region that spans the whole address space is paged on demand, and pins nothing.
fn pinned_bytes(region: &MemoryRegion) -> Option<u64> {
    (region.bytes != u64::MAX).then_some(region.bytes)
}

fn link(device: &NodeDevice, port: Option<u32>) -> String {
    format!("{}/{}", device.name, cell(port))
}

/// A process's name, or a kernel module's in brackets.
pub(super) fn command(owner: &Owner) -> String {
    match (&owner.command, &owner.module) {
        (None, Some(module)) => format!("[{module}]"),
        (command, _) => cell(command.as_ref()),
    }
}

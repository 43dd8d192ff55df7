//! How each kind of resource is listed.

use serde::Serialize;
use serde_json::{Value, json};

use crate::programs::ctl::output::cell;
use crate::{CmId, DeviceIndex, MemoryRegion, Netlink, NodeDevice, Owner, QueuePair};

pub(super) trait Resource: Serialize + Sized {
    /// The JSON field that holds a device's list.
    const FIELD: &'static str;

    fn list(netlink: &Netlink, index: DeviceIndex) -> crate::Result<Vec<Self>>;

    fn owner(&self) -> &Owner;

    fn header() -> Vec<&'static str>;

    fn row(&self, device: &NodeDevice, holder: String) -> Vec<String>;

    /// Further JSON fields of a device that has these.
    fn totals(_: &[Self]) -> Value {
        json!({})
    }
}

impl Resource for CmId {
    const FIELD: &'static str = "cm_ids";

    fn list(netlink: &Netlink, index: DeviceIndex) -> crate::Result<Vec<Self>> {
        netlink.cm_ids(index)
    }

    fn owner(&self) -> &Owner {
        &self.owner
    }

    fn header() -> Vec<&'static str> {
        vec![
            "LINK",
            "HOLDER",
            "STATE",
            "SPACE",
            "SOURCE",
            "DESTINATION",
            "QP",
            "TYPE",
            "PID",
            "COMMAND",
        ]
    }

    fn row(&self, device: &NodeDevice, holder: String) -> Vec<String> {
        vec![
            link(device, self.port),
            holder,
            self.state.to_string(),
            self.port_space.to_string(),
            cell(self.source),
            cell(self.destination),
            cell(self.qp_number),
            cell(self.qp_type),
            cell(self.owner.pid),
            command(&self.owner),
        ]
    }
}

impl Resource for QueuePair {
    const FIELD: &'static str = "qps";

    fn list(netlink: &Netlink, index: DeviceIndex) -> crate::Result<Vec<Self>> {
        netlink.queue_pairs(index)
    }

    fn owner(&self) -> &Owner {
        &self.owner
    }

    fn header() -> Vec<&'static str> {
        vec![
            "LINK",
            "HOLDER",
            "QP",
            "REMOTE-QP",
            "TYPE",
            "STATE",
            "PID",
            "COMMAND",
        ]
    }

    fn row(&self, device: &NodeDevice, holder: String) -> Vec<String> {
        vec![
            link(device, self.port),
            holder,
            self.qp_number.to_string(),
            cell(self.remote_qp_number),
            self.driver_type.clone().unwrap_or(self.qp_type.to_string()),
            self.state.to_string(),
            cell(self.owner.pid),
            command(&self.owner),
        ]
    }
}

impl Resource for MemoryRegion {
    const FIELD: &'static str = "mrs";

    fn list(netlink: &Netlink, index: DeviceIndex) -> crate::Result<Vec<Self>> {
        netlink.memory_regions(index)
    }

    fn owner(&self) -> &Owner {
        &self.owner
    }

    fn header() -> Vec<&'static str> {
        vec!["DEVICE", "HOLDER", "MR", "PINNED-BYTES", "PID", "COMMAND"]
    }

    fn row(&self, device: &NodeDevice, holder: String) -> Vec<String> {
        vec![
            device.name.to_string(),
            holder,
            cell(self.id),
            cell(pinned_bytes(self)),
            cell(self.owner.pid),
            command(&self.owner),
        ]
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
fn command(owner: &Owner) -> String {
    match (&owner.command, &owner.module) {
        (None, Some(module)) => format!("[{module}]"),
        (command, _) => cell(command.as_ref()),
    }
}

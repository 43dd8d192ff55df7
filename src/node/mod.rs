//! The whole node: every device, wherever it is, and who holds it.
//!
//! Only `attach`, `detach` and garbage collection take the plugin's locks. Everything else is a
//! survey, which reads beside the plugin's calls.

mod attach;
mod container;
mod detach;
mod device_ref;
mod health;
mod holder;
mod inventory;
mod observe;
mod pod;
mod ports;
mod reserve;
mod serving;
mod stuck_call;
mod uplinks;

use std::path::PathBuf;

pub use self::attach::AttachOptions;
pub use self::detach::DetachOptions;
pub use self::device_ref::DeviceRef;
pub use self::health::{Health, PortHealth};
pub use self::holder::{Holder, RecordedDevice};
pub(crate) use self::inventory::Availability;
pub use self::inventory::{Inventory, NodeDevice};
pub use self::stuck_call::StuckCall;
use crate::attach::{GcReport, gc};
use crate::error::Result;
use crate::state::store::{DEFAULT_DATA_DIR, Store};
use crate::survey::Host;
pub use crate::survey::Place;

/// The node that the caller runs on.
///
/// The caller must be in the host's network namespace. Where the plugin's records show that it is
/// not, nothing is judged stale or stranded, and [`Error::NotHost`](crate::Error::NotHost) says why.
///
/// ```no_run
/// for device in rdma_cni::Node::default().inventory()?.devices {
///     let pod = device.holders.first().and_then(|holder| holder.pod.as_deref());
///     println!("{} {:?} {pod:?}", device.name, device.place);
/// }
/// # Ok::<(), rdma_cni::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Node {
    store: Store,
    hardware: serving::KnownHardware,
}

impl Default for Node {
    /// A node whose plugin keeps its records in `/var/lib/cni/rdma`.
    fn default() -> Self {
        Self::new(DEFAULT_DATA_DIR)
    }
}

impl Node {
    /// A node whose plugin has this `dataDir`. The default one, and any other that an ADD has used,
    /// are read as well.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self {
            store: Store {
                directory: data_dir.into(),
            },
            hardware: serving::KnownHardware::default(),
        }
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    /// What each record that can be read says, whether or not it is still true.
    pub fn records(&self) -> Vec<RecordedDevice> {
        let records = self.store.load().all;
        records.iter().map(RecordedDevice::of).collect()
    }

    /// A dry run of [`Self::release_stale_records`], which also goes on after a failure.
    pub fn find_stale_records(&self) -> Result<GcReport> {
        Ok(gc::Garbage::find(&Host::open()?, &self.store)?.into_report())
    }

    /// Releases each record whose device is on the host or gone, and restores that device's name
    /// and QoS, as the plugin's GC does. It takes no device out of a namespace, and keeps the record
    /// of a device that a running pod has lost.
    ///
    /// It fails only if it cannot start. Every later failure is in the report.
    pub fn release_stale_records(&self) -> Result<GcReport> {
        gc::collect(&self.store, &|_, _| true)
    }
}

//! The whole node: every device, wherever it is, and who holds it.

mod census;
mod container;
mod holder;
mod inventory;
mod table;

use std::path::PathBuf;

pub use self::holder::Holder;
pub use self::inventory::{Inventory, NodeDevice, Place};
use crate::custody::{Custodian, Host};
use crate::error::Result;
use crate::store::{DEFAULT_DATA_DIR, Store};

/// The node that the caller runs on. The caller must be in the host's network namespace.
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
}

impl Default for Node {
    /// A node whose plugin keeps its records in `/var/lib/cni/rdma`.
    fn default() -> Self {
        Self::new(DEFAULT_DATA_DIR)
    }
}

impl Node {
    /// A node whose plugin has this `dataDir`. Any other that an ADD has used since the boot is
    /// read as well.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self {
            store: Store {
                directory: data_dir.into(),
            },
        }
    }

    /// The records that [`Self::collect_garbage`] would clear.
    pub fn garbage(&self) -> Result<Vec<PathBuf>> {
        let garbage = Host::open()?.garbage_in(self.store.list_node()?);
        let paths = garbage.paths();
        garbage.errors.into_iter().next().map_or(Ok(paths), Err)
    }

    /// Clears each record whose device is home or gone, and restores that device's name and QoS, as
    /// the plugin's GC does. It takes no device out of a namespace. Returns the records' paths.
    pub fn collect_garbage(&self) -> Result<Vec<PathBuf>> {
        let host = Host::open()?;
        let custodian = Custodian::begin(&host, &self.store)?;
        custodian.collect(self.store.list_node()?)
    }
}

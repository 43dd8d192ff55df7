//! RDMA devices on Linux: how they map to interfaces, bus devices and containers, and what their
//! counters say, in any network namespace.
//!
//! | To | Use |
//! |---|---|
//! | read devices, ports, GIDs, character devices and counters | [`Sysfs`] |
//! | find the devices of an interface or a bus device | [`resolve`] |
//! | list resources, rename, move | [`Netlink`], [`move_device`] |
//! | do any of that in another namespace | [`Namespace`] |
//! | see the whole node, or find a container | [`Node`] |
//! | give a namespace a device, and take it back | [`Node::attach`], [`Node::detach`] |
//! | promise devices to a pod, as a DRA driver does | [`Node::ensure_can_serve`], [`Node::reserve`] |
//!
//! No function prints, and none changes the calling thread's namespace.
//!
//! ```no_run
//! use rdma_cni::{Namespace, Node};
//!
//! let pod = Namespace::of(Node::default().container("3f1c")?);
//! let sysfs = pod.sysfs()?;
//! for device in sysfs.devices()? {
//!     println!("{device}: {:?}", sysfs.counters(&device)?);
//! }
//! # Ok::<(), rdma_cni::Error>(())
//! ```
//!
//! The default features only build the two binaries, so depend on this crate without them.

#![warn(missing_docs, clippy::print_stdout, clippy::print_stderr)]
#![cfg_attr(
    not(test),
    warn(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic
    )
)]
// Some helpers serve only rdmactl. Unused code is found by the build that has it.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod attach;
mod backoff;
mod error;
mod files;
mod kernel;
mod node;
mod pod;
#[doc(hidden)]
pub mod programs;
mod qos;
pub mod resolve;
mod state;
mod survey;
mod text;
mod types;

pub use attach::GcReport;
pub use error::{Error, Refusal, Result};
pub use kernel::moves::move_device;
pub use kernel::namespace::Namespace;
pub use kernel::netlink::nldev::{
    CmId, CmState, Device, MemoryRegion, NamespaceMode, Netlink, Owner, PortSpace, QpState, QpType,
    QueuePair,
};
pub use kernel::netns::Netns;
pub use kernel::sysfs::{
    CharDevice, CharDeviceKind, Counters, DeviceCounters, DeviceInfo, Distance, Gid, GidType,
    LinkLayer, Managed, PciPlace, Port, PortCounters, PortState, Sysfs,
};
pub use node::{
    AttachOptions, DetachOptions, DeviceRef, Health, Holder, Inventory, Node, NodeDevice, Place,
    PortHealth, RecordedDevice, StuckCall,
};
pub use qos::{traffic_class, type_of_service};
pub use state::reservation::{PodUse, Reservation, ReservedPod};
pub use types::bus::BusId;
pub use types::device::{DeviceIndex, DeviceName, Guid};

/// The decoders, for the targets in `tests/fuzz`.
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzz {
    pub fn netconf(bytes: &[u8]) {
        crate::programs::plugin::decode_any(bytes);
    }

    pub fn netlink(bytes: &[u8]) {
        crate::kernel::netlink::decode_any(bytes);
    }

    pub fn nri(bytes: &[u8]) {
        crate::programs::nri::decode_any(bytes);
    }

    pub fn record(bytes: &[u8]) {
        let path = std::path::Path::new("record");
        let _ = crate::state::record_file::decode(path, std::time::SystemTime::UNIX_EPOCH, bytes);
    }
}

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases: 2000,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

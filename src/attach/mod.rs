//! Gives a pod its RDMA device, and takes it back.
//!
//! Start with [`attach()`] and [`detach()`], which are ADD and DEL. docs/architecture.md walks
//! through both. Nothing here knows of CNI's input or its error codes.

mod apply;
#[expect(clippy::module_inception, reason = "each verb has a file of its own")]
mod attach;
mod blocked;
pub(crate) mod check;
mod damaged;
mod detach;
mod detach_plan;
mod error;
pub(crate) mod gc;
mod gids;
mod guard;
pub(crate) mod host_users;
mod in_the_way;
mod ipoib;
mod locked;
mod losses;
mod moves;
mod names;
mod nfs;
mod open;
mod plan;
mod release;
mod request;
mod select;
mod stale;
mod sub_devices;
#[cfg(test)]
mod tests;
mod udev;
mod used_interfaces;

pub(crate) use self::apply::Attached;
pub(crate) use self::attach::attach;
pub(crate) use self::detach::{Outcome, detach, find_record};
pub(crate) use self::detach_plan::Reason;
pub(crate) use self::error::{AttachError, WantedDevice};
pub(crate) use self::guard::ensure_can_leave_host;
pub(crate) use self::open::{HostNetns, open_host_and_pod};
pub(crate) use self::request::{AttachRequest, DetachRequest, DeviceId, Selector};
pub use self::stale::GcReport;

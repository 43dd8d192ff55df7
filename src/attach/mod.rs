//! Gives a pod its RDMA device, and takes it back.
//!
//! Start with [`attach()`] and [`detach()`], which are ADD and DEL. docs/architecture.md walks
//! through both. Nothing here knows of CNI's input or its error codes.

mod add;
mod change;
pub(crate) mod check;
mod del;
mod error;
#[cfg(test)]
mod fixture;
pub(crate) mod gc;
pub(crate) mod guard;
mod request;
mod select;

pub(crate) use self::add::{Attached, attach};
pub(crate) use self::del::{NothingToRestore, Outcome, detach, find_record};
pub(crate) use self::error::{AttachError, WantedDevice};
pub use self::gc::stale::GcReport;
pub(crate) use self::guard::{Hardware, NfsMounts, ensure_may_leave_host};
pub(crate) use self::request::{AttachRequest, DetachRequest, DeviceId, Selector};

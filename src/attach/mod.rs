//! Gives a pod its RDMA device, and takes it back.
//!
//! Start with [`attach()`] and [`detach()`], which are ADD and DEL. docs/architecture.md walks
//! through both. Nothing here knows of CNI's input or its error codes.

pub(crate) mod check;
mod detach;
mod detach_plan;
mod error;
pub(crate) mod gc;
mod host;
pub(crate) mod locate;
mod pod;
mod release;
mod request;
mod select;

pub(crate) use self::detach::{Detached, Outcome, detach};
pub(crate) use self::detach_plan::Reason;
pub(crate) use self::error::AttachError;
pub(crate) use self::host::{Host, Threading};
pub(crate) use self::pod::{HostNetns, Pod, Sockets, open_host_and_pod};
pub(crate) use self::release::{host_name_after, neutral_name};
pub(crate) use self::request::{AttachRequest, DetachRequest, DeviceId, Selector};

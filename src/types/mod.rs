//! Checked values that every layer uses. Nothing here does I/O.

pub(crate) mod bus;
pub(crate) mod device;
pub(crate) mod link;
pub(crate) mod pod;
pub(crate) mod qos;

//! The changes that ADD, DEL and GC all make to a device, under its parent's lock.

pub(super) mod ipoib;
pub(super) mod locked;
pub(super) mod moves;
pub(super) mod names;
pub(super) mod release;
pub(super) mod udev;

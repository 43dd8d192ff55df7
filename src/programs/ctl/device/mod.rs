//! What several commands read of a device, beyond what the library gives.

pub mod argument;
pub mod guid;
pub mod host_interface;
pub mod mtu;
pub mod nvswitches;
pub mod pcie;
pub mod pods;

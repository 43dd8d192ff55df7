//! The machine around the devices: its processes, its files, and where on it we run.

pub mod bundle_trees;
pub mod child;
pub mod keepers;
pub mod node_root;
pub mod process;
pub mod sockets;
pub mod sysfs_copy;
pub mod vantage;
pub mod versions;

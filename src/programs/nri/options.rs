//! The operator's choices.

use std::path::PathBuf;

use crate::pod::Library;

#[derive(Clone, Debug)]
pub struct Options {
    /// The runtime's NRI socket.
    pub socket: PathBuf,
    /// Our place among the runtime's NRI plugins, from 0 to 99.
    pub index: u8,
    /// `RLIMIT_MEMLOCK` in bytes. `u64::MAX` is unlimited.
    pub memlock: u64,
    /// Whether containers get `umad` and `issm`.
    pub management_devices: bool,
    /// Whether any container that has a `uverbsN` gets locked memory and the variables.
    pub any_uverbs: bool,
    /// Whether pods start without us, rather than wait or fail.
    pub is_optional: bool,
    /// The libraries whose variables a pod gets, unless its annotation says otherwise.
    pub libraries: Vec<Library>,
    /// The DaemonSet that runs us, as `NAMESPACE/NAME`.
    pub daemon_set: Option<String>,
}

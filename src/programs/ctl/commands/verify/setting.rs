//! What the tests of all the devices have in common.

use std::path::Path;
use std::time::Duration;

use super::network::Network;
use super::tool::Tool;
use crate::programs::ctl::context::Context;

pub(super) struct Setting<'a> {
    pub context: &'a Context,
    pub cni_bin_dir: &'a Path,
    pub network: Option<Network>,
    pub tool: Option<Tool>,
    pub sends_traffic: bool,
    pub wait: Duration,
    pub is_shared: bool,
    /// Whether the node is itself a namespace of some machine.
    pub is_nested: bool,
}

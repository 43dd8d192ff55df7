//! What outlasts a connection to the runtime.

use super::options::Options;
use super::status::Status;
use super::workers::Workers;
use crate::node::Node;

/// The NRI plugin. It has threads of its own, and any other may ask how they do.
pub struct Plugin {
    pub(super) node: Node,
    pub(super) options: Options,
    pub(super) status: Status,
    /// These are separate, so that a kernel which hangs leaves threads to read the records.
    pub(super) lookups: Workers,
    pub(super) record_checks: Workers,
}

//! What outlasts a connection to the runtime.

use std::sync::Arc;

use super::create::Creator;
use super::options::Options;
use super::status::Status;
use crate::node::Node;

/// The NRI plugin. It has threads of its own, and any other may ask how they do.
pub struct Plugin {
    pub(super) node: Node,
    pub(super) options: Options,
    pub(super) creator: Creator,
    pub(super) status: Arc<Status>,
}

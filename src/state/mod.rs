//! What we keep on the node.

pub(crate) mod lock;

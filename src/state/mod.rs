//! What we keep on the node.

pub(crate) mod attachment;
pub(crate) mod lock;
pub(crate) mod record;
pub(crate) mod record_file;

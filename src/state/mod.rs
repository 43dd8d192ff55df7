//! What we keep on the node: a record of each attachment, and the lock that guards them.

pub(crate) mod attachment;
mod data_dirs;
pub(crate) mod lock;
pub(crate) mod record;
pub(crate) mod record_file;
pub(crate) mod records;
pub(crate) mod store;

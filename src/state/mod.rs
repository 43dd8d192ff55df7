//! What we keep on the node: a record of each attachment, a cache that finds records quickly, and
//! the lock that guards both.

pub(crate) mod attachment;
mod cache;
mod cache_file;
mod cache_header;
pub(crate) mod cache_view;
mod data_dirs;
mod host_names;
pub(crate) mod listing;
pub(crate) mod lock;
pub(crate) mod record;
pub(crate) mod record_file;
mod stamp;
pub(crate) mod store;

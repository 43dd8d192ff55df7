//! What several programs need, and the library does not. It is all that `rdma-dra` uses
//! besides the library's public interface.

pub mod logger;
#[cfg(any(feature = "cli", feature = "dra"))]
pub mod mounts;
#[cfg(any(feature = "cli", feature = "dra"))]
pub mod pattern;
#[cfg(any(feature = "cli", feature = "dra"))]
pub mod probe;

pub use crate::files::publish_through;

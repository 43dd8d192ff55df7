//! The insides of our programs, which are here so that they can use the whole crate. None of this is a
//! part of the library's interface.

#[cfg(feature = "cli")]
pub mod ctl;
#[cfg(feature = "nri")]
pub(crate) mod nri;
#[cfg(feature = "plugin")]
pub mod plugin;
#[cfg(any(feature = "plugin", feature = "dra"))]
pub mod plumbing;

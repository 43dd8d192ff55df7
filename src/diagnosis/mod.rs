//! Finds out who and what is behind a fault. This serves `rdmactl` alone, and is not a part of the
//! public interface. It reads much of `/proc`, so nothing here belongs in a call or a scrape.

mod keepers;
mod movable;
mod process;
mod vantage;

pub use self::keepers::{Hold, Keeper, Keepers};
pub use self::movable::is_seen_to_be_immovable;
pub use self::process::Process;
pub use self::vantage::Vantage;

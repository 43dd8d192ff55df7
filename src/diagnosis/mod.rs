//! Finds out who and what is behind a fault, and keeps the host whole while a test looks for one.
//! This serves `rdmactl` alone, and is not a part of the public interface. It reads much of `/proc`,
//! so nothing here belongs in a call or a scrape.

mod interface;
mod keepers;
mod process;
mod sight;
mod sockets;
mod sysfs_copy;
mod vantage;

pub use self::interface::{SavedInterface, set_up};
pub use self::keepers::{Hold, Keeper, Keepers};
pub use self::process::Process;
pub use self::sight::lacks_gids;
pub use self::sockets::tcp_sockets;
pub use self::sysfs_copy::{SysfsCopy, SysfsEntry};
pub use self::vantage::{LOCK_DIRECTORY, NODE_ROOT, Vantage, is_in_a_container};
pub use crate::kernel::movable::can_move;

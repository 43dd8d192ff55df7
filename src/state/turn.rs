//! The turn, which a call holds while the kernel moves its device. The kernel gives a moved device
//! the lowest free `uverbsN`, `umadN` and `ib%d`, so devices that move side by side swap them.
//! Devices for which that does no harm share the turn, and so swap only with each other.
//!
//! The file holds two numbers. The *round* says which byte is the lock, and the count of turns shows
//! that the queue advances. A move that hangs keeps its byte, so its waiters start the next round.

use log::info;

use super::lock::ParentLock;
use super::lock_file::{Access, LockFile, Watch};
use crate::error::Result;

const PATH: &str = "/run/rdma-cni.lock";
const ROUND: usize = 0;
const COUNT: usize = 4;
/// A call locks the byte this far behind the round's first. One that is to be alone keeps that, so no
/// new sharer overtakes it.
const GATE: u32 = 1 << 31;
/// How long a call lets the queue stand still in its first round, and in its second, however often it
/// takes the turn. With the second that it takes to notice a new round, that is ten in all.
const PATIENCE_SECONDS: [u32; 2] = [5, 4];

/// Held until it is dropped, or the process ends. A call whose patience has run out holds nothing.
pub(crate) struct Turn {
    file: Option<LockFile>,
    access: Access,
    /// Whether this call had to queue, so that what it saw before may be old.
    pub was_awaited: bool,
}

impl Turn {
    /// Waits for as long as the turn keeps changing hands.
    pub fn take(lock: &ParentLock, access: Access) -> Result<Self> {
        let mut turn = Self {
            file: None,
            access,
            was_awaited: false,
        };

        while let Some(&patience) = PATIENCE_SECONDS.get(lock.lost_rounds()) {
            let file = LockFile::open(PATH)?;
            let round = number_in(&file.read()?, ROUND);
            let mut watch = Watch::default();
            let mut keep_waiting = |text: &[u8]| {
                turn.was_awaited = true;
                lock.show_progress();
                number_in(text, ROUND) == round && watch.seconds_unchanged(text) < patience
            };
            let gate = round.wrapping_add(GATE);
            let is_locked = file.lock(gate, Access::Alone, &mut keep_waiting)?
                && file.lock(round, access, &mut keep_waiting)?;

            let text = file.read()?;
            let is_same_round = number_in(&text, ROUND) == round;
            if is_locked && is_same_round {
                show_advance(&file, &text);
                if access == Access::Shared {
                    file.unlock(gate)?;
                }
                turn.file = Some(file);
                break;
            }

            lock.lose_round();
            if is_same_round {
                info!(
                    "another device's move has taken {patience} s, so the others go on beside it"
                );
                file.write(ROUND, &round.wrapping_add(1).to_le_bytes())?;
            }
        }
        Ok(turn)
    }
}

/// The kernel lets sharers arrive one by one, so the last can take long while the queue does advance.
impl Drop for Turn {
    fn drop(&mut self) {
        if let (Some(file), Access::Shared) = (&self.file, self.access) {
            show_advance(file, &file.read().unwrap_or_default());
        }
    }
}

/// If a full `/run` refuses this, the others only go on sooner.
fn show_advance(file: &LockFile, text: &[u8]) {
    let count = number_in(text, COUNT).wrapping_add(1);
    let _ = file.write(COUNT, &count.to_le_bytes());
}

fn number_in(text: &[u8], offset: usize) -> u32 {
    let bytes = text.get(offset..).and_then(<[u8]>::first_chunk);
    bytes.map_or(0, |bytes| u32::from_le_bytes(*bytes))
}

/// Fails unless a call could open the turn's file.
pub(crate) fn ensure_can_open() -> Result<()> {
    LockFile::open(PATH).map(drop)
}

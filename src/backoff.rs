//! Waits for the kernel, or another process, to finish something short. The kernel returns a dead
//! pod's device in 10 to 80 ms, as a rule.

use std::thread::sleep;
use std::time::{Duration, Instant};

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Pauses that grow, up to a time-out. The time starts at the first pause, and so leaves out the
/// queue for the lock before it.
pub(crate) struct Backoff {
    timeout: Duration,
    first_pause: Option<Instant>,
}

impl Backoff {
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            first_pause: None,
        }
    }

    pub fn waited(&self) -> Duration {
        match self.first_pause {
            Some(start) => start.elapsed(),
            None => Duration::ZERO,
        }
    }

    pub fn has_timed_out(&self) -> bool {
        self.waited() >= self.timeout
    }

    /// Sleeps, a little longer each time.
    pub fn pause(&mut self) {
        let start = self.first_pause.get_or_insert_with(Instant::now);
        sleep(pause_after(start.elapsed()));
    }
}

/// The next pause of a wait that has lasted this long.
pub(crate) fn pause_after(waited: Duration) -> Duration {
    (waited / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

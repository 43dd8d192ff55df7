//! Waiting for a device that the kernel is bringing home, which mostly takes 10 to 80 ms.

use std::thread::sleep;
use std::time::{Duration, Instant};

pub(super) struct Backoff {
    limit: Duration,
    since: Option<Instant>,
}

impl Backoff {
    pub fn of_seconds(seconds: u64) -> Self {
        Self {
            limit: Duration::from_secs(seconds),
            since: None,
        }
    }

    /// The time since the first pause, which leaves out the queue for the lock before it.
    pub fn waited(&self) -> Duration {
        self.since.map(|since| since.elapsed()).unwrap_or_default()
    }

    /// Sleeps, a little longer each time. Returns false when the time is up.
    pub fn pause(&mut self) -> bool {
        let waited = self.since.get_or_insert_with(Instant::now).elapsed();
        if waited < self.limit {
            sleep((waited / 4).clamp(Duration::from_millis(10), Duration::from_millis(250)));
        }
        waited < self.limit
    }
}

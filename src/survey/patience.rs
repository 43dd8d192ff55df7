//! The time that one command may spend waiting for devices to come to rest.

use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::backoff::pause_after;

const LIMIT: Duration = Duration::from_secs(2);

/// Its clones share one account, so that a command's waits for several devices do not add up.
#[derive(Clone, Debug, Default)]
pub(crate) struct Patience(Arc<Mutex<Duration>>);

impl Patience {
    pub fn none() -> Self {
        Self(Arc::new(Mutex::new(LIMIT)))
    }

    pub fn spent(&self) -> Duration {
        self.0.lock().map_or(LIMIT, |spent| *spent)
    }

    pub fn has_run_out(&self) -> bool {
        self.spent() >= LIMIT
    }

    /// Sleeps if any time is left, and then runs `work`. Both count as waiting.
    pub(super) fn after_a_pause<T>(&self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        if !self.has_run_out() {
            sleep(pause_after(self.spent()));
        }
        let result = work();

        if let Ok(mut spent) = self.0.lock() {
            *spent += start.elapsed();
        }
        result
    }
}

//! Runs work that may hang, such as a read of a driver in trouble, and waits only so long for it.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Instant;

/// A thread that hangs in the kernel cannot be ended, so their number is bounded instead.
const MAX_THREADS: usize = 16;

#[derive(Debug, thiserror::Error)]
pub(super) enum Unfinished {
    #[error("the kernel or the disk did not answer before the runtime's time-out")]
    Late,
    #[error("the kernel or the disk has still not answered {MAX_THREADS} earlier requests")]
    AllStuck,
    #[error("cannot start a thread: {0}")]
    NoThread(std::io::Error),
}

#[derive(Default)]
pub(super) struct Workers {
    /// Each thread holds a clone until it ends.
    token: Arc<()>,
}

impl Workers {
    pub fn are_all_stuck(&self) -> bool {
        Arc::strong_count(&self.token) > MAX_THREADS
    }

    /// Work that is late goes on, and its result is dropped.
    pub fn run<T: Send + 'static>(
        &self,
        deadline: Instant,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Unfinished> {
        if self.are_all_stuck() {
            return Err(Unfinished::AllStuck);
        }

        let token = self.token.clone();
        let (sender, receiver) = mpsc::sync_channel(1);
        let work_and_send = move || {
            let result = work();
            drop(token);
            let _ = sender.send(result);
        };
        thread::Builder::new()
            .spawn(work_and_send)
            .map_err(Unfinished::NoThread)?;

        let time_left = deadline.saturating_duration_since(Instant::now());
        receiver
            .recv_timeout(time_left)
            .map_err(|_| Unfinished::Late)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn threads_that_hang_are_bounded_and_free_their_places_when_they_end() {
        let workers = Workers::default();
        let mut gates = Vec::new();
        for _ in 0..MAX_THREADS {
            let (gate, closed) = mpsc::channel::<()>();
            gates.push(gate);
            let result = workers.run(Instant::now(), move || closed.recv());
            assert!(matches!(result, Err(Unfinished::Late)));
        }

        let deadline = Instant::now() + Duration::from_secs(60);
        assert!(matches!(
            workers.run(deadline, || 7),
            Err(Unfinished::AllStuck)
        ));

        gates.clear();
        while workers.run(deadline, || 7).ok() != Some(7) {
            assert!(Instant::now() < deadline, "no place came free");
            thread::yield_now();
        }
    }
}

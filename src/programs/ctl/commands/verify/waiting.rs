//! Waits that Ctrl-C ends, so that a test can put everything back before it exits.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use nix::sys::signal::{SigSet, Signal, raise};

use super::steps::{Outcome, not_tested};
use crate::programs::ctl::output;

const PAUSE: Duration = Duration::from_millis(5);
pub(super) const INTERRUPTED: &str = "the test was interrupted";

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Call this before any other thread starts. A second signal ends the process at once.
pub(super) fn catch_signals() -> io::Result<()> {
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
    signals.thread_block()?;

    thread::Builder::new().spawn(move || -> nix::Result<()> {
        signals.wait()?;
        IS_INTERRUPTED.store(true, Ordering::Relaxed);
        output::note("putting everything back; if you do not wait for that, run rdmactl gc");

        let second = signals.wait()?;
        signals.thread_unblock()?;
        raise(second)
    })?;
    Ok(())
}

pub(super) fn is_interrupted() -> bool {
    IS_INTERRUPTED.load(Ordering::Relaxed)
}

/// Looks again and again until `look` finds something. Returns `None` if the time runs out.
pub(super) fn until<T>(
    timeout: Duration,
    mut look: impl FnMut() -> Outcome<Option<T>>,
) -> Outcome<Option<T>> {
    despite_signals(timeout, || {
        if is_interrupted() {
            return Err(not_tested(INTERRUPTED));
        }
        look()
    })
}

/// As [`until`], for what has to be put back.
pub(super) fn despite_signals<T, E>(
    timeout: Duration,
    mut look: impl FnMut() -> Result<Option<T>, E>,
) -> Result<Option<T>, E> {
    let start = Instant::now();
    loop {
        let found = look()?;
        if found.is_some() || start.elapsed() >= timeout {
            return Ok(found);
        }
        // A look at a real adapter runs firmware commands, so a long wait looks less often.
        thread::sleep((start.elapsed() / 20).clamp(PAUSE, 20 * PAUSE));
    }
}

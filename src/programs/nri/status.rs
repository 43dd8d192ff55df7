//! How the plugin is doing, as its threads tell each other and the node.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use log::warn;

use super::roster::Roster;
use crate::state::presence::{Announcer, Report};

#[derive(Default)]
pub(super) struct State {
    /// Whether the runtime has accepted us, and is still connected.
    pub is_serving: bool,
    pub old_runtime: Option<String>,
    pub roster: Roster,
}

impl State {
    fn report(&self) -> Report {
        Report {
            unserved: self.roster.unserved(),
            old_runtime: self.old_runtime.clone(),
        }
    }
}

pub(super) struct Status {
    state: Mutex<State>,
    has_changed: Condvar,
    announcer: Mutex<Announcer>,
}

impl Status {
    pub fn new(announcer: Announcer) -> Self {
        Self {
            state: Mutex::default(),
            has_changed: Condvar::new(),
            announcer: Mutex::new(announcer),
        }
    }

    pub fn is_serving(&self) -> bool {
        lock(&self.state).is_serving
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut lock(&self.state));
        self.has_changed.notify_one();
        result
    }

    /// Announces each change. This has a thread of its own, so that a slow disk delays no container.
    pub fn announce_for_ever(&self) -> ! {
        let mut has_failed = false;

        loop {
            let state = lock(&self.state);
            let (is_serving, report) = (state.is_serving, state.report());
            drop(state);

            let announced = lock(&self.announcer).announce(is_serving, report.clone());
            if let Err(error) = &announced
                && !has_failed
            {
                warn!("{error}, so pods may not wait for this plugin while it is away");
            }
            has_failed = announced.is_err();

            let is_the_same =
                |state: &mut State| state.is_serving == is_serving && state.report() == report;
            let state = lock(&self.state);
            drop(
                self.has_changed
                    .wait_timeout_while(state, Announcer::INTERVAL, is_the_same),
            );
        }
    }

    pub fn announce_stop(&self) -> crate::Result<()> {
        let report = lock(&self.state).report();
        lock(&self.announcer).stop(report)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

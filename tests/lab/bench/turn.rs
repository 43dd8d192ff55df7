//! How long a call holds the turn, by the kernel's own trace of locks.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::Programs;
use crate::fixture::*;
use crate::node::{self, Floor, add_and_del, name_and_tos};
use crate::timing::{contender, heading, row, take_turns};

const ROUNDS: usize = 100;
const TRACING: &str = "/sys/kernel/tracing";
const EVENT: &str = "/sys/kernel/tracing/events/filelock/posix_lock_inode";

/// Traces the turn until it is dropped.
struct TurnTrace;

impl TurnTrace {
    fn start() -> Self {
        let inode = fs::metadata(TURN).unwrap().ino();
        run(&format!("mount -t tracefs tracefs {TRACING}"));
        fs::write(format!("{EVENT}/filter"), format!("i_ino=={inode}&&ret==0")).unwrap();
        fs::write(format!("{EVENT}/enable"), "1").unwrap();
        Self
    }

    /// The seconds for which the turn is held while `work` runs.
    fn held_during<T>(&self, work: impl FnOnce() -> T) -> f64 {
        let trace = format!("{TRACING}/trace");
        fs::write(&trace, "").unwrap();
        work();

        let mut held = 0.0;
        let mut taken_at = None;
        for line in read(&trace).lines() {
            let Some((start, fields)) = line.split_once(": posix_lock_inode:") else {
                continue;
            };
            let time: f64 = start.rsplit(' ').next().unwrap().parse().unwrap();

            if fields.contains("F_WRLCK") {
                taken_at = Some(time);
            } else if let Some(start) = taken_at.take() {
                held += time - start;
            }
        }
        assert!(held > 0.0, "the turn was never held");
        held
    }
}

impl Drop for TurnTrace {
    fn drop(&mut self) {
        fs::write(format!("{EVENT}/enable"), "0").unwrap();
        run(&format!("umount {TRACING}"));
    }
}

pub fn report(programs: &Programs) {
    let pod = node::start(8);
    let floor = Floor::new(&programs.floor, &pod, 0).in_its_turn();
    let plain = pod.wants(0);
    let named = plain.with(name_and_tos());

    let trace = TurnTrace::start();
    let held_by = |call: &Call| trace.held_during(|| add_and_del(call, PLUGIN));
    let contenders = vec![
        contender("Bare moves", || {
            trace.held_during(|| floor.there_and_back())
        }),
        contender("ADD plus DEL", || held_by(&plain)),
        contender("With a name and a type of service", || held_by(&named)),
    ];
    let results = take_turns(ROUNDS, contenders);

    heading(&["Holding the turn", "Times bare moves"]);
    for (name, samples) in results {
        row(&[name, samples.describe()]);
    }
}

//! How long a call holds the node's lock, by the kernel's own trace of `flock`.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::Programs;
use crate::fixture::*;
use crate::node::{self, Floor, name_and_tos};
use crate::timing::{contender, heading, prepared, row, take_turns, timed};

const ROUNDS: usize = 100;
const TRACING: &str = "/sys/kernel/tracing";
const EVENT: &str = "/sys/kernel/tracing/events/filelock/flock_lock_inode";

/// Traces the node's lock until it is dropped.
pub struct LockTrace;

impl LockTrace {
    pub fn start() -> Self {
        let inode = fs::metadata(format!("{RUN_DIR}/lock")).unwrap().ino();
        run(&format!("mount -t tracefs tracefs {TRACING}"));
        fs::write(format!("{EVENT}/filter"), format!("i_ino=={inode}&&ret==0")).unwrap();
        fs::write(format!("{EVENT}/enable"), "1").unwrap();
        Self
    }

    /// The seconds for which the lock is held while `work` runs.
    pub fn held_during<T>(&self, work: impl FnOnce() -> T) -> f64 {
        let trace = format!("{TRACING}/trace");
        fs::write(&trace, "").unwrap();
        work();

        let mut held = 0.0;
        let mut taken_at = None;
        for line in read(&trace).lines() {
            let Some((start, fields)) = line.split_once(": flock_lock_inode:") else {
                continue;
            };
            let time: f64 = start.rsplit(' ').next().unwrap().parse().unwrap();

            if fields.contains("F_WRLCK") {
                taken_at = Some(time);
            } else if let Some(start) = taken_at.take() {
                held += time - start;
            }
        }
        assert!(held > 0.0, "the lock was never held");
        held
    }
}

impl Drop for LockTrace {
    fn drop(&mut self) {
        fs::write(format!("{EVENT}/enable"), "0").unwrap();
        run(&format!("umount {TRACING}"));
    }
}

pub fn report(programs: &Programs) {
    let pod = node::start(8);
    let floor = Floor::new(&programs.floor, &pod, 0).under_lock();
    let plain = pod.wants(0);
    let named = plain.with(name_and_tos());

    let trace = LockTrace::start();
    let held_by_add = |call: &Call| {
        let held = trace.held_during(|| timed(&mut prepared(call, "ADD", PLUGIN)));
        timed(&mut prepared(call, "DEL", PLUGIN));
        held
    };
    let contenders = vec![
        contender("A bare move", || {
            let held = trace.held_during(|| timed(&mut floor.command("ADD")));
            timed(&mut floor.command("DEL"));
            held
        }),
        contender("ADD", || held_by_add(&plain)),
        contender("ADD with a name and a type of service", || {
            held_by_add(&named)
        }),
    ];
    let results = take_turns(ROUNDS, contenders);

    heading(&["Holding the lock", "Times a bare move"]);
    for (name, samples) in results {
        row(&[name, samples.describe()]);
    }
}

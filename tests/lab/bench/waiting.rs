//! What an ADD that waits for a dead Go pod's device does to other pods' calls.

use std::fs::File;
use std::time::Instant;

use crate::Programs;
use crate::fixture::*;
use crate::lock::LockTrace;
use crate::node::{self, add_and_del};
use crate::timing::{Samples, heading, row};

const NAMESPACES: usize = 300;
const ROUNDS: usize = 3;

pub fn report(_: &Programs) {
    let bystander = node::start(8).wants(0);
    let waiter = Pod::many(NAMESPACES)[0].wants(2);

    // No path leads to a namespace that only a descriptor keeps, so the ADD looks into all of them.
    let dead = Pod::new("dead");
    dead.attach_as_go(2, "mlx5_2");
    let _keeper = File::open(&dead.path).unwrap();
    dead.delete();
    add_and_del(&bystander, PLUGIN);

    let mut alone = Samples::default();
    let mut beside = Samples::default();
    for _ in 0..ROUNDS {
        let mut waiting = waiter.start("ADD");
        while waiting.try_wait().unwrap().is_none() {
            beside.0.push(add_and_del(&bystander, PLUGIN));
        }
        finish(waiting).fails(11, &["mlx5_2"]);

        while alone.0.len() < beside.0.len() {
            alone.0.push(add_and_del(&bystander, PLUGIN));
        }
    }

    let trace = LockTrace::start();
    let start = Instant::now();
    let share = trace.held_during(|| waiter.add()) / start.elapsed().as_secs_f64();

    heading(&["An ADD that waits, among 300 namespaces", "Figure"]);
    row(&[
        "The share of its time in which it holds the lock".into(),
        format!("{:.0}%", share * 100.0),
    ]);
    for (name, percent) in [("median", 50), ("95th percentile", 95)] {
        let ratio = beside.percentile(percent) / alone.percentile(percent);
        row(&[
            format!("Another pod's ADD plus DEL, times as long as alone: {name}"),
            format!("{ratio:.2}"),
        ]);
    }
}

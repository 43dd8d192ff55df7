//! Random lives of pods, checked against a model of who should have which device.
//!
//! Several workers run at once. Each has a device and two pods that compete for it, so it can tell
//! what each of its own calls must do. They meet in all that the node has only one of: the turn,
//! the data directories, configfs, GC and the readers. Each worker's choices are seeded,
//! and their interleaving is not.

mod node;
mod readers;
mod worker;

use std::thread;

use self::worker::Worker;
use crate::fixture::*;

const WORKERS: usize = 3;

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn every_device_is_on_the_host_or_with_its_rightful_pod() {
    run_model(120, 0);
}

#[test]
#[ignore = "slow on 5.10 6.1 6.12"]
fn the_same_holds_with_slow_moves() {
    run_model(60, 50);
}

fn run_model(steps: usize, milliseconds_a_half: u32) {
    tuned_node(WORKERS);
    set_pace(milliseconds_a_half);
    let mut workers: Vec<Worker> = (0..WORKERS).map(Worker::new).collect();

    thread::scope(|scope| {
        for worker in &mut workers {
            scope.spawn(|| {
                for step in 0..steps {
                    worker.step(step);
                }
            });
        }
    });

    let mut names = Vec::new();
    for worker in &mut workers {
        worker.delete_every_attachment();
        names.extend(worker.names_on_host());
    }
    names.sort();
    assert_clean(&names.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(entries(node::SECOND_DATA_DIR), NOTHING);
    for worker in &workers {
        worker.assert_device_is_restored();
    }
}

//! 64 pods that start at once, and then stop at once.

use std::time::Instant;

use crate::Plugin;
use crate::fixture::*;
use crate::timing::{Samples, heading, prepared, row};

const PODS: usize = 64;
const ROUNDS: usize = 7;

/// One plugin's results.
#[derive(Default)]
struct Results {
    starts: Samples,
    stops: Samples,
    failures: usize,
}

/// The seconds until the last call has ended, and how many failed.
fn all_at_once(calls: &[Call], verb: &str, program: &str) -> (f64, usize) {
    let mut commands: Vec<_> = calls
        .iter()
        .map(|call| prepared(call, verb, program))
        .collect();

    let start = Instant::now();
    let children: Vec<_> = commands
        .iter_mut()
        .map(|command| command.spawn().unwrap())
        .collect();
    let mut failures = 0;
    for child in children {
        if finish(child).exit != Some(0) {
            failures += 1;
        }
    }
    (start.elapsed().as_secs_f64(), failures)
}

fn start_and_stop(calls: &[Call], program: &str, results: &mut Results) {
    let (start, failed_adds) = all_at_once(calls, "ADD", program);
    let (stop, failed_dels) = all_at_once(calls, "DEL", program);
    results.starts.0.push(start);
    results.stops.0.push(stop);
    results.failures += failed_adds + failed_dels;

    // A failed DEL leaves its device in the pod.
    if failed_dels > 0 {
        for call in calls {
            prepared(call, "DEL", program).status().unwrap();
        }
    }
    assert_eq!(devices().len(), PODS);
}

pub fn report(plugins: &[Plugin]) {
    fresh_node(PODS);
    let pods = Pod::many(PODS);
    let calls: Vec<_> = (0..PODS).map(|number| pods[number].wants(number)).collect();

    let mut all_results: Vec<Results> = plugins.iter().map(|_| Results::default()).collect();
    for _ in 0..ROUNDS {
        for ((_, path), results) in plugins.iter().zip(&mut all_results) {
            start_and_stop(&calls, path, results);
        }
    }

    heading(&[
        "64 pods at once, times rdma-cni's median",
        "Start",
        "Stop",
        "Failed calls",
    ]);
    let ours = &all_results[0];
    for ((name, _), results) in plugins.iter().zip(&all_results) {
        row(&[
            name.clone(),
            format!("{:.1}", results.starts.median() / ours.starts.median()),
            format!("{:.1}", results.stops.median() / ours.stops.median()),
            format!("{} of {}", results.failures, 2 * PODS * ROUNDS),
        ]);
    }
}

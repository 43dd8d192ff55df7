//! 64 pods that start at once, and then stop at once.

use std::time::Instant;

use crate::Plugin;
use crate::fixture::*;
use crate::timing::{Samples, heading, prepared, row};

const PODS: usize = 64;
const ROUNDS: usize = 7;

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
    let failures = children
        .into_iter()
        .map(finish)
        .filter(|ran| ran.exit != Some(0))
        .count();
    (start.elapsed().as_secs_f64(), failures)
}

pub fn report(plugins: &[Plugin]) {
    fresh_node(PODS);
    let calls: Vec<_> = Pod::many(PODS)
        .iter()
        .enumerate()
        .map(|(number, pod)| pod.wants(number))
        .collect();
    let mut results: Vec<(Samples, Samples, usize)> =
        plugins.iter().map(|_| Default::default()).collect();
    for _ in 0..ROUNDS {
        for ((_, path), (starts, stops, failures)) in plugins.iter().zip(&mut results) {
            let [start, stop] = ["ADD", "DEL"].map(|verb| all_at_once(&calls, verb, path));
            starts.0.push(start.0);
            stops.0.push(stop.0);
            *failures += start.1 + stop.1;
            // A failed DEL leaves its device in the pod.
            if stop.1 > 0 {
                calls
                    .iter()
                    .for_each(|call| _ = prepared(call, "DEL", path).status());
            }
            assert_eq!(devices().len(), PODS);
        }
    }
    heading(&[
        "64 pods at once, times rdma-cni's median",
        "Start",
        "Stop",
        "Failed calls",
    ]);
    let (our_starts, our_stops, _) = &results[0];
    for ((name, _), (starts, stops, failures)) in plugins.iter().zip(&results) {
        let [start, stop] = [(starts, our_starts), (stops, our_stops)]
            .map(|(theirs, ours)| theirs.median() / ours.median());
        row(&[
            name.clone(),
            format!("{start:.1}"),
            format!("{stop:.1}"),
            format!("{failures} of {}", 2 * PODS * ROUNDS),
        ]);
    }
}

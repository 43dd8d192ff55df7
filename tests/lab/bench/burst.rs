//! 64 pods that start at once, and then stop at once, while each half of a move takes 100 ms.

use std::time::Instant;

use crate::Programs;
use crate::fixture::*;
use crate::node::Floor;
use crate::timing::{Samples, heading, prepared, row};

const PODS: usize = 64;
const ROUNDS: usize = 3;
const VERBS: [&str; 2] = ["ADD", "DEL"];

/// One plugin's results.
#[derive(Default)]
struct Bursts {
    /// For each verb, its times as multiples of the bare moves of the same round.
    times: [Samples; 2],
    failed_calls: usize,
    changed_numbers: usize,
}

impl Bursts {
    fn start_and_stop(&mut self, program: &str, calls: &[Call], bare: [f64; 2]) {
        for (turn, verb) in VERBS.into_iter().enumerate() {
            let owners_before = verbs_owners(PODS);
            let mut commands =
                Vec::from_iter(calls.iter().map(|call| prepared(call, verb, program)));

            let start = Instant::now();
            let children =
                Vec::from_iter(commands.iter_mut().map(|command| command.spawn().unwrap()));
            for child in children {
                self.failed_calls += usize::from(finish(child).exit != Some(0));
            }
            self.times[turn]
                .0
                .push(start.elapsed().as_secs_f64() / bare[turn]);

            let owners = verbs_owners(PODS).into_iter().zip(owners_before);
            self.changed_numbers += owners.filter(|(now, before)| now != before).count();
        }

        // A failed DEL leaves its device in the pod.
        for call in calls.iter().filter(|_| self.failed_calls > 0) {
            prepared(call, "DEL", program).status().unwrap();
        }
        assert_eq!(devices().len(), PODS);
    }
}

pub fn report(programs: &Programs) {
    fresh_node(PODS);
    ip("netns attach host 1");
    let mut calls = Vec::new();
    let mut floors = Vec::new();
    for (number, pod) in Pod::many(PODS).iter().enumerate() {
        calls.push(pod.wants(number));
        floors.push(Floor::new(&programs.floor, pod, number));
    }
    set_pace(100);

    let mut results = Vec::from_iter(programs.plugins.iter().map(|_| Bursts::default()));
    for _ in 0..ROUNDS {
        let bare = VERBS.map(|verb| floors.iter().map(|floor| floor.time(verb)).sum());
        for ((_, program), bursts) in programs.plugins.iter().zip(&mut results) {
            bursts.start_and_stop(program, &calls, bare);
        }
    }

    heading(&[
        "64 pods, times bare moves in a row",
        "Start",
        "Stop",
        "Failed calls",
        "Changed `uverbsN`",
    ]);
    let total = 2 * PODS * ROUNDS;
    for ((name, _), bursts) in programs.plugins.iter().zip(results) {
        let [start, stop] = bursts.times.map(|times| format!("{:.2}", times.median()));
        let counts = [bursts.failed_calls, bursts.changed_numbers];
        let [failed, changed] = counts.map(|count| format!("{count} of {total}"));
        row(&[name.clone(), start, stop, failed, changed]);
    }
}

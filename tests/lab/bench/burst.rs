//! 64 pods that start at once, and then stop at once.

use std::process::Command;
use std::time::Instant;

use crate::Programs;
use crate::fixture::*;
use crate::node::Floor;
use crate::timing::{Samples, heading, prepared, row};

const PODS: usize = 64;
const ROUNDS: usize = 7;

/// Makes the command of a pod's ADD or DEL.
type MakeCommand<'a> = Box<dyn Fn(usize, &str) -> Command + 'a>;

/// One contender, and its results.
struct Burst<'a> {
    name: &'a str,
    command: MakeCommand<'a>,
    starts: Samples,
    stops: Samples,
    failures: usize,
}

impl<'a> Burst<'a> {
    fn new(name: &'a str, command: impl Fn(usize, &str) -> Command + 'a) -> Self {
        Self {
            name,
            command: Box::new(command),
            starts: Samples::default(),
            stops: Samples::default(),
            failures: 0,
        }
    }

    /// The seconds until the last call has ended.
    fn all_at_once(&mut self, verb: &str) -> f64 {
        let mut commands = Vec::from_iter((0..PODS).map(|pod| (self.command)(pod, verb)));

        let start = Instant::now();
        let children = Vec::from_iter(commands.iter_mut().map(|command| command.spawn().unwrap()));
        for child in children {
            if finish(child).exit != Some(0) {
                self.failures += 1;
            }
        }
        start.elapsed().as_secs_f64()
    }

    fn start_and_stop(&mut self) {
        let failures_before = self.failures;
        let start = self.all_at_once("ADD");
        let stop = self.all_at_once("DEL");
        self.starts.0.push(start);
        self.stops.0.push(stop);

        // A failed DEL leaves its device in the pod.
        if self.failures > failures_before {
            for pod in 0..PODS {
                (self.command)(pod, "DEL").status().unwrap();
            }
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
        floors.push(Floor::new(&programs.floor, pod, number).under_lock());
    }

    let mut bursts = Vec::new();
    for (name, path) in &programs.plugins {
        bursts.push(Burst::new(name, |pod, verb| {
            prepared(&calls[pod], verb, path)
        }));
    }
    bursts.push(Burst::new("64 floors under one lock", |pod, verb| {
        floors[pod].command(verb)
    }));
    for _ in 0..ROUNDS {
        bursts.iter_mut().for_each(Burst::start_and_stop);
    }

    heading(&[
        "64 pods at once, times rdma-cni's median",
        "Start",
        "Stop",
        "Failed calls",
    ]);
    let ours = &bursts[0];
    for burst in &bursts {
        row(&[
            burst.name.into(),
            format!("{:.2}", burst.starts.median() / ours.starts.median()),
            format!("{:.2}", burst.stops.median() / ours.stops.median()),
            format!("{} of {}", burst.failures, 2 * PODS * ROUNDS),
        ]);
    }
}

//! Pods that start at once, and then stop at once, while each half of a move takes 100 ms.

use std::process::Command;
use std::time::Instant;

use crate::Programs;
use crate::fixture::*;
use crate::node::{Floor, claim, release_claims};
use crate::runtime::{Runtime, host_file};
use crate::timing::{Samples, heading, prepared, row};

const PODS: usize = 32;
const ROUNDS: usize = 3;
const VERBS: [&str; 2] = ["ADD", "DEL"];

/// One row of the table.
#[derive(Default)]
struct Bursts {
    name: String,
    /// `None` for the floor.
    plugin: Option<String>,
    /// The devices that their pods have claimed.
    claimed: Vec<usize>,
    /// For each verb, its times as multiples of the bare moves of the same round.
    times: [Samples; 2],
    failed_calls: usize,
    /// Devices without a claim whose `uverbsN` has changed, and containers that got another's.
    wrong_files: usize,
}

struct Job {
    pods: Vec<Pod>,
    floors: Vec<Floor>,
    runtime: Runtime,
}

impl Bursts {
    fn of(name: &str, plugin: Option<&str>, claimed: impl IntoIterator<Item = usize>) -> Self {
        Self {
            name: name.into(),
            plugin: plugin.map(Into::into),
            claimed: claimed.into_iter().collect(),
            ..Self::default()
        }
    }

    fn command(&self, job: &Job, number: usize, verb: &str) -> Command {
        match &self.plugin {
            Some(program) => prepared(&job.pods[number].wants(number), verb, program),
            None => job.floors[number].command(verb),
        }
    }

    fn start_and_stop(&mut self, job: &mut Job, bare: [f64; 2]) {
        for &number in &self.claimed {
            claim(&job.pods[number], number);
        }

        for (turn, verb) in VERBS.into_iter().enumerate() {
            let files_before = Vec::from_iter((0..PODS).map(verbs_file));
            let mut commands = Vec::from_iter((0..PODS).map(|pod| self.command(job, pod, verb)));

            let start = Instant::now();
            let children =
                Vec::from_iter(commands.iter_mut().map(|command| command.spawn().unwrap()));
            for child in children {
                self.failed_calls += usize::from(finish(child).exit != Some(0));
            }
            self.times[turn]
                .0
                .push(start.elapsed().as_secs_f64() / bare[turn]);

            for (number, before) in files_before.iter().enumerate() {
                let is_right = match (self.claimed.contains(&number), verb) {
                    (false, _) => verbs_file(number) == *before,
                    (true, "ADD") => {
                        let given = job.runtime.create_in(&job.pods[number]).unwrap().files;
                        given.contains(&host_file(&verbs_file(number)))
                    }
                    (true, _) => true,
                };
                self.wrong_files += usize::from(!is_right);
            }
        }

        // A failed DEL leaves its device in the pod.
        for number in (0..PODS).filter(|_| self.failed_calls > 0) {
            self.command(job, number, "DEL").status().unwrap();
        }
        assert_eq!(devices().len(), PODS);
        release_claims();
    }
}

fn verbs_file(number: usize) -> String {
    let kind = if number < 16 { "pci" } else { "auxiliary" };
    entries(&format!(
        "/sys/bus/{kind}/devices/{}/infiniband_verbs",
        bus(number)
    ))
    .concat()
}

pub fn report(programs: &Programs) {
    fresh_node(PODS);
    ip("netns attach host 1");
    let pods = Pod::many(PODS);
    for (number, pod) in pods.iter().enumerate() {
        pod.take(&format!("vf{number}"), "net1");
    }
    let floor = |(number, pod)| Floor::new(&programs.floor, pod, number);
    let mut job = Job {
        floors: pods.iter().enumerate().map(floor).collect(),
        runtime: Runtime::start(""),
        pods,
    };
    set_pace(100);

    let mut results = vec![
        Bursts::of("rdma-cni, all claimed", Some(PLUGIN), 0..PODS),
        Bursts::of("Every second claimed", Some(PLUGIN), (0..PODS).step_by(2)),
        Bursts::of("None claimed", Some(PLUGIN), []),
        Bursts::of("Bare moves side by side", None, []),
    ];
    for (name, program) in &programs.plugins[1..] {
        results.push(Bursts::of(name, Some(program), []));
    }
    for _ in 0..ROUNDS {
        let bare = VERBS.map(|verb| job.floors.iter().map(|floor| floor.time(verb)).sum());
        for bursts in &mut results {
            bursts.start_and_stop(&mut job, bare);
        }
    }

    heading(&[
        "32 pods, times bare moves in a row",
        "Start",
        "Stop",
        "Failed calls",
        "Wrong `uverbsN`",
    ]);
    let total = 2 * PODS * ROUNDS;
    for bursts in results {
        let [start, stop] = bursts.times.map(|times| format!("{:.2}", times.median()));
        let counts = [bursts.failed_calls, bursts.wrong_files];
        let [failed, wrong] = counts.map(|count| format!("{count} of {total}"));
        row(&[bursts.name, start, stop, failed, wrong]);
    }
}

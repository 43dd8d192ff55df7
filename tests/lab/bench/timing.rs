//! Times programs, and prints tables.

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::fixture::*;

#[derive(Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() - 1) * percent / 100]
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    /// The median, and the 95th percentile in brackets.
    pub fn describe(&self) -> String {
        format!("{:.2} ({:.2})", self.median(), self.percentile(95))
    }
}

/// A name, and a function that runs something once and returns its seconds.
pub type Contender<'a> = (String, Box<dyn FnMut() -> f64 + 'a>);

pub fn contender<'a>(name: &str, run: impl FnMut() -> f64 + 'a) -> Contender<'a> {
    (name.to_owned(), Box::new(run))
}

/// Runs each contender once in each round. Returns the name of each, and its times as multiples of
/// the first contender's median. That cancels out how fast the emulator happens to be just then.
pub fn take_turns(rounds: usize, mut contenders: Vec<Contender<'_>>) -> Vec<(String, Samples)> {
    let mut results = Vec::new();
    for (name, run) in &mut contenders {
        // The first run only warms up.
        run();
        results.push((name.clone(), Samples::default()));
    }

    // Shuffled, so that nobody always pays for the kernel's deferred work after the same rival.
    let mut order = Vec::from_iter(0..contenders.len());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..rounds {
        random.shuffle(&mut order);
        for &turn in &order {
            let (_, run) = &mut contenders[turn];
            let (_, samples) = &mut results[turn];
            samples.0.push(run());
        }
    }

    let unit = results[0].1.median();
    println!("\n({} took {:.1} ms.)", results[0].0, unit * 1e3);
    for (_, samples) in &mut results {
        samples.0.iter_mut().for_each(|seconds| *seconds /= unit);
    }
    results
}

/// The seconds from start to exit. No pipe is served meanwhile, since that time would be added to
/// the floor too, and flatter every ratio.
pub fn timed(command: &mut Command) -> f64 {
    let null = || File::options().write(true).open("/dev/null").unwrap();
    command.stdout(null()).stderr(null());
    let start = Instant::now();
    assert!(command.status().unwrap().success(), "{command:?}");
    start.elapsed().as_secs_f64()
}

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// A plugin call in a version that every peer speaks, with its configuration in a file.
pub fn prepared(call: &Call, verb: &str, program: &str) -> Command {
    let mut config = call.config.clone();
    config["cniVersion"] = "1.0.0".into();
    config["prevResult"]["cniVersion"] = "1.0.0".into();

    // A new file each time, since earlier calls may not have read theirs yet.
    let path = format!("{SCRATCH}/config");
    let _ = fs::remove_file(&path);
    fs::write(&path, config.to_string()).unwrap();

    let mut command = call.command(verb, program);
    command
        .stdin(File::open(path).unwrap())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}

pub fn heading(titles: &[&str]) {
    println!(
        "\n| {} |\n|{}",
        titles.join(" | "),
        "---|".repeat(titles.len())
    );
}

pub fn row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}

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

//! System calls, peak memory and size.

use std::fs;
use std::process::Command;

use crate::fixture::*;
use crate::timing::{heading, prepared, row, timed};
use crate::{Programs, node};

/// Counts the system calls of a command, which `start` must put behind the words that it is given.
fn system_calls(start: impl FnOnce(&str) -> Command) -> usize {
    let trace = format!("{SCRATCH}/trace");
    timed(&mut start(&format!(
        "strace -f -qq -e signal=none -o {trace}"
    )));

    // A call that another thread's interrupts takes two lines.
    read(&trace)
        .lines()
        .filter(|line| !line.contains("resumed>"))
        .count()
}

/// `VmHWM` while the program is held at its exit. `ru_maxrss` would include its parent's memory.
fn peak_kilobytes(call: &Call, verb: &str, program: &str) -> u32 {
    let trace = format!("{SCRATCH}/exit-{verb}");
    let hold_at_exit = "-e trace=exit_group -e inject=exit_group:delay_enter=3s";
    let strace = format!("strace -f -qq -e signal=none {hold_at_exit} -o {trace} {program}");
    fs::write(&trace, "").unwrap();

    let strace = prepared(call, verb, &strace).spawn().unwrap();
    eventually("the program exits", || read(&trace).contains("exit_group"));
    let peak = status_kilobytes(read(&trace).split(' ').next().unwrap(), "VmHWM");
    finish(strace).ok();
    peak
}

pub fn report(programs: &Programs) {
    let call = node::start(8).wants(0);
    let megabytes = |bytes: f64| format!("{:.2}", bytes / 1e6);
    heading(&[
        "Footprint",
        "System calls in ADD",
        "In DEL",
        "Peak memory, MB",
        "Binary, MB",
    ]);

    for (name, path) in &programs.plugins {
        // The first call makes directories.
        node::add_and_del(&call, path);

        let [add, del] = ["ADD", "DEL"]
            .map(|verb| system_calls(|strace| prepared(&call, verb, &format!("{strace} {path}"))));
        let [add_peak, del_peak] = ["ADD", "DEL"].map(|verb| peak_kilobytes(&call, verb, path));
        let peak = f64::from(add_peak.max(del_peak)) * 1024.0;
        let size = fs::metadata(path).unwrap().len() as f64;

        row(&[
            name.clone(),
            add.to_string(),
            del.to_string(),
            megabytes(peak),
            megabytes(size),
        ]);
    }
}

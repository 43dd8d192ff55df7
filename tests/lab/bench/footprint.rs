//! System calls, peak memory and size.

use std::fs;

use crate::Plugin;
use crate::fixture::*;
use crate::timing::{heading, prepared, row, timed};

fn system_calls(call: &Call, verb: &str, program: &str) -> usize {
    timed(&mut prepared(
        call,
        verb,
        &format!("strace -f -qq -e signal=none -o {SCRATCH}/trace {program}"),
    ));
    read(&format!("{SCRATCH}/trace"))
        .lines()
        .filter(|line| !line.contains("resumed>"))
        .count()
}

/// `VmHWM` while the program is held at its exit. `ru_maxrss` would include its parent's memory.
fn peak_kilobytes(call: &Call, verb: &str, program: &str) -> u32 {
    let trace = format!("{SCRATCH}/exit-{verb}");
    let hold = format!(
        "strace -f -qq -e signal=none -e trace=exit_group -e inject=exit_group:delay_enter=3s -o {trace}"
    );
    fs::write(&trace, "").unwrap();
    let strace = prepared(call, verb, &format!("{hold} {program}"))
        .spawn()
        .unwrap();
    eventually("the program exits", || read(&trace).contains("exit_group"));
    let status = read(&format!(
        "/proc/{}/status",
        read(&trace).split(' ').next().unwrap()
    ));
    finish(strace).ok();
    status
        .split_once("VmHWM:")
        .unwrap()
        .1
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

pub fn report(pod: &Pod, plugins: &[Plugin]) {
    heading(&[
        "Footprint",
        "System calls in ADD",
        "In DEL",
        "Peak memory, MB",
        "Binary, MB",
    ]);
    for (name, path) in plugins {
        let [add, del] = ["ADD", "DEL"].map(|verb| system_calls(&pod.wants(0), verb, path));
        let peak = ["ADD", "DEL"]
            .map(|verb| peak_kilobytes(&pod.wants(0), verb, path))
            .into_iter()
            .max()
            .unwrap();
        let megabytes = |bytes: f64| format!("{:.2}", bytes / 1e6);
        let size = fs::metadata(path).unwrap().len() as f64;
        row(&[
            name.clone(),
            add.to_string(),
            del.to_string(),
            megabytes(f64::from(peak) * 1024.0),
            megabytes(size),
        ]);
    }
}

//! `rdmactl verify`. Soft-RoCE carries the traffic, and the stand-in has the faults.

mod choosing;
mod faults;
mod peers;
mod shared_mode;
mod sound;
mod undoing;

use std::fs;

use crate::fixture::*;

/// The stand-in has no provider library, so no program can send through it.
const NO_TRAFFIC: &str = "rdmactl verify --json --no-traffic";
const STEPS: usize = 12;

fn node_with_soft_roce() {
    fresh_node(0);
    route_soft_roce_of_verify();
    add_soft_roce();
}

/// The message and the remedy of one of the first device's steps.
#[track_caller]
fn step(report: &Value, name: &str) -> String {
    let mut steps = report["devices"][0]["steps"].as_array().unwrap().iter();
    steps.find(|step| step["step"] == name).unwrap().to_string()
}

#[track_caller]
fn assert_fails_only(command: &str, name: &str, words: &[&str]) {
    let ran = attempt(command);
    let report = ran.json();
    assert_eq!(steps_that("failed", &report), [name], "{report}");
    assert_eq!((ran.exit, &report["ok"]), (Some(1), &json!(false)));

    assert_has(&step(&report, name), &[r#""remedy":""#]);
    assert_has(&step(&report, name), words);
}

/// Writes a network of these plugins, and returns the arguments that choose it.
fn network(plugins: Value) -> String {
    let list = json!({"cniVersion": "1.0.0", "name": "rail", "plugins": plugins});
    fs::write(format!("{SCRATCH}/rail.conflist"), list.to_string()).unwrap();
    format!("--network {SCRATCH}/rail.conflist")
}

/// Installs the plugin `script`, which runs these commands at each ADD. Its DEL adds a line to the file
/// `dels`, and fails while there is a file `refuse`.
fn script_plugin(commands: &str) -> Value {
    let script = format!(
        "#!/bin/sh -e
        [ $CNI_COMMAND = ADD ] || {{ echo DEL >>{SCRATCH}/dels; [ ! -e {SCRATCH}/refuse ]; exit; }}
        PATH=/usr/sbin:/usr/bin
        {commands}
        echo '{{\"cniVersion\":\"1.0.0\"}}'"
    );
    fs::write("/opt/cni/bin/script", script).unwrap();
    run("chmod +x /opt/cni/bin/script");
    json!({"type": "script"})
}

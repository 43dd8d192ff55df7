//! What 3,000 stale records cost an ADD, and what it costs to release them.

use std::fs;
use std::process::Stdio;
use std::time::Instant;

use crate::Programs;
use crate::fixture::*;
use crate::node::{self, Floor, add_and_del, name_and_tos};
use crate::timing::{contender, heading, prepared, row, take_turns, timed};

const RECORDS: usize = 3000;
const ADD_ROUNDS: usize = 100;
const GC_ROUNDS: usize = 5;

/// Writes the records in turn from these. Each gets a container ID of its own.
fn write_records(records: &[Value]) {
    for (number, record) in records.iter().cycle().take(RECORDS).enumerate() {
        let id = format!("{number:064x}");
        let mut record = record.clone();
        if let Some(ours) = record.get_mut("rdma-cni") {
            ours["attachment"]["containerID"] = id.as_str().into();
        }
        fs::write(format!("{DATA_DIR}/rail-{id}-net1"), record.to_string()).unwrap();
    }
}

/// The record that our ADD writes for a device.
fn our_record(pod: &Pod, device: usize) -> Value {
    let call = pod.attach(device, json!({}));
    let record = serde_json::from_str(&read(&pod.record_path())).unwrap();
    call.del().ok();
    record
}

fn without(record: &Value, keys: &[&str]) -> Value {
    let mut record = record.clone();
    for key in keys {
        record.as_object_mut().unwrap().remove(*key);
    }
    record
}

pub fn report_add(programs: &Programs) {
    let pod = node::start(8);
    let floor = Floor::new(&programs.floor, &pod, 0);
    let call = pod.wants(0).with(name_and_tos());

    let measure = || {
        let contenders = vec![
            contender("The floor", || floor.there_and_back()),
            contender("rdma-cni", || add_and_del(&call, PLUGIN)),
        ];
        take_turns(ADD_ROUNDS, contenders)[1].1.median()
    };
    let beside_none = measure();

    // They are of 240 devices that have been removed.
    let mut records = vec![our_record(&pod, 0); 240];
    for (record, number) in records.iter_mut().zip(16..) {
        record["deviceID"] = bus(number).into();
        record["sandboxRdmaDevName"] = format!("mlx5_{number}").into();
        record["rdma-cni"]["index"] = (1_000_000 + number).into();
    }
    write_records(&records);
    let ratio = measure() / beside_none;

    heading(&["Beside 3,000 stale records", "Times as long as beside none"]);
    row(&["A renaming ADD plus DEL".into(), format!("{ratio:.2}")]);
}

/// Starts and stops a pod over and over during a gc. Returns how often, and the longest that one
/// call took, as a share of the gc's time.
fn calls_during_gc(call: &Call) -> (usize, f64) {
    let start = Instant::now();
    let mut gc = command("rdmactl gc").stdout(Stdio::null()).spawn().unwrap();

    let mut times = Vec::new();
    while gc.try_wait().unwrap().is_none() {
        times.extend(["ADD", "DEL"].map(|verb| timed(&mut prepared(call, verb, PLUGIN))));
    }
    assert!(gc.wait().unwrap().success());

    let longest = times.iter().copied().fold(0.0, f64::max);
    (times.len() / 2, longest / start.elapsed().as_secs_f64())
}

pub fn report_gc(_: &Programs) {
    let pod = node::start(62);
    let call = pod.wants(0);

    // They are of the 30 other free devices.
    let ours: [Value; 30] = std::array::from_fn(|number| our_record(&pod, 2 * number + 2));
    let of_fork = ours.each_ref().map(|ours| without(ours, &["rdma-cni"]));
    let of_go = of_fork.each_ref().map(|fork| without(fork, &["rdmaQoS"]));
    let kinds = [
        ("Ours", ours),
        ("The Go plugin's", of_go),
        ("Those of NVIDIA's fork", of_fork),
    ];

    // A node has had a call since the last of its records was written.
    let fill = |records: &[Value]| {
        write_records(records);
        add_and_del(&call, PLUGIN);
    };
    let mut contenders = Vec::new();
    for (name, stale) in &kinds {
        contenders.push(contender(name, || {
            fill(stale);
            let seconds = timed(&mut command("rdmactl gc"));
            assert_eq!(records().len(), 31, "only the running pods' records stay");
            seconds
        }));
    }
    let results = take_turns(GC_ROUNDS, contenders);

    heading(&[
        "`gc` of 3,000 records",
        "Times as long as of ours",
        "Pods started and stopped meanwhile",
        "Their longest call, as a share of the gc",
    ]);
    for ((name, samples), (_, stale)) in results.into_iter().zip(&kinds) {
        fill(stale);
        let (pods, share) = calls_during_gc(&call);
        row(&[
            name,
            format!("{:.2}", samples.median()),
            pods.to_string(),
            format!("{:.0}%", share * 100.0),
        ]);
    }
}

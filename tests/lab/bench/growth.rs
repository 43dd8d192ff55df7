//! How `list` and `gc` grow with the number of pods that share a device.

use std::fs;

use crate::Programs;
use crate::fixture::*;
use crate::timing::{Samples, heading, row, timed};

const ROUNDS: usize = 3;

/// The kernel refuses while it has any other namespace, even a dead one.
fn switch_to(mode: &str) {
    fresh_node(0);
    at_last("the mode changes", || {
        attempt(&format!("rdma system set netns {mode}")).exit == Some(0)
    });
}

fn share(pod: &Pod) {
    pod.attach_alone(0, json!({"onSharedMode": "pass"}));
}

fn median(mut run: impl FnMut() -> f64) -> f64 {
    Samples(Vec::from_iter((0..ROUNDS).map(|_| run()))).median()
}

/// The last pod has the device's own interface, so `list` has to ask each.
fn list_with(sharers: usize) -> f64 {
    fresh_node(1);
    let pods = Pod::many(sharers);
    pods[sharers - 1].take("vf0", "net1");

    // Each ADD reads the records of the earlier ones, so those are put aside meanwhile.
    for pod in &pods {
        share(pod);
        let name = records().concat();
        let (record, aside) = (
            format!("{DATA_DIR}/{name}"),
            format!("/var/lib/cni/aside-{name}"),
        );
        fs::rename(record, aside).unwrap();
    }
    for aside in entries("/var/lib/cni") {
        if let Some(name) = aside.strip_prefix("aside-") {
            fs::rename(
                format!("/var/lib/cni/{aside}"),
                format!("{DATA_DIR}/{name}"),
            )
            .unwrap();
        }
    }
    median(|| timed(&mut command("rdmactl list")))
}

/// The records are copies of one dead pod's, each with a container's ID of its own.
fn gc_of(count: usize) -> f64 {
    fresh_node(1);
    let pod = Pod::new("dead");
    share(&pod);
    pod.delete();
    let path = format!("{DATA_DIR}/{}", records().concat());
    let record = read(&path);

    median(|| {
        for number in 1..count {
            let copy = |text: &str| text.replace(&pod.id, &format!("{number:064x}"));
            fs::write(copy(&path), copy(&record)).unwrap();
        }
        fs::write(&path, &record).unwrap();

        let seconds = timed(&mut command("rdmactl gc"));
        assert_eq!(records(), NOTHING);
        seconds
    })
}

pub fn report(_: &Programs) {
    switch_to("shared");
    let gc = [100, 1000].map(gc_of);
    let list = [50, 500].map(list_with);
    switch_to("exclusive");

    heading(&["Growth", "Seconds", "With ten times as many", "Ratio"]);
    for (name, [few, many]) in [
        ("`list` with 50 sharers", list),
        ("`gc` of 100 records", gc),
    ] {
        let cells = [few, many, many / few].map(|value| format!("{value:.2}"));
        row(&[&[name.to_owned()], &cells[..]].concat());
    }
}

//! ADD plus DEL of one device, for each contender in turn.

use std::fs::{self, File};

use crate::Programs;
use crate::fixture::*;
use crate::node::{self, Floor, add_and_del, name_and_tos};
use crate::timing::{Samples, contender, heading, prepared, row, take_turns, timed};

const ROUNDS: usize = 100;

/// Makes the cache as it is before the device's first ADD: valid, and without a trace of it.
fn forget_device() {
    let directory = File::open(format!("{RUN_DIR}/devices")).unwrap();
    let stamp = directory.metadata().unwrap().modified().unwrap();

    fs::remove_file(format!("{RUN_DIR}/devices/{}", pci(0))).unwrap();
    directory.set_modified(stamp).unwrap();

    let names = format!("{RUN_DIR}/devices/host-names");
    let line = format!("{} mlx5_0\n", pci(0));
    fs::write(
        &names,
        fs::read_to_string(&names).unwrap().replace(&line, ""),
    )
    .unwrap();
}

fn measure(pod: &Pod, programs: &Programs) -> Vec<(String, Samples)> {
    let floor = Floor::new(&programs.floor, pod, 0);
    let rust_floor = Floor::new(&programs.rust_floor, pod, 0);
    let by_id = pod.wants(0);
    let by_interface = pod.call(json!({}));
    let named = by_id.with(name_and_tos());

    let iproute2 = |to: &str| {
        let line = format!("/usr/bin/rdma dev set mlx5_0 netns {to}");
        timed(&mut prepared(&by_id, "ADD", &line))
    };
    let first_of_a_boot = || {
        fs::remove_dir_all(RUN_DIR).unwrap();
        add_and_del(&by_id, PLUGIN)
    };

    let mut contenders = vec![
        contender("The floor", || floor.there_and_back()),
        contender("The floor, written in Rust", || rust_floor.there_and_back()),
        contender("rdma-cni by `deviceID`", || add_and_del(&by_id, PLUGIN)),
        contender("By interface", || add_and_del(&by_interface, PLUGIN)),
        contender("With a name and a type of service", || {
            add_and_del(&named, PLUGIN)
        }),
        contender("A device's first use", || {
            forget_device();
            add_and_del(&by_id, PLUGIN)
        }),
        contender("The first ADD of a boot", first_of_a_boot),
        contender("The second ADD of a boot", || {
            first_of_a_boot();
            add_and_del(&by_id, PLUGIN)
        }),
        contender("iproute2's `rdma dev set`", || {
            iproute2(&pod.name) + pod.inside(|| iproute2("host"))
        }),
    ];
    for (name, path) in &programs.plugins[1..] {
        contenders.push(contender(name, || {
            // Each plugin makes the others' caches stale. Rebuilding those is not timed.
            prepared(&by_id, "DEL", path).status().unwrap();
            let seconds = add_and_del(&by_id, path);
            by_id.del().ok();
            seconds
        }));
    }
    take_turns(ROUNDS, contenders)
}

pub fn report(programs: &Programs) {
    let pod = node::start(8);
    let at_8 = measure(&pod, programs);
    node::grow(8, 256);
    let at_256 = measure(&pod, programs);

    heading(&[
        "ADD plus DEL, times the floor: median (95th percentile)",
        "8 devices",
        "256 devices",
    ]);
    for ((name, few), (_, many)) in at_8.into_iter().zip(at_256) {
        row(&[name, few.describe(), many.describe()]);
    }
}

//! ADD plus DEL of one device, for each contender in turn.

use std::fs::{self, File};

use crate::Plugin;
use crate::fixture::*;
use crate::timing::{Samples, heading, prepared, row, timed};

const ROUNDS: usize = 100;

/// A name, and a function that runs one ADD and one DEL and returns their seconds.
type Contender<'a> = (String, Box<dyn Fn() -> f64 + 'a>);

fn contender<'a>(name: &str, run: impl Fn() -> f64 + 'a) -> Contender<'a> {
    (name.to_owned(), Box::new(run))
}

fn add_and_del(call: &Call, program: &str) -> f64 {
    timed(&mut prepared(call, "ADD", program)) + timed(&mut prepared(call, "DEL", program))
}

/// Makes the cache as it is before the device's first ADD: valid, and without a file for it.
fn forget_device() {
    let directory = File::open(format!("{RUN_DIR}/devices")).unwrap();
    let stamp = directory.metadata().unwrap().modified().unwrap();

    fs::remove_file(format!("{RUN_DIR}/devices/{}", pci(0))).unwrap();
    directory.set_modified(stamp).unwrap();
}

/// Returns each contender's name and times. The floor comes first.
pub fn measure(pod: &Pod, floors: &[String; 2], plugins: &[Plugin]) -> Vec<(String, Samples)> {
    let index = index_of("mlx5_0");
    let by_id = pod.wants(0);
    let by_interface = pod.call(json!({}));

    // The variables are the same for all, since making them is part of starting a process.
    let run_program = |line: String| timed(&mut prepared(&by_id, "ADD", &line));
    let run_floor = |floor: &str| {
        let there = run_program(format!("{floor} {index} {}", pod.path));
        let back = run_program(format!("{floor} {index} /run/netns/host {}", pod.path));
        there + back
    };
    let run_iproute2 = |to: &str| run_program(format!("/usr/bin/rdma dev set mlx5_0 netns {to}"));

    let mut contenders = vec![
        contender("floor", || run_floor(&floors[0])),
        contender("the floor in Rust", || run_floor(&floors[1])),
        contender("rdma-cni by `deviceID`", || add_and_del(&by_id, PLUGIN)),
        contender("rdma-cni by interface", || {
            add_and_del(&by_interface, PLUGIN)
        }),
        contender("a device's first use, by `deviceID`", || {
            forget_device();
            add_and_del(&by_id, PLUGIN)
        }),
        contender("a device's first use, by interface", || {
            forget_device();
            add_and_del(&by_interface, PLUGIN)
        }),
        contender("the first ADD of a boot, among running pods", || {
            fs::remove_dir_all(RUN_DIR).unwrap();
            add_and_del(&by_id, PLUGIN)
        }),
        contender("iproute2", || {
            run_iproute2(&pod.name) + pod.inside(|| run_iproute2("host"))
        }),
    ];
    for (name, path) in &plugins[1..] {
        contenders.push(contender(name, || {
            let seconds = add_and_del(&by_id, path);
            // Another plugin's record makes our cache stale. That is no cost of the next contender.
            by_id.del().ok();
            seconds
        }));
    }
    take_turns(&contenders)
}

fn take_turns(contenders: &[Contender<'_>]) -> Vec<(String, Samples)> {
    let mut results = Vec::new();
    for (name, run) in contenders {
        // The first run only warms up.
        run();
        results.push((name.clone(), Samples::default()));
    }

    // Shuffled, so that nobody always pays for the kernel's deferred work after the same rival.
    let mut order = Vec::from_iter(0..contenders.len());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..ROUNDS {
        random.shuffle(&mut order);
        for &turn in &order {
            let (_, run) = &contenders[turn];
            let (_, samples) = &mut results[turn];
            samples.0.push(run());
        }
    }
    results
}

/// `sizes` has the results at 8, 64 and 256 devices.
pub fn report(sizes: [Vec<(String, Samples)>; 3]) {
    let floors = sizes.each_ref().map(|results| results[0].1.median());
    heading(&[
        "ADD plus DEL: median (95th percentile), times the floor's median",
        "8 devices",
        "64",
        "256",
    ]);

    for (turn, (name, _)) in sizes[0].iter().enumerate() {
        let mut cells = vec![name.clone()];
        for (results, floor) in sizes.iter().zip(floors) {
            let (_, samples) = &results[turn];
            let median = samples.median() / floor;
            let slow = samples.percentile(95) / floor;
            cells.push(format!("{median:.2} ({slow:.2})"));
        }
        row(&cells);
    }
    println!(
        "\nThe floor took {:.1?} ms.",
        floors.map(|floor| floor * 1e3)
    );
}

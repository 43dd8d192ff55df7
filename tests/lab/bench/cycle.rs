//! ADD plus DEL of one device, for each contender in turn.

use std::fs;

use crate::Plugin;
use crate::fixture::*;
use crate::timing::{Samples, heading, prepared, row, timed};

const ROUNDS: usize = 100;

type Contender<'a> = (String, Box<dyn Fn() -> f64 + 'a>);

/// The floor comes first.
pub fn measure(pod: &Pod, floors: &[String; 2], plugins: &[Plugin]) -> Vec<(String, Samples)> {
    let index = attempt("rdma -j dev show mlx5_0").json()[0]["ifindex"].to_string();
    let (by_id, by_interface) = (pod.wants(0), pod.call(json!({})));
    // The variables are the same for all, since making them is part of starting a process.
    let plain = |line: String| timed(&mut prepared(&by_id, "ADD", &line));
    let cycle = |call, program| {
        timed(&mut prepared(call, "ADD", program)) + timed(&mut prepared(call, "DEL", program))
    };
    let forget_device = || fs::remove_file(format!("/run/rdma-cni/devices/{}", pci(0))).unwrap();
    let forget_node = || fs::remove_dir_all("/run/rdma-cni").unwrap();
    let iproute2 = |to: &str| plain(format!("/usr/bin/rdma dev set mlx5_0 netns {to}"));
    let there = &pod.path;
    let bare = |floor| {
        plain(format!("{floor} {index} {there}"))
            + plain(format!("{floor} {index} /run/netns/host {there}"))
    };

    let mut contenders: Vec<Contender<'_>> = Vec::new();
    macro_rules! enter {
        ($name:expr, $seconds:expr) => {
            contenders.push(($name.into(), Box::new(|| $seconds)))
        };
    }
    enter!("floor", bare(&floors[0]));
    enter!("the floor in Rust", bare(&floors[1]));
    enter!("rdma-cni by `deviceID`", cycle(&by_id, PLUGIN));
    enter!("rdma-cni by interface", cycle(&by_interface, PLUGIN));
    enter!(
        "a device's first use, by `deviceID`",
        (forget_device(), cycle(&by_id, PLUGIN)).1
    );
    enter!(
        "a device's first use, by interface",
        (forget_device(), cycle(&by_interface, PLUGIN)).1
    );
    enter!(
        "the first ADD of a boot, among running pods",
        (forget_node(), cycle(&by_id, PLUGIN)).1
    );
    enter!(
        "iproute2",
        iproute2(&pod.name) + pod.inside(|| iproute2("host"))
    );
    for (name, path) in &plugins[1..] {
        contenders.push((name.clone(), Box::new(|| cycle(&by_id, path))));
    }

    let mut samples: Vec<_> = contenders
        .iter()
        .map(|(name, _)| (name.clone(), Samples::default()))
        .collect();
    contenders.iter().for_each(|(_, warm_up)| _ = warm_up());
    // Shuffled, so that nobody always pays for the kernel's deferred work after the same rival.
    let (mut order, mut random) = (
        Vec::from_iter(0..contenders.len()),
        fastrand::Rng::with_seed(1),
    );
    for _ in 0..ROUNDS {
        random.shuffle(&mut order);
        order
            .iter()
            .for_each(|&turn| samples[turn].1.0.push(contenders[turn].1()));
    }
    samples
}

pub fn report(sizes: [Vec<(String, Samples)>; 3]) {
    heading(&[
        "ADD plus DEL: median (95th percentile), times the floor's median",
        "8 devices",
        "64",
        "256",
    ]);
    for (turn, (name, _)) in sizes[0].iter().enumerate() {
        let cells = sizes.iter().map(|size| {
            let (floor, samples) = (size[0].1.median(), &size[turn].1);
            format!(
                "{:.2} ({:.2})",
                samples.median() / floor,
                samples.percentile(95) / floor
            )
        });
        row(&[name.clone()].into_iter().chain(cells).collect::<Vec<_>>());
    }
    println!(
        "\nThe floor took {:.1?} ms.",
        sizes.map(|size| size[0].1.median() * 1e3)
    );
}

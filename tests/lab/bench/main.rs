//! The benchmark, inside the guest: `bench C_FLOOR RUST_FLOOR [PEER...]`. It prints Markdown tables
//! of ratios.

#[allow(dead_code, unused_imports)]
#[path = "../fixture/mod.rs"]
mod fixture;

mod burst;
mod cycle;
mod footprint;
mod timing;

use std::path::Path;

use fixture::*;
use timing::{Samples, heading, row, timed};

/// A plugin's name and path.
type Plugin = (String, String);

/// Copied, so that no program starts from the slow share of the host's root.
fn local_copy(path: &str, name: &str) -> String {
    let copy = format!("/usr/local/bin/{name}");
    std::fs::copy(path, &copy).unwrap();
    copy
}

/// Grows the node, and gives every second device to a pod.
fn grow(from: usize, to: usize) {
    for number in from..to {
        add_device(number);
        if number % 2 == 1 {
            Pod::new(&format!("resident{number}")).attach(number, json!({}));
        }
    }
}

fn median_time(line: &str, runs: usize) -> f64 {
    Samples((0..runs).map(|_| timed(&mut command(line))).collect()).median()
}

fn time_resolve() -> f64 {
    median_time("rdmactl resolve vf2", 31)
}

fn time_node_wide_commands() -> [(&'static str, f64); 4] {
    ["list", "stats", "metrics", "stats mlx5_2"]
        .map(|name| (name, median_time(&format!("rdmactl {name}"), 5)))
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let floors = [
        local_copy(&arguments[0], "floor"),
        local_copy(&arguments[1], "rust-floor"),
    ];
    let mut plugins: Vec<Plugin> = vec![("rdma-cni".into(), PLUGIN.into())];
    for (number, path) in arguments[2..].iter().enumerate() {
        let name = Path::new(path).file_name().unwrap().display().to_string();
        plugins.push((name, local_copy(path, &format!("peer{number}"))));
    }

    fresh_node(0);
    grow(0, 8);
    ip("netns attach host 1; address add 198.51.100.1/24 dev vf2; link set vf2 up");
    let pod = Pod::new("measured");
    pod.take("vf0", "net1");

    let at_8 = cycle::measure(&pod, &floors, &plugins);
    let resolve_at_8 = time_resolve();
    footprint::report(&pod, &plugins);

    grow(8, 25);
    let commands_at_25 = time_node_wide_commands();
    grow(25, 64);
    let at_64 = cycle::measure(&pod, &floors, &plugins);
    grow(64, 250);
    let commands_at_250 = time_node_wide_commands();
    grow(250, 256);
    let at_256 = cycle::measure(&pod, &floors, &plugins);
    let resolve_at_256 = time_resolve();
    cycle::report([at_8, at_64, at_256]);

    heading(&["rdmactl", "Devices", "Times as long"]);
    row(&[
        "`resolve IFACE`".into(),
        "256 against 8".into(),
        format!("{:.1}", resolve_at_256 / resolve_at_8),
    ]);
    for ((name, few), (_, many)) in commands_at_25.into_iter().zip(commands_at_250) {
        row(&[
            format!("`{name}`"),
            "250 against 25".into(),
            format!("{:.1}", many / few),
        ]);
    }

    burst::report(&plugins);
}

//! How `rdmactl` slows down as the node fills.

use std::time::Instant;

use crate::Programs;
use crate::fixture::*;
use crate::node;
use crate::runtime::Runtime;
use crate::timing::{Contender, Samples, contender, heading, row, take_turns, timed};

const ROUNDS_FOR_ONE_DEVICE: usize = 41;
const ROUNDS_FOR_THE_NODE: usize = 5;

fn command_contender(name: &str, arguments: String) -> Contender<'static> {
    contender(name, move || {
        timed(&mut command(&format!("rdmactl {arguments}")))
    })
}

/// `pod` has the device `mlx5_1`. The free device is the node's last, which is the slowest to find.
fn measure(pod: &Pod, devices: usize) -> Vec<(String, Samples)> {
    let control = || command_contender("rdmactl --version", "--version".into());
    let free = (devices - 1) / 2 * 2;
    let mut runtime = Runtime::start("");

    let of_one_device = vec![
        control(),
        command_contender("`stats DEVICE`, in a pod", "stats mlx5_1".into()),
        command_contender("`stats DEVICE`, on the host", format!("stats mlx5_{free}")),
        command_contender("`stats BUS_ID`, in a pod", format!("stats {}", bus(1))),
        command_contender("`stats --pod`", format!("stats --pod team/{}", pod.name)),
        command_contender("`resolve INTERFACE`", "resolve vf2".into()),
        contender("The NRI plugin's answer", move || {
            let start = Instant::now();
            assert_eq!(runtime.create_in(pod).unwrap().files.len(), 2);
            start.elapsed().as_secs_f64()
        }),
    ];
    let mut of_the_node = vec![control()];
    for name in ["list", "stats", "metrics"] {
        of_the_node.push(command_contender(&format!("`{name}`"), name.into()));
    }

    let mut results = take_turns(ROUNDS_FOR_ONE_DEVICE, of_one_device).split_off(1);
    results.extend(take_turns(ROUNDS_FOR_THE_NODE, of_the_node).split_off(1));
    results
}

pub fn report(_: &Programs) {
    fresh_node(2);
    let pod = Pod::new("measured");
    pod.take("vf1", "net1");
    pod.address("net1", "198.51.100.2");
    pod.attach(1, json!({}));

    node::grow(2, 25);
    ip("address add 198.51.100.1/24 dev vf2; link set vf2 up");
    let at_25 = measure(&pod, 25);
    node::grow(25, 250);
    let at_250 = measure(&pod, 250);

    heading(&["rdmactl", "At 250 devices, times as long as at 25"]);
    for ((name, few), (_, many)) in at_25.into_iter().zip(at_250) {
        row(&[name, format!("{:.2}", many.median() / few.median())]);
    }
}

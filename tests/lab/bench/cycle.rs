//! ADD plus DEL of one device, for each contender in turn.

use crate::Programs;
use crate::fixture::*;
use crate::node::{self, Floor, add_and_del, name_and_tos};
use crate::timing::{Samples, contender, heading, row, take_turns};

const ROUNDS: usize = 100;

fn measure(pod: &Pod, programs: &Programs) -> Vec<(String, Samples)> {
    let floor = Floor::new(&programs.floor, pod, 0);
    let by_id = pod.wants(0);
    let by_interface = pod.call(json!({}));
    let named = by_id.with(name_and_tos());

    let mut contenders = vec![
        contender("The floor", || floor.there_and_back()),
        contender("rdma-cni by `deviceID`", || add_and_del(&by_id, PLUGIN)),
        contender("By interface", || add_and_del(&by_interface, PLUGIN)),
        contender("With a name and a type of service", || {
            add_and_del(&named, PLUGIN)
        }),
    ];
    for (name, path) in &programs.plugins[1..] {
        contenders.push(contender(name, || add_and_del(&by_id, path)));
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

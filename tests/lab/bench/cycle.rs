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

/// Puts the records on ext4, whose image is in memory, until the result is dropped.
fn records_on_ext4(image: &str) -> Afterwards {
    sh(&format!(
        "modprobe -a loop ext4; cp {image} /run/ext4; mount -o loop /run/ext4 /var/lib/cni"
    ));
    Afterwards("umount /var/lib/cni; rm /run/ext4")
}

pub fn report(programs: &Programs) {
    let pod = node::start(8);
    let at_8 = measure(&pod, programs);
    node::grow(8, 256);
    let at_256 = measure(&pod, programs);
    let _mount = records_on_ext4(&programs.ext4_image);
    let on_ext4 = measure(&node::start(8), programs);

    heading(&[
        "ADD plus DEL, times the floor: median (95th percentile)",
        "8 devices",
        "256 devices",
        "8, on ext4",
    ]);
    for (((name, few), (_, many)), (_, on_ext4)) in at_8.into_iter().zip(at_256).zip(on_ext4) {
        row(&[name, few.describe(), many.describe(), on_ext4.describe()]);
    }
}

//! What the NRI plugin adds to a container's creation. Every container on the node waits for it.

use std::cell::RefCell;

use crate::fixture::*;
use crate::runtime::{Runtime, container};
use crate::timing::{contender, heading, row, seconds, take_turns};
use crate::{Programs, node};

/// Every second device is in a pod that has claimed it.
fn measure(count: usize) -> Vec<String> {
    let with_device = node::start(count);
    with_device.attach_alone(0, json!({}));
    for number in (1..count).step_by(2) {
        node::claim(&Pod::new(&format!("claimant{number}")), number);
    }
    let (plain, runtime) = (Pod::new("plain"), RefCell::new(Runtime::start("")));

    let create = |pod: &Pod| seconds(|| runtime.borrow_mut().create_in(pod).unwrap());
    let stop = || seconds(|| runtime.borrow_mut().stop(&plain, &container("main")));
    let results = take_turns(
        100,
        vec![
            contender("A call that reads nothing", stop),
            contender("Without RDMA", || create(&plain)),
            contender("With a device", || create(&with_device)),
        ],
    );
    vec![
        count.to_string(),
        results[1].1.describe(),
        results[2].1.describe(),
    ]
}

pub fn report(_: &Programs) {
    let rows = [8, 256].map(measure);
    heading(&[
        "NRI, times a call that reads nothing: devices",
        "A container without RDMA",
        "With a device",
    ]);
    rows.iter().for_each(|cells| row(cells));
}

//! What one device's hung move costs the calls and the readers of the others.

use crate::Programs;
use crate::fixture::*;
use crate::node::{self, add_and_del};
use crate::runtime::Runtime;
use crate::timing::{heading, row, seconds};

/// The seconds of `list`, a scrape, an NRI request, and an ADD plus DEL. `hang` is run before each,
/// since a hang costs most while it is new.
fn measure<T>(hang: impl Fn(&Pod) -> T) -> Vec<f64> {
    let mut times = Vec::new();

    for measured in ["list", "metrics", "nri", "calls"] {
        let pod = node::start(8);
        let call = pod.attach_alone(0, json!({}));
        let mut runtime = Runtime::start("");
        runtime.create_in(&pod).unwrap();
        let other = Pod::new("other").wants(4);

        let _hang = hang(&Pod::new("stuck"));
        times.push(match measured {
            "nri" => seconds(|| runtime.create_in(&pod).unwrap()),
            "calls" => add_and_del(&other, PLUGIN),
            command => seconds(|| rdmactl(command)),
        });
        call.check().ok();
    }
    times
}

pub fn report(_: &Programs) {
    let usual = measure(|_| ());
    let hung_move = measure(|pod| HungCall::start(&pod.wants(2), "ADD", 2, Hang::Late));
    let hung_return = measure(|pod| {
        pod.attach_alone(2, json!({}));
        let hold = Hold::new(2, Hang::Late);
        pod.delete();
        hold.await_move();
        hold
    });

    heading(&[
        "Seconds more than usual",
        "`list`",
        "A scrape",
        "An NRI request",
        "ADD plus DEL",
    ]);
    for (name, times) in [
        ("Beside a hung move", hung_move),
        ("Beside a hung return", hung_return),
    ] {
        let more = times
            .iter()
            .zip(&usual)
            .map(|(time, usual)| format!("{:.1}", time - usual));
        row(&Vec::from_iter([name.to_owned()].into_iter().chain(more)));
    }
}

//! The claims that we ship and advise, before the real scheduler: `scripts/lab/with-scheduler`.
//!
//! The slices come from the driver's own code. A claim fails its test if the scheduler gives up on it,
//! as that does after 10 seconds. With `--nocapture`, each verdict's time is printed.

#![allow(
    dead_code,
    reason = "the driver's modules have more than these tests call"
)]

mod cluster;
#[path = "../../src/bin/rdma-dra/error.rs"]
mod error;
mod fleet;
mod kubectl;
#[path = "../../src/bin/rdma-dra/offer.rs"]
mod offer;
#[path = "../../src/bin/rdma-dra/scan.rs"]
mod scan;
#[path = "../../src/bin/rdma-dra/selection.rs"]
mod selection;
#[path = "../../src/bin/rdma-dra/slices.rs"]
mod slices;

use std::fs;

use serde::Deserialize;
use serde_json::{Value, json};

use self::cluster::{Devices, Flaw, Node};

const KINDS: [Devices; 2] = [Devices::Shares, Devices::Vfs];
const ALL_RAILS: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

fn documents(yaml: &str) -> Vec<Value> {
    let documents = serde_norway::Deserializer::from_str(yaml);
    documents
        .map(|document| Value::deserialize(document).unwrap())
        .collect()
}

fn shipped(file: &str) -> Value {
    let text = fs::read_to_string(format!("conf/kubernetes/{file}")).unwrap();
    documents(&text)[0]["spec"]["spec"]["devices"].take()
}

/// The guide's example of a claim that has these words.
fn advised(words: &str) -> Value {
    let guide = fs::read_to_string("docs/guides/dra.md").unwrap();
    let mut examples = guide
        .split("```")
        .filter_map(|block| block.strip_prefix("yaml\n"));
    let example = examples.find(|block| block.starts_with("requests:") && block.contains(words));
    documents(example.unwrap()).remove(0)
}

#[track_caller]
fn assert_verdicts(claim: &Value, expected: &[(Flaw, Option<&[usize]>)]) {
    for devices in KINDS {
        for (flaw, rails) in expected {
            print!("\n{devices:?}, {flaw:?}:");
            let got = Node::new(devices, *flaw).allocate(claim);
            assert_eq!(got.as_deref(), *rails, "{devices:?}, {flaw:?}");
        }
    }
}

fn assert_needs_a_whole_node(claim: &Value) {
    assert_verdicts(
        claim,
        &[
            (Flaw::None, Some(&ALL_RAILS)),
            (Flaw::LacksAnAdapter, None),
            (Flaw::LacksAGpu, None),
        ],
    );
}

#[test]
fn eight_rails_are_decided() {
    assert_needs_a_whole_node(&shipped("dra-rails.yaml"));
}

#[test]
fn eight_rails_that_pair_by_numa_node_are_decided() {
    let claim = shipped("dra-rails.yaml")
        .to_string()
        .replace("pcieRoot", "numaNode");
    assert_needs_a_whole_node(&serde_json::from_str(&claim).unwrap());
}

#[test]
fn a_pair_is_found_while_the_node_has_one() {
    let claim = shipped("dra-pod.yaml");
    assert_eq!(claim, advised("pcieRoot"));

    for devices in KINDS {
        let node = Node::new(devices, Flaw::LacksAnAdapter);
        for rail in 0..7 {
            assert_eq!(node.allocate(&claim), Some(vec![rail]));
        }
        assert_eq!(node.allocate(&claim), None);
    }
}

#[test]
fn a_count_is_spread_across_the_adapters() {
    let request =
        json!({"name": "rdma", "exactly": {"deviceClassName": "rdma-cni.local", "count": 8}});
    assert_verdicts(
        &json!({"requests": [request]}),
        &[(Flaw::None, Some(&ALL_RAILS))],
    );
}

#[test]
fn all_is_one_device_of_each_adapter() {
    assert_verdicts(
        &advised("All"),
        &[
            (Flaw::None, Some(&ALL_RAILS)),
            (Flaw::LacksAnAdapter, Some(&ALL_RAILS[..7])),
        ],
    );
}

#[test]
fn a_device_without_a_rate_is_only_passed_over() {
    assert_verdicts(&advised("rateGbps"), &[(Flaw::LacksARate, Some(&[1]))]);
}

#[test]
fn a_limit_gets_devices_too() {
    for devices in KINDS {
        let limits = json!({"limits": {"rdma-cni.local/device": 2}});
        let rails = Node::new(devices, Flaw::None).schedule(json!([]), limits);
        assert_eq!(rails, Some(vec![0, 1]));
    }
}

//! The node that is measured on, and the calls that are measured.

use std::fs;
use std::process::Command;

use crate::fixture::*;
use crate::timing::{prepared, timed};

/// Starts a node of `count` devices, and returns a pod that has the first device's interface.
pub fn start(count: usize) -> Pod {
    fresh_node(0);
    grow(0, count);
    ip("netns attach host 1");

    let pod = Pod::new("measured");
    pod.take("vf0", "net1");
    pod
}

/// Adds devices, and gives every second one to a pod.
pub fn grow(from: usize, to: usize) {
    for number in from..to {
        add_device(number);
        if number % 2 == 1 {
            Pod::new(&format!("resident{number}")).attach_alone(number, json!({}));
        }
    }
}

/// Reserves a device for a pod, as the DRA driver does.
pub fn claim(pod: &Pod, device: usize) {
    let key = format!("claim-{device}");
    let pods = json!({pod.uid(): {"namespace": "team", "name": pod.name}});
    let reservation =
        json!({"key": key, "name": key, "pods": pods, "devices": {"rdma": bus(device)}});

    fs::create_dir_all(RESERVATIONS).unwrap();
    fs::write(format!("{RESERVATIONS}/{key}"), reservation.to_string()).unwrap();
}

pub fn release_claims() {
    let _ = fs::remove_dir_all(RESERVATIONS);
}

/// The keys that NVIDIA's operator writes: a name and a type of service.
pub fn name_and_tos() -> Value {
    json!({"rdmaDeviceName": "rdma_rail1", "rdmaQoS": {"tos": 96}})
}

pub fn add_and_del(call: &Call, program: &str) -> f64 {
    timed(&mut prepared(call, "ADD", program)) + timed(&mut prepared(call, "DEL", program))
}

/// A bare program that moves one device into a pod, and out again.
pub struct Floor {
    /// Its variables are those of a call, since making them is a part of starting a process.
    call: Call,
    there: String,
    back: String,
}

impl Floor {
    pub fn new(program: &str, pod: &Pod, device: usize) -> Self {
        let index = index_of(&format!("mlx5_{device}"));
        Self {
            call: pod.wants(device),
            there: format!("{program} {index} {}", pod.path),
            back: format!("{program} {index} /run/netns/host {}", pod.path),
        }
    }

    /// Makes the floor hold the turn's lock around its move.
    pub fn in_its_turn(self) -> Self {
        let call = self.call.env("FLOOR_LOCK", TURN);
        Self { call, ..self }
    }

    /// The command that does the move of this verb.
    pub fn command(&self, verb: &str) -> Command {
        let line = if verb == "ADD" {
            &self.there
        } else {
            &self.back
        };
        prepared(&self.call, verb, line)
    }

    pub fn time(&self, verb: &str) -> f64 {
        timed(&mut self.command(verb))
    }

    pub fn there_and_back(&self) -> f64 {
        self.time("ADD") + self.time("DEL")
    }
}

//! Random lives of pods, checked against a model of who should have which device.

use crate::fixture::*;

const DEVICES: usize = 3;
const SYSTEM_CALLS: [&str; 7] = [
    "sendto", "recvfrom", "write", "openat", "pwrite64", "close", "unlinkat",
];

struct Life {
    pod: Pod,
    call: Call,
    device: usize,
    holds: bool,
}

impl Life {
    /// Each pod takes over the name and path of the one before it.
    fn begin(slot: usize, random: &mut fastrand::Rng) -> Self {
        let (pod, device) = (Pod::new(&format!("p{slot}")), random.usize(..DEVICES));
        let keys = if random.bool() {
            json!({})
        } else {
            json!({"rdmaDeviceName": "r{container}", "rdmaQoS": {"tos": 96, "tc": 8}})
        };
        Self {
            call: pod.wants(device).with(keys),
            pod,
            device,
            holds: false,
        }
    }

    /// The stand-in gives each device its own node GUID, whatever it is named.
    fn seen(&self) -> Vec<String> {
        self.pod.inside(guids)
    }
}

fn guids() -> Vec<String> {
    let listed = attempt("rdma -j dev").ok().json();
    listed
        .as_array()
        .unwrap()
        .iter()
        .map(|device| device["node_guid"].to_string())
        .collect()
}

#[test]
fn every_device_is_at_home_or_with_its_rightful_pod() {
    fresh_node(DEVICES);
    let names = ["mlx5_0", "mlx5_1", "mlx5_2"];
    names
        .iter()
        .for_each(|name| set_roce(name, 1, "tos", "106"));
    let guid = guids();
    let mut random = fastrand::Rng::with_seed(7);
    let mut lives: Vec<_> = (0..4).map(|slot| Life::begin(slot, &mut random)).collect();
    let mut dead: Vec<Call> = Vec::new();

    for step in 0..200 {
        let (slot, action) = (random.usize(..lives.len()), random.u8(..12));
        let taken = lives
            .iter()
            .enumerate()
            .any(|(other, life)| other != slot && life.holds && life.device == lives[slot].device);
        let life = &mut lives[slot];
        println!(
            "step {step}: action {action} on {} for device {}",
            life.pod.id, life.device
        );
        match action {
            0..3 if taken => life.call.add().fails(107, &[]),
            0..4 => {
                life.holds = action < 3;
                life.call.run(if life.holds { "ADD" } else { "DEL" }).ok();
            }
            4 => assert_eq!(life.call.check().exit == Some(0), life.holds),
            5 => _ = network_call(json!({})).run("GC").ok(),
            6..9 => {
                let adds = random.bool();
                life.call.kill_at(
                    if adds { "ADD" } else { "DEL" },
                    random.choice(SYSTEM_CALLS).unwrap(),
                    random.usize(1..9),
                );
                // A killed call may or may not have done its work, but no more than that.
                if !taken && adds != life.holds {
                    life.holds = !life.seen().is_empty();
                }
            }
            9 | 10 => {
                life.pod.delete();
                dead.push(std::mem::replace(life, Life::begin(slot, &mut random)).call);
            }
            _ if dead.is_empty() => {}
            _ => _ = dead.swap_remove(random.usize(..dead.len())).del().ok(),
        }
        for life in &lives {
            assert_eq!(
                life.seen(),
                Vec::from_iter(life.holds.then(|| guid[life.device].clone())),
                "in {}",
                life.pod.name
            );
        }
    }

    lives
        .iter()
        .map(|life| &life.call)
        .chain(&dead)
        .for_each(|call| _ = call.del().ok());
    assert_clean(&names);
    assert_eq!(guids(), guid);
    names
        .iter()
        .for_each(|name| assert_eq!([roce(name, 1, "tos"), read(&tc_file(name, 1))], ["106", ""]));
}

//! The benchmark, inside the guest: `bench PARTS FLOOR EXT4_IMAGE [PEER...]`. It prints Markdown
//! tables of ratios. `PARTS` is `all`, or has the names of some parts.

#[allow(dead_code, unused_imports)]
#[path = "../fixture/mod.rs"]
mod fixture;
#[allow(dead_code)]
#[path = "../nri/protobuf.rs"]
mod protobuf;
#[allow(dead_code)]
#[path = "../nri/runtime.rs"]
mod runtime;

#[allow(dead_code)]
#[path = "../dra/api.rs"]
mod api;
#[allow(dead_code)]
#[path = "../dra/driver.rs"]
mod driver;
#[path = "../nri/grpc.rs"]
mod grpc;

mod burst;
mod cycle;
mod dra;
mod footprint;
mod growth;
mod hang;
mod node;
mod nri;
mod timing;
mod turn;

use std::path::Path;

use fixture::PLUGIN;
use protobuf::Proto;

/// The programs that are compared.
struct Programs {
    floor: String,
    ext4_image: String,
    /// The name and the path of each plugin, with ours first.
    plugins: Vec<(String, String)>,
}

type Part = (&'static str, fn(&Programs));

const PARTS: [Part; 8] = [
    ("calls", cycle::report),
    ("footprint", footprint::report),
    ("turn", turn::report),
    ("burst", burst::report),
    ("hang", hang::report),
    ("nri", nri::report),
    ("dra", dra::report),
    ("growth", growth::report),
];

/// Copied, so that no program starts from the slow share of the host's root.
fn local_copy(path: &str, name: &str) -> String {
    let copy = format!("/usr/local/bin/{name}");
    std::fs::copy(path, &copy).unwrap();
    copy
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [wanted, floor, ext4_image, peers @ ..] = &arguments[..] else {
        panic!("run this with scripts/bench")
    };

    let mut programs = Programs {
        floor: local_copy(floor, "floor"),
        ext4_image: ext4_image.clone(),
        plugins: vec![("rdma-cni".into(), PLUGIN.into())],
    };
    for (number, path) in peers.iter().enumerate() {
        let name = Path::new(path).file_name().unwrap().display().to_string();
        let copy = local_copy(path, &format!("peer{number}"));
        programs.plugins.push((name, copy));
    }

    let wanted = Vec::from_iter(wanted.split(' '));
    for name in &wanted {
        let exists = PARTS.iter().any(|(part, _)| part == name);
        assert!(exists || *name == "all", "there is no part {name}");
    }
    for (name, report) in PARTS {
        if wanted.contains(&name) || wanted.contains(&"all") {
            report(&programs);
        }
    }
}

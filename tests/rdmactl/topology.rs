//! `rdmactl topology`, on trees with the shapes of 8-GPU servers.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::bundle::Bundle;

const GPU: [&str; 2] = ["0x030200", "0x10de"];
const ADAPTER: [&str; 2] = ["0x020700", "0x15b3"];

struct Server(Bundle);

impl Server {
    fn new() -> Self {
        let server = Self(Bundle(tempfile::tempdir().unwrap()));
        server.function(
            "pci0000:00/0000:00:1c.0/0000:01:00.0",
            0,
            ["0x030000", "0x1a03"],
        );
        server
    }

    fn link(&self, path: &str, target: &str) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        symlink(target, path).unwrap();
    }

    /// `path` is below `devices`, and ends in the function's address.
    fn function(&self, path: &str, numa_node: i32, [class, vendor]: [&str; 2]) {
        for (file, text) in [
            ("class", class),
            ("vendor", vendor),
            ("numa_node", &numa_node.to_string()),
        ] {
            self.0.write(&format!("devices/{path}/{file}"), text);
        }
        let address = path.rsplit('/').next().unwrap();
        self.link(
            &format!("bus/pci/devices/{address}"),
            &format!("../../../devices/{path}"),
        );
    }

    fn adapter(&self, name: &str, path: &str, numa_node: i32) {
        self.function(path, numa_node, ADAPTER);
        self.link(
            &format!("class/infiniband/{name}/device"),
            &format!("../../../devices/{path}"),
        );
        self.0.write(
            &format!("class/infiniband/{name}/ports/1/state"),
            "4: ACTIVE",
        );
    }

    /// Each GPU's nearest adapters, with the one distance that all have.
    #[track_caller]
    fn nearest(&self, distance: &str) -> Vec<Value> {
        let gpus = self.0.json("topology")["gpus"].take();
        let gpus = gpus.as_array().unwrap();
        assert!(
            gpus.iter().all(|gpu| gpu["distance"] == distance),
            "{gpus:?}"
        );
        gpus.iter().map(|gpu| gpu["nearest"].clone()).collect()
    }
}

/// The way from a root complex through one switch, to a device on its port `port`.
fn behind_a_switch(root: u8, port: u8) -> String {
    let bus = |offset: u8| format!("0000:{:02x}", root + offset);
    format!(
        "pci{0}/{0}:01.0/{1}:00.0/{2}:{port:02x}.0/{3}:00.0",
        bus(0),
        bus(1),
        bus(2),
        bus(3 + port * 4)
    )
}

/// As in HGX H100: each GPU has a switch and an adapter of its own, and storage has two more.
#[test]
fn each_gpu_of_a_rail_optimised_server_has_its_own_adapter() {
    let server = Server::new();
    for rail in 0..8 {
        let (root, numa_node) = (0x15 + rail * 0x18, i32::from(rail / 4));
        server.function(&behind_a_switch(root, 0), numa_node, GPU);
        server.adapter(
            &format!("mlx5_{rail}"),
            &behind_a_switch(root, 1),
            numa_node,
        );
    }
    server.adapter("storage0", "pci0000:15/0000:15:05.0/0000:29:00.0", 0);
    let vf = behind_a_switch(0x15, 1).replace("1c:00.0", "1c:00.2");
    server.adapter("mlx5_8", &vf, 0);
    server.link(&format!("devices/{vf}/physfn"), "../0000:1c:00.0");

    let expected = Vec::from_iter((0..8).map(|rail| json!([format!("mlx5_{rail}")])));
    assert_eq!(server.nearest("switch"), expected);

    let drawing = server.0.text("topology");
    let first_root = "\
DEVICE       BUS           NOTE
pci0000:15                 NUMA node 0
|- GPU       0000:18:00.0  nearest mlx5_0, across one switch
|- mlx5_0    0000:1c:00.0  and its VFs (1)
`- storage0  0000:29:00.0
pci0000:2d";
    assert!(drawing.starts_with(first_root), "{drawing}");

    for shown in [
        server.0.json("show mlx5_7"),
        server.0.json("list mlx5_7")["devices"][0].take(),
    ] {
        assert_eq!(
            [&shown["pcie_root"], &shown["numa_node"]],
            [&json!("pci0000:bd"), &json!(1)]
        );
    }
    assert!(
        server
            .0
            .text("metrics")
            .contains(r#"pcie_root="pci0000:bd",numa_node="1""#)
    );
}

/// As in DGX A100: two GPUs and two adapters share a switch, each behind a further one.
#[test]
fn gpus_that_share_a_tree_of_switches_share_its_adapters() {
    let server = Server::new();
    for pair in 0..4 {
        let root = 0x10 + pair * 0x30;
        for port in 0..4 {
            let bus = |offset: u8| format!("0000:{:02x}:00.0", root + 3 + port * 4 + offset);
            let path = format!("{}/{}/{}", behind_a_switch(root, port), bus(1), bus(2));
            match port {
                0 | 1 => server.function(&path, i32::from(pair), GPU),
                _ => server.adapter(
                    &format!("mlx5_{}", pair * 2 + port - 2),
                    &path,
                    i32::from(pair),
                ),
            }
        }
    }

    let nearest = server.nearest("switches");
    assert_eq!(nearest.len(), 8);
    assert_eq!(
        nearest[2..4],
        [json!(["mlx5_2", "mlx5_3"]), json!(["mlx5_2", "mlx5_3"])]
    );
}

/// As under Hyper-V, where each function has a root complex of its own, below the hypervisor's bus.
#[test]
fn in_a_virtual_machine_only_the_numa_node_is_left() {
    let server = Server::new();
    let path = |domain: i32| {
        format!("LNXSYSTM:00/VMBUS:01/{domain}/pci{domain:04x}:00/{domain:04x}:00:00.0")
    };
    for number in 0..8 {
        server.function(&path(1 + number), number / 4, ["0x120000", "0x1002"]);
        server.adapter(&format!("mlx5_{number}"), &path(0x101 + number), number / 4);
    }

    assert_eq!(
        server.nearest("numa_node")[7],
        json!(["mlx5_4", "mlx5_5", "mlx5_6", "mlx5_7"])
    );
}

#[test]
fn without_a_switch_the_root_complex_or_the_other_socket_is_crossed() {
    for (path, numa_node, distance) in [
        ("pci0000:3a/0000:3a:02.0/0000:3c:00.0", 0, "root"),
        ("pci0000:ae/0000:ae:00.0/0000:af:00.0", 1, "system"),
    ] {
        let server = Server::new();
        server.function(
            "pci0000:3a/0000:3a:00.0/0000:3b:00.0",
            0,
            ["0x030000", "0x10de"],
        );
        server.adapter("mlx5_0", path, numa_node);

        assert_eq!(server.nearest(distance), [json!(["mlx5_0"])]);
    }
}

#[test]
fn a_gpus_vfs_are_no_gpus() {
    let server = Server::new();
    let pf = behind_a_switch(0x10, 0);
    let vf = pf.replace("13:00.0", "13:00.2");
    server.function(&pf, 0, GPU);
    server.function(&vf, 0, GPU);
    server.link(&format!("devices/{vf}/physfn"), "../0000:13:00.0");
    server.adapter("mlx5_0", &behind_a_switch(0x10, 1), 0);

    assert_eq!(server.nearest("switch").len(), 1);
}

#[test]
fn only_an_adapter_that_could_serve_is_nearest() {
    let server = Server::new();
    server.function(&behind_a_switch(0x10, 0), 0, GPU);
    server.adapter("dark", &behind_a_switch(0x10, 1), 0);
    server
        .0
        .write("class/infiniband/dark/ports/1/state", "1: DOWN");
    server.adapter("manager", &behind_a_switch(0x10, 2), 0);
    server
        .0
        .write("class/infiniband/manager/ports/1/link_layer", "InfiniBand");
    server
        .0
        .write("class/infiniband/manager/device/vpd", "SMDL=SW_MNG");
    server.adapter("far", &behind_a_switch(0x50, 0), 0);

    assert_eq!(server.nearest("numa_node"), [json!(["far"])]);
    let drawing = server.0.text("topology");
    for note in ["17:00.0  has no link", "1b:00.0  manages NVSwitches"] {
        assert!(drawing.contains(note), "{drawing}");
    }
}

#[test]
fn a_pcie_link_that_carries_less_than_its_port_is_named() {
    let server = Server::new();
    for (number, speed, width) in [(0, "32.0", "16"), (1, "8.0", "4"), (2, "Unknown", "0")] {
        server.adapter(&format!("mlx5_{number}"), &behind_a_switch(0x10, number), 0);
        for (file, text) in [
            ("ports/1/rate", "400 Gb/sec (4X NDR)"),
            ("device/max_link_speed", "32.0 GT/s PCIe"),
            ("device/max_link_width", "16"),
            ("device/current_link_speed", &format!("{speed} GT/s PCIe")),
            ("device/current_link_width", width),
        ] {
            server
                .0
                .write(&format!("class/infiniband/mlx5_{number}/{file}"), text);
        }
    }

    let link = "8 GT/s x4, for 31.5 Gb/s, of a possible 32 GT/s x16";
    let doctor = server.0.text("doctor");
    let warning = doctor.lines().find(|line| line.contains(" pcie ")).unwrap();
    assert!(warning.starts_with("WARN"), "{doctor}");
    assert!(
        warning.ends_with(&format!(
            ": mlx5_1 (its port has 400 Gb/s, and its link is {link})"
        )),
        "{doctor}"
    );
    assert!(server.0.text("show mlx5_1").contains(link));
    assert_eq!(server.0.json("show mlx5_0")["pcie_link"]["width"], 16);
    assert_eq!(server.0.json("show mlx5_2")["pcie_link"], Value::Null);
}

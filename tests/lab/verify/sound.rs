//! On a sound node every step passes, and nothing is left.

use super::*;

#[test]
#[ignore = "slow on 5.10"]
fn every_step_passes_and_the_report_can_be_published() {
    node_with_soft_roce();
    set_roce("rxe0", 1, "tos", "106");

    let ran = attempt(&format!(
        "rdmactl verify --all --json --report {SCRATCH}/report.md"
    ))
    .ok();

    let report = ran.json();
    assert_eq!(steps_that("passed", &report).len(), STEPS, "{report}");
    assert_has(&ran.stderr, &["leaves the host", "testing rxe0"]);
    for verb in ["add", "del"] {
        let seconds = |part: &str| report["devices"][0][verb][part].as_f64().unwrap();
        assert!(0.0 < seconds("move_seconds") && seconds("move_seconds") < seconds("call_seconds"));
    }
    assert_clean(&["rxe0"]);
    assert_eq!(roce("rxe0", 1, "tos"), "106");
    assert_has(&run("ip -br address show ens2"), &["192.0.2.1"]);

    let markdown = read(&format!("{SCRATCH}/report.md"));
    assert_has(&markdown, &[&run("uname -r"), "| traffic | passed |"]);
    assert!(!markdown.contains("192.0.2") && !markdown.contains(" lab "));
}

#[test]
#[ignore = "slow on 5.10"]
fn ib_write_bw_serves_too() {
    node_with_soft_roce();

    let report = rdmactl("verify rxe0 --tool ib_write_bw");

    assert_eq!(steps_that("passed", &report).len(), STEPS, "{report}");
    assert_has(&report.to_string(), &["ib_write_bw works"]);
}

#[test]
#[ignore = "slow on 5.10 newest"]
fn an_interface_that_is_up_without_an_address_carries_the_traffic() {
    node_with_soft_roce();
    ip(
        "link set ens2 down; address flush dev ens2; link set ens2 addrgenmode none; link set ens2 up",
    );
    let before = run("ip -br address show ens2");

    let report = rdmactl("verify --all");

    assert_eq!(steps_that("passed", &report).len(), STEPS, "{report}");
    assert_eq!(run("ip -br address show ens2"), before);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn an_interface_in_a_bond_stays_there() {
    fresh_node(1);
    ip("link add bond0 type bond; link set vf0 master bond0; link set bond0 up");

    let report = attempt(&format!("{NO_TRAFFIC} --all")).ok().json();

    assert_has(&step(&report, "gid"), &["passed", "IPv4"]);
    assert_has(&run("ip link show vf0"), &["master bond0"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn nine_devices_get_a_line_each_and_then_the_failures() {
    fresh_node(7);
    for number in [7, 8] {
        add_adapter(&format!("netdev=vf{number} zero_guid pci={}", pci(number)));
    }

    let screen = sh("rdmactl verify --all --no-traffic 2>&1 | fold -w 80");

    let lines = Vec::from_iter(screen.lines());
    let table = lines.iter().position(|line| line.starts_with("DEVICE"));
    let (devices, failures) = lines[table.unwrap() + 1..].split_at(9);
    for (number, line) in devices.iter().enumerate() {
        let result = if number < 7 { "passed" } else { "FAILED" };
        assert_has(line, &[&format!("mlx5_{number}"), result]);
    }
    assert_has(&failures.concat(), &["mlx5_7, mlx5_8", "node_guid", "->"]);
    assert!(lines.len() <= 40, "{screen}");
}

#[test]
#[ignore = "slow on 5.10"]
fn a_whole_chain_runs_from_its_definition() {
    node_with_soft_roce();
    let config = read("conf/macvlan.conflist").replace('\n', "");
    let definition = format!(
        "kind: List\nitems:\n- kind: NetworkAttachmentDefinition\n  metadata: {{name: rail}}\n  spec:\n    config: '{config}'"
    );
    fs::write(format!("{SCRATCH}/rail.yaml"), definition).unwrap();

    let verify = format!("{NO_TRAFFIC} --network {SCRATCH}/rail.yaml");
    let report = attempt(&verify).ok().json();

    assert_eq!(steps_that("not_tested", &report), ["traffic", "counters"]);
    assert_clean(&["rxe0"]);
    assert_eq!(sh("find /var/lib/cni/networks -name '1*'"), "");
}

#[test]
#[ignore = "slow on 5.10"]
fn in_a_pod_on_the_hosts_network_it_moves_nothing_and_rping_serves() {
    node_with_soft_roce();

    let report = in_a_container("", "rdmactl verify --all --json --tool rping")
        .ok()
        .json();

    let moving_nothing = ["open", "port", "node_guid", "gid", "traffic", "counters"];
    assert_eq!(steps_that("passed", &report), moving_nothing, "{report}");
    assert_eq!(entries(JOURNAL_DIR), NOTHING);
}

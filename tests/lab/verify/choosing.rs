//! Which devices `--all` tests, and which it leaves out.

use super::*;

/// Each device that was left out, with the reason.
fn left_out(report: &Value) -> Vec<String> {
    let describe = |device: &Value| format!("{} {}", device["name"], device["reason"]);
    let devices = report["left_out"].as_array().unwrap();
    devices.iter().map(describe).collect()
}

#[test]
#[ignore = "slow on 5.10"]
fn a_device_that_is_in_use_is_left_out() {
    fresh_node(2);
    let pod = Pod::new("a");
    pod.attach(0, json!({}));

    let ran = attempt(&format!("{NO_TRAFFIC} --all")).ok();

    let report = ran.json();
    assert_eq!(column(&report["devices"], "name"), ["mlx5_1"]);
    assert_eq!(steps_that("not_tested", &report), ["traffic", "counters"]);
    assert_has(&step(&report, "gid"), &["IPv4 address"]);
    assert_has(&ran.stderr, &["mlx5_0 is left out", "team/a", "vf1"]);
    assert_eq!(pod.devices(), ["mlx5_0"]);
    assert_eq!(verbs_owners(2), ["mlx5_0", "mlx5_1"]);
    let interface = run("ip -br address show vf1");
    assert_eq!(
        Vec::from_iter(interface.split_whitespace()),
        ["vf1", "DOWN"]
    );
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_device_that_could_carry_nothing_is_left_out_unless_it_is_named_or_the_only_kind() {
    fresh_node(1);
    for (number, options) in [
        (1, "name=dark netdev=dark no_carrier"),
        (2, "name=plain netdev=plain no_roce"),
        (3, "name=spare netdev=spare no_carrier"),
        (4, "name=switch netdev=switch ports=2 switchdev"),
    ] {
        add_adapter(&format!("{options} pci={}", pci(number)));
    }
    ip("link set dark up; link set plain up; link set switch up");

    let report = attempt(&format!("{NO_TRAFFIC} --all --wait 1")).ok().json();

    assert_eq!(column(&report["devices"], "name"), ["mlx5_0"]);
    let left_out = left_out(&report);
    assert_eq!(left_out.len(), 4);
    for (device, reason) in left_out
        .iter()
        .zip(["no link", "RoCE", "no link", "switchdev"])
    {
        assert_has(device, &[reason]);
    }
    // Only an interface that is down has to be tried.
    assert_eq!(rdmactl("events dark")["events"], json!([]));

    assert_fails_only(&format!("{NO_TRAFFIC} plain"), "port", &["RoCE"]);
    remove_device(0);
    let ran = attempt(&format!("{NO_TRAFFIC} --all --wait 1"));
    assert_eq!((ran.exit, &ran.json()["ok"]), (Some(1), &json!(false)));
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_device_that_is_claimed_during_the_run_is_left() {
    fresh_node(0);
    add_adapter("netdev=vf0 link_ms=2000");
    add_device(1);

    let verify = start_with_input(&mut command(&format!("{NO_TRAFFIC} --all")), "");
    eventually("the first test runs", || devices() == ["mlx5_1"]);
    reserve(1, "trainer");

    let report = finish(verify).ok().json();
    assert_eq!(column(&report["devices"], "name"), ["mlx5_0"]);
    assert_has(&left_out(&report).concat(), &["mlx5_1", "team/trainer"]);
    assert_eq!(rdmactl("events mlx5_1")["events"], json!([]));
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn the_report_does_not_name_a_claim_that_comes_during_its_devices_test() {
    fresh_node(0);
    add_adapter("netdev=vf0 link_ms=2500");
    let report = format!("{SCRATCH}/report.md");

    let verify = format!("{NO_TRAFFIC} --all --report {report}");
    let verify = start_with_input(&mut command(&verify), "");
    eventually("the test runs", || devices().is_empty());
    reserve(0, "trainer");
    finish(verify).ok();

    let text = read(&report);
    assert_has(&text, &["| dead_namespace | not tested |"]);
    assert!(!text.contains("trainer"), "{text}");
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_node_whose_vfs_lack_a_link_is_not_proven_by_their_pf() {
    fresh_node(0);
    add_adapter(&format!("name=mlx5_pf netdev=pf pci={}", pci(15)));
    add_vf(0);

    let ran = attempt(&format!("{NO_TRAFFIC} --all"));

    assert_eq!(ran.exit, Some(1));
    assert_has(
        &left_out(&ran.json()).concat(),
        &["its PF", "its functions"],
    );
    assert_fails_only(&format!("{NO_TRAFFIC} vf0"), "port", &["bring its PF up"]);
    let table = attempt("rdmactl verify --no-traffic vf0").stdout;
    assert!(!table.contains("not tested"), "{table}");
}

#[test]
#[ignore = "not on 5.10: the kernel has no auxiliary bus; slow on 6.1 newest"]
fn a_pf_that_has_scalable_functions_is_left_out() {
    fresh_node(0);
    add_device(15);
    add_device(16);

    let report = attempt(&format!("{NO_TRAFFIC} --all")).json();

    assert_has(
        &left_out(&report)[0],
        &["mlx5_15", "gives its functions their link"],
    );
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn an_interface_that_can_carry_no_other_is_left_out() {
    fresh_node(2);
    ip("link set vf0 up; link add whole link vf0 type macvlan mode passthru");

    let report = attempt(&format!("{NO_TRAFFIC} --all")).ok().json();

    assert_has(&left_out(&report).concat(), &["vf0 can carry no other"]);
}

//! On a sound node every step passes, and nothing is left.

use super::*;

#[test]
#[ignore = "not on nvidia: verify cannot send from an interface that stays on the host; slow on 5.10"]
fn every_step_passes_and_the_report_can_be_published() {
    fresh_node(0);
    add_soft_roce();
    set_roce("rxe0", 1, "tos", "106");

    let ran = attempt(&format!(
        "rdmactl verify --all --json --report {SCRATCH}/report.md"
    ))
    .ok();

    let report = ran.json();
    assert_eq!(steps_that("passed", &report).len(), 11, "{report}");
    assert_has(&ran.stderr, &["rxe0 leaves the host", "rxe0: ADD"]);
    for verb in ["add", "del"] {
        let seconds = |part: &str| report["devices"][0][verb][part].as_f64().unwrap();
        assert!(0.0 < seconds("move_seconds") && seconds("move_seconds") < seconds("call_seconds"));
    }
    assert_clean(&["rxe0"]);
    assert_eq!(roce("rxe0", 1, "tos"), "106");

    let markdown = read(&format!("{SCRATCH}/report.md"));
    assert_has(&markdown, &[&run("uname -r"), "| traffic | passed |"]);
    assert!(!markdown.contains("192.0.2") && !markdown.contains(" lab "));
}

#[test]
#[ignore = "not on nvidia: verify cannot send from an interface that stays on the host; slow on 5.10"]
fn ib_write_bw_serves_too() {
    fresh_node(0);
    add_soft_roce();

    let report = rdmactl("verify rxe0 --tool ib_write_bw");

    assert_eq!(steps_that("passed", &report).len(), 11, "{report}");
    assert_has(&report.to_string(), &["ib_write_bw works"]);
}

#[test]
#[ignore = "slow on 5.10"]
fn all_leaves_out_what_is_in_use_and_a_missing_tool_is_no_failure() {
    fresh_node(2);
    let pod = Pod::new("a");
    pod.attach(0, json!({}));

    let ran = attempt(&format!("{WITHOUT_TOOLS} --all")).ok();

    let report = ran.json();
    assert_eq!(column(&report["devices"], "name"), ["mlx5_1"]);
    assert_eq!(steps_that("not_tested", &report), ["traffic", "counters"]);
    assert_has(&ran.stdout, &["none of these is installed", "IPv4 address"]);
    assert_has(
        &ran.stderr,
        &["mlx5_0 is left out", "team/a", "vf1 goes with it"],
    );
    assert_eq!(pod.devices(), ["mlx5_0"]);
    assert_eq!(verbs_owners(2), ["mlx5_0", "mlx5_1"]);
    assert_eq!(
        run("ip -br address show vf1")
            .split_whitespace()
            .collect::<Vec<_>>(),
        ["vf1", "DOWN"]
    );
}

#[test]
#[ignore = "slow on 5.10"]
fn a_whole_chain_runs_from_its_definition() {
    fresh_node(0);
    add_soft_roce();
    let config = read("conf/macvlan.conflist").replace('\n', "");
    let definition = format!(
        "kind: List\nitems:\n- kind: NetworkAttachmentDefinition\n  metadata: {{name: rail}}\n  spec:\n    config: '{config}'"
    );
    fs::write(format!("{SCRATCH}/rail.yaml"), definition).unwrap();

    let verify = format!("{WITHOUT_TOOLS} --network {SCRATCH}/rail.yaml");
    let report = attempt(&verify).ok().json();

    assert_eq!(steps_that("not_tested", &report), ["traffic", "counters"]);
    assert_clean(&["rxe0"]);
    assert_eq!(sh("find /var/lib/cni/networks -name '1*'"), "");
}

#[test]
#[ignore = "slow on 5.10"]
fn in_a_pod_on_the_hosts_network_it_moves_nothing_and_rping_serves() {
    fresh_node(0);
    add_soft_roce();

    let report = in_a_container("", "rdmactl verify --all --json --tool rping")
        .ok()
        .json();

    let moving_nothing = ["open", "port", "gid", "traffic", "counters"];
    assert_eq!(steps_that("passed", &report), moving_nothing, "{report}");
    assert_eq!(entries(JOURNAL_DIR), NOTHING);
}

/// Soft-RoCE works in two namespaces only from Linux 7.3.
#[test]
#[ignore = "not on 5.10 6.1 6.12: Soft-RoCE works in only one namespace before Linux 7.3"]
fn traffic_crosses_between_two_namespaces() {
    fresh_node(0);
    let pods: [Pod; 2] = Pod::several();
    ip("link add net1 mtu 9000 netns p0 type veth peer name net1 mtu 9000 netns p1");
    for (number, pod) in pods.iter().enumerate() {
        pod.address("net1", &format!("192.0.2.{}", number + 1));
        pod.inside(|| ip("link set lo up"));
        pod.inside(|| run(&format!("rdma link add rxe{number} type rxe netdev net1")));
    }
    let sent_over_the_wire = || {
        let counter = pods[1].exec("cat /sys/class/net/net1/statistics/tx_bytes");
        run(&counter).parse::<u64>().unwrap()
    };
    let run_both = |server: &str, client: &str, passed: usize| {
        let before = sent_over_the_wire();
        let server = start_with_input(&mut command(server), "");
        for report in [attempt(client), finish(server)].map(|ran| ran.ok().json()) {
            assert_eq!(steps_that("passed", &report).len(), passed, "{report}");
            assert_has(&report.to_string(), &["with the other node"]);
        }
        assert!(sent_over_the_wire() > before + (1 << 20));
    };

    // As two nodes, which meet over their own network.
    let verify = "rdmactl verify --json";
    for tool in ["ibv_rc_pingpong", "ib_write_bw"] {
        run_both(
            &format!("{verify} rxe0 --listen 127.0.0.1:24792"),
            &format!("{verify} rxe1 --peer 127.0.0.1 --tool {tool}"),
            11,
        );
    }

    // As the init containers of two pods.
    for pod in &pods {
        pod.call(json!({})).add().ok();
    }
    let as_user = format!("setpriv --reuid 1000 --clear-groups {verify} --all");
    run_both(
        &pods[0].exec(&format!("{as_user} --listen")),
        &pods[1].exec(&format!("{as_user} --peer 192.0.2.1")),
        5,
    );

    // It has sent the largest packets that the link allows.
    let [bytes, packets] = ["tx_bytes", "tx_packets"].map(|name| {
        run(&pods[1].exec(&format!("cat /sys/class/net/net1/statistics/{name}")))
            .parse::<u64>()
            .unwrap()
    });
    assert!(bytes / packets > 1800, "{bytes} bytes in {packets} packets");
}

#[test]
#[ignore = "slow on 5.10"]
fn two_nodes_with_different_rails_test_none() {
    fresh_node(3);

    let server = format!("{WITHOUT_TOOLS} mlx5_0 mlx5_1 --listen 127.0.0.1:24792");
    let server = start_with_input(&mut command(&server), "");
    eventually("a port scanner comes first", || {
        std::net::TcpStream::connect("127.0.0.1:24792").is_ok()
    });
    let client = attempt(&format!("{WITHOUT_TOOLS} mlx5_2 --peer 127.0.0.1"));

    assert_has(&client.stderr, &["1 rails to test, and the other 2"]);
    assert_eq!([client.exit, finish(server).exit], [Some(1); 2]);
    assert_eq!(entries(JOURNAL_DIR), NOTHING);
}

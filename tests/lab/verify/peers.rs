//! Traffic between two nodes or two pods. Soft-RoCE receives nothing through an ipvlan, so here each
//! end's interface is in a pod.

use super::*;

const VERIFY: &str = "rdmactl verify --json";

/// Two pods with a Soft-RoCE device each. A bridge in a third namespace is their switch.
fn two_ends() -> [Pod; 2] {
    fresh_node(0);
    let pods: [Pod; 2] = Pod::several();
    let switch = Pod::new("switch");
    switch.inside(|| ip("link add bridge up type bridge"));

    for (number, pod) in pods.iter().enumerate() {
        ip(&format!(
            "link add net1 mtu 9000 netns p{number} type veth peer name port{number} mtu 9000 netns switch"
        ));
        switch.inside(|| ip(&format!("link set port{number} master bridge up")));
        pod.address("net1", &format!("192.0.2.{}", number + 1));
        pod.inside(|| ip("link set lo up"));
        pod.inside(|| run(&format!("rdma link add rxe{number} type rxe netdev net1")));
    }
    pods
}

fn run_both(server: &str, client: &str) -> [Ran; 2] {
    let server = start_with_input(&mut command(server), "");
    let client = attempt(client);
    [finish(server), client]
}

/// As the init containers of two pods.
fn run_in(pods: &[Pod; 2], options: &str) -> [Ran; 2] {
    for pod in pods {
        pod.call(json!({})).add().ok();
    }
    let as_user = format!("setpriv --reuid 1000 --clear-groups {VERIFY} --all {options}");
    run_both(
        &pods[0].exec(&format!("{as_user} --listen")),
        &pods[1].exec(&format!("{as_user} --peer 192.0.2.1")),
    )
}

fn sent(pod: &Pod, unit: &str) -> u64 {
    let counter = pod.exec(&format!("cat /sys/class/net/net1/statistics/tx_{unit}"));
    run(&counter).parse().unwrap()
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: Soft-RoCE works in only one namespace before Linux 7.3"]
fn traffic_crosses_between_two_nodes() {
    let pods = two_ends();
    let chain = network(json!([{"type": "rdma"}, script_plugin("")]));

    for tool in ["ibv_rc_pingpong", "ib_write_bw"] {
        let before = sent(&pods[1], "bytes");
        for ran in run_both(
            &format!("{VERIFY} rxe0 {chain} --listen 127.0.0.1:24792"),
            &format!("{VERIFY} rxe1 {chain} --peer 127.0.0.1 --tool {tool}"),
        ) {
            let report = ran.ok().json();
            assert_has(&step(&report, "traffic"), &[tool, "with the other node"]);
            assert_has(&step(&report, "counters"), &["passed"]);
        }
        assert!(sent(&pods[1], "bytes") > before + (1 << 20));
    }
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: Soft-RoCE works in only one namespace before Linux 7.3"]
fn two_pods_send_the_largest_packets_that_both_take() {
    let pods = two_ends();

    for ran in run_in(&pods, "--tool ibv_rc_pingpong") {
        assert_eq!(steps_that("passed", &ran.ok().json()).len(), 6);
    }
    assert!(sent(&pods[1], "bytes") / sent(&pods[1], "packets") > 1800);

    pods[1].inside(|| ip("link set net1 mtu 1500"));
    for ran in run_in(&pods, "--tool ibv_rc_pingpong") {
        assert_has(&step(&ran.ok().json(), "traffic"), &["MTU", "4096", "1024"]);
    }
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: Soft-RoCE works in only one namespace before Linux 7.3"]
fn a_slow_link_shows_its_bandwidth_beside_the_ports_rate() {
    let pods = two_ends();
    run("ip netns exec switch tc qdisc add dev port0 root tbf rate 8mbit burst 64k limit 4m");

    for ran in run_in(&pods, "") {
        let report = ran.ok().json();
        assert_has(&step(&report, "traffic"), &["Mb/s", "10 Gb/s"]);
        let measured = report["devices"][0]["measured_bits_per_second"].as_u64();
        assert!((1..10_000_000).contains(&measured.unwrap()), "{report}");
    }
}

#[test]
#[ignore = "not on 5.10 6.1 6.12: Soft-RoCE works in only one namespace before Linux 7.3"]
fn a_switch_without_jumbo_frames_gives_both_ends_errors_and_names_the_mtu() {
    let pods = two_ends();
    for port in ["port0", "port1"] {
        run(&format!("ip -n switch link set {port} mtu 1500"));
    }

    for ran in run_in(&pods, "--tool ibv_rc_pingpong") {
        assert_eq!(ran.exit, Some(1));
        assert_has(
            &step(&ran.json(), "traffic"),
            &["client: ", "Failed status", "server: ", "MTU", "4096"],
        );
    }
}

/// Soft-RoCE has RDMA CM only in the host's namespace.
#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn two_pods_on_the_hosts_network_meet_through_rping() {
    node_with_soft_roce();
    let verify = |role: &str| in_a_container("", &format!("{VERIFY} --all --tool rping {role}"));

    std::thread::scope(|scope| {
        let server = scope.spawn(|| verify("--listen 127.0.0.1:24792"));
        for ran in [verify("--peer 127.0.0.1"), server.join().unwrap()] {
            assert_has(
                &step(&ran.ok().json(), "traffic"),
                &["rping works with the other node"],
            );
        }
    });
}

#[test]
#[ignore = "slow on 5.10"]
fn two_nodes_with_different_rails_test_none() {
    fresh_node(3);

    let server = format!("{VERIFY} mlx5_0 mlx5_1 --listen 127.0.0.1:24792");
    let server = start_with_input(&mut command(&server), "");
    eventually("a port scanner comes first", || {
        std::net::TcpStream::connect("127.0.0.1:24792").is_ok()
    });
    let client = attempt(&format!("{VERIFY} mlx5_2 --peer 127.0.0.1"));

    assert_has(&client.stderr, &["mlx5_2", "mlx5_0, mlx5_1"]);
    assert_eq!([client.exit, finish(server).exit], [Some(1); 2]);
    assert_eq!(entries(JOURNAL_DIR), NOTHING);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_node_names_its_partner_and_does_not_take_the_blame_for_it() {
    fresh_node(2);
    let pod = Pod::new("a");
    pod.attach(0, json!({}));

    let [_, healthy] = run_both(
        &format!("{VERIFY} mlx5_0 --listen 127.0.0.1:24792"),
        &format!("{VERIFY} mlx5_1 --peer 127.0.0.1"),
    );

    assert_has(&healthy.stderr, &["mlx5_1", "the other node's mlx5_0"]);
    let traffic = step(&healthy.json(), "traffic");
    assert_has(&traffic, &["the other node has not got as far"]);
    assert!(!traffic.contains("install"), "{traffic}");
}

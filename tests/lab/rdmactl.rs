//! `rdmactl`, against iproute2 and against traffic.

use crate::fixture::*;

fn row(table: &str, first: &str) -> String {
    let line = table
        .lines()
        .find(|line| line.starts_with(first))
        .unwrap_or_else(|| panic!("no {first} in {table}"));
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn list_shows_every_device_whoever_moved_it() {
    fresh_node(4);
    ip("link set vf0 up; link set vf1 up");
    let pods = Pod::many(3);
    pods[0].attach_alone(1, json!({"rdmaDeviceName": "rail1"}));
    pods[1].grab("mlx5_2");
    pods[2].grab("mlx5_3");
    let process = pods[2].occupy();
    pods[2].delete();
    let table = run("rdmactl list");
    assert_eq!(
        row(&table, "mlx5_0"),
        "mlx5_0 0000:00:10.0 ACTIVE vf0 (host) - - vf0"
    );
    assert_eq!(
        row(&table, "rail1"),
        format!(
            "rail1 (mlx5_1) 0000:00:10.1 ACTIVE net1 team/p0 {} rail vf1",
            &pods[0].id[..12]
        )
    );
    assert_eq!(
        row(&table, "mlx5_2"),
        "mlx5_2 0000:00:10.2 DOWN - /run/netns/p1 - - vf2"
    );
    assert_has(
        &row(&table, "mlx5_3"),
        &[&format!("/proc/{}/ns/net", process.0.id())],
    );

    let mut held = rdmactl("list")["devices"][3].take();
    assert_eq!(
        held["ports"].take()[0]["bits_per_second"],
        100_000_000_000u64
    );

    let holder = json!({
        "namespace": "team",
        "pod": "p0",
        "container_id": pods[0].id,
        "network": "rail",
        "interface": "net1",
        "shared": false,
    });
    let expected = json!({
        "name": "rail1",
        "host_name": "mlx5_1",
        "bus_id": pci(1),
        "location": "namespace",
        "netns": "/run/netns/p0",
        "stranded": false,
        "holders": [holder],
        "ports": null,
        "manages": null,
        "pcie_root": "pci0000:00",
        "numa_node": null,
    });
    assert_eq!(held, expected);
}

#[test]
fn without_root_it_shows_what_it_can_and_says_what_it_cannot() {
    fresh_node(2);
    ip("link set vf0 up");
    Pod::new("a").attach(1, json!({}));
    let as_nobody = |command| {
        attempt(&format!(
            "setpriv --reuid 65534 --regid 65534 --clear-groups rdmactl {command}"
        ))
        .ok()
    };
    let list = as_nobody("list");
    assert_eq!(
        row(&list.stdout, "mlx5_0"),
        "mlx5_0 0000:00:10.0 ACTIVE vf0 (host) - - vf0"
    );
    assert_eq!(
        row(&list.stdout, "mlx5_1"),
        "mlx5_1 0000:00:10.1 - - (unknown) - - -"
    );
    assert_has(&list.stderr, &[DATA_DIR, "mlx5_1", "as root"]);
    assert_has(&as_nobody("stats").stdout, &["port_rcv_data"]);
    assert_has(&as_nobody("resolve vf0").stdout, &["mlx5_0"]);
    assert_has(&as_nobody("doctor").stdout, &["unknown"]);
}

#[test]
fn a_pod_cannot_put_control_characters_on_the_terminal() {
    fresh_node(1);
    let pod = Pod::new("a");
    pod.wants(0)
        .env("CNI_ARGS", "K8S_POD_NAME=a\x1b[2J\u{9b}\u{202e}\nb")
        .add()
        .ok();
    pod.take("vf0", "net1");
    pod.inside(|| run("rdma dev set mlx5_0 name x\x1b[31m\x7f"));

    for command in [
        "list",
        "show mlx5_0",
        "stats",
        "stats --watch 0.01 --count 1",
        "res",
        "metrics",
        "doctor",
    ] {
        for format in ["", "--json"] {
            let ran = attempt(&format!("rdmactl {command} {format}")).ok();
            let text = ran.stdout + &ran.stderr;
            assert!(
                !text.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'),
                "{command}: {text:?}"
            );
        }
    }

    assert_eq!(rdmactl("list")["devices"][0]["name"], "x\x1b[31m\x7f");
}

#[test]
fn show_agrees_with_iproute2_for_a_device_in_a_pod() {
    fresh_node(2);
    let pod = Pod::new("a");
    pod.attach(1, json!({}));
    let shown = rdmactl("show mlx5_1");
    let witness = pod.inside(|| attempt("rdma -j dev").json());
    assert_eq!(shown["node_guid"], witness[0]["node_guid"]);
    assert_eq!(shown["char_devices"][0]["path"], "/dev/infiniband/uverbs1");
    assert_eq!(shown["ports"][0]["gids"][1]["gid_type"], "RoCE v2");
    assert_has(
        &run("rdmactl show mlx5_1"),
        &["team/a", "NUMA node", "100 Gb/s", "fe80::"],
    );
    assert_eq!(attempt("rdmactl show mlx5_9").exit, Some(1));
}

#[test]
fn resolve_gives_each_pods_own_gid_index() {
    fresh_node(2);
    ip("link set vf0 addrgenmode none; link set vf0 up");
    let pods = Pod::many(2);

    for (number, pod) in pods.iter().enumerate() {
        pod.stack_bare_on("vf0", "macvlan");
        pod.inside(|| {
            ip(&format!(
                "link set net1 addrgenmode none; \
                 link set net1 up; \
                 address add 198.51.100.{}/24 dev net1",
                number + 1
            ))
        });
        let found = || rdmactl(&format!("resolve net1 --netns {}", pod.path))["matches"][0].take();
        eventually("the address has its GID", || {
            found()["gid_index"] == 3 + 2 * number
        });
        assert_eq!(
            (&found()["stacked_on"], &found()["location"]),
            (&json!("vf0"), &json!("host"))
        );
    }

    assert_has(
        &row(&run("rdmactl resolve 00:10.0"), "mlx5_0"),
        &["mlx5_0 1 1 fe80::", "bus device 0000:00:10.0"],
    );
    pods[0].attach(1, json!({}));
    assert_has(
        &row(&run("rdmactl resolve 0000:00:10.1"), "mlx5_1"),
        &["another namespace"],
    );
    assert_has(
        &attempt("rdmactl resolve lo").stderr,
        &["lo has no RDMA device"],
    );
}

#[test]
fn resolve_and_a_filter_read_no_more_than_they_need() {
    fresh_node(3);
    let trace = |command| {
        attempt(&format!("strace -f -e trace=openat rdmactl {command}"))
            .ok()
            .stderr
    };
    let resolve = trace("resolve vf1");
    assert!(
        resolve.contains("gids/1") && !resolve.contains("gids/2") && !resolve.contains("mlx5_2"),
        "{resolve}"
    );

    let stats = trace("stats mlx5_1");
    assert!(
        stats.contains("mlx5_1/ports/1/counters") && !stats.contains("mlx5_2/ports"),
        "{stats}"
    );
}

#[test]
#[ignore = "not on 5.10: UD fails on a Soft-RoCE device that has moved"]
fn a_pods_counters_rise_by_what_a_pingpong_sent() {
    fresh_node(1);
    add_soft_roce();
    let pod = Pod::new("a");
    pod.stack_on("ens2", "macvlan");
    pod.call(json!({"moveParentDevice": true})).add().ok();
    let counter = |name: &str| {
        let stats = rdmactl(&format!("stats --container {}", &pod.id[..12]));
        assert_eq!(stats["devices"].as_array().unwrap().len(), 1);

        stats["devices"][0]["ports"][0]["hw_counters"][name]
            .as_u64()
            .unwrap()
    };
    let before = counter("sent_pkts");
    pod.pingpong("ud", "-n 25 -s 256");
    assert_eq!(counter("sent_pkts") - before, 50);
    assert_eq!(
        pod.inside(|| attempt("rdma -j statistic show link rxe0/1").json())[0]["rcvd_pkts"],
        counter("rcvd_pkts")
    );
}

#[test]
fn watch_gives_a_pods_rate_in_bytes() {
    fresh_node(2);
    Pod::new("a").attach(0, json!({}));
    let interval = rdmactl("stats --netns /run/netns/a --watch 6 --count 1");
    let device = &interval["devices"][0];
    let port = &interval["devices"][0]["ports"][0];
    assert_eq!(
        (
            &device["holders"][0]["pod"],
            &port["received_bytes_per_second"]
        ),
        (&json!("a"), &json!(0.0))
    );

    // The stand-in sends 1 MB each second. Words taken for bytes would give a quarter of that.
    assert!(
        (5e5..2e6).contains(&port["transmitted_bytes_per_second"].as_f64().unwrap()),
        "{port}"
    );
}

#[test]
fn res_shows_a_listening_rping_and_the_kernels_queue_pair() {
    fresh_node(1);
    add_soft_roce();
    let rping = Background::start("rping -s -a 192.0.2.1 -p 7174");
    eventually("rping listens", || {
        run("rdma resource show cm_id").contains("LISTEN")
    });
    let pid = rping.0.id();
    assert_eq!(
        row(&run("rdmactl res cm-id"), "rxe0"),
        format!("rxe0/1 (host) LISTEN TCP 192.0.2.1:7174 0.0.0.0:0 - - {pid} rping")
    );

    // Linux 5.10 gives this queue pair no port.
    let witness = attempt("rdma resource show qp").ok().stdout;
    let link = if witness.contains("rxe0/1") {
        "rxe0/1"
    } else {
        "rxe0/-"
    };
    assert_eq!(
        row(&run("rdmactl res qp rxe0"), "rxe0"),
        format!("{link} (host) 1 - GSI RTS - [ib_core]")
    );

    let counts = rdmactl("res rxe0")["devices"][0]["counts"].take();
    let witness = attempt("rdma -j resource show rxe0").json();

    for kind in ["pd", "cq", "qp", "cm_id"] {
        assert_eq!(counts[kind], witness[0][kind], "{kind}");
    }

    let _client = Background::start("rping -c -a 192.0.2.1 -p 7174");
    let is_connected =
        |id: &Value| id["destination"] == "192.0.2.1:7174" && id["state"] == "CONNECT";
    eventually("the client is shown", || {
        rdmactl("res cm-id rxe0")["devices"][0]["cm_ids"]
            .as_array()
            .unwrap()
            .iter()
            .any(is_connected)
    });
}

#[test]
fn res_shows_and_counts_a_queue_pair_of_the_drivers_own_type() {
    fresh_node(0);
    add_adapter("driver_qp");

    let queue_pairs = rdmactl("res qp")["devices"][0]["qps"].take();
    assert_eq!(column(&queue_pairs, "qp_type"), ["DRIVER"]);
    assert_eq!(rdmactl("res")["devices"][0]["counts"]["qp"], 1);
}

#[test]
fn res_shows_a_queue_pair_in_a_pod() {
    fresh_node(0);
    add_soft_roce();
    let pod = Pod::new("a");
    pod.call(json!({"rdmaDevice": "rxe0"})).add().ok();
    let server = Background::start(&pod.exec("ibv_rc_pingpong -g 1"));
    let listed = || run(&format!("rdmactl res qp --netns {}", pod.path));
    eventually("the server has its queue pair", || {
        listed().contains("INIT")
    });
    assert_has(
        &listed(),
        &[
            "team/a",
            "RC",
            &server.0.id().to_string(),
            "ibv_rc_pingpong",
        ],
    );

    add_device(0);
    for words in [
        "res --netns /run/netns/a qp",
        "res qp --netns /run/netns/a",
        "res qp rxe0",
        "res rxe0 qp",
    ] {
        let devices = rdmactl(words)["devices"].take();
        assert_eq!(
            (&devices[0]["qps"][0]["qp_type"], &devices[1]),
            (&json!("RC"), &Value::Null),
            "{words}"
        );
    }
}

#[test]
fn gc_releases_what_dead_pods_left_and_nothing_else() {
    fresh_node(2);
    let pods = Pod::many(2);
    pods[0].attach(0, json!({"rdmaDeviceName": "rail1"}));
    pods[1].attach(1, json!({}));
    pods[0].delete();
    await_home("rail1");
    let dry_run = rdmactl("gc --dry-run");
    assert_eq!(dry_run["dry_run"], true);
    assert_eq!(dry_run["records"], json!([pods[0].record_path()]));
    assert_eq!(dry_run["devices"][0]["host_name"], "mlx5_0");
    assert_eq!(dry_run["devices"][0]["holder"]["pod"], "p0");
    assert_eq!((devices(), records().len()), (vec!["rail1".into()], 2));
    assert_has(&run("rdmactl gc"), &[&pods[0].record_path()]);
    assert_eq!((devices(), records().len()), (vec!["mlx5_0".into()], 1));
}

#[test]
fn watch_on_a_terminal_puts_the_busiest_pod_first() {
    fresh_node(3);
    let [small, large] = Pod::several();
    small.attach(0, json!({}));
    large.attach(1, json!({}));
    large.wants(2).env("CNI_IFNAME", "net2").add().ok();

    let pty = nix::pty::openpty(None, None).unwrap();
    let watch = command("rdmactl stats --watch 3 --count 1")
        .stdout(pty.slave)
        .status();
    assert!(watch.unwrap().success());
    let mut screen = String::new();
    let _ = std::io::Read::read_to_string(&mut std::fs::File::from(pty.master), &mut screen);

    let first_words: Vec<_> = screen
        .lines()
        .filter_map(|line| line.split_whitespace().next())
        .collect();
    assert_eq!(
        first_words[1..7].join(" "),
        "team/p1 mlx5_1/1 mlx5_2/1 team/p0 mlx5_0/1 TOTAL",
        "{screen}"
    );
}

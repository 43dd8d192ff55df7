use serde_json::{Value, json};

use crate::bundle::Bundle;

fn column(list: &Value, field: &str) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].clone())
        .collect()
}

#[test]
fn devices_and_ports_sort_as_numbers_in_aligned_columns() {
    let expected = "\
DEVICE   BUS           STATE   INTERFACE  HOLDER  CONTAINER  NETWORK  HOST-INTERFACE
efa_0    -             ACTIVE  -          (host)  -          -        -
mlx5_2   -             DOWN,-  -,-        (host)  -          -        -,-
mlx5_10  0000:3b:00.2  ACTIVE  eth2       (host)  -          -        eth2
";
    assert_eq!(Bundle::new().text("list"), expected);
}

#[test]
fn a_bad_counter_is_absent_and_costs_no_other() {
    let bundle = Bundle::new();
    let expected = json!({
        "port": 1,
        "counters": {"port_rcv_data": 5_000_000_000u64, "port_xmit_data": u64::MAX},
        "counters_ext": {},
        "hw_counters": {"out_of_buffer": 7},
        "received_bytes": 20_000_000_000u64,
        "transmitted_bytes": null,
        "saturated": [],
    });
    assert_eq!(
        bundle.json("stats mlx5_10")["devices"][0]["ports"],
        json!([expected])
    );

    let complaints = String::from_utf8(bundle.run("stats").stderr).unwrap();
    assert!(
        complaints.contains("unreadable") && complaints.lines().count() == 1,
        "{complaints}"
    );
}

#[test]
fn old_wide_counters_and_the_devices_own_are_read() {
    let devices = &Bundle::new().json("stats")["devices"];
    assert_eq!(devices[0]["hw_counters"], json!({"submitted_cmds": 3}));
    assert_eq!(column(&devices[0]["ports"], "port"), json!([0]));
    assert_eq!(
        column(&devices[1]["ports"], "received_bytes"),
        json!([null, 24_000_000_000u64])
    );
}

#[test]
fn a_driver_without_the_standard_counters_has_traffic_too() {
    let bundle = Bundle::new();
    for (device, counter, value) in [
        ("efa_0", "rx_bytes", "700"),
        ("ionic_0", "rx_rdma_ucast_bytes", "700"),
        ("ionic_0", "rx_rdma_mcast_bytes", "11"),
    ] {
        bundle.write(
            &format!("class/infiniband/{device}/ports/1/hw_counters/{counter}"),
            value,
        );
    }

    let text = bundle.text("metrics");
    for series in [
        r#"{device="efa_0",port="1"} 700"#,
        r#"{device="ionic_0",port="1"} 711"#,
    ] {
        assert!(
            text.contains(&format!("rdma_port_receive_bytes_total{series}\n")),
            "{text}"
        );
    }
    assert_eq!(
        bundle.json("stats ionic_0")["devices"][0]["ports"][0]["received_bytes"],
        711
    );
}

#[test]
fn show_has_every_ports_character_devices_and_the_gids_past_a_hole() {
    let bundle = Bundle::new();
    let nodes = [
        "ucm1", "issm2", "issm10", "umad2", "umad10", "uverbs1", "rdma_cm",
    ]
    .map(|name| format!("/dev/infiniband/{name}"));
    assert_eq!(
        column(&bundle.json("show mlx5_2")["char_devices"], "path"),
        json!(nodes)
    );

    let shown = bundle.json("show mlx5_10");
    assert_eq!(
        (&shown["numa_node"], &shown["ports"][0]["bits_per_second"]),
        (&json!(1), &json!(2_500_000_000u64))
    );
    assert_eq!(column(&shown["ports"][0]["gids"], "index"), json!([0, 2]));
}

#[test]
fn resolve_prefers_the_ipv4_gid() {
    let expected = json!({"matches": [{
        "device": "mlx5_10",
        "port": 1,
        "gid_index": 2,
        "gid": "::ffff:192.0.2.1",
        "bus_id": "0000:3b:00.2",
        "interface": "eth2",
        "stacked_on": null,
        "location": "here",
        "evidence": "bus_device",
    }]});
    for subject in ["eth2", "3B:00.2"] {
        assert_eq!(Bundle::new().json(&format!("resolve {subject}")), expected);
    }
    assert_eq!(Bundle::new().json("resolve"), expected);
}

#[test]
fn doctor_says_what_a_tree_cannot_show() {
    let bundle = Bundle::new();
    std::fs::remove_dir_all(bundle.path().join("class/misc")).unwrap();
    let checks = &bundle.json("doctor")["checks"];
    let statuses = [
        ("subsystem", "ok"),
        ("mode", "unknown"),
        ("rdma_cm", "unknown"),
        ("uverbs_numbers", "ok"),
        ("node_guid", "ok"),
        ("ports", "warn"),
        ("pcie", "ok"),
        ("interfaces", "unknown"),
        ("mtu", "ok"),
        ("device_files", "unknown"),
        ("movable", "ok"),
        ("host_users", "unknown"),
        ("claims", "unknown"),
        ("reservations", "unknown"),
        ("missing_devices", "unknown"),
        ("stale_records", "unknown"),
        ("stranded", "unknown"),
        ("lock", "unknown"),
        ("nri", "unknown"),
        ("unserved", "unknown"),
        ("plugin", "unknown"),
        ("networks", "unknown"),
    ];
    assert_eq!(
        column(checks, "check"),
        json!(statuses.map(|(check, _)| check))
    );
    assert_eq!(
        column(checks, "status"),
        json!(statuses.map(|(_, status)| status))
    );
}

#[test]
fn cdi_and_metrics_replace_a_file() {
    let bundle = Bundle::new();
    let file = bundle.path().join("out");
    bundle.text(&format!("cdi --output {}", file.display()));
    let spec: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    let nodes = json!({
        "deviceNodes": [{"path": "/dev/infiniband/uverbs0"}, {"path": "/dev/infiniband/rdma_cm"}],
    });
    assert_eq!(
        spec["devices"][1],
        json!({"name": "mlx5_10", "containerEdits": nodes})
    );

    bundle.text(&format!("metrics --output {}", file.display()));
    let text = std::fs::read_to_string(&file).unwrap();
    assert!(
        text.contains("rdma_port_receive_bytes_total{device=\"mlx5_2\",port=\"10\"} 24000000000\n"),
        "{text}"
    );
    assert!(
        text.contains("\nrdma_read_errors 1\n") && !text.contains("symbol_error"),
        "{text}"
    );
    assert_eq!(
        bundle.json("metrics")["samples"].as_array().unwrap().len(),
        text.lines().filter(|line| !line.starts_with('#')).count()
    );
}

#[test]
fn the_cdi_device_all_has_each_file_once() {
    let files_of_all = |arguments: &str| {
        let all = Bundle::new().json(arguments)["devices"]
            .as_array()
            .unwrap()
            .last()
            .unwrap()
            .clone();
        assert_eq!(all["name"], "all");
        column(&all["containerEdits"]["deviceNodes"], "path")
            .to_string()
            .replace("/dev/infiniband/", "")
    };

    assert_eq!(
        files_of_all("cdi --management-devices"),
        r#"["ucm1","issm2","issm10","umad2","umad10","uverbs1","uverbs0","rdma_cm"]"#
    );
    assert_eq!(files_of_all("cdi"), r#"["uverbs1","uverbs0","rdma_cm"]"#);
}

#[test]
fn a_failure_exits_with_1_and_wrong_usage_with_2() {
    let bundle = Bundle::new();
    for (arguments, exit, named) in [
        ("show mlx5_9", 1, "mlx5_9"),
        ("resolve eth9", 1, "eth9"),
        ("resolve ../x", 1, "interface name"),
        ("metrics --output /nonexistent/x", 1, "/nonexistent/x"),
        ("list --sysfs /etc", 1, "class/infiniband"),
        ("metrics --sysfs /etc", 1, "class/infiniband"),
        ("show ../x", 2, "device name"),
        ("stats --watch 0", 2, "0.01"),
        ("stats --watch NaN", 2, "0.01"),
        ("stats --container a --netns b", 2, "cannot be used"),
        ("stats --container a", 2, "--sysfs"),
        ("gc", 2, "--sysfs"),
        ("env", 2, "--sysfs"),
        ("cdi --watch", 2, "--output"),
        ("nri --memlock lots", 2, "64GiB"),
        ("nri --env mpi", 2, "nccl"),
        ("nri --index 100", 2, "100"),
        ("exec", 2, "COMMAND"),
        ("res qp", 2, "--sysfs"),
    ] {
        let output = bundle.run(arguments);
        assert!(
            output.status.code() == Some(exit)
                && String::from_utf8_lossy(&output.stderr).contains(named),
            "{output:?}"
        );
    }
}

#[test]
fn help_has_examples_and_each_shell_has_completions() {
    let bundle = Bundle::new();
    assert!(
        bundle.text("--help").contains("Examples:")
            && bundle.text("--version").contains(env!("CARGO_PKG_VERSION"))
    );

    for shell in ["bash", "zsh", "fish"] {
        assert!(
            bundle
                .text(&format!("completions {shell}"))
                .contains("doctor")
        );
    }
}

#[test]
fn each_command_has_a_manual_page_with_its_options() {
    let bundle = Bundle::new();
    bundle.text(&format!("man-pages {}", bundle.path().display()));

    for (page, words) in [
        ("rdmactl.1", "rdmactl\\-validate"),
        ("rdmactl.1", ".SH EXAMPLES\n.nf\nrdmactl doctor"),
        ("rdmactl-events.1", env!("CARGO_PKG_VERSION")),
        ("rdmactl-events.1", "\\-\\-failed"),
        ("rdmactl-res-mr.1", "\\-\\-pod"),
    ] {
        let text = std::fs::read_to_string(bundle.path().join(page)).unwrap();
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let bundle = Bundle::new();
    for arguments in [
        "list",
        "completions bash",
        "stats efa_0 --watch 0.01",
        "metrics --json",
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let output = bundle.command(arguments).stdout(closed).output().unwrap();
        assert_eq!(
            (output.status.code(), output.stderr),
            (Some(0), vec![]),
            "{arguments}"
        );
    }
}

#[test]
fn show_has_each_partition_with_its_slot() {
    let bundle = Bundle::new();
    let port = "class/infiniband/mlx5_10/ports/1";
    bundle.write(&format!("{port}/link_layer"), "InfiniBand");
    for (slot, key) in ["0x7fff", "0x0000", "0x8123", "0x8000"].iter().enumerate() {
        bundle.write(&format!("{port}/pkeys/{slot}"), key);
    }

    assert_eq!(
        bundle.json("show mlx5_10")["ports"][0]["pkeys"],
        json!([
            {"index": 0, "pkey": "0x7fff", "full_member": false},
            {"index": 2, "pkey": "0x8123", "full_member": true},
        ])
    );
    assert!(
        bundle
            .text("show mlx5_10")
            .contains("1     2      0x8123  full")
    );
}

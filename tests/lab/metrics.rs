//! The exporter, with promtool and a real Prometheus.

use std::fs;
use std::thread;
use std::time::Duration;

use crate::fixture::*;

const EXPORTER: &str = "127.0.0.1:24791";
const PROMETHEUS: &str = "127.0.0.1:9090";

#[derive(Debug)]
struct Usage {
    descriptors: usize,
    kilobytes: u32,
}

fn start_exporter() -> Background {
    let exporter = Background::start(&format!("rdmactl metrics --listen {EXPORTER}"));
    eventually("the exporter serves", || {
        http_get(EXPORTER, "/metrics").is_some()
    });
    exporter
}

#[test]
#[ignore = "slow on 5.10"]
fn a_pods_device_has_its_labels_and_promtool_agrees() {
    fresh_node(1);
    ip("link set vf0 up");
    add_adapter(&format!("name=broken pci={} no_pma", pci(1)));
    add_adapter(&format!("name=dual pci={} netdev=dual0 ports=2", pci(2)));
    let pods = Pod::many(2);
    pods[0].attach(
        0,
        json!({"rdmaDeviceName": "rail1", "rdmaQoS": {"tos": 96, "tc": 8}}),
    );

    for (interface, name) in [("dual0", "net1"), ("dual0p2", "net2")] {
        pods[1].take(interface, name);
        pods[1]
            .call(json!({}))
            .env("CNI_IFNAME", name)
            .env("CNI_ARGS", r#"K8S_POD_NAME=a"} 1\n"#)
            .add()
            .ok();
    }

    let file = format!("{SCRATCH}/rdma.prom");
    run(&format!("rdmactl metrics --output {file}"));
    let text = read(&file);
    let pod = r#"device="mlx5_0",namespace="team",pod="p0",network="rail",interface="net1""#;
    assert_has(
        &text,
        &[
            &format!("rdma_port_receive_bytes_total{{{pod},port=\"1\"}} 4000\n"),
            &format!("rdma_port_state{{{pod},port=\"1\"}} 4\n"),
            &format!("rdma_port_rate_bytes_per_second{{{pod},port=\"1\"}} 12500000000\n"),
            &format!("rdma_port_type_of_service{{{pod},port=\"1\"}} 96\n"),
            &format!(
                "rdma_port_hw_events_total{{{pod},port=\"1\",counter=\"standin_novelty\"}} 103\n"
            ),
            &format!("rdma_device_hw_events_total{{{pod},counter=\"submitted_cmds\"}} 1\n"),
            &format!("rdma_device_resources{{{pod},kind=\"qp\"}} 0\n"),
            r#"rdma_port_receive_bytes_total{device="dual",pod="a\"} 1\\n",network="rail",interface="net2",port="2"} 8000"#,
            r#"rdma_port_hw_events_total{device="broken",port="1",counter="out_of_buffer"} 101"#,
            &format!("rdma_pod_resources{{{pod},kind=\"qp\"}} 0\n"),
            &format!("rdma_port_traffic_class{{{pod},port=\"1\"}} 8\n"),
            &format!("rdma_port_retransmits_total{{{pod},port=\"1\"}} 102\n"),
            &format!("rdma_port_drops_total{{{pod},port=\"1\"}} 101\n"),
            "rdma_subsystem_mode{mode=\"exclusive\"} 1",
            "rdma_stale_records 0",
            "rdma_read_errors 0",
        ],
    );
    assert!(!text.contains(r#"bytes_total{device="broken""#));
    assert_eq!(entries(CONFIGFS), NOTHING);

    sh(&format!("promtool check metrics <{file}"));
}

#[test]
#[ignore = "slow on 5.10"]
fn a_switchdev_pfs_traffic_counts_once_and_a_free_vf_is_marked() {
    fresh_node(0);
    add_adapter("name=pf netdev=pf ports=4 switchdev");
    add_vf(1);
    add_vf(2);
    Pod::new("a").attach(2, json!({}));

    let metrics = rdmactl("metrics --include pf");
    let received = samples(&metrics, "rdma_port_receive_bytes_total");
    assert_eq!(column(&json!(received), "value"), [4000]);
    assert_eq!(
        samples(&metrics, "rdma_device_info")[0]["labels"]["switchdev"],
        "true"
    );

    let metrics = rdmactl("metrics --exclude pf");
    assert_eq!(
        column(&json!(samples(&metrics, "rdma_device_free_vf")), "value"),
        [1, 0]
    );
    assert_eq!(
        samples(&metrics, "rdma_device_info")[0]["labels"]["physical_function"],
        pci(15)
    );
}

#[test]
#[ignore = "slow on 5.10"]
fn a_device_that_is_left_out_is_not_read() {
    fresh_node(3);
    let trace = format!("{SCRATCH}/trace");
    let text = run(&format!(
        "strace -f -o {trace} rdmactl metrics --include mlx5_* --exclude 00:10.1,*2"
    ));

    let ports_read = |device: &str| read(&trace).contains(&format!("{device}/ports"));
    assert_eq!(
        ["mlx5_0", "mlx5_1", "mlx5_2"].map(ports_read),
        [true, false, false]
    );
    assert!(!text.contains("mlx5_1") && text.contains("mlx5_0"));
}

#[test]
#[ignore = "slow on 5.10 6.1 6.12 newest"]
fn a_thousand_scrapes_hold_no_pod_memory_or_descriptor() {
    fresh_node(2);
    let exporter = start_exporter();
    let pid = exporter.0.id().to_string();
    let scrape = |times| {
        for _ in 0..times {
            let text = http_get(EXPORTER, "/metrics").unwrap();
            assert_has(
                &text,
                &["rdma_port_receive_bytes_total{device=\"mlx5_1\",port=\"1\"} 4000"],
            );
        }

        Usage {
            descriptors: entries(&format!("/proc/{pid}/fd")).len(),
            kilobytes: status_kilobytes(&pid, "RssAnon"),
        }
    };

    // No DEL comes, so each ADD succeeds only if the last namespace was free to die.
    let mut lives = 0;
    let (early, late) = thread::scope(|scope| {
        let scraper = scope.spawn(|| (scrape(100), scrape(900)));
        while !scraper.is_finished() {
            let pod = Pod::new("a");
            pod.attach(0, json!({"rdmaDeviceName": "r{container}"}));
            thread::sleep(Duration::from_millis(500));
            pod.delete();
            lives += 1;
        }
        scraper.join().unwrap()
    });

    assert!(lives > 5, "{lives}");
    assert!(
        late.descriptors <= early.descriptors + 1,
        "{early:?}, {late:?}"
    );
    assert!(
        late.kilobytes <= early.kilobytes + 256,
        "{early:?}, {late:?}"
    );

    eventually("the last pod's device is home", || devices().len() == 2);
}

/// The `data` of an answer of Prometheus's API, once that serves.
fn ask_prometheus(path: &str) -> Option<Value> {
    let body = http_get(PROMETHEUS, path)?;
    let mut answer: Value = serde_json::from_str(&body).unwrap();
    Some(answer["data"].take())
}

/// Whether a dashboard's query has a result, with its variables filled in.
fn finds_data(query: &str) -> bool {
    let query = query
        .replace("$instance", ".*")
        .replace("$namespace", "team")
        .replace("$__rate_interval", "1m");
    let encoded: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();

    let data = ask_prometheus(&format!("/api/v1/query?query={encoded}"));
    data.is_some_and(|data| data["result"][0].is_object())
}

fn start_prometheus() -> Background {
    let job = json!({
        "job_name": "rdma",
        "honor_labels": true,
        "scrape_interval": "2s",
        "static_configs": [{"targets": [EXPORTER]}],
    });
    let config = format!("{SCRATCH}/prometheus.yaml");
    fs::write(&config, json!({"scrape_configs": [job]}).to_string()).unwrap();

    Background::start(&format!(
        "prometheus --config.file={config} --storage.tsdb.path={SCRATCH}/data \
         --web.listen-address={PROMETHEUS}"
    ))
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn every_dashboard_query_finds_data_in_prometheus() {
    fresh_node(2);
    Pod::new("a").attach(0, json!({}));
    let _exporter = start_exporter();
    let _prometheus = start_prometheus();
    at_last("Prometheus has a rate", || {
        finds_data(r#"rate(rdma_port_transmit_bytes_total{pod="a"}[1m]) > 0"#)
    });

    let dashboard: Value = serde_json::from_str(&read("conf/grafana/dashboard.json")).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        let query = panel["targets"][0]["expr"].as_str().unwrap();
        // One scrape that is late makes every series stale until the next.
        eventually(&format!("{} has data", panel["title"]), || {
            finds_data(query)
        });
    }

    // Each variable's query is `label_values(METRIC, LABEL)`.
    for variable in dashboard["templating"]["list"].as_array().unwrap() {
        if variable["type"] != "query" {
            continue;
        }
        let query = variable["query"].as_str().unwrap();
        let arguments = query
            .trim_start_matches("label_values(")
            .trim_end_matches(')');
        let (metric, label) = arguments.split_once(", ").unwrap();

        let values = ask_prometheus(&format!("/api/v1/label/{label}/values?match[]={metric}"));
        assert!(values.unwrap()[0].is_string(), "{label}");
    }
}

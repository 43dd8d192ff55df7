//! In exclusive mode a pod gets all that it has claimed, or fails with a reason.

use super::driver::*;
use super::grpc;
use crate::fixture::*;
use crate::nri::runtime::*;

/// A node of InfiniBand devices, whose ports need no interface.
fn node(count: usize) -> (Runtime, Driver) {
    fresh_node(0);
    for number in 0..count {
        add_adapter(&format!("infiniband pci={}", pci(number)));
    }
    (Runtime::start(""), Driver::start("--devices *"))
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_killed_drivers_draft_goes_with_the_next_call_for_its_claim() {
    let (_runtime, driver) = node(1);
    let pod = Pod::new("p0");
    driver.give(&pod, &[slot(0)]);
    let draft = "/var/run/cdi/rdma-cni.local-claim-uid-p0.draft";

    sh(&format!("mkdir -p /var/run/cdi; touch {draft}"));
    driver.prepare("p0").unwrap();
    assert!(!std::fs::exists(draft).unwrap());

    sh(&format!("touch {draft}"));
    driver.unprepare("p0");
    assert!(!run("ls /var/run/cdi").contains("uid-p0"));
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn another_programs_reservation_is_left_alone() {
    let (_runtime, mut driver) = node(2);
    reserve(0, "job");

    driver.kill_and_restart();

    driver.await_offer(&[slot(1)]);
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert_eq!(entries(RESERVATIONS), ["c1a1"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn one_network_takes_every_claimed_device_and_lets_other_pods_pass() {
    let (mut runtime, driver) = node(3);
    let [pod, plain] = Pod::several();
    let all = [slot(0), slot(1), slot(2)];
    driver.give(&pod, &all[1..]);
    assert_eq!(driver.prepare("p0").unwrap(), all[1..]);
    let call = pod.claims().with(json!({"rdmaDeviceName": "mlx5_{hash}"}));

    assert_eq!(call.add().ok().json(), call.config["prevResult"]);
    call.add().ok();
    call.check().ok();

    assert_eq!(
        (pod.devices().len(), devices()),
        (2, vec!["mlx5_0".to_owned()])
    );
    let got = runtime.create_in(&pod).unwrap();
    assert_eq!((got.files.len(), got.memlock), (3, Some(u64::MAX)));
    assert_eq!(
        column(&rdmactl("list --pod p0")["devices"], "host_name").len(),
        2
    );
    driver.await_offer(&all);

    // An annotation can add to CNI_ARGS, after the runtime's own.
    let forged = format!(
        "K8S_POD_NAMESPACE=team;K8S_POD_UID={};K8S_POD_UID={}",
        plain.uid(),
        pod.uid()
    );
    let passing = plain.claims().env("CNI_ARGS", &forged);
    for verb in ["ADD", "CHECK", "DEL"] {
        passing.run(verb).quietly();
    }
    assert_eq!(runtime.create_in(&plain), Ok(Adjustment::default()));

    // DEL does not need the claim.
    driver.unprepare("p0");
    call.del().quietly();
    assert_clean(&["mlx5_0", "mlx5_1", "mlx5_2"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn the_next_claim_is_prepared_while_the_last_pod_has_the_device_and_gets_all_or_none() {
    let (_runtime, driver) = node(2);
    let [last, next] = Pod::several();
    driver.give(&last, &[slot(1)]);
    last.claims().add().ok();
    driver.give(&next, &[slot(0), slot(1)]);

    next.claims().add().fails(107, &["team/p0"]);
    assert_eq!(next.devices(), NOTHING);
    next.claims().check().fails(109, &[]);

    last.delete();
    next.claims().add().ok();
    assert_eq!(next.devices(), ["mlx5_0", "mlx5_1"]);
    last.claims().del().ok();
    assert_eq!(next.devices(), ["mlx5_0", "mlx5_1"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_container_fails_until_its_claimed_device_is_there_and_active_as_multus_makes_it() {
    fresh_node(1);
    let (mut runtime, driver) = (Runtime::start(""), Driver::start("--devices *"));
    driver.await_offer(&[slot(0)]);
    let pod = Pod::new("a");
    driver.give(&pod, &[slot(0)]);
    assert_has(
        &runtime.create_in(&pod).unwrap_err(),
        &[&pci(0), "Re-create the pod", "claimedDevices"],
    );

    let device_id = driver.attributes(&slot(0))["k8s.cni.cncf.io/deviceID"].take();
    pod.take_bare("vf0", "net1");
    pod.call(json!({"deviceID": device_id})).add().ok();
    assert_has(
        &runtime.create_in(&pod).unwrap_err(),
        &["not active", "some seconds"],
    );

    pod.address("net1", "198.51.100.2");
    assert_eq!(
        runtime.create_in(&pod).unwrap().env["RDMA_DEVICES"],
        "mlx5_0:1"
    );
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_pod_on_the_hosts_network_gets_only_its_claimed_device() {
    let (mut runtime, driver) = node(2);
    let pod = Pod::new("a");
    driver.describe(&pod, json!({"hostNetwork": true}));
    driver.give(&pod, &[slot(1)]);

    let got = runtime
        .create(&sandbox_without_netns(&pod), &container("main"))
        .unwrap();

    assert_eq!(got.file_names(), ["uverbs1", "rdma_cm"]);
    assert_eq!(rdmactl("list")["devices"][1]["holders"][0]["pod"], "a");
    assert_has(
        &attempt("rdmactl verify mlx5_1").stdout,
        &["held by team/a"],
    );

    let other = Pod::new("b");
    other
        .wants(1)
        .add()
        .fails(107, &["team/a", "host's network"]);
    driver.unprepare("a");
    other.wants(1).add().ok();
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_claim_that_cannot_be_served_is_refused_with_its_reason() {
    let (runtime, driver) = node(1);
    add_adapter(&format!("netdev=dark no_carrier pci={}", pci(1)));
    ip("link set dark up");
    let pod = Pod::new("a");
    let parameters = json!([{"source": "FromClaim", "opaque": {"driver": "rdma-cni.local", "parameters": {"deviceID": pci(1)}}}]);

    for (field, value, words) in [
        ("/metadata/uid", json!("other"), "replaced"),
        ("/status/reservedFor", json!([]), "no pod"),
        (
            "/status/allocation/devices/results/1/pool",
            json!("elsewhere"),
            "no RDMA device on this node",
        ),
        (
            "/status/allocation/devices/results/1/device",
            json!(slot(9)),
            "lacks",
        ),
        (
            "/status/allocation/devices/results/1/device",
            json!(slot(1)),
            "has no link",
        ),
        (
            "/status/allocation/devices/results/1/adminAccess",
            json!(true),
            "adminAccess",
        ),
        (
            "/status/allocation/devices/config",
            parameters,
            "takes none",
        ),
    ] {
        driver.allocate("a", &[slot(0)], &[&pod]);
        let (parent, key) = field.rsplit_once('/').unwrap();
        driver
            .api
            .state()
            .claims
            .get_mut("a")
            .unwrap()
            .pointer_mut(parent)
            .unwrap()[key] = value;

        eventually(words, || driver.prepare("a").unwrap_err().contains(words));
    }

    // Each claim of a call gets an answer of its own.
    driver.allocate("a", &[slot(0)], &[&pod]);
    let reply = grpc::call(
        SOCKET,
        &format!("{SERVICE}/NodePrepareResources"),
        &request(&["gone", "a"]),
    );
    let mut errors = Vec::from_iter(
        reply
            .unwrap()
            .all(1)
            .iter()
            .map(|entry| entry.get(2).get_text(2)),
    );
    errors.sort();
    assert!(
        errors[0].is_empty() && errors[1].contains("NotFound"),
        "{errors:?}"
    );

    // After a boot, a claim that was prepared waits for the NRI plugin too.
    drop(runtime);
    assert_has(&driver.prepare("a").unwrap_err(), &["NRI plugin"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_kill_at_any_point_of_prepare_or_unprepare_leaves_nothing_taken() {
    let (_runtime, mut driver) = node(1);
    let pod = Pod::new("a");
    let reservations = || entries(RESERVATIONS);
    driver.allocate("a", &[slot(0)], &[&pod]);

    // These are the only system calls by which the two change anything.
    for (method, system_call) in [("Prepare", "rename"), ("Unprepare", "unlink")] {
        let (pid, inject) = (
            driver.process.0.id(),
            format!("inject={system_call}:signal=KILL"),
        );
        let _strace = Background::start(&format!("strace -f -o /dev/null -e {inject} -p {pid}"));
        eventually("it is traced", || {
            !read(&format!("/proc/{pid}/status")).contains("TracerPid:\t0")
        });
        grpc::call(
            SOCKET,
            &format!("{SERVICE}/Node{method}Resources"),
            &request(&["a"]),
        )
        .unwrap_err();

        driver.kill_and_restart();
        driver.unprepare("a");
        assert_eq!(reservations(), NOTHING);
        driver.prepare("a").unwrap();
    }

    // kubelet has lost its state, and the claim is deleted while the driver is away.
    driver.api.state().claims.clear();
    driver.kill_and_restart();
    eventually("the reservation has gone", || reservations().is_empty());
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_reservation_that_cannot_be_read_is_only_its_own_claims_trouble() {
    let (mut runtime, mut driver) = node(3);
    let [spoilt, sound, ordinary] = Pod::several();
    driver.give(&spoilt, &[slot(0)]);
    let marked = driver.mark(container("main"), "p0");
    sh(&format!("cd {RESERVATIONS}; rm uid-p0; mkdir uid-p0"));

    driver.kill_and_restart();
    driver.give(&sound, &[slot(1)]);
    sound.claims().add().ok();
    ordinary.claims().add().ok();
    ordinary.attach(2, json!({}));

    for pod in [&sound, &ordinary] {
        assert_eq!(runtime.create_in(pod).unwrap().files.len(), 2);
    }
    let refusal = runtime.create(&sandbox(&spoilt), &marked).unwrap_err();
    assert_has(&refusal, &["cannot read", "uid-p0"]);

    sh(&format!(
        "cd {RESERVATIONS}; rmdir uid-p0; echo '{{' >uid-p0"
    ));
    let refusal = runtime.create(&sandbox(&spoilt), &marked).unwrap_err();
    assert_has(&refusal, &["cannot read", "uid-p0"]);
}

/// No container here has a mark, as on a runtime without CDI.
#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_container_gets_only_the_claims_or_requests_that_it_names() {
    let (mut runtime, driver) = node(3);
    let pod = Pod::new("a");
    let naming = |name, claim| json!({"name": name, "resources": {"claims": [claim]}});
    let containers = [
        json!({"name": "sidecar"}),
        naming("trainer", json!({"name": "a"})),
        naming("one-rail", json!({"name": "a", "request": slot(1)})),
        naming("loader", json!({"name": "storage"})),
    ];
    driver.describe(&pod, json!({"containers": containers}));
    driver.give(&pod, &[slot(0), slot(1)]);
    driver.allocate("storage", &[slot(2)], &[&pod]);
    driver.prepare("storage").unwrap();
    pod.claims().add().ok();

    let mut create = |name| runtime.create(&sandbox(&pod), &container(name)).unwrap();
    assert_eq!(create("sidecar"), Adjustment::default());
    assert_eq!(
        create("trainer").file_names(),
        ["uverbs0", "rdma_cm", "uverbs1"]
    );
    assert_eq!(create("one-rail").file_names(), ["uverbs1", "rdma_cm"]);
    let listed = create("loader").env["RDMA_DEVICES"].clone();
    assert_eq!(listed, "mlx5_2:1");

    let inside = pod.as_user(&format!("env RDMA_DEVICES={listed} rdmactl env --json"));
    assert_eq!(inside.ok().json()["NCCL_IB_HCA"], "=mlx5_2:1");
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_pod_that_the_last_release_has_reserved_for_keeps_its_devices_in_every_container() {
    let (mut runtime, mut driver) = node(1);
    let pod = Pod::new("a");
    driver.describe(&pod, json!({"containers": [{"name": "sidecar"}]}));
    driver.allocate("a", &[slot(0)], &[&pod]);
    let written = format!(
        r#"{{"key":"uid-a","name":"team/a","pods":{{"{}":{{"namespace":"team","name":"a"}}}},"devices":{{"{}":"{}"}}}}"#,
        pod.uid(),
        slot(0),
        pci(0)
    );
    std::fs::create_dir_all(RESERVATIONS).unwrap();
    std::fs::write(format!("{RESERVATIONS}/uid-a"), written).unwrap();
    pod.claims().add().ok();

    driver.kill_and_restart();
    driver.prepare("a").unwrap();

    let got = runtime
        .create(&sandbox(&pod), &container("sidecar"))
        .unwrap();
    assert_eq!(got.file_names(), ["uverbs0", "rdma_cm"]);

    // The driver has learnt what kind of pod it is.
    pod.claims().del().ok();
    assert_eq!(samples(&rdmactl("metrics"), "rdma_device_awaited").len(), 1);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn each_device_of_a_call_has_its_history_and_an_idle_call_has_none() {
    let (_runtime, driver) = node(3);
    let [pod, plain] = Pod::several();
    driver.give(&pod, &[slot(0), slot(1), slot(2)]);

    for verb in ["ADD", "CHECK", "STATUS", "DEL"] {
        plain.claims().run(verb).ok();
    }
    assert_eq!(rdmactl("events")["events"], json!([]));
    pod.claims().add().ok();
    pod.claims().del().ok();

    for device in ["mlx5_0", "mlx5_1", "mlx5_2"] {
        let events = rdmactl(&format!("events {device}"))["events"].take();
        assert_eq!(column(&events, "verb"), ["ADD", "DEL"]);
        assert_has(
            &events[0]["message"].to_string(),
            &[&format!("moved {device}")],
        );
    }
    let metrics = rdmactl("metrics");
    assert_eq!(
        column(&json!(samples(&metrics, "rdma_cni_calls_total")), "value"),
        [1, 1]
    );
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_claimed_device_that_no_network_moves_is_named_with_its_pod() {
    let (_runtime, driver) = node(2);
    let [pod, on_host] = Pod::several();
    driver.give(&pod, &[slot(0)]);
    pod.cache_result();
    driver.describe(&on_host, json!({"hostNetwork": true}));
    driver.give(&on_host, &[slot(1)]);
    let _container = on_host.start_container();
    // A dead pod's claim on the same device hides nothing.
    reserve(0, "dead");
    let awaiting = || {
        let labels = column(
            &json!(samples(&rdmactl("metrics"), "rdma_device_awaited")),
            "labels",
        );
        column(&json!(labels), "pod")
    };

    let doctor = attempt("rdmactl doctor --json").json();
    assert_has(
        &finding(&doctor, "claims").to_string(),
        &["fail", ": mlx5_0 of team/p0\""],
    );
    run(&format!("rm {RESERVATIONS}/c1a1"));
    assert_eq!(awaiting(), ["p0"]);

    pod.claims().add().ok();
    assert_eq!(finding(&rdmactl("doctor"), "claims")["status"], "ok");
    assert_eq!(awaiting().len(), 0);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn after_dra_is_turned_off_one_command_clears_the_dead_pods_reservations() {
    let (_runtime, driver) = node(2);
    let [dead, running] = Pod::several();
    for (pod, number) in [(&dead, 0), (&running, 1)] {
        driver.give(pod, &[slot(number)]);
        pod.claims().add().ok();
        pod.cache_result();
    }
    dead.claims().del().ok();
    dead.delete();
    // It might be a pod that is about to start.
    assert_has(
        &attempt("rdmactl gc --reservations").ok().stderr,
        &["driver runs"],
    );
    drop(driver);
    sh(&format!("cd {RESERVATIONS}; mkdir spoilt; touch emptied"));

    let named = finding(&rdmactl("doctor"), "reservations").to_string();
    assert_has(
        &named,
        &["warn", "team/p0", "spoilt", "emptied", "gc --reservations"],
    );
    run("rdmactl gc");
    run("rdmactl gc --reservations --dry-run");
    assert_eq!(entries(RESERVATIONS).len(), 4);

    run("rdmactl gc --reservations");
    assert_eq!(entries(RESERVATIONS), ["uid-p1"]);
    assert_eq!(rdmactl("list mlx5_0")["devices"][0]["holders"], json!([]));
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn claimed_devices_move_side_by_side_and_no_other_beside_them() {
    fresh_node(6);
    let (mut runtime, driver) = (Runtime::start(""), Driver::start("--devices *"));
    let pods = Pod::many(6);
    for (number, pod) in pods.iter().enumerate().take(4) {
        driver.give(pod, &[slot(number)]);
    }
    let owners_before = verbs_owners(6);
    let start = |number: usize, verb| pods[number].wants(number).start(verb);

    let hold = Hold::of_each(&[0, 1, 2], Hang::Late);
    let mut calls = Vec::from([0, 1, 2].map(|number| start(number, "ADD")));
    eventually("three are in mid-move", || devices().len() == 3);
    assert!(!read("/proc/locks").contains("->"));

    // A claimed device does not overtake one that waits.
    for (number, waiting) in [(4, 1), (3, 2), (5, 3)] {
        calls.push(start(number, "ADD"));
        eventually("it queues", || {
            read("/proc/locks").matches("->").count() == waiting
        });
    }
    drop(hold);
    calls
        .into_iter()
        .for_each(|call| drop(finish(call).quietly()));
    assert_eq!(verbs_owners(6)[4..], owners_before[4..]);

    for (number, pod) in pods.iter().enumerate().take(4) {
        pod.take(&format!("vf{number}"), "net1");
        eventually("its port is active", || runtime.create_in(pod).is_ok());
        let got = runtime.create_in(pod).unwrap();
        let owner = format!(
            "cat /sys/class/infiniband_verbs/{}/ibdev",
            got.file_names()[0]
        );
        assert_eq!(run(&owner), format!("mlx5_{number}"));
    }

    set_pace(100);
    for call in Vec::from_iter((0..6).map(|number| start(number, "DEL"))) {
        finish(call).quietly();
    }
    assert_eq!(verbs_owners(6)[4..], owners_before[4..]);
}

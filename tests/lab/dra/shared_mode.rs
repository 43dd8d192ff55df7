//! In shared mode a claim needs no CNI.

use super::driver::*;
use crate::fixture::*;
use crate::nri::runtime::*;

fn share(number: usize, share: usize) -> String {
    format!("{}-share-{share}", slot(number))
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_claim_gives_files_memory_and_variables_on_infiniband_efa_and_the_hosts_network() {
    fresh_node(0);
    add_adapter("infiniband");
    add_adapter(&format!("name=efa0 efa zero_guid pci={}", pci(1)));
    let (mut runtime, driver) = (Runtime::start(""), Driver::start("--devices * --shares 2"));
    driver.await_offer(&[share(0, 0), share(0, 1), share(1, 0), share(1, 1)]);
    let second_choice =
        driver.api.state().slices.values().next().unwrap()["spec"]["devices"][1].clone();
    assert_eq!(second_choice["name"], share(1, 0));
    let [both, on_host, plain] = Pod::several();
    driver.give(&both, &[share(0, 0), share(1, 0)]);
    driver.give(&on_host, &[share(0, 1)]);

    let got = runtime.create_in(&both).unwrap();
    assert_eq!((got.files.len(), got.memlock), (3, Some(u64::MAX)));
    assert_eq!(got.env["RDMA_DEVICES"], "efa0:1,mlx5_0:1");
    let got = runtime
        .create(&sandbox_without_netns(&on_host), &container("main"))
        .unwrap();
    assert_eq!(got.file_names(), ["uverbs0", "rdma_cm"]);
    assert_eq!(runtime.create_in(&plain), Ok(Adjustment::default()));

    assert_eq!(
        column(&rdmactl("list mlx5_0")["devices"][0]["holders"], "pod"),
        ["p0", "p1"]
    );
    assert_eq!(
        column(&rdmactl("stats --pod team/p1")["devices"], "name"),
        ["mlx5_0"]
    );
    let sharers = || samples(&rdmactl("metrics"), "rdma_device_sharers").len();
    assert_eq!(sharers(), 3);
    driver.unprepare("p0");
    assert_eq!(sharers(), 1);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn every_command_knows_a_pod_that_has_only_a_claim() {
    fresh_node(2);
    ip("link set vf0 addrgenmode none; link set vf0 up; address add 10.9.0.1/24 dev vf0");
    let (_runtime, driver) = (
        Runtime::start(""),
        Driver::start("--devices 00:10.0 --shares 4"),
    );
    driver.await_offer(&[0, 1, 2, 3].map(|number| share(0, number)));
    let pods: [Pod; 4] = Pod::several();
    for (number, pod) in pods.iter().enumerate() {
        driver.give(pod, &[share(0, number)]);
    }

    // The last has not started.
    let [with_interface, without, on_host, _] = &pods;
    with_interface.stack_bare_on("vf0", "macvlan");
    with_interface.address("net1", "10.1.0.5");
    with_interface.await_gid("mlx5_0", "10.1.0.5");
    with_interface.cache_result();
    let _in_its_own = without.inside(|| without.start_container());
    let _in_the_hosts = on_host.start_container();

    for (pod, gid) in pods.iter().zip([Some(5), None, Some(3), None]) {
        let ask = |command: &str| rdmactl(&format!("{command} --pod team/{}", pod.name));

        for command in ["list", "stats", "res", "res qp"] {
            assert_eq!(
                column(&ask(command)["devices"], "name"),
                ["mlx5_0"],
                "{command}"
            );
        }
        assert_eq!(
            column(&ask("list")["devices"][0]["holders"], "pod"),
            [json!(pod.name)]
        );

        let variables = ask("env");
        assert_eq!(variables["RDMA_DEVICES"], "mlx5_0:1");
        assert_eq!(
            variables["RDMA_GID_INDEX"],
            json!(gid.map(|gid: u32| gid.to_string()))
        );

        let matches = ask("resolve")["matches"].take();
        assert_eq!(column(&matches, "device"), ["mlx5_0"]);
        assert_eq!(matches[0]["gid_index"], json!(gid));
    }

    for pod in [with_interface, without] {
        let ask = |command: &str| rdmactl(&format!("{command} --netns {}", pod.path));
        assert_eq!(ask("env")["RDMA_DEVICES"], "mlx5_0:1");
        assert_eq!(column(&ask("list")["devices"], "name"), ["mlx5_0"]);
    }
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_pod_has_neither_its_namesakes_claim_nor_the_hosts_resources() {
    fresh_node(2);
    ip("link set vf0 up; link set vf1 up");
    let (_runtime, driver) = (Runtime::start(""), Driver::start("--devices * --shares 2"));
    driver.await_offer(&[share(0, 0), share(0, 1), share(1, 0), share(1, 1)]);
    let deleted = Pod::new("a");
    driver.give(&deleted, &[share(0, 0)]);
    deleted.delete();

    let pod = Pod::new("a");
    driver.allocate("new", &[share(1, 0)], &[&pod]);
    driver.prepare("new").unwrap();
    let devices = || rdmactl("env --pod team/a")["RDMA_DEVICES"].take();
    let container = pod.inside(|| pod.start_container());
    assert_eq!(devices(), "mlx5_1:1");
    drop(container);
    pod.cache_result();
    assert_eq!(devices(), "mlx5_1:1");

    let on_host = Pod::new("b");
    driver.give(&on_host, &[share(1, 1)]);
    let _container = on_host.start_container();
    add_soft_roce();
    let _hosts_own = Background::start("ibv_rc_pingpong -d rxe0 -g 0");
    eventually("the host's process has a queue pair", || {
        run("rdma resource show qp").contains("ibv_rc_pingpong")
    });
    let devices = rdmactl("res qp --pod team/b")["devices"].take();
    assert_eq!(column(&devices, "name"), ["mlx5_1"]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_claims_second_pod_is_served_though_kubelet_does_not_prepare_again() {
    fresh_node(0);
    add_adapter("infiniband");
    let (mut runtime, driver) = (Runtime::start(""), Driver::start("--devices *"));
    let [first, second] = Pod::several();
    driver.give(&first, &[share(0, 0)]);
    // A driver that only asked now and then would be too late for a real pod.
    eventually("the driver watches the claim", || {
        driver.api.state().has_watched_a_claim
    });

    driver.allocate("p0", &[share(0, 0)], &[&first, &second]);

    eventually("it gets the files", || {
        runtime.create_in(&second).unwrap().files.len() == 2
    });
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_claims_second_pod_does_not_start_while_the_driver_is_away() {
    fresh_node(0);
    add_adapter("infiniband");
    let (mut runtime, mut driver) = (Runtime::start(""), Driver::start("--devices *"));
    let [first, second] = Pod::several();
    driver.give(&first, &[share(0, 0)]);
    let container = driver.mark(container("main"), "p0");
    // A claim of its own must not hide the lack of the other.
    add_adapter(&format!("infiniband pci={}", pci(1)));
    eventually("it has that device too", || {
        driver.allocate("p1", &[share(1, 0)], &[&second]);
        driver.prepare("p1").is_ok()
    });

    driver.process.0.kill().unwrap();
    driver.allocate("p0", &[share(0, 0)], &[&first, &second]);

    let refusal = runtime.create(&sandbox(&second), &container).unwrap_err();
    assert_has(&refusal, &["team/p1", "rdma-dra"]);
    assert_eq!(
        runtime
            .create(&sandbox(&first), &container)
            .unwrap()
            .files
            .len(),
        2
    );

    driver.kill_and_restart();
    eventually("it gets the files", || {
        let got = runtime.create(&sandbox(&second), &container);
        got.is_ok_and(|got| got.files.len() == 3)
    });

    driver.unprepare("p0");
    assert!(!run("ls /var/run/cdi").contains("uid-p0"));
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_dead_port_keeps_only_its_claimed_shares_and_many_shares_fill_several_slices() {
    fresh_node(3);
    ip("link set vf0 up; link set vf1 up");
    let (_runtime, driver) = (
        Runtime::start(""),
        Driver::start("--devices * --shares 100"),
    );
    let count = || driver.api.state().devices().len();
    eventually("two devices have their shares", || count() == 200);
    driver.give(&Pod::new("a"), &[share(0, 7)]);

    ip("link set vf0 down");

    eventually("one is left", || count() == 101);
    assert_eq!(driver.attributes(&share(0, 7))["healthy"], false);
    assert_eq!(driver.api.state().slices.len(), 1);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_container_does_not_get_one_device_twice_through_one_claim_or_two() {
    fresh_node(0);
    add_adapter("infiniband");
    let (_runtime, driver) = (Runtime::start(""), Driver::start("--devices *"));
    let pod = Pod::new("a");

    driver.allocate("both", &[share(0, 0), share(0, 1)], &[&pod]);
    assert_has(
        &driver.prepare("both").unwrap_err(),
        &["two shares", "each rail"],
    );

    driver.give(&pod, &[share(0, 0)]);
    driver.allocate("second", &[share(0, 1)], &[&pod]);
    assert_has(&driver.prepare("second").unwrap_err(), &[&pci(0), "team/a"]);

    let pair = Pod::new("pair");
    let naming = |number| {
        let claim = json!({"name": "pair", "request": share(0, number)});
        json!({"name": format!("c{number}"), "resources": {"claims": [claim]}})
    };
    driver.describe(
        &pair,
        json!({"containers": [{"name": "sidecar"}, naming(2), naming(3)]}),
    );
    driver.give(&pair, &[share(0, 2), share(0, 3)]);
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn a_pod_that_joins_a_claim_during_a_repeated_prepare_is_not_forgotten() {
    fresh_node(0);
    add_adapter("infiniband");
    let (runtime, driver) = (Runtime::start(""), Driver::start("--devices *"));
    let [first, second] = Pod::several();
    driver.give(&first, &[share(0, 0)]);
    let pause = || std::thread::sleep(std::time::Duration::from_millis(1500));

    // This one has read the claim, and then waits for the NRI plugin.
    drop(runtime);
    let mut runtime = std::thread::scope(|scope| {
        scope.spawn(|| driver.prepare("p0").unwrap());
        pause();
        driver.allocate("p0", &[share(0, 0)], &[&first, &second]);
        pause();
        Runtime::start("")
    });

    eventually("it gets the files", || {
        runtime.create_in(&second).unwrap().files.len() == 2
    });
}

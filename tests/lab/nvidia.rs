//! What is so only on NVIDIA's driver. The first tests show that the lab's imitation has its rules.

use crate::fixture::*;

#[test]
#[ignore = "not on linux: it is about NVIDIA's driver"]
fn a_gid_shows_and_serves_only_in_the_namespace_of_its_interface() {
    fresh_node(0);
    add_soft_roce();
    let pod = Pod::new("a");
    pod.stack_on("ens2", "macvlan");
    pod.grab("rxe0");
    let port = "/sys/class/infiniband/rxe0/ports/1";
    let own = pod.own_gid();

    let read_in_pod = |file: &str| attempt(&pod.exec(&format!("cat {port}/{file}")));
    assert_eq!(read_in_pod("gids/0").stdout, ["0000"; 8].join(":"));
    assert_has(&read_in_pod("gid_attrs/ndevs/0").stderr, &["Invalid"]);
    assert_has(&read_in_pod("gid_attrs/types/0").stderr, &["Invalid"]);
    assert_eq!(
        read_in_pod(&format!("gid_attrs/ndevs/{own}")).stdout,
        "net1"
    );

    // It is the reader's namespace that counts, and not that of the mount.
    let from_host = pod.exec(&format!("nsenter -n -t 1 cat {port}/gid_attrs/ndevs"));
    assert_eq!(run(&format!("{from_host}/0")), "ens2");
    assert_has(&attempt(&format!("{from_host}/{own}")).stderr, &["Invalid"]);

    run(&pod.exec("ip link set lo up"));
    for (kind, complaint) in [("rc", "Failed to modify QP"), ("ud", "Failed to create AH")] {
        let program = pod.exec(&format!("timeout 60 ibv_{kind}_pingpong -g 1"));
        let server = start_with_input(&mut command(&program), "");
        eventually("the server listens", || {
            pod.inside(|| run("ss -ltn")).contains(":18515")
        });
        attempt(&format!("{program} 127.0.0.1"));
        assert_has(&finish(server).stderr, &[complaint]);
    }
}

#[test]
#[ignore = "not on linux: it is about NVIDIA's driver"]
fn a_move_makes_the_ipoib_interface_in_the_pod() {
    fresh_node(0);
    add_adapter("infiniband");
    let pod = Pod::new("a");
    pod.grab("mlx5_0");

    assert_has(&pod.inside(|| run("ip link")), &["link/infiniband"]);
    assert!(!run("ip link").contains("link/infiniband"));
}

#[test]
#[ignore = "not on linux: it is about NVIDIA's driver"]
fn a_bundle_and_a_report_have_the_drivers_version() {
    fresh_node(1);
    let version = read("/sys/module/mlx5_core/version");

    let versions = sh("rdmactl bundle --output - | tar -xzO rdma-bundle/versions.json");
    let versions: Value = serde_json::from_str(&versions).unwrap();
    assert_eq!(versions["has_vendors_ib_core"], true);
    assert_eq!(versions["mlx5_core"], version);

    let report = format!("{SCRATCH}/report.md");
    run(&format!(
        "rdmactl verify mlx5_0 --no-traffic --report {report}"
    ));
    assert_has(&read(&report), &[&version, "| gid | passed |"]);
}

/// `mlx5_0` is the pod's, and its interface is on the host.
fn assert_doctor_says_that_it_cannot_send(pod: &Pod) {
    let doctor = attempt("rdmactl doctor --json --allow-shared");
    assert_eq!(doctor.exit, Some(1));
    assert_has(
        &finding(&doctor.json(), "interfaces").to_string(),
        &["fail", "cannot send", "mlx5_0 of team/a", "macvlan"],
    );
    assert_has(
        &finding(
            &pod.as_user("env RDMA_DEVICES=mlx5_0 rdmactl doctor --json")
                .json(),
            "gid",
        )
        .to_string(),
        &["fail", "an interface on"],
    );

    pod.stack_on("vf0", "macvlan");
    eventually("the pod can send", || {
        attempt("rdmactl doctor --allow-shared").exit == Some(0)
    });
}

#[test]
#[ignore = "not on linux: it is about NVIDIA's driver"]
fn doctor_names_a_roce_device_whose_pod_has_no_interface_on_it() {
    fresh_node(1);
    add_adapter(&format!("infiniband pci={}", pci(1)));
    ip("link set vf0 up");
    let pod = Pod::new("a");
    pod.attach_alone(0, json!({}));
    Pod::new("on-infiniband").attach_alone(1, json!({}));

    assert_doctor_says_that_it_cannot_send(&pod);
}

#[test]
#[ignore = "not on linux: it is about NVIDIA's driver"]
fn doctor_names_a_roce_device_whose_interface_is_in_another_pod() {
    fresh_node(1);
    Pod::new("other").take("vf0", "net1");
    Pod::new("a").attach_alone(0, json!({}));

    let doctor = attempt("rdmactl doctor --json").json();
    assert_has(
        &finding(&doctor, "interfaces").to_string(),
        &["fail", "mlx5_0 of team/a"],
    );
}

mod shared_mode {
    use super::*;
    use crate::dra::driver::{Driver, slot};
    use crate::nri::runtime::Runtime;

    #[test]
    #[ignore = "not on linux: it is about NVIDIA's driver"]
    fn doctor_names_a_sharer_that_has_no_interface_on_its_roce_device() {
        fresh_node(1);
        ip("link set vf0 up");
        let (pod, neighbour) = (Pod::new("a"), Pod::new("b"));
        pod.attach_alone(0, json!({"onSharedMode": "pass"}));
        neighbour.attach(0, json!({"onSharedMode": "pass"}));

        assert!(!attempt("rdmactl doctor").stdout.contains("team/b"));
        assert_doctor_says_that_it_cannot_send(&pod);
    }

    #[test]
    #[ignore = "not on linux: it is about NVIDIA's driver"]
    fn doctor_names_a_pod_that_has_only_claimed_its_roce_device() {
        fresh_node(1);
        ip("link set vf0 up");
        let _runtime = Runtime::start("");
        let driver = Driver::start("--devices * --shares 1");
        let share = [format!("{}-share-0", slot(0))];
        driver.await_offer(&share);
        let pod = Pod::new("a");
        driver.give(&pod, &share);

        // Only the runtime's cache knows such a pod's namespace.
        pod.cache_result();

        assert_doctor_says_that_it_cannot_send(&pod);
    }
}

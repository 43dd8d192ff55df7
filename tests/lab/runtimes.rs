//! Containers under the real containerd and podman.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::fixture::*;

/// A root that borrows the node's `/usr`, and the one network in `/etc/cni/net.d`.
fn prepare(network: &str) {
    sh("rm -f /etc/cni/net.d/*");
    let example = for_the_lab(&read(&format!("conf/{network}.conflist")));
    fs::write(format!("/etc/cni/net.d/{network}.conflist"), example).unwrap();

    sh(&format!(
        "mkdir -p {SCRATCH}/root/usr {SCRATCH}/root/etc
        cd {SCRATCH}/root
        cp -r /etc/libibverbs.d etc
        ln -s usr/bin usr/lib usr/lib64 ."
    ));
}

fn podman(options: &str) -> Command {
    command(&format!(
        "podman --root {SCRATCH}/podman --storage-driver vfs --cgroup-manager cgroupfs \
         --events-backend none --runtime runc --network-backend cni \
         run --rm {options} --volume /usr:/usr:ro --rootfs {SCRATCH}/root"
    ))
}

/// Runs `script` in a container, which stays up until `meanwhile` has run. Returns all that it
/// printed.
fn while_it_runs(mut runtime: Command, script: &str, meanwhile: impl FnOnce()) -> String {
    runtime.args([
        "/bin/sh",
        "-ec",
        &format!("{script}; echo ready; until [ -e /gate ]; do sleep 0.5; done"),
    ]);
    let mut container = runtime
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(container.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let printed: Vec<_> = lines.by_ref().take_while(|line| line != "ready").collect();
    if records().is_empty() {
        panic!("{printed:?} {:?}", finish(container));
    }
    meanwhile();
    fs::write(format!("{SCRATCH}/root/gate"), "").unwrap();
    finish(container).ok();
    printed.join("\n")
}

#[test]
#[ignore = "slow on 5.10 6.1 newest"]
fn containerd_runs_a_container_that_alone_sees_its_device() {
    fresh_node(0);
    let _unbind = bind_a_driver();
    add_adapter("netdev=ens1f0v0");
    add_device(1);
    prepare("host-device");

    // The emulator can need more than the two seconds that containerd gives a shim.
    let config = r#"version = 2
        disabled_plugins = ["io.containerd.grpc.v1.cri"]
        timeouts = {"io.containerd.timeout.task.state" = "60s"}"#;
    fs::write(format!("{SCRATCH}/containerd.toml"), config).unwrap();
    let _daemon = Background::start(&format!(
        "containerd --config {SCRATCH}/containerd.toml --root {SCRATCH}/containerd"
    ));
    at_last("containerd answers", || {
        attempt("ctr version").exit == Some(0)
    });
    let ctr = command(&format!(
        "ctr run --rm --cni --device /dev/infiniband/uverbs0 --device /dev/infiniband/rdma_cm \
         --cap-add CAP_IPC_LOCK --mount type=bind,src=/usr,dst=/usr,options=rbind:ro --rootfs \
         {SCRATCH}/root one"
    ));
    let seen = while_it_runs(
        ctr,
        "ls /sys/class/infiniband /dev/infiniband/uverbs*",
        || {
            assert_eq!(devices(), ["mlx5_1"]);
            assert_eq!(
                rdmactl("stats --container default-one")["devices"][0]["name"],
                "mlx5_0"
            );
        },
    );
    assert_eq!(
        seen,
        "/dev/infiniband/uverbs0\n\n/sys/class/infiniband:\nmlx5_0"
    );
    assert_clean(&["mlx5_0", "mlx5_1"]);
}

#[test]
#[ignore = "slow on 5.10 6.1"]
fn podman_runs_a_pingpong_with_our_cdi_device_and_our_network() {
    fresh_node(1);
    add_soft_roce();
    prepare("macvlan");
    sh("mkdir -p /var/run/cdi; rdmactl cdi --output /var/run/cdi/rdma.json");
    let podman =
        podman("--network macvlan --device rdma-cni.local/device=rxe0 --ulimit memlock=-1");
    // The server listens on port 18515, which is 4853 in hexadecimal.
    let script = "echo sees $(ls /sys/class/infiniband).
        ibv_devinfo
        ibv_rc_pingpong -g $gid -n 20 >/dev/null &
        until grep -qi :4853 /proc/net/tcp /proc/net/tcp6; do sleep 0.2; done
        ibv_rc_pingpong -g $gid -n 20 127.0.0.1
        wait";
    let script = format!("gid=$({PRINT_OWN_GID})\n{script}");
    route_soft_roce_of_pods();

    let printed = while_it_runs(podman, &script, || {
        assert_eq!(devices(), ["mlx5_0"]);
        let doctor = attempt("rdmactl doctor --json").json();
        assert_eq!(finding(&doctor, "device_files")["status"], "ok");

        // With no record to go by, the control group finds the container.
        let id = rdmactl("list")["devices"][1]["holders"][0]["container_id"]
            .as_str()
            .unwrap()[..12]
            .to_owned();
        let hidden = format!("mount -t tmpfs tmpfs {DATA_DIR}; rdmactl stats --container {id}");
        assert_has(
            &sh(&format!("unshare --mount sh -ec '{hidden}'")),
            &["rxe0"],
        );
    });
    assert_has(&printed, &["sees rxe0.", "PORT_ACTIVE", "20 iters"]);
    assert_clean(&["mlx5_0", "rxe0"]);
}

/// This is the manual's recipe for a runtime without CNI.
#[test]
#[ignore = "slow on 5.10 6.1"]
fn podman_without_cni_can_open_only_the_device_that_it_is_attached_to() {
    fresh_node(0);
    add_soft_roce();
    run("rdma link add rxe1 type rxe netdev wire");
    prepare("macvlan");
    sh("mkdir -p /var/run/cdi; rdmactl cdi --output /var/run/cdi/rdma.json");
    let script = "touch /started
        until [ -e /attached ]; do sleep 0.5; done
        ibv_devinfo
        for file in /dev/infiniband/*; do
            if (: <>$file) 2>/dev/null; then echo opens $file; else echo cannot open $file; fi
        done
        touch /finished
        until [ -e /gate ]; do sleep 0.5; done";

    let options = "--network none --device rdma-cni.local/device=all --ulimit memlock=-1";
    let mut podman = podman(&format!("{options} --cidfile {SCRATCH}/id"));
    let container = start_with_input(podman.args(["/bin/sh", "-ec", script]), "");
    let has = |file: &str| Path::new(&format!("{SCRATCH}/root/{file}")).exists();
    at_last("the container runs", || has("started"));

    let id = read(&format!("{SCRATCH}/id"));
    run(&format!(
        "rdmactl attach rxe0 --container {id} --name rail --holder job42"
    ));
    fs::write(format!("{SCRATCH}/root/attached"), "").unwrap();
    at_last("the container has looked", || has("finished"));
    assert_eq!(run("rdmactl detach rxe0"), "rxe0");

    fs::write(format!("{SCRATCH}/root/gate"), "").unwrap();
    let printed = finish(container).ok().stdout;
    assert_has(
        &printed,
        &[
            "rail",
            "opens /dev/infiniband/uverbs0",
            "cannot open /dev/infiniband/uverbs1",
        ],
    );
    assert_clean(&["rxe0", "rxe1"]);
}

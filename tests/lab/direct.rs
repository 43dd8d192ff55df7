//! Attachments without CNI: `rdmactl attach` and `detach`, and the library's functions under them.

use std::fs;
use std::thread;

use rdma_cni::{AttachOptions, DetachOptions, DeviceRef, Error, Netns, Node};

use crate::fixture::*;

fn attach_tuned(device: &str, pod: &Pod) -> Ran {
    attempt(&format!(
        "rdmactl attach {device} --netns {} --name rail --tos 96 --tc 8 --holder job7",
        pod.path
    ))
}

#[track_caller]
fn assert_refused(ran: Ran, words: &[&str]) {
    assert_eq!(ran.exit, Some(1), "{ran:?}");
    assert_has(&ran.stderr, words);
}

#[test]
fn detach_undoes_attach_however_each_names_the_device() {
    tuned_node(2);
    let pod = Pod::new("a");

    for detached_as in ["mlx5_0", "rail", &pci(0)] {
        for attached_as in ["mlx5_0", "mlx5_0", &pci(0)] {
            assert_eq!(attach_tuned(attached_as, &pod).ok().stdout, "rail");
            pod.assert_tuned("rail");
        }
        assert_has(&run("rdmactl list"), &["rail (mlx5_0)", "job7", "_attach"]);
        assert_eq!(
            rdmactl(&format!("env --netns {}", pod.path))["NCCL_IB_TC"],
            "96"
        );

        assert_eq!(run(&format!("rdmactl detach {detached_as}")), "mlx5_0");
        assert_restored(&["mlx5_0", "mlx5_1"]);
    }

    assert_eq!(rdmactl("detach mlx5_0"), json!({"name": null, "names": []}));
    assert_refused(attempt("rdmactl detach mlx5_9"), &["no RDMA device mlx5_9"]);
}

#[test]
fn a_job_gets_all_its_devices_or_none_and_its_holder_gives_them_back() {
    fresh_node(4);
    let [job, other] = Pod::several();
    other.attach(3, json!({}));
    let attach = |devices: &str| {
        attempt(&format!(
            "rdmactl attach {devices} --netns {} --holder job7",
            job.path
        ))
    };
    attach("mlx5_0").ok();

    assert_refused(attach("mlx5_0 mlx5_1 mlx5_3"), &["mlx5_3 is held"]);
    assert_eq!(job.devices(), ["mlx5_0"]);
    assert_eq!(attach("mlx5_1 mlx5_2 --name one").exit, Some(2));
    assert_eq!(
        attach(&format!("mlx5_1 {}", pci(2))).ok().stdout,
        "mlx5_1\nmlx5_2"
    );

    assert_eq!(run("rdmactl detach --holder job8"), "");
    assert_eq!(
        run("rdmactl detach --holder job7"),
        "mlx5_0\nmlx5_1\nmlx5_2"
    );
    assert_eq!(devices(), ["mlx5_0", "mlx5_1", "mlx5_2"]);

    let failed = &rdmactl("events --failed --pod job7")["events"];
    assert_eq!(
        [column(failed, "verb"), column(failed, "code")],
        [[json!("ATTACH")], [json!(107)]]
    );
    let of_device = rdmactl(&format!("events {}", pci(2)))["events"].take();
    assert_eq!(column(&of_device, "verb"), ["ATTACH", "DETACH"]);
}

#[test]
fn a_device_is_restored_after_its_namespace_has_ended() {
    for release in ["rdmactl detach mlx5_0", "rdmactl gc"] {
        tuned_node(1);
        let pod = Pod::new("a");
        let process = pod.occupy();
        let by_process = Pod {
            path: format!("/proc/{}/ns/net", process.0.id()),
            ..pod.clone()
        };
        attach_tuned("mlx5_0", &by_process).ok();
        pod.delete();
        assert_eq!(rdmactl("list")["devices"][0]["stranded"], false);

        drop(process);
        await_home("rail");
        run(release);
        assert_restored(&["mlx5_0"]);
    }
}

#[test]
fn a_late_epilog_restores_its_own_device_and_spares_the_next_job() {
    for scope in ["--netns /run/netns/p0", "--holder job7"] {
        tuned_node(2);
        let [ended, next] = Pod::several();
        attach_tuned("mlx5_0", &ended).ok();
        run(&format!(
            "rdmactl attach mlx5_1 --netns {} --holder job7",
            ended.path
        ));
        ended.delete();
        run(&format!(
            "rdmactl attach mlx5_1 --netns {} --holder job8",
            next.path
        ));

        assert_eq!(run(&format!("rdmactl detach mlx5_0 {scope}")), "mlx5_0");
        assert_eq!(run(&format!("rdmactl detach mlx5_1 {scope}")), "");
        assert_eq!(next.devices(), ["mlx5_1"]);

        run("rdmactl detach mlx5_1 --holder job8");
        assert_restored(&["mlx5_0", "mlx5_1"]);
    }
}

#[test]
fn neither_takes_a_cni_pods_device_nor_does_cni_take_theirs() {
    tuned_node(3);
    let [pod, job, stranger] = Pod::several();
    let call = pod.attach(0, json!({}));
    attach_tuned("mlx5_1", &job).ok();
    stranger.grab("mlx5_2");

    assert_refused(
        attempt("rdmactl detach mlx5_0"),
        &["team/p0", "network rail"],
    );
    assert_refused(attempt("rdmactl detach mlx5_2"), &[&stranger.path]);
    assert_refused(
        attempt(&format!("rdmactl attach mlx5_0 --netns {}", job.path)),
        &["held by pod team/p0"],
    );
    stranger.wants(1).add().fails(107, &["mlx5_1", "job7"]);
    run("rdmactl gc");
    network_call(json!({"cni.dev/valid-attachments": []}))
        .run("GC")
        .quietly();
    job.assert_tuned("rail");

    // An attachment beside the pod's own goes without the device.
    run(&format!("rdmactl attach mlx5_0 --container {}", pod.id));
    assert_eq!(rdmactl("detach mlx5_0")["name"], Value::Null);
    assert_eq!(pod.devices(), ["mlx5_0"]);

    // A device that was moved by hand can be adopted.
    run(&format!("rdmactl attach mlx5_2 --netns {}", stranger.path));
    call.del().quietly();
    sh("rdmactl detach mlx5_1; rdmactl detach mlx5_2");
    assert_clean(&["mlx5_0", "mlx5_1", "mlx5_2"]);
}

#[test]
fn a_refused_attach_changes_nothing() {
    tuned_node(1);
    add_adapter(&format!("name=fixed pci={} immovable", pci(1)));
    add_adapter(&format!("name=hca pci={} infiniband", pci(2)));
    let pod = Pod::new("a");
    pod.take("ib0", "fabric");

    for (arguments, word) in [
        ("mlx5_9 --netns /run/netns/a", "no RDMA device mlx5_9"),
        ("0000:00:11.7 --netns /run/netns/a", "on 0000:00:11.7"),
        ("mlx5_0 --netns /run/netns/b", "does not exist"),
        ("mlx5_0 --netns /proc/1/ns/net", "host's own"),
        ("mlx5_0 --netns /run/netns/a --name a%d", "letters, digits"),
        (
            "fixed --netns /run/netns/a --name rail --tc 8",
            "device fixed cannot move",
        ),
        ("hca --netns /run/netns/a", "IPoIB interface fabric"),
    ] {
        assert_refused(attempt(&format!("rdmactl attach {arguments}")), &[word]);
    }
    assert_eq!(attempt("rdmactl attach mlx5_0").exit, Some(2));

    assert_clean(&["fixed", "hca", "mlx5_0"]);
    assert_eq!(host_qos("mlx5_0"), ["106", ""]);
    assert_eq!(read(&tc_file("fixed", 1)), "");
}

#[test]
fn a_relative_path_and_another_data_directory_are_found_again() {
    tuned_node(1);
    Pod::new("a");
    sh(&format!(
        "cd /run/netns; rdmactl attach mlx5_0 --netns a --name rail --data-dir {SCRATCH}/records"
    ));
    assert_eq!(rdmactl("list")["devices"][0]["netns"], "/run/netns/a");

    run("rdmactl detach mlx5_0");
    assert_restored(&["mlx5_0"]);
    assert_eq!(entries(&format!("{SCRATCH}/records")), NOTHING);
}

#[test]
fn threads_attach_side_by_side_and_stay_on_the_host() {
    tuned_node(4);
    let own_namespace = || fs::read_link("/proc/thread-self/ns/net").unwrap();
    let host = own_namespace();
    let node = Node::default();
    let other = Pod::new("other");

    let cycle = |number: usize, pod: &Pod| {
        let device: DeviceRef = pci(number).parse().unwrap();
        let netns = Netns::open(&pod.path).unwrap();
        let mut options = AttachOptions::default();
        options.name = format!("rail{number}").parse().ok();

        for _ in 0..5 {
            let name = node.attach(&device, &netns, &options).unwrap();
            assert_eq!(pod.devices(), [name.as_str()]);
            let by_another = node.attach(&device, &Netns::open(&other.path).unwrap(), &options);
            assert!(
                matches!(by_another, Err(Error::Held { .. })),
                "{by_another:?}"
            );

            let name = node
                .detach(&device, &DetachOptions::default())
                .unwrap()
                .unwrap();
            assert_eq!(name.as_str(), format!("mlx5_{number}"));
            assert_eq!(own_namespace(), host);
        }
    };
    thread::scope(|scope| {
        for (number, pod) in Pod::many(4).into_iter().enumerate() {
            scope.spawn(move || cycle(number, &pod));
        }
    });

    assert_restored(&["mlx5_0", "mlx5_1", "mlx5_2", "mlx5_3"]);
}

#[test]
fn a_slow_detach_spares_the_next_job_in_a_namespace_with_the_same_inode() {
    let (_, old) = dead_pod_and_its_heir(json!({}), "job");
    let inode = |pod: &Pod| run(&format!("stat -c %i {}", pod.path));
    let old_inode = inode(&old);
    attach_tuned("mlx5_0", &old).ok();

    // The first socket is opened after the record has been chosen.
    let detach = Stopped::start("socket", 1, |strace| {
        let line = format!("{strace} rdmactl detach mlx5_0 --holder job7");
        start_with_input(&mut command(&line), "")
    });
    old.delete();
    await_home("rail");
    let mut new = Pod::new("job");
    eventually("the inode number is reused", || {
        new.delete();
        thread::sleep(std::time::Duration::from_millis(500));
        new = Pod::new("job");
        inode(&new) == old_inode
    });
    run(&format!(
        "rdmactl attach mlx5_0 --netns {} --holder job8",
        new.path
    ));

    detach.resume().ok();
    assert_eq!(new.devices(), ["mlx5_0"]);
    assert_eq!(records().len(), 1);
}

#[test]
fn a_repeated_attach_and_add_give_the_name_that_the_device_has() {
    fresh_node(2);
    let pod = Pod::new("a");
    let attach = format!("rdmactl attach {} --netns {}", pci(0), pod.path);
    let info = format!("{SCRATCH}/info");
    run(&attach);
    let call = pod.attach(1, json!({"runtimeConfig": {"CNIDeviceInfoFile": info}}));
    pod.inside(|| sh("rdma dev set mlx5_0 name mine0; rdma dev set mlx5_1 name mine1"));

    assert_eq!(run(&attach), "mine0");
    call.add().quietly();
    assert_has(&read(&info), &["mine1"]);
}

#[test]
fn list_does_not_show_an_interface_on_the_host_as_the_holders() {
    fresh_node(1);
    ip("link set vf0 up");
    attach_tuned("mlx5_0", &Pod::new("a")).ok();

    let table = run("rdmactl list");
    let row = Vec::from_iter(table.lines().last().unwrap().split_whitespace());
    assert_eq!([row[4], row[5], row[8]], ["-", "job7", "vf0"], "{table}");
}

/// Runs the manual's prolog or epilog as Slurm does, with nothing else in its environment.
fn slurm_script(name: &str, job: u32) -> Ran {
    let guide = read("docs/guides/containers.md");
    let mut scripts = guide
        .split("```")
        .filter_map(|block| block.strip_prefix("sh\n#!/bin/sh -e\n"));
    let script = scripts.find(|script| script.starts_with(&format!("# The {name}")));
    fs::write(format!("{SCRATCH}/{name}"), for_the_lab(script.unwrap())).unwrap();
    attempt(&format!(
        "env -i SLURM_JOB_ID={job} /bin/sh -e {SCRATCH}/{name}"
    ))
}

#[test]
fn the_slurm_recipe_serves_the_next_job_whatever_became_of_the_last() {
    fresh_node(0);
    add_adapter("netdev=ens1f0v2");
    slurm_script("epilog", 1).ok();

    slurm_script("prolog", 2).ok();
    let _left_behind = Background::start("ip netns exec job2 sleep 600");
    eventually("the process is in the job", || {
        !run("ip netns pids job2").is_empty()
    });
    // A second job cannot have the device, and its epilog takes nothing from the first.
    assert_eq!(slurm_script("prolog", 3).exit, Some(1));
    slurm_script("epilog", 3).ok();
    assert_eq!(devices(), NOTHING);
    slurm_script("epilog", 2).ok();

    slurm_script("prolog", 4).ok();
    assert_has(
        &run("ip netns exec job4 rdma link"),
        &["ACTIVE", "netdev ens1f0v2"],
    );
    slurm_script("epilog", 4).ok();
    assert_clean(&["mlx5_0"]);
}

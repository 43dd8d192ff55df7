//! What others do to the node behind the plugin's back.

use std::fs;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use crate::fixture::*;

pub const SECOND_DATA_DIR: &str = "/run/scratch/records";

/// Counts the starts and the ends of rebinds.
static REBINDS: [AtomicUsize; 2] = [AtomicUsize::new(0), AtomicUsize::new(0)];

/// Deletes `/run/rdma-cni`, whatever calls are running.
pub fn delete_the_run_directory() {
    // This can fail, since another worker may be deleting or making the same files.
    let _ = fs::remove_dir_all(RUN_DIR);
}

/// Holds the moves of one device for the first half second of `work`.
pub fn while_held(number: usize, work: impl FnOnce()) {
    // The stand-in holds one device at a time.
    static HOLDING: Mutex<()> = Mutex::new(());
    let _only_hold = HOLDING.lock().unwrap();
    let hold = Hold::new(number, Hang::Late);

    thread::scope(|scope| {
        scope.spawn(move || {
            thread::sleep(Duration::from_millis(500));
            drop(hold);
        });
        work();
    });
}

/// Removes a device and makes a new one under the same name, as a rebind of its driver does.
pub fn rebind(number: usize, while_it_is_gone: impl FnOnce()) {
    let [started, ended] = &REBINDS;
    let name = format!("mlx5_{number}");

    started.fetch_add(1, Ordering::SeqCst);
    remove_device(number);
    while_it_is_gone();
    add_device(number);
    set_type_of_service(&name, "106");
    ended.fetch_add(1, Ordering::SeqCst);
}

/// Runs GC. It may fail only if a device was removed under its hands.
pub fn collect_garbage(random: &mut fastrand::Rng) {
    let [started, ended] = &REBINDS;
    let ended_before = ended.load(Ordering::SeqCst);

    let gc = match random.u8(..3) {
        0 => attempt("rdmactl gc"),
        1 => network_call(json!({"dataDir": SECOND_DATA_DIR})).run("GC"),
        _ => network_call(json!({})).run("GC"),
    };
    if started.load(Ordering::SeqCst) == ended_before {
        gc.ok();
    }
}

/// As `set_roce`, but beside readers that make and remove the same directory.
fn set_type_of_service(device: &str, value: &str) {
    let directory = format!("{CONFIGFS}/{device}");

    eventually("the type of service is set", || {
        let made_it = fs::create_dir(&directory).is_ok();
        let written = fs::write(format!("{directory}/ports/1/default_roce_tos"), value);
        if made_it {
            let _ = fs::remove_dir(&directory);
        }
        written.is_ok()
    });
}

pub fn type_of_service(device: &str) -> u8 {
    rdma_cni::type_of_service(&device.parse().unwrap(), &[1]).unwrap()[&1]
}

/// Which Go plugin attaches a pod.
#[derive(Clone, Copy, PartialEq)]
pub enum GoPlugin {
    Upstream,
    /// NVIDIA's fork, which renames the device, sets its traffic class and records its QoS.
    Fork,
}

/// Attaches the device of function `number` as a Go plugin would. Like those, it takes whatever
/// name and QoS the device has for the host's, and knows nothing of our records.
pub fn attach_as_go(plugin: GoPlugin, pod: &Pod, number: usize) {
    // A node runs one plugin or the other, so a Go plugin's call does not overlap one of ours.
    let _no_call_of_ours = (lock_device(number), take_lock(TURN));

    let name = entries(&format!("/sys/bus/pci/devices/{}/infiniband", pci(number))).remove(0);
    await_usable(&name);
    if plugin == GoPlugin::Upstream {
        return pod.attach_as_go(number, &name);
    }

    let class = read(&tc_file(&name, 1));
    let class: u8 = class
        .trim_start_matches("Global tclass=")
        .parse()
        .unwrap_or(0);
    let name_in_pod = format!("go{}", &pod.id[..12]);
    let record = json!({
        "version": "1.0",
        "deviceID": pci(number),
        "sandboxRdmaDevName": name,
        "containerRdmaDevName": name_in_pod,
        "rdmaQoS": {"tos": type_of_service(&name), "tc": class},
    });

    fs::write(tc_file(&name, 1), "32").unwrap();
    run(&format!("rdma dev set {name} name {name_in_pod}"));
    pod.grab(&name_in_pod);
    pod.write_record(&record.to_string());
}

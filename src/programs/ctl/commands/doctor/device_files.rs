//! Checks that each device's `uverbsN` is there: on the host, and in the containers of its pod.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{major, minor};

use super::finding::{Check, Finding, Grade};
use crate::programs::ctl::commands::helper;
use crate::programs::ctl::output::describe::holder_name;
use crate::programs::ctl::system::child::Child;
use crate::programs::ctl::system::keepers::{Hold, Keepers};
use crate::programs::ctl::system::process::Process;
use crate::{BusId, CharDevice, Holder, NodeDevice};

pub(super) const DEVICE_FILES: Check = Check {
    name: "device_files",
    remedy: "on the host, udev or devtmpfs makes these files. A container gets them when it is \
             created, from the NRI plugin, a device plugin or CDI: see to that, and restart it",
};
const DIRECTORY: &str = "dev/infiniband";
/// A helper that has joined a frozen group never ends.
const HELPER_TIMEOUT: Duration = Duration::from_secs(2);

/// A device's `uverbsN`.
pub(super) struct VerbsFile {
    pub file: CharDevice,
    fault_on_host: Option<String>,
}

impl VerbsFile {
    /// Call this while the device is at rest, because a move makes its file anew.
    pub fn examine(file: CharDevice) -> Self {
        Self {
            fault_on_host: fault_under(Path::new("/"), &file),
            file,
        }
    }
}

pub(super) fn check(
    devices: &[(&NodeDevice, &VerbsFile)],
    keepers: &Keepers,
    claimed: &[BusId],
) -> Finding {
    let mut faults = Vec::new();
    let mut unserved = Vec::new();

    for (device, verbs) in devices {
        let name = &device.host_name;
        if let Some(fault) = &verbs.fault_on_host {
            faults.push(format!("{fault} on the host, for {name}"));
        }

        // A claimed device is only for the containers that name its claim.
        let is_claimed = device
            .bus_id
            .as_ref()
            .is_some_and(|bus| claimed.contains(bus));
        let own_file = verbs
            .file
            .path
            .strip_prefix("/")
            .ok()
            .filter(|_| is_claimed);
        let needed = own_file.unwrap_or(Path::new(DIRECTORY));

        for holder in device.holders.iter().filter(|_| !device.stranded) {
            let pod = holder_name(holder);
            let mut containers = containers_of(holder, keepers);
            let has_containers = !containers.is_empty();

            // A sidecar may rightly have no device files at all.
            containers.retain(|process| process.file("root").join(needed).exists());
            if has_containers && containers.is_empty() {
                let path = verbs.file.path.display();
                unserved.push(format!("no container of {pod} has {path}, for {name}"));
            }
            for process in containers {
                let fault = fault_under(&process.file("root"), &verbs.file);
                if let Some(fault) = fault.or_else(|| denial_to(process, &verbs.file)) {
                    faults.push(format!(
                        "{fault} in the container of {process} in {pod}, for {name}"
                    ));
                }
            }
        }
    }

    let status = if faults.is_empty() {
        Grade::Warn
    } else {
        Grade::Fail
    };
    faults.extend(unserved);
    DEVICE_FILES.blames(status, "missing device file", &faults)
}

/// One process of each of a pod's containers, but for the one that only holds its namespaces.
fn containers_of<'a>(holder: &Holder, keepers: &'a Keepers) -> Vec<&'a Process> {
    let Some(netns) = holder.netns else {
        return Vec::new();
    };

    // A process of the host's that has only entered the pod's network is in no container.
    let own_mounts = fs::metadata("/proc/self/ns/mnt").map(|status| status.ino());
    let mut seen: HashSet<u64> = own_mounts.into_iter().collect();

    let mut containers = Vec::new();
    for keeper in keepers.of_namespace(netns) {
        let process = &keeper.process;
        if keeper.hold == Hold::Inside
            && process.command != "pause"
            && let Some(mounts) = process.mount_namespace()
            && seen.insert(mounts)
        {
            containers.push(process);
        }
    }
    containers
}

/// Only a member of a control group can ask whether that allows a device, so a helper joins it.
fn denial_to(process: &Process, file: &CharDevice) -> Option<String> {
    let mut command = helper::command();
    command
        .arg("access")
        .arg(process.device_control_group()?)
        .arg(&file.path);
    let ended = Child::start(&mut command, "").and_then(|child| child.finish(HELPER_TIMEOUT));

    let is_denied = ended.ok()?.complaint().contains("Operation not permitted");
    is_denied.then(|| format!("{} is denied by the control group", file.path.display()))
}

/// What is wrong with a device's file as a process with this root directory sees it.
pub(super) fn fault_under(root: &Path, file: &CharDevice) -> Option<String> {
    let path = file.path.display();
    let status = match fs::metadata(root.join(file.path.strip_prefix("/").ok()?)) {
        Ok(status) => status,
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            return Some(format!("{path} is missing"));
        }
        // We may not look, which says nothing of the file.
        Err(_) => return None,
    };

    let numbers = (Some(major(status.rdev())), Some(minor(status.rdev())));
    let is_the_device = status.file_type().is_char_device() && numbers == (file.major, file.minor);
    (!is_the_device).then(|| format!("{path} has the wrong device numbers"))
}

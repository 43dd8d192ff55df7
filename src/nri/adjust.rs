//! Says what to add to a container, given what it has already. This does no I/O.

use std::os::unix::ffi::OsStrExt;

use super::lookup::{DeviceFile, Found};
use super::messages::{Container, ContainerAdjustment, KeyValue, LinuxDevice, PosixRlimit};

const MEMLOCK: &str = "RLIMIT_MEMLOCK";

/// Returns the adjustment, and any warning.
pub(super) fn for_container(
    container: &Container,
    found: &Found,
    variables: &[(&str, String)],
    memlock: u64,
) -> (ContainerAdjustment, Vec<String>) {
    let mut adjustment = ContainerAdjustment::default();
    let mut warnings = Vec::new();

    // Adding a file that an earlier NRI plugin has added would fail the container. One that a
    // device plugin lists with other numbers is out of date, and ours replaces it.
    for device in found.files.iter().map(linux_device) {
        let is_the_same = |listed: &LinuxDevice| {
            (&listed.path, listed.major, listed.minor) == (&device.path, device.major, device.minor)
        };
        if !container.linux.devices.iter().any(is_the_same) {
            adjustment.linux.devices.push(device);
        }
    }

    // NRI can only append a limit, and the OCI specification forbids a second one of a kind.
    match container.rlimits.iter().find(|limit| limit.kind == MEMLOCK) {
        Some(limit) if limit.soft < memlock => warnings.push(format!(
            "it may lock only {} bytes, because the runtime or another NRI plugin has set {MEMLOCK}",
            limit.soft
        )),
        Some(_) => {}
        None => adjustment.rlimits.push(PosixRlimit {
            kind: MEMLOCK.into(),
            hard: memlock,
            soft: memlock,
        }),
    }

    for (name, value) in variables {
        adjustment.env.push(KeyValue {
            key: name.as_bytes().to_vec(),
            value: value.as_bytes().to_vec(),
        });
    }
    (adjustment, warnings)
}

fn linux_device(file: &DeviceFile) -> LinuxDevice {
    LinuxDevice {
        path: file.path.as_os_str().as_bytes().to_vec(),
        kind: "c".into(),
        major: file.major.into(),
        minor: file.minor.into(),
        file_mode: Some(file.access.mode),
        uid: Some(file.access.uid),
        gid: Some(file.access.gid),
    }
}

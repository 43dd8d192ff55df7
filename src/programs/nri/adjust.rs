//! Says what to add to a container, given what it has already. This does no I/O.

use std::os::unix::ffi::OsStrExt;

use super::lookup::{DeviceFile, Found};
use super::messages::{ContainerAdjustment, KeyValue, LinuxDevice, PosixRlimit};
use super::workload::{Container, MEMLOCK};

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
    for file in found.files_lacking_in(container) {
        adjustment.linux.devices.push(linux_device(file));
    }

    // NRI can only append a limit, and the OCI specification forbids a second one of a kind.
    match container.memlock {
        Some(limit) if limit < memlock => warnings.push(format!(
            "it may lock only {limit} bytes, because the runtime or another NRI plugin has set {MEMLOCK}"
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

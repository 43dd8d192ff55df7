//! Checks of each device.

use super::device_files::{self, DEVICE_FILES};
use super::examination::Examination;
use super::finding::{Check, Finding, Grade, some_of};
use super::hardware::Hardware;
use super::{interfaces, mtus, ports};
use crate::kernel::movable::can_move;
use crate::programs::ctl::context::Context;
use crate::{DeviceName, Inventory, LinkLayer, NamespaceMode, NodeDevice, Place};

const ETHERNET_GUID: &str =
    "RDMA CM fails on it: set the VF's MAC address, then unbind and rebind its driver";
const INFINIBAND_GUID: &str = "RDMA CM fails on it: run `ip link set PF vf N node_guid GUID`, \
                               then unbind and rebind the VF's driver";
const EITHER_GUID: &str = "RDMA CM fails on them: set an Ethernet VF's MAC address, or run `ip \
                           link set PF vf N node_guid GUID` for an InfiniBand VF; then unbind and \
                           rebind its driver";

const MOVABLE: Check = Check {
    name: "movable",
    remedy: "for a driver, use a later kernel, or shared mode with \"onSharedMode\": \"pass\". For a \
             sub-device, use a VF, or run `rdma dev delete NAME` if the host does not need it",
};

pub(super) fn check(examination: &Examination<'_>, inventory: &Inventory) -> Vec<Finding> {
    let context = examination.context;

    let mut readable = Vec::new();
    let mut unreadable = Vec::new();
    for device in &inventory.devices {
        let read = |namespace: &_, device: &_| Hardware::read(context, namespace, device);
        match context.read(device, read) {
            Some((device, Ok(hardware))) => readable.push((device, hardware)),
            Some((device, Err(_))) => unreadable.push(device.name.to_string()),
            None => {}
        }
    }

    let pods_without_gids = readable
        .iter()
        .map(|(device, hardware)| (device, &hardware.pods_without_gids));
    let mut findings = vec![
        check_guids(&readable),
        ports::check(inventory, &readable),
        interfaces::check(context, pods_without_gids),
        mtus::of_node(&readable),
        check_files(examination, &readable),
    ];
    let mode = context.host().and_then(|host| host.sysfs()?.mode());
    if !(examination.args.allow_shared && matches!(mode, Ok(NamespaceMode::Shared))) {
        findings.push(check_movable(examination, &readable));
    }

    for finding in &mut findings {
        if finding.status == Grade::Ok && !unreadable.is_empty() {
            finding.status = Grade::Unknown;
            finding.message += &format!(", but could not read {}", some_of(&unreadable));
        }
    }
    findings
}

fn check_guids(devices: &[(NodeDevice, Hardware)]) -> Finding {
    let mut at_fault = Vec::new();
    let mut remedies = Vec::new();

    for (device, hardware) in devices {
        let remedy = match hardware.ports.first().and_then(|(port, _)| port.link_layer) {
            Some(LinkLayer::Ethernet) => ETHERNET_GUID,
            Some(LinkLayer::InfiniBand) => INFINIBAND_GUID,
            _ => continue,
        };
        if hardware.health.lacks_guid {
            at_fault.push(device.host_name.to_string());
            remedies.push(remedy);
        }
    }

    remedies.dedup();
    let remedy = match remedies.as_slice() {
        [only] => only,
        _ => EITHER_GUID,
    };
    let check = Check {
        name: "node_guid",
        remedy,
    };
    check.blames(
        Grade::Fail,
        "node GUID that is all zeros or all ones",
        &at_fault,
    )
}

fn check_files(examination: &Examination<'_>, devices: &[(NodeDevice, Hardware)]) -> Finding {
    let Some(keepers) = &examination.keepers else {
        return DEVICE_FILES.finds(Grade::Unknown, examination.blindness().unwrap_or_default());
    };

    let mut with_files = Vec::new();
    for (device, hardware) in devices {
        with_files.extend(hardware.verbs.as_ref().map(|verbs| (device, verbs)));
    }
    if with_files.is_empty() && !devices.is_empty() {
        let check = Check {
            remedy: "run `modprobe ib_uverbs`, and add it to /etc/modules-load.d",
            ..DEVICE_FILES
        };
        return check.finds(Grade::Fail, "no device has a uverbsN");
    }
    device_files::check(&with_files, keepers)
}

/// A device in a pod has shown that it can move.
fn check_movable(examination: &Examination<'_>, devices: &[(NodeDevice, Hardware)]) -> Finding {
    let context = examination.context;
    let sub_devices = sub_devices(context);
    let mut unprobed = Vec::new();
    let mut at_fault = Vec::new();

    for (device, hardware) in devices
        .iter()
        .filter(|(device, _)| device.place == Place::Host)
    {
        let name = &device.host_name;
        let driver = hardware.info.driver.as_deref();
        let verbs = hardware.verbs.as_ref().filter(|_| context.sysfs.is_none());

        let is_movable = can_move(driver, verbs.map(|verbs| verbs.file.path.as_path()));
        if is_movable.is_none() && verbs.is_some() {
            unprobed.push(name.to_string());
        }
        if is_movable == Some(false) {
            let which = driver
                .map(|driver| format!(" {driver}"))
                .unwrap_or_default();
            at_fault.push(format!("{name} (its driver{which} does not support that)"));
        }
        for (_, sub_device) in sub_devices
            .iter()
            .filter(|(parent, _)| *parent == device.name)
        {
            at_fault.push(format!("{name} (it has the sub-device {sub_device})"));
        }
    }

    if at_fault.is_empty() && !unprobed.is_empty() {
        let message = format!("cannot open the uverbsN of {}", some_of(&unprobed));
        return MOVABLE.finds(Grade::Unknown, message);
    }
    MOVABLE.blames(Grade::Warn, "device that cannot move into a pod", &at_fault)
}

/// The name of each sub-device on the host, after that of its device. A sysfs tree shows none.
fn sub_devices(context: &Context) -> Vec<(DeviceName, DeviceName)> {
    let devices = context.host().and_then(|host| host.netlink()?.devices());

    let mut pairs = Vec::new();
    for device in devices.unwrap_or_default() {
        pairs.extend(device.sub_device_of.map(|parent| (parent, device.name)));
    }
    pairs
}

//! Checks of each device.

use std::collections::{BTreeMap, BTreeSet};

use super::device_files::{self, DEVICE_FILES};
use super::examination::Examination;
use super::finding::{Check, Finding, Grade, some_of};
use super::hardware::{Hardware, NodeHardware};
use super::{interfaces, mtus, ports};
use crate::attach::guard::host_users::{describe, openers_of};
use crate::node::Availability;
use crate::programs::ctl::context::Context;
use crate::programs::ctl::device::guid;
use crate::programs::ctl::output::rate_in_words;
use crate::{DeviceName, Inventory, Namespace, NamespaceMode, NodeDevice, Place};

const MOVABLE: Check = Check {
    name: "movable",
    remedy: "for a driver, use a later kernel, or shared mode with \"onSharedMode\": \"pass\". For a \
             sub-device, use a VF, or run `rdma dev delete NAME` if the host does not need it",
};
const HOST_USERS: Check = Check {
    name: "host_users",
    remedy: "a move takes the device from these processes, and verify leaves it out. Stop those that \
             the host does not need, as with `systemctl mask --now ibacm.service ibacm.socket`",
};
const PCIE: Check = Check {
    name: "pcie",
    remedy: "if the link is below what is possible, reseat the card, and check its slot and the BIOS",
};

pub(super) fn check(
    examination: &Examination<'_>,
    inventory: &Inventory,
    hardware: &NodeHardware,
) -> Vec<Finding> {
    let context = examination.context;
    let NodeHardware {
        readable,
        unreadable,
    } = hardware;

    let pods_without_gids = readable
        .iter()
        .map(|(device, hardware)| (device, &hardware.pods_without_gids));
    let mut findings = vec![
        check_guids(readable),
        ports::check(inventory, readable),
        check_pcie_links(readable),
        interfaces::check(context, pods_without_gids),
        mtus::of_node(readable),
        check_files(examination, readable),
    ];

    // If no device can move, the check of the mode says so.
    let mode = context.host().and_then(|host| host.sysfs()?.mode());
    let stays_shared =
        matches!(mode, Ok(NamespaceMode::Shared)) && examination.accepts_shared_mode();
    if !stays_shared && !hardware.is_immovable() {
        findings.push(check_movable(examination, readable));
        findings.push(check_host_users(context, readable));
    }

    for finding in &mut findings {
        if finding.status == Grade::Ok && !unreadable.is_empty() {
            finding.status = Grade::Unknown;
            finding.message += &format!(", but could not read {}", some_of(unreadable));
        }
    }
    findings
}

fn check_guids(devices: &[(NodeDevice, Hardware)]) -> Finding {
    let mut at_fault = Vec::new();
    let mut remedies = BTreeSet::new();

    for (device, hardware) in devices
        .iter()
        .filter(|(_, hardware)| hardware.health.lacks_guid)
    {
        at_fault.push(device.host_name.to_string());
        let link_layers = hardware
            .ports
            .iter()
            .filter_map(|(port, _)| port.link_layer);
        remedies.extend(link_layers.map(guid::remedy));
    }

    let check = Check {
        name: "node_guid",
        remedy: &Vec::from_iter(remedies).join(". "),
    };
    check
        .blames(Grade::Fail, guid::FAULT, &at_fault)
        .when_ok("every device has a node GUID")
}

/// A port that is down shows a made-up rate, and a VF shows no link.
fn check_pcie_links(devices: &[(NodeDevice, Hardware)]) -> Finding {
    let mut at_fault = Vec::new();

    for (device, hardware) in devices {
        let active = hardware.ports.iter().filter(|(port, _)| port.is_active());
        if let Some(rate) = active.filter_map(|(port, _)| port.bits_per_second).max()
            && let Some(link) = &hardware.pcie_link
            && link.bits_per_second < rate
        {
            let (name, rate) = (&device.host_name, rate_in_words(rate));
            at_fault.push(format!(
                "{name} (its port has {rate}, and its link is {link})"
            ));
        }
    }
    PCIE.blames(
        Grade::Warn,
        "PCIe link that carries less than its port",
        &at_fault,
    )
    .when_ok("no PCIe link is slower than its port")
}

/// A daemon such as ibacm opens every device, so this lists the devices by process.
fn check_host_users(context: &Context, devices: &[(NodeDevice, Hardware)]) -> Finding {
    if context.sysfs.is_some() {
        return HOST_USERS.finds(Grade::Unknown, "a sysfs tree does not show this");
    }
    let host = Namespace::current();
    let mut by_users: BTreeMap<String, Vec<String>> = BTreeMap::new();

    for (device, _) in devices {
        let (Availability::Free, Some(index)) = (device.availability(), device.index) else {
            continue;
        };
        // A pod can have taken the device meanwhile.
        if let Ok(users) = host
            .netlink()
            .and_then(|netlink| openers_of(netlink, index))
            && !users.is_empty()
        {
            by_users
                .entry(describe(&users))
                .or_default()
                .push(device.host_name.to_string());
        }
    }

    let words = |(users, names): (String, Vec<String>)| format!("{} by {users}", some_of(&names));
    let at_fault = Vec::from_iter(by_users.into_iter().map(words));
    HOST_USERS
        .blames(
            Grade::Warn,
            "free device that is kept open on the host",
            &at_fault,
        )
        .when_ok("no process keeps a free device open")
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
    let reservations = examination
        .context
        .node()
        .reservations()
        .unwrap_or_default();
    let claimed = reservations
        .into_iter()
        .flat_map(|reservation| reservation.devices.into_values());
    device_files::check(&with_files, keepers, &Vec::from_iter(claimed))
}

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

        if hardware.can_move.is_none() && hardware.verbs.is_some() && context.sysfs.is_none() {
            unprobed.push(name.to_string());
        }
        if hardware.can_move == Some(false) {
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
    MOVABLE
        .blames(Grade::Warn, "device that cannot move into a pod", &at_fault)
        .when_ok("every device can move into a pod")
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

//! Checks of each device and record.

use std::thread::sleep;
use std::time::Duration;

use rdma_cni::{Guid, Inventory, Place, PortState};

use super::node::NOT_IN_SYSFS;
use super::{Check, Finding, Status};
use crate::context::{Context, ports};
use crate::error::{Error, Result};

const GUID: Check = Check(
    "node_guid",
    "RDMA CM fails on it: set the VF's MAC address, then unbind and rebind its driver",
);
const PORTS: Check = Check(
    "ports",
    "bring the interface up; check the cable and, on InfiniBand, the subnet manager",
);
const STALE: Check = Check("stale_records", "run `rdmactl gc`");
const STRANDED: Check = Check(
    "stranded",
    "end the process that keeps the dead pod's namespace (see lsns), then run `rdmactl gc`",
);

pub(super) fn check(context: &Context) -> Result<Vec<Finding>> {
    let mut inventory = context.inventory()?;
    // A device that is on its way home looks stranded for a moment.
    if inventory.devices.iter().any(|device| device.stranded) {
        sleep(Duration::from_millis(500));
        inventory = context.inventory()?;
    }
    let mut findings = hardware(context, &inventory);
    findings.extend(leftovers(context, inventory));
    Ok(findings)
}

fn hardware(context: &Context, inventory: &Inventory) -> Vec<Finding> {
    let (mut zero_guid, mut down, mut unread) = (Vec::new(), Vec::new(), Vec::new());
    let (mut any_active, mut down_in_pod) = (false, false);
    for device in &inventory.devices {
        let read = context.read(device, |namespace| {
            Ok((
                namespace.sysfs()?.device(&device.name)?,
                ports(namespace, device)?,
            ))
        });
        let Ok((info, ports)) = read else {
            unread.push(device.name.to_string());
            continue;
        };
        zero_guid.extend((info.node_guid == Some(Guid(0))).then(|| device.name.to_string()));
        for (number, state) in ports
            .iter()
            .filter_map(|port| Some((port.port, port.state?)))
        {
            if matches!(state, PortState::Active | PortState::ActiveDefer) {
                any_active = true;
            } else {
                down.push(format!("{}/{number} ({state})", device.name));
                down_in_pod |= device.place != Place::Host || !device.holders.is_empty();
            }
        }
    }
    // A spare port with no cable is common, and fails no pod.
    let severity = if down_in_pod || !any_active {
        Status::Fail
    } else {
        Status::Warn
    };
    let mut findings = vec![
        GUID.blames(Status::Fail, "all-zero node GUID", &zero_guid),
        PORTS.blames(severity, "port down", &down),
    ];
    for finding in findings
        .iter_mut()
        .filter(|finding| finding.status == Status::Ok && !unread.is_empty())
    {
        finding.status = Status::Unknown;
        finding.message += &format!(", but could not read {}", unread.join(", "));
    }
    findings
}

fn leftovers(
    context: &Context,
    Inventory {
        devices,
        stale_records,
        gaps,
        ..
    }: Inventory,
) -> [Finding; 2] {
    let stale: Vec<_> = stale_records
        .iter()
        .map(|path| path.display().to_string())
        .collect();
    let stranded: Vec<_> = devices
        .iter()
        .filter(|device| device.stranded)
        .map(|device| device.name.to_string())
        .collect();
    let doubt = gaps
        .into_iter()
        .next()
        .map(|gap| Error::from(gap).to_string());
    let doubt = context
        .sysfs
        .as_ref()
        .map(|_| NOT_IN_SYSFS.to_owned())
        .or(doubt);
    [
        (STALE, Status::Warn, "stale record", stale),
        (STRANDED, Status::Fail, "stranded device", stranded),
    ]
    .map(|(check, status, fault, at_fault)| match &doubt {
        Some(doubt) if at_fault.is_empty() => check.finds(Status::Unknown, doubt),
        _ => check.blames(status, fault, &at_fault),
    })
}

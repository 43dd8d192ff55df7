//! Checks of each device and record.

use rdma_cni::{Guid, Inventory, LinkLayer, Namespace, NodeDevice, Place, Port, PortState};

use super::node::NOT_IN_SYSFS;
use super::{Check, Finding, Status};
use crate::context::{Context, read_ports};
use crate::error::{Error, Result};

const ETHERNET_GUID: &str =
    "RDMA CM fails on it: set the VF's MAC address, then unbind and rebind its driver";
const INFINIBAND_GUID: &str = "RDMA CM fails on it: run `ip link set PF vf N node_guid GUID`, \
                               then unbind and rebind the VF's driver";
const EITHER_GUID: &str = "RDMA CM fails on them: set an Ethernet VF's MAC address, or run `ip \
                           link set PF vf N node_guid GUID` for an InfiniBand VF; then unbind and \
                           rebind its driver";

const PORTS: Check = Check {
    name: "ports",
    remedy: "bring the interface up; check the cable and, on InfiniBand, the subnet manager",
};
const STALE: Check = Check {
    name: "stale_records",
    remedy: "run `rdmactl gc`",
};
const STRANDED: Check = Check {
    name: "stranded",
    remedy: "end the process that keeps the dead pod's namespace (see lsns), then run `rdmactl gc`",
};

/// What is needed of one device.
struct Hardware {
    node_guid: Option<Guid>,
    ports: Vec<Port>,
}

pub(super) fn check(context: &Context) -> Result<Vec<Finding>> {
    let inventory = context.inventory()?;

    let mut readable = Vec::new();
    let mut unreadable = Vec::new();
    for device in &inventory.devices {
        match context.read(device, read_hardware) {
            Some((device, Ok(hardware))) => readable.push((device, hardware)),
            Some((device, Err(_))) => unreadable.push(device.name.to_string()),
            None => {}
        }
    }

    let mut findings = vec![check_guids(&readable), check_ports(&readable)];
    for finding in &mut findings {
        if finding.status == Status::Ok && !unreadable.is_empty() {
            finding.status = Status::Unknown;
            finding.message += &format!(", but could not read {}", unreadable.join(", "));
        }
    }

    findings.extend(check_leftovers(context, inventory));
    Ok(findings)
}

fn read_hardware(namespace: &Namespace, device: &NodeDevice) -> rdma_cni::Result<Hardware> {
    Ok(Hardware {
        node_guid: namespace.sysfs()?.device(&device.name)?.node_guid,
        ports: read_ports(namespace, device)?,
    })
}

/// An EFA port has neither link layer. It has no RDMA CM, and older devices work without a GUID.
fn check_guids(devices: &[(NodeDevice, Hardware)]) -> Finding {
    let mut at_fault = Vec::new();
    let mut remedies = Vec::new();

    for (device, hardware) in devices {
        let remedy = match hardware.ports.first().and_then(|port| port.link_layer) {
            Some(LinkLayer::Ethernet) => ETHERNET_GUID,
            Some(LinkLayer::InfiniBand) => INFINIBAND_GUID,
            _ => continue,
        };
        if hardware.node_guid == Some(Guid(0)) {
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
    check.blames(Status::Fail, "all-zero node GUID", &at_fault)
}

fn check_ports(devices: &[(NodeDevice, Hardware)]) -> Finding {
    let mut down = Vec::new();
    let mut any_is_active = false;
    let mut a_pods_is_down = false;

    for (device, hardware) in devices {
        for port in &hardware.ports {
            match port.state {
                Some(PortState::Active | PortState::ActiveDefer) => any_is_active = true,
                Some(state) => {
                    down.push(format!("{}/{} ({state})", device.host_name, port.port));
                    a_pods_is_down |= device.place != Place::Host || !device.holders.is_empty();
                }
                None => {}
            }
        }
    }

    // A spare port with no cable is common, and fails no pod.
    let status = if a_pods_is_down || !any_is_active {
        Status::Fail
    } else {
        Status::Warn
    };
    PORTS.blames(status, "port down", &down)
}

/// Looks for what dead pods have left.
fn check_leftovers(context: &Context, inventory: Inventory) -> [Finding; 2] {
    let stale: Vec<_> = inventory
        .stale_records
        .iter()
        .map(|path| path.display().to_string())
        .collect();
    let stranded: Vec<_> = inventory
        .devices
        .iter()
        .filter(|device| device.stranded)
        .map(|device| device.name.to_string())
        .collect();

    // Finding nothing means little if we could not see everything.
    let doubt = match inventory.gaps.into_iter().next() {
        _ if context.sysfs.is_some() => Some(NOT_IN_SYSFS.to_owned()),
        Some(gap) => Some(Error::from(gap).to_string()),
        None => None,
    };
    let judge = |check: Check, status, fault, at_fault: &[String]| match &doubt {
        Some(doubt) if at_fault.is_empty() => check.finds(Status::Unknown, doubt),
        _ => check.blames(status, fault, at_fault),
    };

    [
        judge(STALE, Status::Warn, "stale record", &stale),
        judge(STRANDED, Status::Fail, "stranded device", &stranded),
    ]
}

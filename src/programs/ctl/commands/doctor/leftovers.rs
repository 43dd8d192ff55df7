//! Checks that the records and the devices agree: what dead pods have left, and what live ones have
//! lost.

use super::examination::Examination;
use super::finding::{Check, Finding, Grade, some_of};
use crate::programs::ctl::commands::verify::killed_tests;
use crate::programs::ctl::error::Error;
use crate::programs::ctl::output::describe::{holder_name, owner, why_stranded};
use crate::programs::ctl::system::vantage::Vantage;
use crate::{Inventory, NodeDevice, Place, RecordedDevice};

const MISSING: Check = Check {
    name: "missing_devices",
    remedy: "see dmesg for why the device went, and re-create the pod",
};
const STALE: Check = Check {
    name: "stale_records",
    remedy: "run `rdmactl gc`",
};
const STRANDED: Check = Check {
    name: "stranded",
    remedy: "end what keeps the dead pod's namespace, and then run `rdmactl gc`",
};
const REACH: Check = Check {
    name: "reach",
    remedy: "for a pod to have one, move it into this node's namespace from the machine: `rdma dev \
             set DEVICE netns NODE`",
};

pub(super) fn check(examination: &Examination<'_>, inventory: Inventory) -> Vec<Finding> {
    let has_records = examination.vantage == Some(Vantage::NodesContainer { has_records: true });
    if let Some(reason) = examination.blindness().filter(|_| !has_records) {
        let checks = [MISSING, STALE, STRANDED];
        return checks
            .map(|check| check.finds(Grade::Unknown, reason))
            .into();
    }

    let describe_missing = |missing: &RecordedDevice| {
        format!("{} of {}", missing.host_name, holder_name(&missing.holder))
    };
    let missing: Vec<_> = inventory
        .missing_devices
        .iter()
        .map(describe_missing)
        .collect();

    let stale = inventory.stale_records.into_iter().chain(killed_tests());
    let stale: Vec<_> = stale.map(|path| path.display().to_string()).collect();

    let mut stranded = Vec::new();
    for device in inventory.devices.iter().filter(|device| device.stranded) {
        stranded.push(match &examination.keepers {
            Some(keepers) => why_stranded(device, keepers),
            None => format!("{} of {}", device.host_name, owner(device)),
        });
    }

    // Finding nothing means little if we could not see everything.
    let gap = inventory.gaps.into_iter().next();
    let doubt = gap.map(|gap| Error::from(gap).to_string());
    let judge = |check: Check<'_>, status, fault, at_fault: &[String]| match &doubt {
        Some(doubt) if at_fault.is_empty() => check.finds(Grade::Unknown, doubt),
        _ => check.blames(status, fault, at_fault),
    };

    let mut findings = vec![
        judge(
            MISSING,
            Grade::Fail,
            "device that a running pod has lost",
            &missing,
        ),
        judge(STALE, Grade::Warn, "stale record", &stale),
        judge(STRANDED, Grade::Fail, "stranded device", &stranded),
    ];
    if examination.is_nested() && doubt.is_none() {
        findings.push(reach(&inventory.devices));
    }
    findings
}

/// A node that is itself a namespace sees the names of its machine's devices, but cannot take them.
fn reach(devices: &[NodeDevice]) -> Finding {
    let mut outside = Vec::new();
    for device in devices {
        if device.place != Place::Host && device.holders.is_empty() {
            outside.push(device.name.to_string());
        }
    }

    if outside.is_empty() {
        return REACH.finds(
            Grade::Ok,
            "this node is itself a namespace, and has every device",
        );
    }
    let message = format!(
        "this node is itself a namespace, and these devices are outside its reach: {}",
        some_of(&outside)
    );
    REACH.finds(Grade::Warn, message)
}

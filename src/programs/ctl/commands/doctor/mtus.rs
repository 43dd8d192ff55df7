//! Checks that the rails of one job have one MTU. NCCL takes the lesser of two ends', so one rail
//! that was left at the default slows every step.

use std::collections::BTreeMap;

use super::finding::{Check, Finding, Grade};
use super::hardware::Hardware;
use crate::node::Availability;
use crate::pod::Rail;
use crate::programs::ctl::output::describe::holder_name;
use crate::{NodeDevice, Sysfs};

const MTU: Check = Check {
    name: "mtu",
    remedy: "give each rail's interface the MTU of your fabric, on the host or with its network's key mtu",
};
const FAULT: &str = "rails with unequal MTUs";

/// For each MTU of an interface, the first port that has it.
type Examples = BTreeMap<u32, String>;

/// The rails are each pod's ports, and the free ports that are alike. A slower port is more likely
/// for management or storage.
pub(super) fn of_node(devices: &[(NodeDevice, Hardware)]) -> Finding {
    let mut of_pods: BTreeMap<String, Examples> = BTreeMap::new();
    let mut of_free_ports: BTreeMap<_, Examples> = BTreeMap::new();

    for (device, Hardware { info, ports, .. }) in devices {
        for (port, mtus) in ports.iter().filter(|(port, _)| port.is_active()) {
            let Some(mtu) = mtus.interface_mtu else {
                continue;
            };
            let note = |examples: &mut Examples| {
                examples
                    .entry(mtu)
                    .or_insert(format!("{}/{}", device.host_name, port.port));
            };

            for holder in &device.holders {
                note(of_pods.entry(holder_name(holder)).or_default());
            }
            if device.availability() == Availability::Free && info.physical_function.is_none() {
                let link_layer = port.link_layer.map(|layer| layer as u8);
                note(
                    of_free_ports
                        .entry((&info.driver, link_layer, port.bits_per_second))
                        .or_default(),
                );
            }
        }
    }

    let mut at_fault = Vec::from_iter(of_free_ports.values().filter_map(difference));
    for (pod, examples) in &of_pods {
        at_fault.extend(difference(examples).map(|words| format!("in {pod}, {words}")));
    }
    MTU.blames(Grade::Warn, FAULT, &at_fault)
}

pub(super) fn of_pod(sysfs: &Sysfs, rails: &[Rail]) -> crate::Result<Finding> {
    let mut examples = Examples::new();
    for rail in rails {
        if let Some(mtu) = sysfs.interface_mtu(&sysfs.port(&rail.device, rail.port)?)? {
            examples
                .entry(mtu)
                .or_insert(format!("{}/{}", rail.device, rail.port));
        }
    }
    Ok(MTU.blames(Grade::Warn, FAULT, difference(&examples).as_slice()))
}

fn difference(examples: &Examples) -> Option<String> {
    let words = Vec::from_iter(
        examples
            .iter()
            .map(|(mtu, port)| format!("{port} has {mtu}")),
    );
    (words.len() > 1).then(|| words.join(" but "))
}

//! The labels that say which device and whose a series is.

use std::collections::BTreeSet;

use super::samples::Labels;
use crate::programs::ctl::output::describe::unused_name;
use crate::{DeviceName, Holder, NodeDevice, Port};

/// The device, under another host name if its labels are `used` already. Two devices can have one
/// host name, and pods without names do not tell them apart.
pub(super) fn with_own_series(device: &NodeDevice, used: &BTreeSet<Labels>) -> NodeDevice {
    let named = |name: &str| {
        let mut named = device.clone();
        named.host_name = name.parse().unwrap_or(named.host_name);
        named
    };
    named(&unused_name(device, |name| {
        used.contains(&labels(&named(name), None))
    }))
}

/// The labels of a device, or of one of its ports. A shared device's totals are no one pod's, so it
/// gets no pod labels.
pub(super) fn labels(device: &NodeDevice, port: Option<&Port>) -> Labels {
    let holders: Vec<&Holder> = device
        .holders
        .iter()
        .filter(|holder| !holder.shared)
        .collect();

    // Of a pod's two attachments to one device, each has its own port.
    let has_the_port =
        |holder: &&&Holder| port.is_some_and(|port| port.interface == holder.interface);
    match holders.iter().find(has_the_port).or(holders.first()) {
        Some(holder) => holder_labels(&device.host_name, holder),
        None => device_label(&device.host_name),
    }
}

pub(super) fn holder_labels(host_name: &DeviceName, holder: &Holder) -> Labels {
    device_label(host_name)
        .and("namespace", holder.namespace.as_ref())
        .and("pod", holder.pod.as_ref())
        .and("network", holder.network.as_ref())
        .and("interface", holder.interface.as_ref())
}

/// The host name, which stays the same from pod to pod.
fn device_label(host_name: &DeviceName) -> Labels {
    Labels::default().and("device", Some(host_name))
}

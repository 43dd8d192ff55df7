//! Reads the node once. A read that fails costs only its own values, and nothing stays open.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::catalogue::*;
use super::labels::{holder_labels, labels, with_own_series};
use super::samples::{Labels, Samples};
use super::selection::Selection;
use super::{calls, nri};
use crate::programs::ctl::context::Context;
use crate::programs::ctl::device::mtu::Mtus;
use crate::programs::ctl::device::nvswitches::counters_unless_nvswitch;
use crate::programs::ctl::device::pods::{Pods, counts_by_namespace};
use crate::programs::ctl::error::Result;
use crate::state::journal::Journal;
use crate::state::presence::Presence;
use crate::{DeviceIndex, Inventory, NamespaceMode, Netlink, NodeDevice, Port, PortCounters};

/// The standard counters that have metrics of their own.
const TRAFFIC: [&str; 4] = [
    "port_rcv_data",
    "port_xmit_data",
    "port_rcv_packets",
    "port_xmit_packets",
];

pub fn run(context: &Context, selection: &Selection) -> Samples {
    let mut samples = Samples::default();
    let inventory = context.inventory();
    let is_loaded = !matches!(inventory, Err(crate::Error::NoSubsystem));

    if is_loaded && let Some(inventory) = samples.count_failure(inventory) {
        add_mode(&mut samples, context);
        add_inventory(&mut samples, context, &inventory, selection);
    }
    if context.sysfs.is_none()
        && let Some(journal) = samples.count_failure(Journal::default().read())
    {
        calls::add(&mut samples, &journal, SystemTime::now());
    }
    if context.sysfs.is_none()
        && let Some(presence) = samples.count_failure(Presence::read())
    {
        nri::add(&mut samples, &presence);
    }

    samples.add(LOADED, Labels::default(), Some(is_loaded.into()));
    // The series exists even if no read has failed.
    samples.add_errors(0);
    samples
}

/// A copied tree may lack the file that tells the mode.
fn add_mode(samples: &mut Samples, context: &Context) {
    let mode = match context.host().and_then(|host| host.sysfs()?.mode()) {
        Ok(NamespaceMode::Exclusive) => "exclusive",
        Ok(_) => "shared",
        Err(_) => return,
    };
    samples.add(MODE, Labels::default().and("mode", Some(mode)), Some(1));
}

fn add_inventory(
    samples: &mut Samples,
    context: &Context,
    inventory: &Inventory,
    selection: &Selection,
) {
    samples.add_errors(inventory.gaps.len());
    if context.sysfs.is_none() {
        let stale_records = inventory.stale_records.len() as u64;
        samples.add(STALE_RECORDS, Labels::default(), Some(stale_records));
    }

    calls::add_stuck(samples, &inventory.stuck_calls);
    for missing in &inventory.missing_devices {
        if selection.has(&missing.host_name, missing.bus_id.as_ref()) {
            let labels = holder_labels(&missing.host_name, &missing.holder);
            samples.add(MISSING, labels, Some(1));
        }
    }

    // Of two devices with one host name, the one that has it now comes first.
    let mut devices: Vec<&NodeDevice> = inventory.devices.iter().collect();
    devices.retain(|device| selection.has(&device.host_name, device.bus_id.as_ref()));
    devices.sort_by_key(|device| device.name != device.host_name);

    // Each device is scraped apart, because one that moves meanwhile is scraped again.
    let pods = Pods::holding(&inventory.devices);
    let mut used = BTreeSet::new();
    for device in devices {
        let scrape =
            |device: &NodeDevice| scrape_device(context, &with_own_series(device, &used), &pods);
        let Some((device, of_device)) = context.while_at_rest(device, scrape) else {
            continue;
        };
        let device = with_own_series(&device, &used);
        used.insert(labels(&device, None));

        add_holders(samples, &device);
        if let Some(of_device) = samples.count_failure(of_device) {
            samples.add_all(of_device);
        }
    }
}

fn add_holders(samples: &mut Samples, device: &NodeDevice) {
    samples.add(STRANDED, labels(device, None), Some(device.stranded.into()));

    for holder in &device.holders {
        if holder.shared {
            samples.add(SHARERS, holder_labels(&device.host_name, holder), Some(1));
        }
        if holder.awaits_move {
            samples.add(AWAITED, holder_labels(&device.host_name, holder), Some(1));
        }
    }
}

fn scrape_device(context: &Context, device: &NodeDevice, pods: &Pods) -> Result<Samples> {
    let namespace = context.namespace_of(device)?;
    let sysfs = namespace.sysfs()?;
    let device_labels = labels(device, None);
    let mut samples = Samples::default();

    let mut counters_of_ports = Vec::new();
    if let Some(counters) = counters_unless_nvswitch(sysfs, device)? {
        samples.add_errors(counters.errors.len());
        samples.add_each(DEVICE_HW, &device_labels, "counter", &counters.hw_counters);
        counters_of_ports = counters.ports;
    }

    let health = context
        .host()
        .and_then(|host| device.health(sysfs, host.sysfs()?));
    let is_healthy = samples
        .count_failure(health)
        .map(|health| health.is_healthy().into());
    samples.add(HEALTHY, device_labels.clone(), is_healthy);

    let info = samples.count_failure(sysfs.device(&device.name));
    if let Some(info) = info.clone() {
        let is_free_vf = match info.physical_function {
            Some(_) => context
                .host()
                .and_then(|host| device.is_unused(host.sysfs()?)),
            None => Ok(false),
        };
        let is_free_vf = samples.count_failure(is_free_vf);
        samples.add(FREE_VF, device_labels.clone(), is_free_vf.map(u64::from));

        let labels = device_labels
            .and("bus_id", info.bus_id)
            .and("driver", info.driver)
            .and("firmware", info.firmware)
            .and("node_guid", info.node_guid)
            .and("pcie_root", info.pcie_root)
            .and("numa_node", info.numa_node)
            .and("physical_function", info.physical_function)
            .and("switchdev", info.switchdev.then_some(true));
        samples.add(INFO, labels, Some(1));
    }

    // A device of a sysfs tree has no index, and no kernel to ask.
    if let Some(index) = device.index
        && let Some(netlink) = samples.count_failure(namespace.netlink())
    {
        add_resources(&mut samples, netlink, index, device, pods);
    }

    let mut roce_ports = Vec::new();
    for number in sysfs.ports(&device.name)? {
        let port = samples.count_failure(device.port(sysfs, number));
        let labels = labels(device, port.as_ref()).and("port", Some(number));

        if let Some(port) = &port {
            let mtus = info
                .as_ref()
                .map(|info| Mtus::read(context, sysfs, device, port, info));
            let mtus = mtus.and_then(|mtus| samples.count_failure(mtus));
            add_link(&mut samples, &labels, port, mtus.unwrap_or_default());
        }
        if let Some(counters) = counters_of_ports.iter().find(|found| found.port == number) {
            add_counters(&mut samples, &labels, counters);
        }
        if port.is_some()
            && samples.count_failure(sysfs.is_roce(&device.name, number)) == Some(true)
        {
            let class = crate::traffic_class(sysfs, &device.name, number);
            let class = samples.count_failure(class).flatten();
            samples.add(TRAFFIC_CLASS, labels.clone(), class.map(u64::from));
            roce_ports.push((number, labels));
        }
    }

    // configfs works from the host, and an open namespace would keep a dead pod's device.
    drop(namespace);
    if context.sysfs.is_none() && !roce_ports.is_empty() {
        add_type_of_service(&mut samples, device, roce_ports);
    }
    Ok(samples)
}

fn add_resources(
    samples: &mut Samples,
    netlink: &Netlink,
    index: DeviceIndex,
    device: &NodeDevice,
    pods: &Pods,
) {
    let device_labels = labels(device, None);
    let Some(counts) = samples.count_failure(netlink.resource_counts(index)) else {
        return;
    };
    samples.add_each(RESOURCES, &device_labels, "kind", &counts);

    match device.holders.first() {
        None => {}
        Some(holder) if !holder.shared => {
            samples.add_each(POD_RESOURCES, &device_labels, "kind", &counts)
        }
        // Only each resource's process tells a shared device's pods apart.
        Some(_) => {
            let owners = samples.count_failure(netlink.resource_owners(index));
            for (netns, counts) in counts_by_namespace(&owners.unwrap_or_default()) {
                if let Some(holder) = pods.in_namespace(netns, device) {
                    let labels = holder_labels(&device.host_name, holder);
                    samples.add_each(POD_RESOURCES, &labels, "kind", &counts);
                }
            }
        }
    }
}

fn add_link(samples: &mut Samples, labels: &Labels, port: &Port, mtus: Mtus) {
    for (metric, value) in [
        (STATE, port.state.map(|state| state as u64)),
        (RATE, port.bits_per_second.map(|bits| bits / 8)),
        (MTU, mtus.mtu.map(u64::from)),
        (INTERFACE_MTU, mtus.interface_mtu.map(u64::from)),
    ] {
        samples.add(metric, labels.clone(), value);
    }
}

fn add_counters(samples: &mut Samples, labels: &Labels, counters: &PortCounters) {
    samples.add_errors(counters.errors.len());

    for (metric, value) in [
        (RX_BYTES, counters.received_bytes()),
        (TX_BYTES, counters.transmitted_bytes()),
        (RX_PACKETS, counters.received_packets()),
        (TX_PACKETS, counters.transmitted_packets()),
        (RETRANSMITS, counters.retransmits()),
        (DROPS, counters.drops()),
    ] {
        samples.add(metric, labels.clone(), value);
    }

    // A 64-bit counter stands in for its 32-bit twin, under that one's name.
    let mut names = BTreeSet::new();
    for name in counters.counters.keys().chain(counters.counters_ext.keys()) {
        names.insert(name.strip_suffix("_64").unwrap_or(name));
    }
    for name in names {
        if !TRAFFIC.contains(&name) {
            let value = counters
                .widest(name)
                .or(counters.counters_ext.get(name).copied());
            samples.add(PORT_EVENTS, labels.and("counter", Some(name)), value);
        }
    }

    for name in counters.saturated() {
        samples.add(SATURATED, labels.and("counter", Some(name)), Some(1));
    }

    samples.add_each(PORT_HW, labels, "counter", &counters.hw_counters);
}

fn add_type_of_service(samples: &mut Samples, device: &NodeDevice, ports: Vec<(u32, Labels)>) {
    let numbers: Vec<u32> = ports.iter().map(|(number, _)| *number).collect();
    let values = device.type_of_service(&numbers);
    let values = samples.count_failure(values).unwrap_or_default();

    for (number, labels) in ports {
        let value = values.get(&number).map(|tos| u64::from(*tos));
        samples.add(TOS, labels, value);
    }
}

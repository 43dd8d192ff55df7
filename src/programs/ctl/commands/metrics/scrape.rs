//! Reads the node once. A read that fails costs only its own values, and nothing stays open.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::catalogue::*;
use super::labels::{holder_labels, labels, with_own_series};
use super::samples::{Labels, Samples};
use super::selection::Selection;
use super::{calls, nri};
use crate::node::Availability;
use crate::programs::ctl::context::Context;
use crate::programs::ctl::device::mtu::Mtus;
use crate::programs::ctl::device::nvswitches::counters_unless_nvswitch;
use crate::programs::ctl::device::pods::{Pods, counts_by_namespace};
use crate::programs::ctl::error::Result;
use crate::state::journal::Journal;
use crate::state::presence::Presence;
use crate::{
    Counters, DeviceIndex, Inventory, NamespaceMode, Netlink, NodeDevice, Port, PortCounters,
};

/// The standard counters that have metrics of their own.
const TRAFFIC: [&str; 4] = [
    "port_rcv_data",
    "port_xmit_data",
    "port_rcv_packets",
    "port_xmit_packets",
];

/// The samples of the node or of one device, and how many reads failed.
#[derive(Default)]
struct Scrape {
    samples: Samples,
    errors: usize,
}

pub fn run(context: &Context, selection: &Selection) -> Samples {
    let mut scrape = Scrape::default();
    let inventory = context.inventory();
    let is_loaded = !matches!(inventory, Err(crate::Error::NoSubsystem));

    if is_loaded && let Some(inventory) = scrape.count_failure(inventory) {
        scrape.add_mode(context);
        scrape.add_inventory(context, &inventory, selection);
    }
    if context.sysfs.is_none()
        && let Some(journal) = scrape.count_failure(Journal::default().read())
    {
        calls::add(&mut scrape.samples, &journal, SystemTime::now());
    }
    if context.sysfs.is_none()
        && let Some(presence) = scrape.count_failure(Presence::read())
    {
        nri::add(&mut scrape.samples, &presence);
    }

    let mut samples = scrape.samples;
    samples.add(LOADED, Labels::default(), Some(is_loaded.into()));
    samples.add(READ_ERRORS, Labels::default(), Some(scrape.errors as u64));
    samples
}

impl Scrape {
    fn count_failure<T, E>(&mut self, result: Result<T, E>) -> Option<T> {
        if result.is_err() {
            self.errors += 1;
        }
        result.ok()
    }

    /// A copied tree may lack the file that tells the mode.
    fn add_mode(&mut self, context: &Context) {
        let mode = match context.host().and_then(|host| host.sysfs()?.mode()) {
            Ok(NamespaceMode::Exclusive) => "exclusive",
            Ok(_) => "shared",
            Err(_) => return,
        };
        self.samples
            .add(MODE, Labels::default().and("mode", Some(mode)), Some(1));
    }

    fn add_inventory(&mut self, context: &Context, inventory: &Inventory, selection: &Selection) {
        self.errors += inventory.gaps.len();
        if context.sysfs.is_none() {
            let stale_records = inventory.stale_records.len() as u64;
            self.samples
                .add(STALE_RECORDS, Labels::default(), Some(stale_records));
        }

        calls::add_stuck(&mut self.samples, &inventory.stuck_calls);
        for missing in &inventory.missing_devices {
            if selection.has(&missing.host_name, missing.bus_id.as_ref()) {
                let labels = holder_labels(&missing.host_name, &missing.holder);
                self.samples.add(MISSING, labels, Some(1));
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
            let scrape_device = |device: &NodeDevice| {
                Self::of_device(context, &with_own_series(device, &used), &pods)
            };
            let Some((device, scrape)) = context.while_at_rest(device, scrape_device) else {
                continue;
            };
            let device = with_own_series(&device, &used);
            used.insert(labels(&device, None));

            self.add_holders(&device);
            if let Some(scrape) = self.count_failure(scrape) {
                self.samples.add_all(scrape.samples);
                self.errors += scrape.errors;
            }
        }
    }

    fn add_holders(&mut self, device: &NodeDevice) {
        self.samples
            .add(STRANDED, labels(device, None), Some(device.stranded.into()));

        for holder in &device.holders {
            if holder.shared {
                self.samples
                    .add(SHARERS, holder_labels(&device.host_name, holder), Some(1));
            }
        }
    }

    fn of_device(context: &Context, device: &NodeDevice, pods: &Pods) -> Result<Self> {
        let namespace = context.namespace_of(device)?;
        let sysfs = namespace.sysfs()?;
        let device_labels = labels(device, None);
        let mut scrape = Self::default();

        let mut counters_of_ports = Vec::new();
        if let Some(counters) = counters_unless_nvswitch(sysfs, device)? {
            scrape.errors += counters.errors.len();
            scrape.add_each(DEVICE_HW, &device_labels, "counter", &counters.hw_counters);
            counters_of_ports = counters.ports;
        }

        let health = context
            .host()
            .and_then(|host| device.health(sysfs, host.sysfs()?));
        let is_healthy = scrape
            .count_failure(health)
            .map(|health| health.is_healthy().into());
        scrape
            .samples
            .add(HEALTHY, device_labels.clone(), is_healthy);

        let info = scrape.count_failure(sysfs.device(&device.name));
        if let Some(info) = info.clone() {
            let is_free = device.availability() == Availability::Free;
            let is_free_vf = is_free && info.physical_function.is_some();
            scrape
                .samples
                .add(FREE_VF, device_labels.clone(), Some(is_free_vf.into()));

            let labels = device_labels
                .and("bus_id", info.bus_id)
                .and("driver", info.driver)
                .and("firmware", info.firmware)
                .and("node_guid", info.node_guid)
                .and("pcie_root", info.pcie_root)
                .and("numa_node", info.numa_node)
                .and("physical_function", info.physical_function)
                .and("switchdev", info.switchdev.then_some(true));
            scrape.samples.add(INFO, labels, Some(1));
        }

        // A device of a sysfs tree has no index, and no kernel to ask.
        if let Some(index) = device.index
            && let Some(netlink) = scrape.count_failure(namespace.netlink())
        {
            scrape.add_resources(netlink, index, device, pods);
        }

        let mut roce_ports = Vec::new();
        for number in sysfs.ports(&device.name)? {
            let port = scrape.count_failure(device.port(sysfs, number));
            let labels = labels(device, port.as_ref()).and("port", Some(number));

            if let Some(port) = &port {
                let mtus = info
                    .as_ref()
                    .map(|info| Mtus::read(context, sysfs, device, port, info));
                let mtus = mtus.and_then(|mtus| scrape.count_failure(mtus));
                scrape.add_link(&labels, port, mtus.unwrap_or_default());
            }
            if let Some(counters) = counters_of_ports.iter().find(|found| found.port == number) {
                scrape.add_counters(&labels, counters);
            }
            if port.is_some()
                && scrape.count_failure(sysfs.is_roce(&device.name, number)) == Some(true)
            {
                let class = crate::traffic_class(sysfs, &device.name, number);
                let class = scrape.count_failure(class).flatten();
                scrape
                    .samples
                    .add(TRAFFIC_CLASS, labels.clone(), class.map(u64::from));
                roce_ports.push((number, labels));
            }
        }

        // configfs works from the host, and an open namespace would keep a dead pod's device.
        drop(namespace);
        if context.sysfs.is_none() && !roce_ports.is_empty() {
            scrape.add_type_of_service(device, roce_ports);
        }
        Ok(scrape)
    }

    fn add_resources(
        &mut self,
        netlink: &Netlink,
        index: DeviceIndex,
        device: &NodeDevice,
        pods: &Pods,
    ) {
        let device_labels = labels(device, None);
        let Some(counts) = self.count_failure(netlink.resource_counts(index)) else {
            return;
        };
        self.add_each(RESOURCES, &device_labels, "kind", &counts);

        match device.holders.first() {
            None => {}
            Some(holder) if !holder.shared => {
                self.add_each(POD_RESOURCES, &device_labels, "kind", &counts)
            }
            // Only each resource's process tells a shared device's pods apart.
            Some(_) => {
                let owners = self.count_failure(netlink.resource_owners(index));
                for (netns, counts) in counts_by_namespace(&owners.unwrap_or_default()) {
                    if let Some(holder) = pods.in_namespace(netns, device) {
                        let labels = holder_labels(&device.host_name, holder);
                        self.add_each(POD_RESOURCES, &labels, "kind", &counts);
                    }
                }
            }
        }
    }

    fn add_link(&mut self, labels: &Labels, port: &Port, mtus: Mtus) {
        for (metric, value) in [
            (STATE, port.state.map(|state| state as u64)),
            (RATE, port.bits_per_second.map(|bits| bits / 8)),
            (MTU, mtus.mtu.map(u64::from)),
            (INTERFACE_MTU, mtus.interface_mtu.map(u64::from)),
        ] {
            self.samples.add(metric, labels.clone(), value);
        }
    }

    fn add_counters(&mut self, labels: &Labels, counters: &PortCounters) {
        self.errors += counters.errors.len();

        for (metric, value) in [
            (RX_BYTES, counters.received_bytes()),
            (TX_BYTES, counters.transmitted_bytes()),
            (RX_PACKETS, counters.received_packets()),
            (TX_PACKETS, counters.transmitted_packets()),
            (RETRANSMITS, counters.retransmits()),
            (DROPS, counters.drops()),
        ] {
            self.samples.add(metric, labels.clone(), value);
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
                self.samples
                    .add(PORT_EVENTS, labels.and("counter", Some(name)), value);
            }
        }

        for name in counters.saturated() {
            self.samples
                .add(SATURATED, labels.and("counter", Some(name)), Some(1));
        }

        self.add_each(PORT_HW, labels, "counter", &counters.hw_counters);
    }

    fn add_type_of_service(&mut self, device: &NodeDevice, ports: Vec<(u32, Labels)>) {
        let numbers: Vec<u32> = ports.iter().map(|(number, _)| *number).collect();
        let values = device.type_of_service(&numbers);
        let values = self.count_failure(values).unwrap_or_default();

        for (number, labels) in ports {
            let value = values.get(&number).map(|tos| u64::from(*tos));
            self.samples.add(TOS, labels, value);
        }
    }

    /// Adds a series for each value, with the value's name as `label`.
    fn add_each(
        &mut self,
        metric: Metric,
        labels: &Labels,
        label: &'static str,
        values: &Counters,
    ) {
        for (name, value) in values {
            self.samples
                .add(metric, labels.and(label, Some(name)), Some(*value));
        }
    }
}

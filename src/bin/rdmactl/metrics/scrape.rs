//! Reads the node once. A read that fails costs only its own values, and nothing stays open.

use std::collections::BTreeSet;

use rdma_cni::{Counters, Holder, LinkLayer, Namespace, NodeDevice, Port, PortCounters};

use super::catalogue::*;
use super::samples::{Labels, Samples};
use crate::context::Context;

/// The standard counters that have metrics of their own.
const TRAFFIC: [&str; 4] = [
    "port_rcv_data",
    "port_xmit_data",
    "port_rcv_packets",
    "port_xmit_packets",
];

#[derive(Default)]
struct Scrape {
    samples: Samples,
    errors: usize,
    has_kernel: bool,
}

pub fn run(context: &Context) -> Samples {
    let mut scrape = Scrape {
        has_kernel: context.sysfs.is_none(),
        ..Scrape::default()
    };
    let inventory = context.inventory();
    let loaded = !matches!(inventory, Err(rdma_cni::Error::NoSubsystem));
    scrape
        .samples
        .add(LOADED, Labels::default(), Some(loaded.into()));
    if loaded && let Some(inventory) = scrape.tally(inventory) {
        scrape.errors += inventory.gaps.len();
        let stale = scrape
            .has_kernel
            .then_some(inventory.stale_records.len() as u64);
        scrape.samples.add(STALE_RECORDS, Labels::default(), stale);
        for device in &inventory.devices {
            scrape.holders(device);
            let read = context.read(device, |namespace| scrape.device(namespace, device));
            scrape.tally(read);
        }
    }
    scrape
        .samples
        .add(READ_ERRORS, Labels::default(), Some(scrape.errors as u64));
    scrape.samples
}

fn with_holder(labels: &Labels, holder: Option<&Holder>) -> Labels {
    let Some(holder) = holder else {
        return labels.clone();
    };
    let pod = labels
        .and("namespace", holder.namespace.as_ref())
        .and("pod", holder.pod.as_ref());
    pod.and("network", holder.network.as_ref())
        .and("interface", holder.interface.as_ref())
}

/// The host name, which stays the same from pod to pod.
fn device_label(device: &NodeDevice) -> Labels {
    Labels::default().and("device", Some(&device.host_name))
}

/// A shared device's totals are no one pod's. Of a pod's two attachments to one device, each has
/// its own port.
fn labels(device: &NodeDevice, port: Option<&Port>) -> Labels {
    let holders = device.holders.iter().filter(|holder| !holder.shared);
    let holder =
        holders.min_by_key(|holder| port.is_some_and(|port| port.interface != holder.interface));
    with_holder(&device_label(device), holder)
}

impl Scrape {
    fn tally<T, E>(&mut self, result: Result<T, E>) -> Option<T> {
        self.errors += usize::from(result.is_err());
        result.ok()
    }

    fn holders(&mut self, device: &NodeDevice) {
        self.samples
            .add(STRANDED, labels(device, None), Some(device.stranded.into()));
        for sharer in device.holders.iter().filter(|holder| holder.shared) {
            self.samples.add(
                SHARERS,
                with_holder(&device_label(device), Some(sharer)),
                Some(1),
            );
        }
    }

    fn device(&mut self, namespace: &Namespace, device: &NodeDevice) -> rdma_cni::Result<()> {
        let (sysfs, own) = (namespace.sysfs()?, labels(device, None));
        let counters = sysfs.counters(&device.name)?;
        self.errors += counters.errors.len();
        self.named(DEVICE_HW, &own, "counter", &counters.hw_counters);
        if let Some(info) = self.tally(sysfs.device(&device.name)) {
            let described = own.and("bus_id", info.bus_id).and("driver", info.driver);
            self.samples.add(
                INFO,
                described
                    .and("firmware", info.firmware)
                    .and("node_guid", info.node_guid),
                Some(1),
            );
        }
        let resources = device
            .index
            .map(|index| namespace.netlink()?.resource_counts(index))
            .transpose();
        if let Some(counts) = self.tally(resources).flatten() {
            self.named(RESOURCES, &own, "kind", &counts);
        }
        let mut ethernet = Vec::new();
        for counters in &counters.ports {
            let port = self.tally(sysfs.port(&device.name, counters.port));
            let labels = labels(device, port.as_ref()).and("port", Some(counters.port));
            self.port(&labels, port.as_ref(), counters);
            if port.is_some_and(|port| port.link_layer == Some(LinkLayer::Ethernet)) {
                ethernet.push((counters.port, labels));
            }
        }
        self.type_of_service(device, ethernet);
        Ok(())
    }

    fn port(&mut self, labels: &Labels, port: Option<&Port>, counters: &PortCounters) {
        self.errors += counters.errors.len();
        for (metric, value) in [
            (
                STATE,
                port.and_then(|port| port.state).map(|state| state as u64),
            ),
            (
                RATE,
                port.and_then(|port| port.bits_per_second)
                    .map(|bits| bits / 8),
            ),
            (RX_BYTES, counters.received_bytes()),
            (TX_BYTES, counters.transmitted_bytes()),
            (RX_PACKETS, counters.widest("port_rcv_packets")),
            (TX_PACKETS, counters.widest("port_xmit_packets")),
        ] {
            self.samples.add(metric, labels.clone(), value);
        }
        let names = counters.counters.keys().chain(counters.counters_ext.keys());
        let names: BTreeSet<_> = names
            .map(|name| name.strip_suffix("_64").unwrap_or(name))
            .collect();
        for name in names.into_iter().filter(|name| !TRAFFIC.contains(name)) {
            let value = counters
                .widest(name)
                .or(counters.counters_ext.get(name).copied());
            self.samples
                .add(PORT_EVENTS, labels.and("counter", Some(name)), value);
        }
        self.named(PORT_HW, labels, "counter", &counters.hw_counters);
    }

    fn type_of_service(&mut self, device: &NodeDevice, ports: Vec<(u32, Labels)>) {
        if !self.has_kernel || ports.is_empty() {
            return;
        }
        let numbers: Vec<_> = ports.iter().map(|(port, _)| *port).collect();
        let values = rdma_cni::type_of_service(&device.name, &numbers);
        let values = self.tally(values).unwrap_or_default();
        for (port, labels) in ports {
            self.samples
                .add(TOS, labels, values.get(&port).map(|tos| u64::from(*tos)));
        }
    }

    fn named(&mut self, metric: Metric, labels: &Labels, label: &'static str, values: &Counters) {
        values.iter().for_each(|(name, value)| {
            self.samples
                .add(metric, labels.and(label, Some(name)), Some(*value))
        });
    }
}

//! `rdmactl stats --watch`

use std::thread::sleep;
use std::time::{Duration, Instant};

use rdma_cni::{DeviceCounters, NodeDevice, PortCounters};
use serde_json::json;

use crate::context::Context;
use crate::describe::{device_json, owner};
use crate::error::Result;
use crate::output::{self, cell};

/// Each device's counters at one moment.
type Sample = Vec<(NodeDevice, DeviceCounters)>;

/// A port's totals, or its rates. What the driver does not count is `None`.
#[derive(Debug, Default, PartialEq)]
struct Traffic<T> {
    received_bytes: Option<T>,
    transmitted_bytes: Option<T>,
    received_packets: Option<T>,
    transmitted_packets: Option<T>,
}

struct DeviceRates<'a> {
    device: &'a NodeDevice,
    ports: Vec<(u32, Traffic<f64>)>,
}

pub fn run(
    context: &Context,
    take_sample: impl Fn() -> Result<Sample>,
    interval: Duration,
    count: Option<u64>,
) -> Result<()> {
    let mut then = Instant::now();
    let mut before = take_sample()?;

    for _ in 0..count.unwrap_or(u64::MAX) {
        sleep(interval.saturating_sub(then.elapsed()));
        let now = Instant::now();
        let after = take_sample()?;

        let seconds = (now - then).as_secs_f64();
        let rates = rates_between(&before, &after, seconds);
        if context.json {
            print_json(&rates, seconds)?;
        } else {
            print_table(&rates)?;
        }

        then = now;
        before = after;
    }
    Ok(())
}

fn rates_between<'a>(before: &Sample, after: &'a Sample, seconds: f64) -> Vec<DeviceRates<'a>> {
    let mut devices = Vec::new();

    for (device, counters) in after {
        let mut ports = Vec::new();
        for port in &counters.ports {
            let earlier = earlier_port(before, device, port.port)
                .map(totals)
                .unwrap_or_default();
            ports.push((port.port, rates(&earlier, &totals(port), seconds)));
        }
        devices.push(DeviceRates { device, ports });
    }
    devices
}

/// A port's counters in an earlier sample. A device that has changed hands since has none, and so
/// no rate for this interval.
fn earlier_port<'a>(
    sample: &'a Sample,
    device: &NodeDevice,
    port: u32,
) -> Option<&'a PortCounters> {
    let is_same = |earlier: &NodeDevice| {
        earlier.index == device.index
            && earlier.name == device.name
            && earlier.place == device.place
    };

    let (_, counters) = sample.iter().find(|(earlier, _)| is_same(earlier))?;
    counters.ports.iter().find(|earlier| earlier.port == port)
}

fn totals(port: &PortCounters) -> Traffic<u64> {
    Traffic {
        received_bytes: port.received_bytes(),
        transmitted_bytes: port.transmitted_bytes(),
        received_packets: port.received_packets(),
        transmitted_packets: port.transmitted_packets(),
    }
}

fn rates(before: &Traffic<u64>, after: &Traffic<u64>, seconds: f64) -> Traffic<f64> {
    // A counter that was reset has no rate.
    let rate = |before: Option<u64>, after: Option<u64>| {
        let increase = after?.checked_sub(before?)?;
        Some(increase as f64 / seconds)
    };

    Traffic {
        received_bytes: rate(before.received_bytes, after.received_bytes),
        transmitted_bytes: rate(before.transmitted_bytes, after.transmitted_bytes),
        received_packets: rate(before.received_packets, after.received_packets),
        transmitted_packets: rate(before.transmitted_packets, after.transmitted_packets),
    }
}

fn print_json(all_rates: &[DeviceRates<'_>], seconds: f64) -> Result<()> {
    let mut devices = Vec::new();
    for rates in all_rates {
        let mut ports = Vec::new();
        for (port, traffic) in &rates.ports {
            ports.push(json!({
                "port": port,
                "received_bytes_per_second": traffic.received_bytes,
                "transmitted_bytes_per_second": traffic.transmitted_bytes,
                "received_packets_per_second": traffic.received_packets,
                "transmitted_packets_per_second": traffic.transmitted_packets,
            }));
        }
        devices.push(device_json(rates.device, json!({"ports": ports})));
    }

    // Each interval is one line.
    let line = json!({"seconds": seconds, "devices": devices}).to_string();
    output::print(&(output::printable(&line) + "\n"))
}

fn print_table(all_rates: &[DeviceRates<'_>]) -> Result<()> {
    let megabytes = |rate: Option<f64>| cell(rate.map(|rate| format!("{:.2}", rate / 1e6)));
    let rounded = |rate: Option<f64>| cell(rate.map(f64::round));

    let mut rows = Vec::new();
    for DeviceRates { device, ports } in all_rates {
        for (port, traffic) in ports {
            rows.push([
                owner(device),
                device.name.to_string(),
                port.to_string(),
                megabytes(traffic.received_bytes),
                megabytes(traffic.transmitted_bytes),
                rounded(traffic.received_packets),
                rounded(traffic.transmitted_packets),
            ]);
        }
    }

    let header = [
        "HOLDER",
        "DEVICE",
        "PORT",
        "RX-MB/S",
        "TX-MB/S",
        "RX-PACKETS/S",
        "TX-PACKETS/S",
    ];
    output::table(header, rows)?;
    output::print("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_or_missing_counter_has_no_rate() {
        let before = Traffic {
            received_bytes: Some(10),
            transmitted_bytes: Some(10),
            received_packets: None,
            transmitted_packets: Some(1),
        };
        let after = Traffic {
            received_bytes: Some(30),
            transmitted_bytes: Some(5),
            received_packets: Some(7),
            transmitted_packets: None,
        };

        let expected = Traffic {
            received_bytes: Some(10.0),
            ..Traffic::default()
        };
        assert_eq!(rates(&before, &after, 2.0), expected);
    }
}

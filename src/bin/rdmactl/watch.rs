//! `rdmactl stats --watch`

use std::thread::sleep;
use std::time::{Duration, Instant};

use rdma_cni::{DeviceCounters, NodeDevice, PortCounters};
use serde_json::json;

use crate::describe::{device_json, owner};
use crate::error::Result;
use crate::output::{self, cell};

type Sample = Vec<(NodeDevice, DeviceCounters)>;

/// Bytes received and sent, then packets received and sent.
type Traffic<T> = [Option<T>; 4];

pub fn run(
    sample: impl Fn() -> Result<Sample>,
    interval: Duration,
    count: Option<u64>,
    as_json: bool,
) -> Result<()> {
    let (mut then, mut before) = (Instant::now(), sample()?);
    for _ in 0..count.unwrap_or(u64::MAX) {
        sleep(interval.saturating_sub(then.elapsed()));
        let (now, after) = (Instant::now(), sample()?);
        let seconds = (now - then).as_secs_f64();
        let rates: Vec<_> = after
            .iter()
            .map(|current| (&current.0, port_rates(&before, current, seconds)))
            .collect();
        if as_json {
            print_json(&rates, seconds)?
        } else {
            print_table(&rates)?
        }
        (then, before) = (now, after);
    }
    Ok(())
}

/// A device that has changed hands has no rate for this interval.
fn port_rates(
    before: &Sample,
    (device, counters): &(NodeDevice, DeviceCounters),
    seconds: f64,
) -> Vec<(u32, Traffic<f64>)> {
    let earlier = before.iter().find(|(old, _)| {
        (&old.name, old.index, &old.place) == (&device.name, device.index, &device.place)
    });
    let rates = counters.ports.iter().map(|port| {
        let old = earlier
            .and_then(|(_, counters)| counters.ports.iter().find(|old| old.port == port.port));
        (
            port.port,
            rates(old.map(totals).unwrap_or_default(), totals(port), seconds),
        )
    });
    rates.collect()
}

/// Drivers without the standard counters, such as EFA and Soft-RoCE, have their own for these.
fn totals(port: &PortCounters) -> Traffic<u64> {
    let own = |names: [&str; 2]| {
        names
            .iter()
            .find_map(|name| port.hw_counters.get(*name).copied())
    };
    [
        port.received_bytes().or(own(["rx_bytes", "rcvd_bytes"])),
        port.transmitted_bytes().or(own(["tx_bytes", "sent_bytes"])),
        port.widest("port_rcv_packets")
            .or(own(["rx_pkts", "rcvd_pkts"])),
        port.widest("port_xmit_packets")
            .or(own(["tx_pkts", "sent_pkts"])),
    ]
}

/// A counter that was reset has no rate.
fn rates(before: Traffic<u64>, after: Traffic<u64>, seconds: f64) -> Traffic<f64> {
    std::array::from_fn(|at| Some(after[at]?.checked_sub(before[at]?)? as f64 / seconds))
}

type Rates<'a> = (&'a NodeDevice, Vec<(u32, Traffic<f64>)>);

fn print_json(devices: &[Rates<'_>], seconds: f64) -> Result<()> {
    let devices = devices.iter().map(|(device, ports)| {
        let ports = ports.iter().map(|(port, [rx_bytes, tx_bytes, rx_packets, tx_packets])| {
            json!({
                "port": port, "received_bytes_per_second": rx_bytes, "transmitted_bytes_per_second": tx_bytes,
                "received_packets_per_second": rx_packets, "transmitted_packets_per_second": tx_packets,
            })
        });
        device_json(device, json!({"ports": ports.collect::<Vec<_>>()}))
    });
    let line = json!({"seconds": seconds, "devices": devices.collect::<Vec<_>>()});
    output::print(&(output::printable(&line.to_string()) + "\n"))
}

fn print_table(devices: &[Rates<'_>]) -> Result<()> {
    let megabytes = |rate: Option<f64>| cell(rate.map(|rate| format!("{:.2}", rate / 1e6)));
    let rows = devices.iter().flat_map(|(device, ports)| {
        ports.iter().map(
            move |&(port, [rx_bytes, tx_bytes, rx_packets, tx_packets])| {
                let [rx_packets, tx_packets] =
                    [rx_packets, tx_packets].map(|rate| cell(rate.map(f64::round)));
                [
                    owner(device),
                    device.name.to_string(),
                    port.to_string(),
                    megabytes(rx_bytes),
                    megabytes(tx_bytes),
                    rx_packets,
                    tx_packets,
                ]
            },
        )
    });
    output::table(
        [
            "HOLDER",
            "DEVICE",
            "PORT",
            "RX-MB/S",
            "TX-MB/S",
            "RX-PACKETS/S",
            "TX-PACKETS/S",
        ],
        rows,
    )?;
    output::print("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_reset_or_missing_counter_has_no_rate() {
        let rates = super::rates(
            [Some(10), Some(10), None, Some(1)],
            [Some(30), Some(5), Some(7), None],
            2.0,
        );
        assert_eq!(rates, [Some(10.0), None, None, None]);
    }
}

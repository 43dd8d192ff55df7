//! `rdmactl stats --watch`

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use super::sample::{DeviceRates, Sample, rates_between};
use super::screen;
use crate::programs::ctl::error::Result;
use crate::programs::ctl::output::describe::{device_json, owner};
use crate::programs::ctl::output::terminal::Terminal;
use crate::programs::ctl::output::{self, cell};

/// How each interval is shown.
#[derive(Clone, Copy)]
pub(super) enum View {
    Json,
    /// One table after another.
    Tables,
    /// One screen that is drawn again.
    Screen(Terminal),
}

pub(super) fn run(
    view: View,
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
        match view {
            View::Json => print_json(&rates, seconds)?,
            View::Tables => print_table(&rates)?,
            // The window may have changed its size.
            View::Screen(first) => screen::draw(&rates, Terminal::on_stdout().unwrap_or(first))?,
        }

        then = now;
        before = after;
    }
    Ok(())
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

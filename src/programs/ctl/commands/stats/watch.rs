//! `rdmactl stats --watch`

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use super::sample::{DeviceRates, rates_between};
use super::{Args, read, screen};
use crate::PortCounters;
use crate::programs::ctl::context::Context;
use crate::programs::ctl::error::Result;
use crate::programs::ctl::output::describe::{device_json, owner};
use crate::programs::ctl::output::terminal::Terminal;
use crate::programs::ctl::output::{self, cell};

pub(super) fn run(context: &Context, args: &Args, interval: Duration) -> Result<()> {
    let mut then = Instant::now();
    let mut before = read(context, &args.filter)?;

    for _ in 0..args.count.unwrap_or(u64::MAX) {
        sleep(interval.saturating_sub(then.elapsed()));
        let now = Instant::now();
        let after = read(context, &args.filter)?;

        let seconds = (now - then).as_secs_f64();
        let rates = rates_between(&before, &after, seconds);
        // The window may have changed its size.
        match Terminal::on_stdout() {
            _ if context.json => print_json(&rates, seconds)?,
            Some(terminal) if !args.all => screen::draw(&rates, terminal)?,
            _ => print_table(&rates)?,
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
        for port in &rates.ports {
            ports.push(json!({
                "port": port.after.port,
                "received_bytes_per_second": port.of(PortCounters::received_bytes),
                "transmitted_bytes_per_second": port.of(PortCounters::transmitted_bytes),
                "received_packets_per_second": port.of(PortCounters::received_packets),
                "transmitted_packets_per_second": port.of(PortCounters::transmitted_packets),
            }));
        }
        devices.push(device_json(rates.device, json!({"ports": ports})));
    }

    // Each interval is one line.
    output::lines(&[json!({"seconds": seconds, "devices": devices}).to_string()])
}

fn print_table(all_rates: &[DeviceRates<'_>]) -> Result<()> {
    let megabytes = |rate: Option<f64>| cell(rate.map(|rate| format!("{:.2}", rate / 1e6)));
    let rounded = |rate: Option<f64>| cell(rate.map(f64::round));

    let mut rows = Vec::new();
    for DeviceRates { device, ports } in all_rates {
        for port in ports {
            rows.push([
                owner(device),
                device.name.to_string(),
                port.after.port.to_string(),
                megabytes(port.of(PortCounters::received_bytes)),
                megabytes(port.of(PortCounters::transmitted_bytes)),
                rounded(port.of(PortCounters::received_packets)),
                rounded(port.of(PortCounters::transmitted_packets)),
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

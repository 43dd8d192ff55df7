//! `rdmactl stats`

use std::time::Duration;

use rdma_cni::{DeviceCounters, NodeDevice};
use serde_json::{Value, json};

use crate::context::{Context, Filter, successful};
use crate::describe::{device_json, owner};
use crate::error::Result;
use crate::output::{self, cell};
use crate::watch;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// Show each port's rates at this interval, instead of the totals
    #[arg(long, value_name = "SECONDS", value_parser = interval)]
    watch: Option<Duration>,
    /// Stop after this many intervals
    #[arg(long, value_name = "N", requires = "watch")]
    count: Option<u64>,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .filter(|seconds| (0.01..=86400.0).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("expected a number from 0.01 to 86400")
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let sample = || read(context, &args.filter);
    if let Some(interval) = args.watch {
        return watch::run(sample, interval, args.count, context.json);
    }
    let devices = sample()?;
    if context.json {
        let devices: Vec<_> = devices
            .iter()
            .map(|(device, counters)| device_json(device, counters_json(counters)))
            .collect();
        return output::json(&json!({"devices": devices}));
    }
    let header = ["DEVICE", "PORT", "HOLDER", "GROUP", "COUNTER", "VALUE"];
    output::table(
        header,
        devices
            .iter()
            .flat_map(|(device, counters)| rows(device, counters)),
    )
}

fn read(context: &Context, filter: &Filter) -> Result<Vec<(NodeDevice, DeviceCounters)>> {
    let readings = context.read_each(filter, |namespace, device| {
        namespace.sysfs()?.counters(&device.name)
    })?;
    let devices = successful(readings);

    for (_, counters) in &devices {
        let port_errors = counters.ports.iter().flat_map(|port| &port.errors);
        for error in port_errors.chain(&counters.errors) {
            output::note(error);
        }
    }
    Ok(devices)
}

fn counters_json(counters: &DeviceCounters) -> Value {
    let ports = counters.ports.iter().map(|port| {
        json!({
            "port": port.port, "counters": port.counters, "counters_ext": port.counters_ext,
            "hw_counters": port.hw_counters, "received_bytes": port.received_bytes(),
            "transmitted_bytes": port.transmitted_bytes(),
        })
    });
    json!({"hw_counters": counters.hw_counters, "ports": ports.collect::<Vec<_>>()})
}

fn rows(device: &NodeDevice, counters: &DeviceCounters) -> Vec<[String; 6]> {
    let owner = owner(device);
    let mut rows = Vec::new();
    let mut add = |port: Option<u32>, group: &str, name: &str, value: u64| {
        rows.push([
            device.name.to_string(),
            cell(port),
            owner.clone(),
            group.into(),
            name.into(),
            value.to_string(),
        ]);
    };
    counters
        .hw_counters
        .iter()
        .for_each(|(name, value)| add(None, "hw_counters", name, *value));
    for port in &counters.ports {
        for (name, bytes) in [
            ("received", port.received_bytes()),
            ("transmitted", port.transmitted_bytes()),
        ] {
            bytes
                .into_iter()
                .for_each(|bytes| add(Some(port.port), "bytes", name, bytes));
        }
        let groups = [
            ("counters", &port.counters),
            ("counters_ext", &port.counters_ext),
            ("hw_counters", &port.hw_counters),
        ];
        for (group, values) in groups {
            values
                .iter()
                .for_each(|(name, value)| add(Some(port.port), group, name, *value));
        }
    }
    rows
}

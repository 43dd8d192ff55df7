//! `rdmactl stats`

mod sample;
mod screen;
mod summary;
mod traffic;
mod watch;

use std::time::Duration;

use serde_json::{Value, json};

use self::sample::Sample;
use crate::programs::ctl::context::{Context, Filter, successful};
use crate::programs::ctl::device::nvswitches::counters_unless_nvswitch;
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output::describe::{SHARED, device_json, owner};
use crate::programs::ctl::output::terminal::Terminal;
use crate::programs::ctl::output::{self, cell};
use crate::{DeviceCounters, Holder, NodeDevice};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// On a terminal, show every counter or every port, as a pipe gets them
    #[arg(long)]
    all: bool,
    /// Show each port's rates at this interval, instead of the totals
    #[arg(long, value_name = "SECONDS", value_parser = interval)]
    watch: Option<Duration>,
    /// Stop after this many intervals
    #[arg(long, value_name = "N", requires = "watch")]
    count: Option<u64>,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    match text.parse() {
        Ok(seconds @ 0.01..=86400.0) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("it must be a number from 0.01 to 86400"),
    }
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    if args.filter.pod.is_set() {
        note_sharing(context, &args.filter)?;
    }

    if let Some(interval) = args.watch {
        return watch::run(context, args, interval);
    }
    let devices = read(context, &args.filter)?;
    note_saturation(&devices);

    if context.json {
        let devices: Vec<_> = devices
            .iter()
            .map(|(device, counters)| device_json(device, counters_json(counters)))
            .collect();
        return output::json(&json!({"devices": devices}));
    }
    if let Some(terminal) = Terminal::on_stdout().filter(|_| !args.all) {
        return summary::print(&devices, terminal);
    }

    let mut all_rows = Vec::new();
    for (device, counters) in &devices {
        all_rows.extend(rows(device, counters));
    }
    let header = ["DEVICE", "PORT", "HOLDER", "GROUP", "COUNTER", "VALUE"];
    output::table(header, all_rows)
}

fn read(context: &Context, filter: &Filter) -> Result<Sample> {
    let readings = context.read_each(filter, |namespace, device| {
        counters_unless_nvswitch(namespace.sysfs()?, device)
    })?;

    let mut devices = Vec::new();
    for (mut device, counters) in successful(readings) {
        // A pod's filter leaves only that pod among a shared device's holders.
        if filter.pod.is_set() {
            device
                .holders
                .iter_mut()
                .filter(|holder| holder.shared)
                .for_each(forget_who);
        }
        match counters {
            Some(counters) => devices.push((device, counters)),
            None if filter.device.is_some() => return Err(Error::NvSwitchCounters(device.name)),
            None => {}
        }
    }

    for (_, counters) in &devices {
        let port_errors = counters.ports.iter().flat_map(|port| &port.errors);
        for error in port_errors.chain(&counters.errors) {
            output::note(error);
        }
    }
    Ok(devices)
}

/// The kernel counts a device's traffic, and not a pod's.
fn note_sharing(context: &Context, filter: &Filter) -> Result<()> {
    for device in context.select(filter)? {
        if owner(&device) == SHARED {
            let name = &device.name;
            output::note(format_args!(
                "{name} is shared, so this is the traffic of all its users, and not this pod's"
            ));
        }
    }
    Ok(())
}

fn note_saturation(sample: &Sample) {
    for (device, counters) in sample {
        for port in &counters.ports {
            let names = port.saturated().join(", ");
            if !names.is_empty() {
                let link = summary::link(device, port.port);
                output::note(format_args!(
                    "these counters of {link} have stopped at their maximum: {names}"
                ));
            }
        }
    }
}

fn forget_who(holder: &mut Holder) {
    (holder.namespace, holder.pod, holder.container_id) = (None, None, None);
    (holder.network, holder.interface) = (None, None);
}

fn counters_json(counters: &DeviceCounters) -> Value {
    let mut ports = Vec::new();
    for port in &counters.ports {
        ports.push(json!({
            "port": port.port,
            "counters": port.counters,
            "counters_ext": port.counters_ext,
            "hw_counters": port.hw_counters,
            "received_bytes": port.received_bytes(),
            "transmitted_bytes": port.transmitted_bytes(),
            "saturated": port.saturated(),
        }));
    }
    json!({"hw_counters": counters.hw_counters, "ports": ports})
}

fn rows(device: &NodeDevice, counters: &DeviceCounters) -> Vec<[String; 6]> {
    let row = |port: Option<u32>, group: &str, name: &str, value: u64| {
        [
            device.name.to_string(),
            cell(port),
            owner(device),
            group.into(),
            name.into(),
            value.to_string(),
        ]
    };
    let mut rows = Vec::new();

    for (name, value) in &counters.hw_counters {
        rows.push(row(None, "hw_counters", name, *value));
    }

    for port in &counters.ports {
        let number = Some(port.port);
        if let Some(bytes) = port.received_bytes() {
            rows.push(row(number, "bytes", "received", bytes));
        }
        if let Some(bytes) = port.transmitted_bytes() {
            rows.push(row(number, "bytes", "transmitted", bytes));
        }

        for (group, values) in [
            ("counters", &port.counters),
            ("counters_ext", &port.counters_ext),
            ("hw_counters", &port.hw_counters),
        ] {
            for (name, value) in values {
                rows.push(row(number, group, name, *value));
            }
        }
    }
    rows
}

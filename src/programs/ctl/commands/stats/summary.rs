//! What `rdmactl stats` shows on a terminal: each port's traffic, and the counters that are not 0.

use comfy_table::ContentArrangement;

use super::sample::Sample;
use super::traffic::short;
use crate::programs::ctl::error::Result;
use crate::programs::ctl::output;
use crate::programs::ctl::output::describe::owner;
use crate::programs::ctl::output::fit::{self, Fit};
use crate::programs::ctl::output::terminal::Terminal;
use crate::{Counters, NodeDevice};

/// The standard counters that only repeat the traffic.
const TRAFFIC_PREFIXES: [&str; 6] = [
    "port_rcv_data",
    "port_xmit_data",
    "port_rcv_packets",
    "port_xmit_packets",
    "port_unicast_",
    "unicast_",
];

pub(super) fn print(sample: &Sample, terminal: Terminal) -> Result<()> {
    print_traffic(sample)?;

    let mut rows = Vec::new();
    for (device, counters) in sample {
        for port in &counters.ports {
            let groups = [&port.counters, &port.counters_ext, &port.hw_counters];
            rows.extend(row_of_counters(link(device, port.port), &groups));
        }
        let name = device.name.to_string();
        rows.extend(row_of_counters(name, &[&counters.hw_counters]));
    }
    if sample.is_empty() {
        return Ok(());
    }
    if rows.is_empty() {
        return output::print("\nEvery other counter is 0; --all shows them.\n");
    }

    let mut table = output::new_table(
        ["LINK", "COUNTERS THAT ARE NOT 0 (--all shows the rest)"],
        rows,
    );
    table
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(terminal.columns);
    output::print(&format!("\n{}", output::text_of(&table)))
}

fn print_traffic(sample: &Sample) -> Result<()> {
    let total = |count: Option<u64>, unit| short(count.map(|count| count as f64), unit);

    let mut rows = Vec::new();
    for (device, counters) in sample {
        for port in &counters.ports {
            rows.push(vec![
                link(device, port.port),
                owner(device),
                total(port.received_bytes(), "B"),
                total(port.transmitted_bytes(), "B"),
                total(port.received_packets(), ""),
                total(port.transmitted_packets(), ""),
                total(port.retransmits(), ""),
                total(port.drops(), ""),
            ]);
        }
    }

    let mut columns = vec![("LINK", Fit::Name), ("HOLDER", Fit::Name)];
    columns.extend(["RECEIVED", "SENT"].map(|title| (title, Fit::Fixed)));
    columns.extend(["RX-PKTS", "TX-PKTS"].map(|title| (title, Fit::Optional)));
    columns.extend(["RETRANS", "DROPS"].map(|title| (title, Fit::Fixed)));
    fit::print(&columns, rows)
}

fn row_of_counters(title: String, groups: &[&Counters]) -> Option<[String; 2]> {
    let mut words = Vec::new();
    for (name, value) in groups.iter().copied().flatten() {
        let is_traffic = TRAFFIC_PREFIXES.iter().any(|start| name.starts_with(start));
        if *value != 0 && !is_traffic {
            words.push(format!("{name}={value}"));
        }
    }
    (!words.is_empty()).then(|| [title, words.join(" ")])
}

pub(super) fn link(device: &NodeDevice, port: u32) -> String {
    format!("{}/{port}", device.name)
}

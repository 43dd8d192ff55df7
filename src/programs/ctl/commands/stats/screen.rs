//! What `rdmactl stats --watch` draws on a terminal: the pods, the busiest first.

use std::collections::BTreeMap;

use super::sample::DeviceRates;
use super::summary::link;
use super::traffic::{Traffic, short};
use crate::programs::ctl::error::Result;
use crate::programs::ctl::output::describe::{SHARED, owner};
use crate::programs::ctl::output::fit::{self, Column, Fit};
use crate::programs::ctl::output::terminal::Terminal;

/// The rates' titles are short, since a line below the table says that they are for each second.
const COLUMNS: [Column; 7] = [
    ("HOLDER", Fit::Name),
    ("RX", Fit::Fixed),
    ("TX", Fit::Fixed),
    ("RETRANS", Fit::Fixed),
    ("DROPS", Fit::Fixed),
    ("ERRORS", Fit::Fixed),
    ("CNP", Fit::Fixed),
];
/// The header, the total, the line below the table, and the cursor's line.
const FIXED_ROWS: usize = 4;

/// One holder's ports, by their names.
struct Group {
    holder: String,
    ports: Vec<(String, Traffic)>,
    sum: Traffic,
}

pub(super) fn draw(devices: &[DeviceRates<'_>], terminal: Terminal) -> Result<()> {
    let groups = by_holder(devices);
    let room = usize::from(terminal.rows).saturating_sub(FIXED_ROWS);

    // Every holder gets its row before any gets one for each port.
    let mut spare_rows = room.saturating_sub(groups.len());
    let mut rows = Vec::new();
    for Group { holder, ports, sum } in groups.iter().take(room) {
        rows.push(row(holder, sum));
        if ports.len() <= spare_rows {
            spare_rows -= ports.len();
            for (link, traffic) in ports {
                rows.push(row(&format!("  {link}"), traffic));
            }
        }
    }
    let total = Traffic::sum(groups.iter().map(|group| &group.sum));
    rows.push(row("TOTAL", &total));

    // A line that filled its row would wrap.
    let mut text = fit::table(
        &COLUMNS,
        &rows,
        usize::from(terminal.columns).saturating_sub(1),
    );
    text += "Rates are per second.";
    if groups.len() > room {
        text += &format!(" The total includes {} more holders.", groups.len() - room);
    } else if groups.iter().any(|group| group.holder == SHARED) {
        text += " Shared devices count all their users together.";
    }
    terminal.redraw(&text)
}

fn by_holder(devices: &[DeviceRates<'_>]) -> Vec<Group> {
    let mut all_ports: BTreeMap<String, Vec<(String, Traffic)>> = BTreeMap::new();
    for DeviceRates { device, ports } in devices {
        let named = ports
            .iter()
            .map(|(port, rates)| (link(device, *port), *rates));
        all_ports.entry(owner(device)).or_default().extend(named);
    }

    let mut groups = Vec::new();
    for (holder, ports) in all_ports {
        let sum = Traffic::sum(ports.iter().map(|(_, traffic)| traffic));
        groups.push(Group { holder, ports, sum });
    }
    groups.sort_by(|a, b| b.sum.bytes().total_cmp(&a.sum.bytes()));
    groups
}

fn row(name: &str, rates: &Traffic) -> Vec<String> {
    // The columns keep their width as the numbers change.
    let bytes = |rate| format!("{:8}", short(rate, "B"));
    let events = |rate| format!("{:6}", short(rate, ""));

    vec![
        name.to_owned(),
        bytes(rates.received_bytes),
        bytes(rates.transmitted_bytes),
        events(rates.retransmits),
        events(rates.drops),
        events(rates.errors),
        events(rates.congestion_notifications),
    ]
}

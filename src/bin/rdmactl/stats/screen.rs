//! What `rdmactl stats --watch` draws on a terminal: the pods, the busiest first.

use std::collections::BTreeMap;

use super::summary::link;
use super::traffic::{Traffic, short};
use super::watch::DeviceRates;
use crate::describe::owner;
use crate::error::Result;
use crate::output;
use crate::terminal::Terminal;

const HEADER: [&str; 7] = [
    "HOLDER",
    "LINK",
    "RX/S",
    "TX/S",
    "RETRANS/S",
    "DROPS/S",
    "ERRORS/S",
];
/// The header, the total, the line that counts what is left out, and the cursor's line.
const FIXED_ROWS: usize = 4;
/// The room that the columns after the holder's need.
const OTHER_COLUMNS: usize = 62;
const MIN_HOLDER_CHARS: usize = 16;

/// One holder's ports, by their names.
struct Group {
    holder: String,
    ports: Vec<(String, Traffic)>,
    sum: Traffic,
}

pub(super) fn draw(devices: &[DeviceRates<'_>], terminal: Terminal) -> Result<()> {
    let groups = by_holder(devices);
    let room = usize::from(terminal.rows).saturating_sub(FIXED_ROWS);
    let holder_chars = usize::from(terminal.columns).saturating_sub(OTHER_COLUMNS);

    // Every holder gets its row before any gets one for each port.
    let mut spare_rows = room.saturating_sub(groups.len());
    let mut rows = Vec::new();
    for Group { holder, ports, sum } in groups.iter().take(room) {
        let holder = shortened(holder, holder_chars.max(MIN_HOLDER_CHARS));
        if let [(only, _)] = ports.as_slice() {
            rows.push(row(&holder, only, sum));
            continue;
        }

        rows.push(row(&holder, &format!("{} ports", ports.len()), sum));
        if ports.len() <= spare_rows {
            spare_rows -= ports.len();
            rows.extend(ports.iter().map(|(name, traffic)| row("", name, traffic)));
        }
    }
    let total = Traffic::sum(groups.iter().map(|group| &group.sum));
    rows.push(row("TOTAL", "", &total));

    let mut text = output::text_of(&output::new_table(HEADER, rows));
    if groups.len() > room {
        text += &format!("The total includes {} more holders.\n", groups.len() - room);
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

fn row(holder: &str, link: &str, rates: &Traffic) -> [String; 7] {
    // The columns keep their width as the numbers change.
    let bytes = |rate| format!("{:8}", short(rate, "B"));

    [
        holder.to_owned(),
        link.to_owned(),
        bytes(rates.received_bytes),
        bytes(rates.transmitted_bytes),
        short(rates.retransmits, ""),
        short(rates.drops, ""),
        short(rates.errors, ""),
    ]
}

/// Keeps the end of a name, which is what tells a job's pods apart.
fn shortened(name: &str, most_chars: usize) -> String {
    let length = name.chars().count();
    if length <= most_chars {
        return name.to_owned();
    }
    let end: String = name.chars().skip(length - most_chars + 2).collect();
    format!("..{end}")
}

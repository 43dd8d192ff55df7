//! What `rdmactl stats --watch` draws on a terminal: the pods, the busiest first.

use std::collections::BTreeMap;
use std::slice;

use super::sample::DeviceRates;
use super::summary::link;
use super::traffic::{Quantity, Rates, short};
use crate::PortCounters;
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

/// A port's name, and its rates.
type Link<'a> = (String, &'a Rates<'a>);

pub(super) fn draw(devices: &[DeviceRates<'_>], terminal: Terminal) -> Result<()> {
    let groups = by_holder(devices);
    let room = usize::from(terminal.rows).saturating_sub(FIXED_ROWS);

    // Every holder gets its row before any gets one for each port.
    let mut spare_rows = room.saturating_sub(groups.len());
    let mut rows = Vec::new();
    for (holder, links) in groups.iter().take(room) {
        rows.push(row(holder, links));
        if links.len() <= spare_rows {
            spare_rows -= links.len();
            for link @ (name, _) in links {
                rows.push(row(&format!("  {name}"), slice::from_ref(link)));
            }
        }
    }
    let all_links = Vec::from_iter(groups.iter().flat_map(|(_, links)| links.clone()));
    rows.push(row("TOTAL", &all_links));

    // A line that filled its row would wrap.
    let mut text = fit::table(
        &COLUMNS,
        &rows,
        usize::from(terminal.columns).saturating_sub(1),
    );
    text += "Rates are per second.";
    if groups.len() > room {
        text += &format!(" The total includes {} more holders.", groups.len() - room);
    } else if groups.iter().any(|(holder, _)| holder == SHARED) {
        text += " Shared devices count all their users together.";
    }
    terminal.redraw(&text)
}

/// Each holder's ports, the busiest holder first.
fn by_holder<'a>(devices: &'a [DeviceRates<'a>]) -> Vec<(String, Vec<Link<'a>>)> {
    let mut groups: BTreeMap<String, Vec<Link<'a>>> = BTreeMap::new();
    for DeviceRates { device, ports } in devices {
        let named = |rates: &'a Rates<'a>| (link(device, rates.after.port), rates);
        let links = groups.entry(owner(device)).or_default();
        links.extend(ports.iter().map(named));
    }

    let bytes = |links: &[Link<'_>]| {
        sum(links, PortCounters::received_bytes).unwrap_or(0.0)
            + sum(links, PortCounters::transmitted_bytes).unwrap_or(0.0)
    };
    let mut groups = Vec::from_iter(groups);
    groups.sort_by(|(_, a), (_, b)| bytes(b).total_cmp(&bytes(a)));
    groups
}

/// It is `None` only if none of the ports has a rate.
fn sum(links: &[Link<'_>], quantity: Quantity) -> Option<f64> {
    let each = links.iter().filter_map(|(_, rates)| rates.of(quantity));
    each.reduce(|a, b| a + b)
}

fn row(name: &str, links: &[Link<'_>]) -> Vec<String> {
    // The columns keep their width as the numbers change.
    let bytes = |quantity| format!("{:8}", short(sum(links, quantity), "B"));
    let events = |quantity| format!("{:6}", short(sum(links, quantity), ""));

    vec![
        name.to_owned(),
        bytes(PortCounters::received_bytes),
        bytes(PortCounters::transmitted_bytes),
        events(PortCounters::retransmits),
        events(PortCounters::drops),
        events(PortCounters::error_events),
        events(PortCounters::congestion_notifications),
    ]
}

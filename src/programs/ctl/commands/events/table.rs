//! The calls as a table. It is printed a few rows at a time, so its columns can only widen.

use std::time::{Duration, SystemTime};

use crate::programs::ctl::error::Result;
use crate::programs::ctl::output::describe::qualified_name;
use crate::programs::ctl::output::describe::shortened_id;
use crate::programs::ctl::output::fit::{self, Column, Fit};
use crate::programs::ctl::output::terminal::Terminal;
use crate::programs::ctl::output::{self, cell};
use crate::state::journal::Entry;

const COLUMNS: [Column; 8] = [
    ("TIME", Fit::Fixed),
    ("VERB", Fit::Fixed),
    ("CODE", Fit::Fixed),
    ("TOOK", Fit::Fixed),
    ("POD", Fit::Name),
    ("NETWORK", Fit::Optional),
    ("INTERFACE", Fit::Optional),
    ("DEVICE", Fit::Name),
];
/// How the messages start that only repeat their row.
const ORDINARY: [&str; 4] = ["ADD moved", "CHECK found", "DEL released", "rdmactl"];
const INDENT: &str = "    ";

#[derive(Default)]
pub(super) struct Table {
    /// The longest cell so far of each column.
    longest: [String; COLUMNS.len()],
    /// The widths under which the header was last printed.
    widths: Option<Vec<Option<usize>>>,
    day: String,
}

impl Table {
    pub fn print(&mut self, entries: &[Entry]) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let terminal = Terminal::on_stdout();
        let rows = Vec::from_iter(entries.iter().map(|entry| cells(entry, terminal)));
        for row in &rows {
            for (longest, cell) in self.longest.iter_mut().zip(row) {
                if cell.chars().count() > longest.chars().count() {
                    longest.clone_from(cell);
                }
            }
        }

        let room = terminal.map_or(usize::MAX / 2, |terminal| terminal.columns.into());
        let widths = fit::widths(&COLUMNS, &[self.longest.to_vec()], room);
        let header = line(&COLUMNS.map(|(title, _)| title.to_owned()), &widths);

        let mut lines = Vec::new();
        match (&self.widths, terminal) {
            (None, None) => lines.push(header + "MESSAGE"),
            (printed, Some(_)) if printed.as_ref() != Some(&widths) => lines.push(header),
            _ => {}
        }
        for (entry, row) in entries.iter().zip(&rows) {
            let row = line(row, &widths);
            match terminal {
                Some(_) => lines.extend(self.for_a_terminal(entry, row, room)),
                None => lines.extend(for_a_pipe(entry, row)),
            }
        }

        self.widths = Some(widths);
        output::lines(&Vec::from_iter(
            lines.iter().map(|line| line.trim_end().to_owned()),
        ))
    }

    /// The day stands once, and a message that has news runs on below its row.
    fn for_a_terminal(&mut self, entry: &Entry, row: String, room: usize) -> Vec<String> {
        let mut lines = Vec::new();
        let (day, _) = day_and_time(entry);
        if day != self.day {
            lines.push(format!("-- {day}, UTC"));
            self.day = day;
        }
        lines.push(row);

        let mut texts = Vec::new();
        if entry.code != 0
            || !ORDINARY
                .iter()
                .any(|start| entry.message.starts_with(start))
        {
            texts.push(entry.message.clone());
        }
        texts.extend(
            entry
                .warnings
                .iter()
                .map(|warning| format!("warning: {warning}")),
        );

        for mut text in texts.into_iter().filter(|text| !text.is_empty()) {
            if let Some(id) = &entry.container_id {
                text = text.replace(id, shortened_id(id));
            }
            let wrapped = fit::wrapped(&text, room.saturating_sub(INDENT.len()));
            lines.extend(wrapped.iter().map(|line| format!("{INDENT}{line}")));
        }
        lines
    }
}

fn for_a_pipe(entry: &Entry, row: String) -> Vec<String> {
    let warnings = entry.warnings.iter();
    let warnings = warnings.map(|warning| format!("{INDENT}warning: {warning}"));
    [row + &entry.message].into_iter().chain(warnings).collect()
}

fn line(cells: &[String], widths: &[Option<usize>]) -> String {
    let mut line = String::new();
    for (cell, width) in cells.iter().zip(widths) {
        if let Some(width) = *width {
            line += &format!("{:width$}  ", fit::shortened(cell, width));
        }
    }
    line
}

fn day_and_time(entry: &Entry) -> (String, String) {
    let text = humantime::format_rfc3339_seconds(time_of(entry)).to_string();
    let (day, time) = text.split_once('T').unwrap_or_default();
    (day.into(), time.trim_end_matches('Z').into())
}

fn cells(entry: &Entry, terminal: Option<Terminal>) -> [String; COLUMNS.len()] {
    let container = entry.container_id.as_deref().map(shortened_id);
    let (day, time) = day_and_time(entry);

    [
        terminal.map_or(format!("{day}T{time}Z"), |_| time),
        entry.verb.clone(),
        entry.code.to_string(),
        format!("{}ms", entry.microseconds.div_ceil(1000)),
        cell(pod_name(entry).as_deref().or(container)),
        cell(entry.network.as_ref()),
        cell(entry.interface.as_ref()),
        cell(entry.device.as_ref().or(entry.bus_id.as_ref())),
    ]
}

pub(super) fn pod_name(entry: &Entry) -> Option<String> {
    qualified_name(&entry.namespace, &entry.pod)
}

/// The end of the year 9999, after which a time cannot be written.
const LAST_MILLISECOND: u64 = 253_402_300_799_999;

pub(super) fn time_of(entry: &Entry) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(entry.ended.min(LAST_MILLISECOND))
}

//! Makes a table fit a terminal's width. A pipe gets every column whole.

use super::printable;
use super::terminal::Terminal;
use crate::programs::ctl::error::Result;
use crate::programs::ctl::output;

const GAP: usize = 2;
/// A shorter name or line of text would say nothing.
const NARROWEST: usize = 12;

/// How a column gives way. They do so in this order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// It is left out, the leftmost first.
    Optional,
    /// Its middle is left out.
    Name,
    /// It runs on in further rows. Only the last column can.
    Text,
    Fixed,
}

/// A title, and how its column gives way.
pub type Column = (&'static str, Fit);

pub fn print(columns: &[Column], rows: Vec<Vec<String>>) -> Result<()> {
    match Terminal::on_stdout() {
        Some(terminal) => output::print(&table(columns, &rows, terminal.columns.into())),
        None => output::table(columns.iter().map(|(title, _)| title), rows),
    }
}

pub fn table(columns: &[Column], rows: &[Vec<String>], room: usize) -> String {
    let widths = widths(columns, rows, room);
    let titles = columns.iter().zip(&widths);
    let titles = titles.filter_map(|((title, _), width)| width.map(|_| title));

    let mut fitted = Vec::new();
    for row in rows {
        let mut cells = Vec::new();
        let mut further_lines = Vec::new();
        for (((_, fit), width), cell) in columns.iter().zip(&widths).zip(row) {
            match (fit, *width) {
                (_, None) => {}
                (Fit::Text, Some(width)) => {
                    let mut lines = wrapped(cell, width).into_iter();
                    cells.push(lines.next().unwrap_or_default());
                    further_lines.extend(lines);
                }
                (_, Some(width)) => cells.push(shortened(cell, width)),
            }
        }

        let blanks = vec![String::new(); cells.len().saturating_sub(1)];
        fitted.push(cells);
        for line in further_lines {
            fitted.push([blanks.as_slice(), &[line]].concat());
        }
    }
    output::text_of(&output::new_table(titles, fitted))
}

/// Each column's width, or `None` if it is left out.
pub fn widths(columns: &[Column], rows: &[Vec<String>], room: usize) -> Vec<Option<usize>> {
    let mut widths = Vec::from_iter(columns.iter().map(|(title, _)| Some(title.len())));
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = (*width).max(Some(printable(cell).chars().count()));
        }
    }

    let total = |widths: &[Option<usize>]| {
        widths
            .iter()
            .flatten()
            .map(|width| width + GAP)
            .sum::<usize>()
    };
    while total(&widths) > room + GAP {
        let mut candidates = Vec::from_iter(columns.iter().map(|(_, fit)| *fit).zip(&mut widths));
        candidates.retain(|(fit, width)| match fit {
            Fit::Optional => width.is_some(),
            Fit::Name | Fit::Text => **width > Some(NARROWEST),
            Fit::Fixed => false,
        });

        if let Some((_, width)) = candidates.iter_mut().find(|(fit, _)| *fit == Fit::Optional) {
            **width = None;
        } else if let Some((_, Some(width))) =
            candidates.into_iter().max_by_key(|(_, width)| **width)
        {
            *width -= 1;
        } else {
            break;
        }
    }
    widths
}

/// Keeps more of a name's end than of its start, since the end tells a job's pods apart.
pub fn shortened(name: &str, width: usize) -> String {
    let name = printable(name);
    let length = name.chars().count();
    if length <= width {
        return name;
    }

    let kept = width.saturating_sub(2);
    let start: String = name.chars().take(kept / 3).collect();
    let end: String = name.chars().skip(length - (kept - kept / 3)).collect();
    format!("{start}..{end}")
}

/// Breaks lines at spaces, and not at hyphens, so that a name or a flag can be copied.
pub fn wrapped(text: &str, width: usize) -> Vec<String> {
    let options =
        textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation);
    let text = printable(text);
    Vec::from_iter(textwrap::wrap(&text, options).into_iter().map(String::from))
}

//! Data to stdout, messages to stderr. Pods choose names, so no text reaches a terminal unescaped.

pub mod describe;
pub mod fit;
pub mod terminal;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use comfy_table::Table;
use comfy_table::presets::NOTHING;
use serde_json::Value;

use super::error::{Error, Result};
use crate::files;
pub use crate::text::printable;

pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout();
    stdout.write_all(text.as_bytes()).map_err(Error::Stdout)?;
    stdout.flush().map_err(Error::Stdout)
}

pub fn lines(lines: &[String]) -> Result<()> {
    let safe: String = lines.iter().map(|line| printable(line) + "\n").collect();
    print(&safe)
}

pub fn json_text(value: &Value) -> String {
    let mut text = String::new();
    for line in format!("{value:#}").lines() {
        text += &printable(line);
        text.push('\n');
    }
    text
}

pub fn json(value: &Value) -> Result<()> {
    print(&json_text(value))
}

/// The fields of both objects.
pub fn merged(mut first: Value, second: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut first, second) {
        fields.extend(more);
    }
    first
}

pub fn note(message: impl Display) {
    let _ = writeln!(io::stderr(), "rdmactl: {}", printable(&message.to_string()));
}

/// A cell for a value that may be absent.
pub fn cell(value: Option<impl Display>) -> String {
    match value {
        Some(value) => value.to_string(),
        None => "-".into(),
    }
}

/// A cell for a list that may be empty.
pub fn list_cell(values: &[String], separator: &str) -> String {
    cell((!values.is_empty()).then(|| values.join(separator)))
}

/// A rate in bits a second, for people.
pub fn rate_in_words(bits_per_second: u64) -> String {
    let megabits = bits_per_second as f64 / 1e6;
    let (number, unit) = if megabits < 1000.0 {
        (megabits, "Mb/s")
    } else {
        (megabits / 1000.0, "Gb/s")
    };
    format!("{} {unit}", (number * 10.0).round() / 10.0)
}

/// Prints aligned columns under a header.
pub fn table<R: IntoIterator<Item = String>>(
    header: impl IntoIterator<Item = impl ToString>,
    rows: impl IntoIterator<Item = R>,
) -> Result<()> {
    print(&text_of(&new_table(header, rows)))
}

pub fn new_table<R: IntoIterator<Item = String>>(
    header: impl IntoIterator<Item = impl ToString>,
    rows: impl IntoIterator<Item = R>,
) -> Table {
    let mut table = Table::new();
    let titles = header.into_iter().map(|title| title.to_string());
    table.load_style(NOTHING).set_header(titles);

    for row in rows {
        table.add_row(row.into_iter().map(|cell| printable(&cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table
}

pub fn text_of(table: &Table) -> String {
    table.trim_fmt() + "\n"
}

/// Prints the text, or writes it to a file if one is given.
pub fn deliver(text: &str, file: Option<&Path>) -> Result<()> {
    let Some(path) = file else { return print(text) };
    files::publish(path, 0o644, text.as_bytes()).map_err(|cause| Error::File {
        path: path.into(),
        cause,
    })
}

//! Data to stdout, messages to stderr. Pods choose names, so no text reaches a terminal unescaped.

use std::fmt::Display;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use comfy_table::presets::NOTHING;
use serde_json::Value;

use crate::error::{Error, Result};

/// Control characters, and the marks that reverse the direction of text.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The escapes are JSON's, so that this serves JSON too: serde_json leaves DEL and C1 controls raw.
fn escape(text: &str, keep: fn(char) -> bool) -> String {
    text.chars().fold(String::new(), |mut safe, c| {
        if is_unsafe(c) && !keep(c) {
            safe += &format!("\\u{:04x}", u32::from(c))
        } else {
            safe.push(c)
        }
        safe
    })
}

pub fn printable(text: &str) -> String {
    escape(text, |_| false)
}

pub fn print(text: &str) -> Result<()> {
    io::stdout()
        .write_all(text.as_bytes())
        .map_err(Error::Stdout)
}

pub fn json_text(value: &Value) -> String {
    escape(&format!("{value:#}\n"), |c| c == '\n')
}

pub fn json(value: &Value) -> Result<()> {
    print(&json_text(value))
}

pub fn note(message: impl Display) {
    let _ = writeln!(io::stderr(), "rdmactl: {}", printable(&message.to_string()));
}

/// A cell for a value that may be absent.
pub fn cell(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// A cell for a list that may be empty.
pub fn list_cell(values: &[String], separator: &str) -> String {
    cell((!values.is_empty()).then(|| values.join(separator)))
}

/// Prints aligned columns under a header.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    let mut table = comfy_table::Table::new();
    table.load_style(NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    table
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 2)));
    print(&(table.trim_fmt() + "\n"))
}

/// Prints the text, or replaces a file with it by rename, so that its reader never meets half.
pub fn deliver(text: &str, file: Option<&Path>) -> Result<()> {
    let Some(path) = file else { return print(text) };
    let replace = || -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        draft.write_all(text.as_bytes())?;
        draft
            .as_file()
            .set_permissions(Permissions::from_mode(0o644))?;
        Ok(draft.into_temp_path().persist(path)?)
    };
    replace().map_err(|cause| Error::File {
        path: path.into(),
        cause,
    })
}

/// Shows the library's warnings, such as a name that GC could not restore.
pub fn forward_warnings() {
    struct Notes;
    impl log::Log for Notes {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }

        fn log(&self, record: &log::Record<'_>) {
            note(record.args());
        }

        fn flush(&self) {}
    }
    if log::set_logger(&Notes).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}

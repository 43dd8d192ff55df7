//! The results as Markdown that can be published, as for docs/support.md.

use super::steps::{Step, milliseconds};
use super::subject::{Row, Subject};
use crate::programs::ctl::disguise::Disguise;
use crate::programs::ctl::output::{self, cell, printable};
use crate::programs::ctl::system::versions::Versions;

pub(super) fn report(versions: &Versions, all: &[Subject]) -> String {
    let mut disguise = Disguise::for_host();
    let mut text = String::from("# A report of rdmactl verify\n");
    let facts = versions
        .in_words()
        .map(|(name, value)| vec![name.into(), value]);
    text += &table(&["Node", "Value"], facts);

    // A name of udev's can hold a GUID, and that of a device in a pod the pod's.
    let names = Vec::from_iter(
        all.iter()
            .map(|subject| disguise.in_message(subject.device.host_name.as_str())),
    );
    let header = [
        "Device",
        "Driver",
        "Firmware",
        "Board",
        "Link",
        "ADD; its move",
        "DEL; its move",
    ];
    text += &table(
        &header,
        all.iter()
            .zip(&names)
            .map(|(subject, name)| adapter(name, subject)),
    );

    for (subject, name) in all.iter().zip(&names) {
        text += &format!("\n## {}\n", escaped(name));
        let mut rows = subject.rows();
        if subject.is_left_out() {
            rows.retain(|row| row.remedy.is_some());
        }

        let cells = |row: &Row<'_>| {
            // That message names whoever uses the device.
            let detail = match row.remedy {
                Some(_) if row.step == Step::Free.name() => "the device cannot be taken".into(),
                _ => disguise.in_message(row.message),
            };
            let result = if subject.is_left_out() {
                "left out"
            } else {
                row.status
            };
            vec![row.step.into(), result.replace('_', " "), detail]
        };
        text += &table(&["Step", "Result", "Detail"], rows.iter().map(cells));
    }
    text
}

fn adapter(
    name: &str,
    Subject {
        hardware, results, ..
    }: &Subject,
) -> Vec<String> {
    let times = [results.add, results.del].map(|times| {
        let [call, of_move] =
            [times.call_seconds, times.move_seconds].map(|time| cell(time.map(milliseconds)));
        format!("{call}; {of_move}")
    });
    let words = |parts: [&Option<String>; 2]| {
        output::list_cell(&Vec::from_iter(parts.into_iter().flatten().cloned()), " ")
    };

    let mut cells = vec![
        name.into(),
        words([&hardware.driver, &hardware.driver_version]),
        cell(hardware.firmware.as_ref()),
        words([&hardware.board, &hardware.pci_id]),
        words([&hardware.link_layer, &hardware.is_vf.then(|| "VF".into())]),
    ];
    cells.extend(times);
    cells
}

fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut text = format!(
        "\n| {} |\n|{}\n",
        header.join(" | "),
        "---|".repeat(header.len())
    );
    for row in rows {
        let cells = Vec::from_iter(row.iter().map(|cell| escaped(cell)));
        text += &format!("| {} |\n", cells.join(" | "));
    }
    text
}

/// An underscore inside a word means nothing in Markdown, and is common in names.
fn escaped(text: &str) -> String {
    let mut safe = String::new();
    let mut is_in_word = false;
    for character in printable(text).chars() {
        if "\\`*[]<>|&~#@$".contains(character) || (character == '_' && !is_in_word) {
            safe.push('\\');
        }
        safe.push(character);
        is_in_word = character.is_alphanumeric();
    }
    safe
}

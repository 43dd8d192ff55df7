//! The results as a table, as JSON, and as Markdown for docs/support.md.

use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use super::steps::{Miss, Results, Step, milliseconds};
use crate::programs::ctl::disguise::disguised;
use crate::programs::ctl::error::Result;
use crate::programs::ctl::output::fit::{self, Fit};
use crate::programs::ctl::output::{self, cell, printable};
use crate::programs::ctl::system::versions::{Versions, read_line};
use crate::{DeviceName, NodeDevice, Sysfs};

/// What an adapter is. Nothing here identifies the node.
#[derive(Default, Serialize)]
pub(super) struct AdapterModel {
    driver: Option<String>,
    /// Only an out-of-tree driver has one.
    driver_version: Option<String>,
    firmware: Option<String>,
    board: Option<String>,
    pci_id: Option<String>,
    link_layer: Option<String>,
    is_vf: bool,
}

impl AdapterModel {
    pub fn read(name: &DeviceName) -> Self {
        let Ok(info) = Sysfs::open("/sys").and_then(|sysfs| sysfs.device(name)) else {
            return Self::default();
        };
        let read = |file: &str| {
            read_line(
                &Path::new("/sys/class/infiniband")
                    .join(name.as_str())
                    .join(file),
            )
        };
        let pci_id = read("device/vendor").zip(read("device/device"));

        Self {
            driver: info.driver,
            driver_version: read("device/driver/module/version"),
            firmware: info.firmware,
            board: read("board_id"),
            pci_id: pci_id.map(|(vendor, device)| format!("{vendor}:{device}").replace("0x", "")),
            link_layer: read("ports/1/link_layer"),
            is_vf: info.physical_function.is_some(),
        }
    }
}

pub(super) struct Tested {
    pub device: NodeDevice,
    pub hardware: AdapterModel,
    pub results: Results,
}

#[derive(Serialize)]
struct Row<'a> {
    step: &'static str,
    status: &'static str,
    message: &'a str,
    remedy: Option<&'a str>,
}

impl Tested {
    fn rows(&self) -> Vec<Row<'_>> {
        let mut rows = Vec::new();
        for step in Step::ALL {
            let (status, message, remedy) = match self.results.of(step) {
                Some(Ok(message)) => ("passed", message, None),
                Some(Err(Miss::Failed { message, remedy })) => {
                    ("failed", message, Some(remedy.as_str()))
                }
                Some(Err(Miss::NotTested(reason))) => ("not_tested", reason, None),
                None => continue,
            };
            rows.push(Row {
                step: step.name(),
                status,
                message,
                remedy,
            });
        }
        rows
    }

    fn to_json(&self) -> Value {
        let results = &self.results;
        let fields = json!({
            "name": self.device.name,
            "bus_id": self.device.bus_id,
            "steps": self.rows(),
            "add": results.add,
            "del": results.del,
            "return_seconds": results.return_time.map(|took| took.as_secs_f64()),
        });
        output::merged(fields, json!(self.hardware))
    }
}

pub(super) fn print_json(versions: &Versions, all: &[Tested]) -> Result<()> {
    let ok = all
        .iter()
        .all(|tested| tested.results.last_failure().is_none());
    let devices = Vec::from_iter(all.iter().map(Tested::to_json));
    output::json(&json!({"ok": ok, "node": versions, "devices": devices}))
}

pub(super) fn print_table(all: &[Tested]) -> Result<()> {
    let mut rows = Vec::new();
    for tested in all {
        for row in tested.rows() {
            let result = row.status.replace("failed", "FAILED").replace('_', " ");
            rows.push(vec![
                tested.device.name.to_string(),
                row.step.into(),
                result,
                row.message.into(),
            ]);
            if let Some(remedy) = row.remedy {
                rows.push(vec![
                    String::new(),
                    String::new(),
                    String::new(),
                    format!("-> {remedy}"),
                ]);
            }
        }
    }
    fit::print(
        &[
            ("DEVICE", Fit::Fixed),
            ("STEP", Fit::Fixed),
            ("RESULT", Fit::Fixed),
            ("DETAIL", Fit::Text),
        ],
        rows,
    )
}

pub(super) fn markdown(versions: &Versions, all: &[Tested]) -> String {
    let mut text = String::from("# A report of rdmactl verify\n");
    let facts = versions
        .in_words()
        .map(|(name, value)| vec![name.into(), value]);
    text += &table(&["Node", "Value"], facts);

    let mut adapters = Vec::new();
    for Tested {
        device,
        hardware,
        results,
    } in all
    {
        let time = |seconds: Option<f64>| cell(seconds.map(milliseconds));
        let words = |parts: [&Option<String>; 2]| {
            output::list_cell(&Vec::from_iter(parts.into_iter().flatten().cloned()), " ")
        };
        adapters.push(vec![
            device.name.to_string(),
            words([&hardware.driver, &hardware.driver_version]),
            cell(hardware.firmware.as_ref()),
            words([&hardware.board, &hardware.pci_id]),
            words([&hardware.link_layer, &hardware.is_vf.then(|| "VF".into())]),
            format!(
                "{}; {}",
                time(results.add.call_seconds),
                time(results.add.move_seconds)
            ),
            format!(
                "{}; {}",
                time(results.del.call_seconds),
                time(results.del.move_seconds)
            ),
        ]);
    }
    text += &table(
        &[
            "Device",
            "Driver",
            "Firmware",
            "Board",
            "Link",
            "ADD; its move",
            "DEL; its move",
        ],
        adapters,
    );

    for tested in all {
        text += &format!("\n## {}\n", escaped(tested.device.name.as_str()));
        let row = |row: Row<'_>| {
            let detail = match (row.step, row.status) {
                ("free", "failed") => "the device cannot be taken".into(),
                (_, "passed") => row.message.into(),
                _ => disguised(row.message),
            };
            vec![row.step.into(), row.status.replace('_', " "), detail]
        };
        text += &table(
            &["Step", "Result", "Detail"],
            tested.rows().into_iter().map(row),
        );
    }
    text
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

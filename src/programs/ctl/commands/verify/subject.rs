//! A device to test, and what has come of that.

use std::path::Path;

use serde::Serialize;

use super::steps::{Results, Step};
use crate::programs::ctl::system::versions::read_line;
use crate::{DeviceName, NodeDevice, Sysfs};

pub(super) const UNREACHED: &str = "the test ended before this step";

pub(super) struct Subject {
    pub device: NodeDevice,
    /// In a pod each port is tested on its own.
    pub port_in_pod: Option<u32>,
    pub hardware: AdapterModel,
    pub results: Results,
    pub verdict: Verdict,
}

#[derive(PartialEq, Eq)]
pub(super) enum Verdict {
    Passed,
    Failed,
    /// `--all` has left it out, for this reason.
    LeftOut(String),
    /// The run ended first.
    NotTested,
}

#[derive(PartialEq, Eq, Serialize)]
pub(super) struct Row<'a> {
    pub step: &'static str,
    pub status: &'static str,
    pub message: &'a str,
    pub remedy: Option<&'a str>,
}

impl Subject {
    pub fn new(device: NodeDevice, port_in_pod: Option<u32>) -> Self {
        Self {
            hardware: AdapterModel::read(&device.name),
            device,
            port_in_pod,
            results: Results::default(),
            verdict: Verdict::NotTested,
        }
    }

    pub fn is_left_out(&self) -> bool {
        matches!(self.verdict, Verdict::LeftOut(_))
    }

    pub fn rows(&self) -> Vec<Row<'_>> {
        let mut rows = Vec::new();
        for step in Step::ALL {
            let (status, message, remedy) = match self.results.of(step) {
                Some(Ok(message)) => ("passed", message.as_str(), None),
                Some(Err(miss)) if miss.remedy().is_some() => {
                    ("failed", miss.message(), miss.remedy())
                }
                Some(Err(miss)) => ("not_tested", miss.message(), None),
                None => ("not_tested", UNREACHED, None),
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
}

/// What an adapter is. Nothing here identifies the node.
#[derive(Default, Serialize)]
pub(super) struct AdapterModel {
    pub driver: Option<String>,
    /// Only an out-of-tree driver has one.
    pub driver_version: Option<String>,
    pub firmware: Option<String>,
    pub board: Option<String>,
    pub pci_id: Option<String>,
    pub link_layer: Option<String>,
    pub is_vf: bool,
}

impl AdapterModel {
    fn read(name: &DeviceName) -> Self {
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

//! What a test compares before, during and after a pod's life.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use super::network::Network;
use super::steps::{Outcome, failed};
use super::waiting::despite_signals;
use crate::programs::ctl::output::cell;
use crate::{DeviceName, Namespace, NodeDevice};

const REPORT_IT: &str = "send us this report, with the output of `rdmactl events`";

/// A device's name, and the QoS of its first RoCE port as far as the kernel tells it.
#[derive(PartialEq, Eq)]
pub(super) struct DeviceSettings {
    name: DeviceName,
    pub is_roce: bool,
    pub type_of_service: Option<u8>,
    traffic_class: Option<u8>,
    /// Only NVIDIA's own driver has one.
    can_have_class: bool,
}

impl DeviceSettings {
    pub fn read(namespace: &Namespace, name: &DeviceName) -> Outcome<Self> {
        let sysfs = namespace.sysfs()?;
        let mut roce_ports = Vec::new();
        for port in sysfs.ports(name)? {
            roce_ports.extend(sysfs.is_roce(name, port)?.then_some(port));
        }
        let roce = roce_ports.first().copied();

        let mut settings = Self {
            name: name.clone(),
            is_roce: roce.is_some(),
            type_of_service: None,
            traffic_class: None,
            can_have_class: false,
        };
        if let Some(port) = roce {
            settings.type_of_service = match crate::type_of_service(name, &[port]) {
                Err(crate::Error::SharedName(_)) => None,
                values => values?.get(&port).copied(),
            };
            settings.traffic_class = crate::traffic_class(sysfs, name, port)?;
            settings.can_have_class = sysfs.has_traffic_class(name)?;
        }
        Ok(settings)
    }

    /// For a device in a pod: it has what the network asks for, and otherwise what it had `before`.
    pub fn ensure_follow(&self, network: &Network, before: &Self) -> Outcome {
        let has_its_name = match network.device_name() {
            Some(template) if template.contains('{') => self.name != before.name,
            Some(name) => self.name.as_str() == name,
            None => self.name == before.name,
        };

        // A class that the host forces gives way to the network's type of service.
        let (tos, tc) = network.qos();
        let tc = tc.or(before.traffic_class.map(|forced| tos.unwrap_or(forced)));
        let tos = tos.or(before.type_of_service);
        let has_its_tos =
            self.type_of_service.is_none() || tos.is_none() || self.type_of_service == tos;
        let has_its_class = !self.can_have_class || self.traffic_class == tc;

        if has_its_name && has_its_tos && has_its_class {
            return Ok(self.describe());
        }
        let asked_for = format!("type of service {}, traffic class {}", cell(tos), cell(tc));
        Err(failed(
            format!(
                "it has {}, where the network means {asked_for}",
                self.describe()
            ),
            REPORT_IT,
        ))
    }

    pub fn ensure_equal(&self, before: &Self) -> Outcome<()> {
        if self == before {
            return Ok(());
        }
        let message = format!("it has {}, and had {}", self.describe(), before.describe());
        Err(failed(
            message,
            format!("set those back by hand, and {REPORT_IT}"),
        ))
    }

    fn describe(&self) -> String {
        let mut words = format!("name {}", self.name);
        if let Some(tos) = self.type_of_service {
            words += &format!(", type of service {tos}");
        }
        if self.is_roce && self.can_have_class {
            words += &format!(", traffic class {}", cell(self.traffic_class));
        }
        words
    }
}

/// The directory of each other device's `uverbsN`, which lies inside that of its bus device.
pub(super) struct VerbsFiles(Vec<PathBuf>);

impl VerbsFiles {
    pub fn of_others(device: &NodeDevice) -> Outcome<Self> {
        let own = Namespace::current().char_devices(&device.name)?;

        let mut directories = Vec::new();
        for entry in fs::read_dir("/sys/class/infiniband_verbs")
            .into_iter()
            .flatten()
        {
            let entry = entry?;
            if own
                .iter()
                .all(|file| !file.path.ends_with(entry.file_name()))
            {
                directories.extend(entry.path().canonicalize());
            }
        }
        Ok(Self(directories))
    }

    /// A pod that starts meanwhile takes its device's file away for a moment, so this waits.
    pub fn ensure_are_unchanged(&self, timeout: Duration) -> Outcome<()> {
        let missing = || self.0.iter().find(|directory| !directory.exists());
        despite_signals(timeout, || Outcome::Ok(missing().is_none().then_some(())))?;

        match missing().and_then(|directory| directory.file_name()) {
            None => Ok(()),
            Some(name) => Err(failed(
                format!("another device has lost its {}", name.display()),
                "see `rdmactl doctor`, and `rdmactl events` for a move that ran at the same time",
            )),
        }
    }
}

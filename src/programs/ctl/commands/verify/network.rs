//! The network that a test runs: the user's own, or our plugin alone.

#![expect(
    clippy::indexing_slicing,
    reason = "a JSON value gives null for a key that it lacks"
)]

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::NodeDevice;
use crate::programs::ctl::commands::validate::network::Severity;
use crate::programs::ctl::commands::validate::{self, Chosen};
use crate::programs::ctl::error::{Error, Result};

/// The keys by which plugins name a device or its interface.
const DEVICE_KEYS: [&str; 5] = ["deviceID", "pciBusID", "rdmaDevice", "device", "master"];
/// host-device's other ways, which we cannot follow.
const OTHER_KEYS: [&str; 2] = ["hwaddr", "kernelpath"];

/// Each plugin's whole configuration, in the order of ADD.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Network {
    pub plugins: Vec<Value>,
}

impl Network {
    /// Reads a conflist, a single configuration or a NetworkAttachmentDefinition.
    pub fn read(path: &Path) -> Result<Self> {
        let refuse = |reason: &str| Error::Verify(format!("{}: {reason}", path.display()));

        for checked in validate::check_file(path, Chosen::ByName) {
            let mut problems = checked.report.problems.iter();
            if let Some(error) =
                problems.find(|problem| problem.severity == Severity::Error && !problem.is_harmless)
            {
                return Err(refuse(&error.message));
            }
        }
        let list = validate::only_network_in(path).ok_or_else(|| {
            refuse("it must hold one conflist or one NetworkAttachmentDefinition")
        })?;

        let mut plugins = list["plugins"]
            .as_array()
            .cloned()
            .unwrap_or(vec![list.clone()]);
        for plugin in plugins.iter_mut().filter_map(Value::as_object_mut) {
            if OTHER_KEYS.iter().any(|key| plugin.contains_key(*key)) {
                return Err(refuse(
                    "name the interface by device or pciBusID, so that we can check it first",
                ));
            }
            for key in ["name", "cniVersion"] {
                plugin.insert(key.into(), list[key].clone());
            }
        }

        let network = Self { plugins };
        match network.ours() {
            Some(_) => Ok(network),
            None => Err(refuse("the network has no plugin whose type is rdma")),
        }
    }

    /// Our plugin alone. An empty `name` keeps the device's.
    pub fn of_test(
        device: &NodeDevice,
        name: &str,
        dscp: Option<u8>,
        data_dir: Option<&Path>,
    ) -> Self {
        let entry = json!({
            "cniVersion": "1.0.0",
            "name": "rdmactl-verify",
            "type": "rdma",
            "deviceID": device.bus_id,
            "rdmaDevice": device.name,
            "rdmaDeviceName": name,
            "rdmaQoS": {"dscp": dscp},
            "moveParentDevice": true,
            "onSharedMode": "pass",
            "dataDir": data_dir.map(Path::to_string_lossy),
        });
        Self {
            plugins: vec![entry],
        }
    }

    /// Each device or interface that the network names.
    pub fn named_devices(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for plugin in &self.plugins {
            names.extend(DEVICE_KEYS.iter().filter_map(|key| plugin[key].as_str()));
        }
        names.retain(|name| !name.is_empty());
        names
    }

    /// The network as multus would run it for a pod that was given this device.
    pub fn allocated(&self, device: &NodeDevice) -> Self {
        let mut network = self.clone();
        // Without another plugin, the test may stack an interface itself.
        if let [Value::Object(ours)] = network.plugins.as_mut_slice() {
            ours.insert("moveParentDevice".into(), true.into());
        }
        if self.named_devices().is_empty() {
            for plugin in network.plugins.iter_mut().filter_map(Value::as_object_mut) {
                plugin
                    .extend(["deviceID", "pciBusID"].map(|key| (key.into(), json!(device.bus_id))));
                if device.bus_id.is_none() && plugin.get("type").is_some_and(|kind| kind == "rdma")
                {
                    plugin.insert("rdmaDevice".into(), json!(device.name));
                }
            }
        }
        network
    }

    pub fn is_ours_alone(&self) -> bool {
        self.plugins.len() == 1
    }

    /// Whether a plugin may take the device's own interface from the host.
    pub fn may_take_interface(&self) -> bool {
        !self.is_ours_alone() && self.plugins.iter().all(|plugin| plugin["master"].is_null())
    }

    pub fn ours(&self) -> Option<&Value> {
        self.plugins.iter().find(|plugin| is_ours(plugin))
    }

    /// The name that it asks for, which may hold placeholders.
    pub fn device_name(&self) -> Option<&str> {
        self.ours()?["rdmaDeviceName"].as_str()
    }

    /// The type of service and the traffic class that it asks for.
    pub fn qos(&self) -> (Option<u8>, Option<u8>) {
        let number = |key: &str| u8::try_from(self.ours()?["rdmaQoS"][key].as_u64()?).ok();
        let unless_zero = |key: &str| number(key).filter(|value| *value != 0);
        (
            unless_zero("tos").or(number("dscp").map(|dscp| dscp << 2)),
            unless_zero("tc"),
        )
    }
}

pub(super) fn is_ours(plugin: &Value) -> bool {
    plugin["type"] == "rdma"
}

//! The device-info file, which multus publishes in the pod's `network-status` annotation.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::error::{Error, Result};
use crate::files;
use crate::types::bus::BusId;
use crate::types::device::DeviceName;

/// The mode that multus gives the file.
const DEFAULT_MODE: u32 = 0o444;

/// The file as it was before ADD. A missing or empty one has no fields.
pub(super) struct DeviceInfoFile {
    path: PathBuf,
    fields: Map<String, Value>,
}

impl DeviceInfoFile {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = files::read(path)?.unwrap_or_default();
        let fields = match bytes.trim_ascii() {
            [] => Map::new(),
            json => {
                serde_json::from_slice(json).map_err(|cause| Error::io("decode", path, cause))?
            }
        };

        Ok(Self {
            path: path.into(),
            fields,
        })
    }

    /// Writes the device's name into the file, and keeps the other fields.
    pub fn publish(&self, bus: Option<&BusId>, name: &DeviceName) -> Result<()> {
        let mut fields = self.fields.clone();
        if let Some(bus) = bus.filter(|bus| bus.is_pci()) {
            describe_as_pci(&mut fields, bus);
        }

        // Only the `pci` type has a place for the name.
        let Some(Value::Object(pci)) = fields.get_mut("pci") else {
            return Ok(());
        };
        pci.insert("rdma-device".into(), name.as_str().into());

        let mode = match files::status(&self.path)? {
            Some(status) => status.mode() & 0o777,
            None => DEFAULT_MODE,
        };
        let bytes = files::to_json(&self.path, &fields)?;
        files::replace(&self.path, &temporary_file_of(&self.path), mode, &bytes)
    }
}

/// Adds the fields of a PCI device that are missing, unless the file is of another type.
fn describe_as_pci(fields: &mut Map<String, Value>, bus: &BusId) {
    let is_absent =
        |value: Option<&Value>| value.is_none_or(|value| value.is_null() || value == "");
    let kind = fields.get("type");
    if !is_absent(kind) && kind != Some(&json!("pci")) {
        return;
    }

    for (key, default) in [
        ("type", json!("pci")),
        ("version", json!("1.1.0")),
        ("pci", json!({"pci-address": bus})),
    ] {
        if is_absent(fields.get(key)) {
            fields.insert(key.into(), default);
        }
    }
}

fn temporary_file_of(path: &Path) -> PathBuf {
    path.with_added_extension("rdma-draft")
}

/// Removes what a killed write left.
pub(super) fn remove_temporary_file(path: &Path) {
    let _ = files::remove(&temporary_file_of(path));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The file after ADD, or `None` if ADD fails.
    fn published(before: &[u8]) -> Option<Value> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, before).unwrap();

        let (bus, name) = ("0000:3b:00.2".parse().unwrap(), "rail".parse().unwrap());
        let read = DeviceInfoFile::read(file.path()).ok()?;
        read.publish(Some(&bus), &name).ok()?;
        Some(serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap())
    }

    #[test]
    fn any_file_with_a_place_for_the_name_gets_it() {
        for before in [
            "",
            r#"{"pci":null}"#,
            r#"{"type":5,"pci":{"rdma-device":"old"}}"#,
        ] {
            let after = published(before.as_bytes()).unwrap();
            assert_eq!(after["pci"]["rdma-device"], "rail", "{before}");
        }
    }

    #[test]
    fn a_file_that_cannot_be_kept_as_it_is_fails_add() {
        for before in [&b"{\"note\":\"\xff\"}"[..], br#"{"pci":{"\ud800":1}}"#] {
            assert_eq!(published(before), None);
        }
    }
}

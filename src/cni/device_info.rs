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

        let mut fields = Map::new();
        if !bytes.trim_ascii().is_empty() {
            fields =
                serde_json::from_slice(&bytes).map_err(|cause| Error::io("decode", path, cause))?;
        }
        Ok(Self {
            path: path.into(),
            fields,
        })
    }

    /// Writes the device's name into the file, and keeps the other fields. Only the `pci` type has
    /// a place for the name, so any other file is left alone.
    pub fn publish(&self, bus: Option<&BusId>, name: &DeviceName) -> Result<()> {
        let mut fields = self.fields.clone();

        let is_pci_type = fields.get("type").is_none_or(|kind| kind == "pci");
        if let Some(bus) = bus
            && bus.is_pci()
            && is_pci_type
        {
            fields.entry("type").or_insert("pci".into());
            fields.entry("version").or_insert("1.1.0".into());
            fields.entry("pci").or_insert(json!({"pci-address": bus}));
        }
        let Some(Value::Object(pci)) = fields.get_mut("pci") else {
            return Ok(());
        };
        pci.insert("rdma-device".into(), name.as_str().into());

        let mode = match files::status(&self.path)? {
            Some(status) => status.mode() & 0o777,
            None => DEFAULT_MODE,
        };
        let text = Value::from(fields).to_string();
        files::replace(
            &self.path,
            &temporary_file_of(&self.path),
            mode,
            text.as_bytes(),
        )
    }
}

fn temporary_file_of(path: &Path) -> PathBuf {
    path.with_added_extension("rdma-draft")
}

/// Removes what a killed write left.
pub(super) fn remove_temporary_file(path: &Path) {
    let _ = files::remove(&temporary_file_of(path));
}

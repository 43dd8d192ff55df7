//! The device-info file, which multus publishes in the pod's `network-status` annotation.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::error::{Error, Result};
use crate::files;
use crate::types::bus::BusId;
use crate::types::device::DeviceName;

/// The file's new text, made before anything is changed.
pub(super) struct Update<'a> {
    path: &'a Path,
    text: String,
}

impl<'a> Update<'a> {
    /// `None` when the file has no place for the name: only its `pci` type does.
    pub fn prepare(path: &'a Path, bus: Option<&BusId>, name: &DeviceName) -> Result<Option<Self>> {
        let bytes = files::read(path)?.filter(|bytes| !bytes.trim_ascii().is_empty());
        let mut info: Map<String, Value> = match bytes {
            Some(bytes) => {
                serde_json::from_slice(&bytes).map_err(|cause| Error::io("decode", path, cause))?
            }
            None => Map::new(),
        };
        let is_pci_type = info.get("type").is_none_or(|kind| kind == "pci");
        if let Some(bus) = bus.filter(|bus| bus.is_pci() && is_pci_type) {
            info.entry("type").or_insert("pci".into());
            info.entry("version").or_insert("1.1.0".into());
            info.entry("pci")
                .or_insert_with(|| json!({"pci-address": bus}));
        }
        let Some(pci) = info.get_mut("pci").and_then(Value::as_object_mut) else {
            return Ok(None);
        };
        pci.insert("rdma-device".into(), name.as_str().into());
        Ok(Some(Self {
            path,
            text: Value::from(info).to_string(),
        }))
    }

    pub fn write(&self) -> Result<()> {
        let mode = fs::metadata(self.path).map_or(0o444, |status| status.mode() & 0o777);
        files::replace(self.path, &draft_of(self.path), mode, self.text.as_bytes())
    }
}

fn draft_of(path: &Path) -> PathBuf {
    path.with_added_extension("rdma-draft")
}

/// Removes what a killed write left.
pub(super) fn discard_draft(path: &Path) {
    let _ = fs::remove_file(draft_of(path));
}

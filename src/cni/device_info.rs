//! The device-info file, which multus publishes in the pod's `network-status` annotation.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::config::{Object, quoted};
use crate::error::{Error, Result};
use crate::files;
use crate::types::bus::BusId;
use crate::types::device::DeviceName;

/// The mode that multus gives the file.
const DEFAULT_MODE: u32 = 0o444;

/// The file as it was before ADD. A missing or empty one has no fields.
pub(super) struct DeviceInfoFile {
    path: PathBuf,
    text: String,
}

impl DeviceInfoFile {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = files::read(path)?.unwrap_or_default();
        let text = match bytes.trim_ascii() {
            [] => "{}".into(),
            json => String::from_utf8_lossy(json).into_owned(),
        };

        Object::parse(&text).map_err(|cause| Error::io("decode", path, cause))?;
        Ok(Self {
            path: path.into(),
            text,
        })
    }

    /// Writes the device's name into the file, and keeps the other fields.
    pub fn publish(&self, bus: Option<&BusId>, name: &DeviceName) -> Result<()> {
        let Some(text) = with_name(self.text.clone(), bus, name) else {
            return Ok(());
        };

        let mode = match files::status(&self.path)? {
            Some(status) => status.mode() & 0o777,
            None => DEFAULT_MODE,
        };
        files::replace(
            &self.path,
            &temporary_file_of(&self.path),
            mode,
            text.as_bytes(),
        )
    }
}

/// Only the `pci` type has a place for the name, so for any other file this returns `None`.
fn with_name(mut text: String, bus: Option<&BusId>, name: &DeviceName) -> Option<String> {
    let kind = Object::parse(&text).ok()?.text("type").ok()?;

    if let Some(bus) = bus.filter(|bus| bus.is_pci())
        && kind.is_none_or(|kind| kind == "pci")
    {
        let address = format!(r#"{{"pci-address":"{bus}"}}"#);
        let defaults = [
            ("type", r#""pci""#),
            ("version", r#""1.1.0""#),
            ("pci", &address),
        ];

        for (key, value) in defaults {
            let fields = Object::parse(&text).ok()?;
            if fields.raw(key).ok()?.is_none() {
                text = fields.with(key, value);
            }
        }
    }

    let fields = Object::parse(&text).ok()?;
    let pci: Object<'_> = fields.get("pci", "an object").ok()??;
    Some(fields.with("pci", &pci.with("rdma-device", &quoted(name.as_str()))))
}

fn temporary_file_of(path: &Path) -> PathBuf {
    path.with_added_extension("rdma-draft")
}

/// Removes what a killed write left.
pub(super) fn remove_temporary_file(path: &Path) {
    let _ = files::remove(&temporary_file_of(path));
}

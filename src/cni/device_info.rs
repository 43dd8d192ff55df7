//! The device-info file, which multus publishes in the pod's `network-status` annotation.

use std::io;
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
            json => String::from_utf8(json.into()).map_err(|cause| undecodable(path, cause))?,
        };

        Object::parse(&text).map_err(|cause| Error::io("decode", path, cause))?;
        Ok(Self {
            path: path.into(),
            text,
        })
    }

    /// Writes the device's name into the file, and keeps the other fields.
    pub fn publish(&self, bus: Option<&BusId>, name: &DeviceName) -> Result<()> {
        let changed = with_name(self.text.clone(), bus, name);
        let Some(text) = changed.map_err(|cause| undecodable(&self.path, cause))? else {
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

/// Either of the errors that reading JSON can give.
type Cause = Box<dyn std::error::Error>;

fn undecodable(path: &Path, cause: impl ToString) -> Error {
    Error::io("decode", path, io::Error::other(cause.to_string()))
}

/// Only the `pci` type has a place for the name, so for any other file this returns `None`.
fn with_name(
    mut text: String,
    bus: Option<&BusId>,
    name: &DeviceName,
) -> Result<Option<String>, Cause> {
    let kind = Object::parse(&text)?.raw("type")?;

    if let Some(bus) = bus.filter(|bus| bus.is_pci())
        && kind.is_none_or(|kind| kind.get() == r#""pci""#)
    {
        let address = format!(r#"{{"pci-address":"{bus}"}}"#);
        let defaults = [
            ("type", r#""pci""#),
            ("version", r#""1.1.0""#),
            ("pci", &address),
        ];

        for (key, value) in defaults {
            let fields = Object::parse(&text)?;
            if fields.raw(key)?.is_none() {
                text = fields.with(key, value);
            }
        }
    }

    let fields = Object::parse(&text)?;
    let Some(pci) = fields.raw("pci")?.filter(|pci| pci.get().starts_with('{')) else {
        return Ok(None);
    };
    let pci = Object::parse(pci.get())?.with("rdma-device", &quoted(name.as_str()));
    Ok(Some(fields.with("pci", &pci)))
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
    fn published(before: &[u8]) -> Option<serde_json::Value> {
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
        for before in [
            &b"{\"note\":\"\xff\"}"[..],
            br#"{"pci":{"a":1},"pci":{"a":2}}"#,
            br#"{"pci":{"\ud800":1}}"#,
        ] {
            assert_eq!(published(before), None);
        }
    }
}

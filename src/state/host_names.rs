//! The cache's list of host names. It leads from a name to the parents whose records may have it.
//!
//! Each line is a parent and a name, with a space between them. A pair is listed before any record
//! that has it is written, and may stay listed after the last of those is removed.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::error::{Error, Result};
use crate::files;
use crate::types::bus::BusId;
use crate::types::device::DeviceName;

/// It is beside the parents' files, and no parent has this name.
pub(super) const PATH: &str = "/run/rdma-cni/devices/host-names";
/// The last line, without which the list is torn.
const END: &str = "end\n";
const NO_BUS_DEVICE: &str = "-";

#[derive(Default)]
pub(super) struct HostNames {
    lines: String,
}

impl HostNames {
    /// Returns `None` if the list is missing or torn.
    pub fn read() -> Result<Option<Self>> {
        let bytes = files::read(Path::new(PATH))?.unwrap_or_default();
        Ok(String::from_utf8(bytes).ok().and_then(Self::decode))
    }

    fn decode(text: String) -> Option<Self> {
        let lines = text.strip_suffix(END)?;

        // A torn list can also stop just after a name that ends in "end".
        let is_whole = lines.is_empty() || lines.ends_with('\n');
        is_whole.then(|| Self {
            lines: lines.to_owned(),
        })
    }

    pub fn write(&self) -> Result<()> {
        let path = Path::new(PATH);
        let mut file = files::create(path, OpenOptions::new().truncate(true).mode(0o600))?;

        file.write_all(format!("{}{END}", self.lines).as_bytes())
            .map_err(|cause| Error::io("write", path, cause))
    }

    pub fn add(&mut self, parent: &Option<BusId>, name: &DeviceName) {
        let parent = parent.as_ref().map_or(NO_BUS_DEVICE, BusId::as_str);
        self.lines.push_str(parent);
        self.lines.push_str(&end_of_line(name));
    }

    pub fn parents_of(&self, name: &DeviceName) -> Vec<Option<BusId>> {
        let end = end_of_line(name);
        let mut parents = Vec::new();

        // Most names are not listed at all, which one search shows.
        if !self.lines.contains(&end) {
            return parents;
        }
        for line in self.lines.split_inclusive('\n') {
            if let Some(parent) = line.strip_suffix(&end) {
                parents.push(parent.parse().ok());
            }
        }
        parents
    }
}

/// The kernel allows white space in a name, but not `/`.
fn end_of_line(name: &DeviceName) -> String {
    format!(" {}\n", name.as_str().replace([' ', '\n'], "/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> DeviceName {
        text.parse().unwrap()
    }

    #[test]
    fn a_name_leads_to_its_own_parents_alone() {
        let [first, second] = ["0000:3b:00.2", "mlx5_core.sf.4"].map(|bus| bus.parse().ok());
        let mut names = HostNames::default();
        names.add(&first, &name("mlx5_1"));
        names.add(&first, &name("x mlx5_1\nend"));
        names.add(&second, &name("mlx5_10"));
        names.add(&None, &name("mlx5_1"));

        assert_eq!(names.parents_of(&name("mlx5_1")), [first.clone(), None]);
        assert_eq!(names.parents_of(&name("x mlx5_1\nend")), [first]);
        assert_eq!(names.parents_of(&name("5_1")), []);
    }

    #[test]
    fn a_list_that_is_cut_anywhere_is_not_believed() {
        let mut names = HostNames::default();
        names.add(&None, &name("backend"));
        names.add(&None, &name("end"));
        let whole = format!("{}{END}", names.lines);

        for length in 0..whole.len() {
            assert!(HostNames::decode(whole[..length].into()).is_none());
        }
        assert!(HostNames::decode(whole).is_some());
    }
}

//! `tc/<port>/traffic_class`, a file that only NVIDIA's own driver has.

use nix::errno::Errno;

use crate::error::{Result, Unless};
use crate::kernel::sysfs::{Sysfs, device_directory};
use crate::types::device::DeviceName;

/// What came of an attempt to change a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Change {
    Made,
    /// The node has no such setting: it lacks the `rdma_cm` module, or NVIDIA's own driver.
    Unsupported,
}

fn path(device: &DeviceName, port: u32) -> String {
    format!("{}/tc/{port}/traffic_class", device_directory(device))
}

/// The class, or `None` if it is unset or the driver has none.
pub(super) fn read(sysfs: &Sysfs, device: &DeviceName, port: u32) -> Result<Option<u8>> {
    let text = sysfs
        .tree()
        .read(&path(device, port))
        .unless(Errno::ENOENT)?;
    Ok(text.as_deref().and_then(parse))
}

/// Sets or unsets the class.
pub(super) fn write(
    sysfs: &Sysfs,
    device: &DeviceName,
    port: u32,
    class: Option<u8>,
) -> Result<Change> {
    let text = match class {
        Some(class) => class.to_string(),
        None => "-1".to_owned(),
    };

    match sysfs.tree().write(&path(device, port), &text) {
        Ok(()) => Ok(Change::Made),
        Err(error) if error.is(Errno::ENOENT) => Ok(Change::Unsupported),
        Err(error) => Err(error),
    }
}

/// The file is empty when unset. Its other lines are rules for single flows.
fn parse(text: &str) -> Option<u8> {
    text.lines()
        .find_map(|line| line.strip_prefix("Global tclass=")?.trim().parse().ok())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_global_class_counts() {
        assert_eq!(super::parse(""), None);
        assert_eq!(super::parse("Global tclass=0"), Some(0));
        assert_eq!(
            super::parse("Global tclass=106\ntclass=16,src_ip=192.0.2.1"),
            Some(106)
        );
        assert_eq!(super::parse("tclass=16,src_ip=192.0.2.1"), None);
    }
}

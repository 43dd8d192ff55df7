//! `tc/<port>/traffic_class`, a file that only NVIDIA's own driver has.

use nix::errno::Errno;

use crate::error::{Result, Unless};
use crate::kernel::sysfs::{Sysfs, device_directory};
use crate::types::device::DeviceName;

fn path(device: &DeviceName, port: u32) -> String {
    format!("{}/tc/{port}/traffic_class", device_directory(device))
}

pub(super) fn read(sysfs: &Sysfs, device: &DeviceName, port: u32) -> Result<Option<u8>> {
    Ok(sysfs
        .tree()
        .read(&path(device, port))
        .unless(Errno::ENOENT)?
        .as_deref()
        .and_then(parse))
}

/// Sets or unsets the class. Returns whether the file exists.
pub(super) fn write(
    sysfs: &Sysfs,
    device: &DeviceName,
    port: u32,
    class: Option<u8>,
) -> Result<bool> {
    let text = class.map_or(-1, i16::from).to_string();
    Ok(sysfs
        .tree()
        .write(&path(device, port), &text)
        .unless(Errno::ENOENT)?
        .is_some())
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

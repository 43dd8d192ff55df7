//! Whether a pod can send on its device.

use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::sysfs::Sysfs;
use crate::types::device::DeviceName;

/// Whether the pod sees any GID of a device that `sysfs` shows. A driver that hides a GID from a
/// namespace, as NVIDIA's does, also refuses to send from it there.
pub fn sees_a_gid(pod: &Namespace, sysfs: &Sysfs, device: &DeviceName) -> Result<bool> {
    pod.enter(|| {
        for port in sysfs.ports(device)? {
            if sysfs.next_gid(device, port, 0)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    })
}

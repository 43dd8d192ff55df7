//! Whether a pod can send on its device.

use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::sysfs::Sysfs;
use crate::types::device::DeviceName;

/// Whether a device that `sysfs` shows has a table of RoCE GIDs, and the pod sees no GID at all. A
/// driver that hides a GID from a namespace, as NVIDIA's does, also refuses to send from it there.
pub fn lacks_gids(pod: &Namespace, sysfs: &Sysfs, device: &DeviceName) -> Result<bool> {
    pod.enter(|| {
        let mut has_table = false;
        for port in sysfs.ports(device)? {
            if sysfs.next_gid(device, port, 0)?.is_some() {
                return Ok(false);
            }
            // The ports of a PF's switch have none.
            has_table |= sysfs.is_roce(device, port)? && sysfs.has_gid_slot(device, port, 0)?;
        }
        Ok(has_table)
    })
}

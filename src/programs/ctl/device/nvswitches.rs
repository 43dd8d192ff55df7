//! Keeps us from reading the counters of a function that manages the server's NVSwitches. Each such
//! read fails in the firmware, and adds to the kernel's log.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use crate::{BusId, DeviceCounters, Managed, NodeDevice, Sysfs};

/// The answer is slow to find and never changes, and the exporter asks at every scrape.
static IS_NVSWITCH_FUNCTION: Mutex<BTreeMap<Option<BusId>, bool>> = Mutex::new(BTreeMap::new());

/// A device's counters, or `None` if it is such a function.
pub fn counters_unless_nvswitch(
    sysfs: &Sysfs,
    device: &NodeDevice,
) -> crate::Result<Option<DeviceCounters>> {
    let mut known = IS_NVSWITCH_FUNCTION
        .lock()
        .unwrap_or_else(PoisonError::into_inner);
    let is_nvswitch = match known.get(&device.bus_id) {
        Some(answer) => *answer,
        None => sysfs.manages(&device.name)? == Some(Managed::NvSwitches),
    };
    known.insert(device.bus_id.clone(), is_nvswitch);

    if is_nvswitch {
        return Ok(None);
    }
    sysfs.counters(&device.name).map(Some)
}

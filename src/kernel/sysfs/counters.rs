//! Counters, as raw as the kernel gives them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Sysfs, device_directory, port_directory};
use crate::error::{Error, Result};
use crate::types::device::DeviceName;

/// Counters by their file names. One that is not a number or cannot be read is absent.
pub type Counters = BTreeMap<String, u64>;

/// The counters of one port. A directory that the driver lacks is empty.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct PortCounters {
    /// The port's number.
    pub port: u32,
    /// InfiniBand's standard counters. The data counters count 4-byte words.
    pub counters: Counters,
    /// The 64-bit counters of old kernels, whose standard ones have 32 bits.
    pub counters_ext: Counters,
    /// The driver's own counters.
    pub hw_counters: Counters,
    /// What could not be read. Each cost only its own value.
    #[serde(skip)]
    pub errors: Vec<Error>,
}

impl PortCounters {
    /// A standard counter, from `counters_ext` if that has a wider one.
    pub fn widest(&self, name: &str) -> Option<u64> {
        self.counters_ext
            .get(&format!("{name}_64"))
            .or(self.counters.get(name))
            .copied()
    }

    /// The bytes received: `port_rcv_data` times 4.
    pub fn received_bytes(&self) -> Option<u64> {
        self.widest("port_rcv_data")?.checked_mul(4)
    }

    /// The bytes sent: `port_xmit_data` times 4.
    pub fn transmitted_bytes(&self) -> Option<u64> {
        self.widest("port_xmit_data")?.checked_mul(4)
    }
}

/// All the counters of one device.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct DeviceCounters {
    /// Those that the driver keeps for the whole device, as EFA does.
    pub hw_counters: Counters,
    /// Each port's, in order.
    pub ports: Vec<PortCounters>,
    /// What could not be read of the device's own.
    #[serde(skip)]
    pub errors: Vec<Error>,
}

impl Sysfs {
    /// The counters of a device and of all its ports.
    pub fn counters(&self, device: &DeviceName) -> Result<DeviceCounters> {
        let ports = self
            .ports(device)?
            .into_iter()
            .map(|port| self.read_port(device, port))
            .collect();
        let mut errors = Vec::new();
        let hw_counters = self.read_directory(
            &format!("{}/hw_counters", device_directory(device)),
            &mut errors,
        );
        Ok(DeviceCounters {
            hw_counters,
            ports,
            errors,
        })
    }

    /// The counters of one port.
    pub fn port_counters(&self, device: &DeviceName, port: u32) -> Result<PortCounters> {
        self.existing_port(device, port)?;
        Ok(self.read_port(device, port))
    }

    fn read_port(&self, device: &DeviceName, port: u32) -> PortCounters {
        let mut errors = Vec::new();
        let [counters, counters_ext, hw_counters] = ["counters", "counters_ext", "hw_counters"]
            .map(|name| {
                self.read_directory(
                    &format!("{}/{name}", port_directory(device, port)),
                    &mut errors,
                )
            });
        PortCounters {
            port,
            counters,
            counters_ext,
            hw_counters,
            errors,
        }
    }

    fn read_directory(&self, directory: &str, errors: &mut Vec<Error>) -> Counters {
        let names = self
            .tree
            .list(directory)
            .map_err(|error| errors.push(error))
            .unwrap_or_default();
        // `lifespan` sets how long the kernel caches the others. EINVAL is the successor of the
        // text "N/A (no PMA)": the driver has no such counter.
        let values = names
            .into_iter()
            .filter(|name| name != "lifespan")
            .filter_map(|name| {
                let text = self
                    .attribute(directory, &name)
                    .map_err(|error| errors.push(error))
                    .ok()??;
                Some((name, text.parse().ok()?))
            });
        values.collect()
    }
}

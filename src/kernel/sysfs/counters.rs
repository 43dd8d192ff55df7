//! Counters, as raw as the kernel gives them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Sysfs, device_directory, port_directory};
use crate::error::{Error, Result};
use crate::kernel::netlink::nldev::NamespaceMode;
use crate::types::device::DeviceName;

/// Counters by their file names. One that is not a number or cannot be read is absent.
pub type Counters = BTreeMap<String, u64>;

/// The bits of InfiniBand's standard counters, which stop at their maximum. The last four have 64 on
/// any adapter of today's.
const WIDTHS: [(&str, u32); 17] = [
    ("VL15_dropped", 16),
    ("excessive_buffer_overrun_errors", 4),
    ("link_downed", 8),
    ("link_error_recovery", 8),
    ("local_link_integrity_errors", 4),
    ("port_rcv_constraint_errors", 8),
    ("port_rcv_errors", 16),
    ("port_rcv_remote_physical_errors", 16),
    ("port_rcv_switch_relay_errors", 16),
    ("port_xmit_constraint_errors", 8),
    ("port_xmit_discards", 16),
    ("port_xmit_wait", 32),
    ("symbol_error", 16),
    ("port_rcv_data", 32),
    ("port_rcv_packets", 32),
    ("port_xmit_data", 32),
    ("port_xmit_packets", 32),
];

/// The counters of one port. A directory that the driver lacks is empty.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct PortCounters {
    /// The port's number.
    pub port: u32,
    /// InfiniBand's standard counters. The data counters count 4-byte words. Of a switchdev PF's
    /// ports only the first has them, because the others would only repeat them.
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
        let wide = self.counters_ext.get(&format!("{name}_64"));
        wide.or(self.counters.get(name)).copied()
    }

    /// The standard counters that have stopped at their maximum, and so no longer count.
    pub fn saturated(&self) -> Vec<&'static str> {
        let mut names = Vec::new();
        for (name, bits) in WIDTHS {
            if self.widest(name) == Some((1 << bits) - 1) {
                names.push(name);
            }
        }
        names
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
    /// The counters of a device and of all its ports. In shared mode a pod's view has none.
    pub fn counters(&self, device: &DeviceName) -> Result<DeviceCounters> {
        let mut ports = Vec::new();
        let numbers = self.ports(device)?;
        let is_switchdev = numbers.len() > 1 && self.is_switchdev(device)?;

        for port in numbers {
            ports.push(self.read_port(device, port, is_switchdev));
        }

        let mut errors = Vec::new();
        let mut hw_counters = Counters::new();
        if self.shows_counters(device)? {
            let directory = format!("{}/hw_counters", device_directory(device));
            hw_counters = self.read_counters(&directory, &mut errors);
        }
        Ok(DeviceCounters {
            hw_counters,
            ports,
            errors,
        })
    }

    /// Whether this view has the device's counters. In shared mode only the machine's own namespace has
    /// them, and any other's view is known by its ports, which have none.
    ///
    /// From Linux 5.14 until 6.12.23 and its peers, such a view still lists the device's own
    /// `hw_counters`, and **reading one there can crash the node**.
    pub(crate) fn shows_counters(&self, device: &DeviceName) -> Result<bool> {
        for port in self.ports(device)? {
            for kind in ["counters", "hw_counters"] {
                if self
                    .tree
                    .exists(&format!("{}/{kind}", port_directory(device, port)))?
                {
                    return Ok(true);
                }
            }
        }

        match self.mode() {
            // A copied tree may lack the file that tells the mode.
            Err(Error::NoSubsystem) => Ok(true),
            mode => Ok(mode? == NamespaceMode::Exclusive),
        }
    }

    /// The counters of one port.
    pub fn port_counters(&self, device: &DeviceName, port: u32) -> Result<PortCounters> {
        self.existing_port(device, port)?;
        let is_switchdev = port > 1 && self.is_switchdev(device)?;
        Ok(self.read_port(device, port, is_switchdev))
    }

    fn read_port(&self, device: &DeviceName, port: u32, is_switchdev: bool) -> PortCounters {
        let directory = port_directory(device, port);
        let mut errors = Vec::new();

        // Each of these reads is a firmware command, and a switch can have hundreds of ports.
        let mut counters = Counters::new();
        if port == 1 || !is_switchdev {
            counters = self.read_counters(&format!("{directory}/counters"), &mut errors);
        }

        PortCounters {
            port,
            counters,
            counters_ext: self.read_counters(&format!("{directory}/counters_ext"), &mut errors),
            hw_counters: self.read_counters(&format!("{directory}/hw_counters"), &mut errors),
            errors,
        }
    }

    /// Reads a directory of counters. Whatever cannot be read is added to `errors`.
    fn read_counters(&self, directory: &str, errors: &mut Vec<Error>) -> Counters {
        let mut counters = Counters::new();
        let names = match self.tree.list(directory) {
            Ok(names) => names,
            Err(error) => {
                errors.push(error);
                return counters;
            }
        };

        for name in names {
            // This file is no counter. It sets how long the kernel caches the others.
            if name == "lifespan" {
                continue;
            }
            // A counter that the driver lacks reads as "N/A (no PMA)", or on newer kernels as
            // EINVAL.
            match self.attribute(directory, &name) {
                Ok(Some(text)) => {
                    if let Ok(value) = text.parse() {
                        counters.insert(name, value);
                    }
                }
                Ok(None) => {}
                Err(error) => errors.push(error),
            }
        }
        counters
    }
}

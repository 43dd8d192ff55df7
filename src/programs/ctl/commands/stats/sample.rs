//! What is read at one moment, and the rates between two of those.

use super::traffic::Rates;
use crate::{DeviceCounters, NodeDevice, PortCounters};

/// Each device's counters at one moment.
pub(super) type Sample = Vec<(NodeDevice, DeviceCounters)>;

pub(super) struct DeviceRates<'a> {
    pub device: &'a NodeDevice,
    pub ports: Vec<Rates<'a>>,
}

pub(super) fn rates_between<'a>(
    before: &'a Sample,
    after: &'a Sample,
    seconds: f64,
) -> Vec<DeviceRates<'a>> {
    let mut devices = Vec::new();

    for (device, counters) in after {
        let mut ports = Vec::new();
        for port in &counters.ports {
            ports.push(Rates {
                before: earlier_port(before, device, port.port),
                after: port,
                seconds,
            });
        }
        devices.push(DeviceRates { device, ports });
    }
    devices
}

/// A port's counters in an earlier sample. A device that has changed hands since has none, and so
/// no rate for this interval.
fn earlier_port<'a>(
    sample: &'a Sample,
    device: &NodeDevice,
    port: u32,
) -> Option<&'a PortCounters> {
    let is_same = |earlier: &NodeDevice| {
        earlier.index == device.index
            && earlier.name == device.name
            && earlier.place == device.place
    };

    let (_, counters) = sample.iter().find(|(earlier, _)| is_same(earlier))?;
    counters.ports.iter().find(|earlier| earlier.port == port)
}

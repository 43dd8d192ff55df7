//! An adapter's PCIe link.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::kernel::sysfs::device_directory;
use crate::programs::ctl::output::rate_in_words;
use crate::{BusId, DeviceName, Sysfs};

#[derive(Serialize)]
pub struct PcieLink {
    /// A lane's speed, in GT/s.
    speed: f64,
    width: u32,
    max_speed: Option<f64>,
    max_width: Option<u32>,
    /// What it carries in each direction, before the packets' headers.
    pub bits_per_second: u64,
}

impl PcieLink {
    /// `None` for a VF, a software device, and most often in a virtual machine.
    pub fn read(sysfs: &Sysfs, device: &DeviceName) -> crate::Result<Option<Self>> {
        Self::read_in(sysfs, &format!("{}/device", device_directory(device)))
    }

    pub fn of_function(sysfs: &Sysfs, function: &BusId) -> crate::Result<Option<Self>> {
        Self::read_in(sysfs, &format!("bus/pci/devices/{function}"))
    }

    fn read_in(sysfs: &Sysfs, directory: &str) -> crate::Result<Option<Self>> {
        // A speed reads `8.0 GT/s PCIe`, or `Unknown`.
        let speed = first_number(sysfs, directory, "current_link_speed")?.unwrap_or(0.0);
        let width = first_number(sysfs, directory, "current_link_width")?.unwrap_or(0);
        let (Some(of_lane), 1..=32) = (lane_bits_per_second(speed), width) else {
            return Ok(None);
        };

        Ok(Some(Self {
            speed,
            width,
            max_speed: first_number(sysfs, directory, "max_link_speed")?,
            max_width: first_number(sysfs, directory, "max_link_width")?,
            bits_per_second: of_lane * u64::from(width),
        }))
    }
}

fn first_number<T: FromStr>(
    sysfs: &Sysfs,
    directory: &str,
    file: &str,
) -> crate::Result<Option<T>> {
    let text = sysfs.attribute(directory, file)?.unwrap_or_default();
    Ok(text.split(' ').next().and_then(|word| word.parse().ok()))
}

/// The first two generations send 8 bits as 10, and the next three 128 as 130.
fn lane_bits_per_second(speed: f64) -> Option<u64> {
    let megabits: u64 = match speed {
        2.5 => 2000,
        5.0 => 4000,
        8.0 => 7877,
        16.0 => 15754,
        32.0 => 31508,
        64.0 => 64000,
        _ => return None,
    };
    Some(megabits * 1_000_000)
}

impl fmt::Display for PcieLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} GT/s x{}, for {}",
            self.speed,
            self.width,
            rate_in_words(self.bits_per_second)
        )?;
        match (self.max_speed, self.max_width) {
            (Some(speed), Some(width)) if (speed, width) != (self.speed, self.width) => {
                write!(f, ", of a possible {speed} GT/s x{width}")
            }
            _ => Ok(()),
        }
    }
}

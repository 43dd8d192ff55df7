//! The PCI function or auxiliary device that an RDMA device sits on.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// A PCI address or the name of an auxiliary device, in the kernel's spelling.
///
/// ```
/// # use rdma_cni::BusId;
/// assert_eq!("3B:00.2".parse::<BusId>()?.as_str(), "0000:3b:00.2");
/// assert!(!"mlx5_core.sf.4".parse::<BusId>()?.is_pci());
/// # Ok::<(), rdma_cni::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct BusId(String);

impl BusId {
    /// The ID as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is a PCI function rather than an auxiliary device.
    pub fn is_pci(&self) -> bool {
        self.0.contains(':')
    }

    pub(crate) fn bus_name(&self) -> &'static str {
        if self.is_pci() { "pci" } else { "auxiliary" }
    }
}

/// Reads `[DOMAIN:]BUS:SLOT.FUNCTION`, and writes it as the kernel does.
fn pci_address(text: &str) -> Option<String> {
    let (rest, function) = text.split_once('.')?;
    let (rest, slot) = rest.rsplit_once(':')?;
    let (domain, bus) = rest.split_once(':').unwrap_or(("0000", rest));

    let domain = hexadecimal(domain, 4..=8)?;
    let bus = hexadecimal(bus, 2..=2)?;
    let slot = hexadecimal(slot, 2..=2)?;
    let function = hexadecimal(function, 1..=1)?;
    if slot >= 32 || function >= 8 {
        return None;
    }
    Some(format!("{domain:04x}:{bus:02x}:{slot:02x}.{function}"))
}

fn hexadecimal(digits: &str, widths: RangeInclusive<usize>) -> Option<u32> {
    // `from_str_radix` alone would accept a sign.
    let only_digits = digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    if !only_digits || !widths.contains(&digits.len()) {
        return None;
    }
    u32::from_str_radix(digits, 16).ok()
}

/// Whether this is `<module>.<kind>.<number>`, as the kernel names an auxiliary device.
fn is_auxiliary_name(text: &str) -> bool {
    let Some((stem, number)) = text.rsplit_once('.') else {
        return false;
    };

    let is_word_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    let is_word = |part: &str| !part.is_empty() && part.bytes().all(is_word_byte);
    text.len() <= 128
        && stem.contains('.')
        && text.split('.').all(is_word)
        && number.parse::<u32>().is_ok()
}

impl FromStr for BusId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some(address) = pci_address(text) {
            return Ok(Self(address));
        }
        if is_auxiliary_name(text) {
            return Ok(Self(text.to_owned()));
        }

        let rule =
            "a PCI address such as 0000:3b:00.2 or an auxiliary device such as mlx5_core.sf.4";
        Err(Error::invalid("device ID", text, rule))
    }
}

impl TryFrom<String> for BusId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for BusId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// What an RDMA device sits on. A rebind or a move changes a device's index or name, but never this.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Parent {
    Bus(BusId),
    /// All devices that have no bus device, such as Soft-RoCE's, count as one parent's.
    Software,
}

impl Parent {
    pub fn bus(&self) -> Option<&BusId> {
        match self {
            Self::Bus(bus) => Some(bus),
            Self::Software => None,
        }
    }
}

impl From<Option<BusId>> for Parent {
    fn from(bus: Option<BusId>) -> Self {
        bus.map_or(Self::Software, Self::Bus)
    }
}

impl fmt::Display for Parent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.bus().map_or("software", BusId::as_str))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_take_the_kernels_spelling() {
        for (written, id) in [
            ("0000:AF:1F.7", "0000:af:1f.7"),
            ("af:00.1", "0000:af:00.1"),
            ("10000:01:00.0", "10000:01:00.0"),
            ("00000000:3B:00.0", "0000:3b:00.0"),
            ("mlx5_core.sf.4", "mlx5_core.sf.4"),
        ] {
            assert_eq!(written.parse::<BusId>().unwrap().as_str(), id);
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for bad in [
            "",
            "eth0",
            "eth0.100",
            "../../x.y.1",
            "0000:00:20.0",
            "0000:00:00.8",
            "+000:00:00.0",
            "a..1",
        ] {
            assert!(bad.parse::<BusId>().is_err(), "{bad}");
        }
    }
}

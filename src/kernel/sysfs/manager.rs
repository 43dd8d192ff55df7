//! Devices that manage a fabric. Their users go through `umad` and `issm`, which no list of resources
//! shows.

use std::fmt;

use serde::Serialize;

use super::{LinkLayer, Sysfs, device_directory, port_directory};
use crate::error::Result;
use crate::types::device::DeviceName;

/// The bit of a port's capabilities that is set while its `issm` file is open.
const IS_SUBNET_MANAGER: u32 = 0x2;
/// The field by which NVIDIA's Fabric Manager knows its card.
pub(crate) const NVSWITCH_FIELD: &str = "SMDL=SW_MNG";
const MAX_VPD_BYTES: u64 = 32 << 10;

/// A fabric that the host manages through a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Managed {
    /// An InfiniBand subnet, whose manager runs on one of the device's ports.
    Subnet,
    /// The server's own NVSwitches, as on HGX B200 and B300.
    NvSwitches,
}

impl fmt::Display for Managed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Subnet => "subnet manager",
            Self::NvSwitches => "NVSwitch manager",
        })
    }
}

impl Sysfs {
    /// The fabric that a device manages, if any. Only root can tell an NVSwitch function. On an
    /// InfiniBand PF this reads the card's vital product data, which is slow.
    pub fn manages(&self, device: &DeviceName) -> Result<Option<Managed>> {
        if self.manages_nvswitches(device)? {
            return Ok(Some(Managed::NvSwitches));
        }
        Ok(self.runs_subnet_manager(device)?.then_some(Managed::Subnet))
    }

    pub(crate) fn manages_nvswitches(&self, device: &DeviceName) -> Result<bool> {
        Ok(!self.infiniband_ports(device)?.is_empty() && self.is_on_nvswitch_card(device)?)
    }

    pub(crate) fn runs_subnet_manager(&self, device: &DeviceName) -> Result<bool> {
        for port in self.infiniband_ports(device)? {
            if self.capabilities(device, port)? & IS_SUBNET_MANAGER != 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn infiniband_ports(&self, device: &DeviceName) -> Result<Vec<u32>> {
        let mut ports = Vec::new();
        for port in self.ports(device)? {
            if self.link_layer(device, port)? == Some(LinkLayer::InfiniBand) {
                ports.push(port);
            }
        }
        Ok(ports)
    }

    fn capabilities(&self, device: &DeviceName, port: u32) -> Result<u32> {
        let text = self.attribute(&port_directory(device, port), "cap_mask")?;
        let digits = text.as_deref().unwrap_or_default().trim_start_matches("0x");
        Ok(u32::from_str_radix(digits, 16).unwrap_or(0))
    }

    /// Only some of such a card's PFs have the field, so those in the same slot count too.
    fn is_on_nvswitch_card(&self, device: &DeviceName) -> Result<bool> {
        let bus = self.bus_of(device)?.filter(|bus| bus.is_pci());
        let Some((slot, _)) = bus.as_ref().and_then(|bus| bus.as_str().split_once('.')) else {
            return Ok(false);
        };
        let link_to_pf = format!("{}/device/physfn", device_directory(device));
        if self.tree.exists(&link_to_pf)? {
            return Ok(false);
        }

        // Some cards' data cannot be read. Fabric Manager would not find such a card either.
        let has_the_field = |function: u8| {
            let path = format!("bus/pci/devices/{slot}.{function}/vpd");
            let data = self
                .tree
                .read_bytes(&path, MAX_VPD_BYTES)
                .unwrap_or_default();
            data.windows(NVSWITCH_FIELD.len())
                .any(|bytes| bytes == NVSWITCH_FIELD.as_bytes())
        };
        Ok((0..8).any(has_the_field))
    }
}

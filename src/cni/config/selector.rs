//! The keys that choose the device.

use super::{Netconf, Result};
use crate::attach::{DeviceId, Selector};
use crate::types::bus::BusId;

impl Netconf<'_> {
    pub fn selector(&self, ifname: &str) -> Result<Selector> {
        Ok(Selector {
            ifname: ifname.to_owned(),
            device_id: self.device_id(ifname)?,
            host_name: self.0.parsed("rdmaDevice", str::parse)?,
            may_take_parent: self.0.flag("moveParentDevice")?,
        })
    }

    /// The first device ID that is present, in the order of docs/configuration.md.
    fn device_id(&self, ifname: &str) -> Result<Option<DeviceId>> {
        for key in ["deviceID", "pciBusID"] {
            if let Some(bus) = self.0.parsed(key, str::parse)? {
                return Ok(Some(DeviceId::Trusted(bus)));
            }
        }

        // Without an allocation, multus copies this one from the pod's annotation.
        let runtime_config = self.0.object("runtimeConfig")?;
        if let Some(bus) = runtime_config.parsed("deviceID", str::parse)? {
            return Ok(Some(DeviceId::Untrusted(bus)));
        }

        Ok(self.previous_pci_id(ifname)?.map(DeviceId::Trusted))
    }

    /// The `pciID` that `prevResult` gives an interface. A result may also list a host interface of
    /// the same name, so the one with a sandbox wins.
    fn previous_pci_id(&self, ifname: &str) -> Result<Option<BusId>> {
        let previous = self.0.object("prevResult")?;
        let mut without_sandbox = None;

        for interface in previous.objects("interfaces")? {
            let interface = interface?;
            if interface.text("name")?.as_deref() != Some(ifname) {
                continue;
            }

            let pci_id = interface.parsed("pciID", str::parse)?;
            if interface.text("sandbox")?.is_some() {
                return Ok(pci_id);
            }
            without_sandbox = without_sandbox.or(pci_id);
        }
        Ok(without_sandbox)
    }
}

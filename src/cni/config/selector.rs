//! The keys that choose the device.

use super::{Netconf, Result};
use crate::types::bus::BusId;
use crate::types::device::DeviceName;

#[derive(Debug, PartialEq, Eq)]
pub(in crate::cni) struct Selector {
    pub ifname: String,
    pub bus: Option<BusId>,
    /// The ID is from `runtimeConfig`, which a pod's author can set.
    pub bus_is_untrusted: bool,
    pub host_name: Option<DeviceName>,
    pub may_take_parent: bool,
}

impl Selector {
    pub fn needs_interface(&self) -> bool {
        self.bus_is_untrusted || (self.bus.is_none() && self.host_name.is_none())
    }
}

impl Netconf<'_> {
    pub fn selector(&self, ifname: &str) -> Result<Selector> {
        let (bus, bus_is_untrusted) = self.bus(ifname)?;
        Ok(Selector {
            ifname: ifname.to_owned(),
            bus,
            bus_is_untrusted,
            host_name: self.0.parsed("rdmaDevice", str::parse)?,
            may_take_parent: self.0.flag("moveParentDevice")?,
        })
    }

    fn bus(&self, ifname: &str) -> Result<(Option<BusId>, bool)> {
        for key in ["deviceID", "pciBusID"] {
            if let Some(bus) = self.0.parsed(key, str::parse)? {
                return Ok((Some(bus), false));
            }
        }
        match self
            .0
            .object("runtimeConfig")?
            .parsed("deviceID", str::parse)?
        {
            Some(bus) => Ok((Some(bus), true)),
            None => Ok((self.previous_pci_id(ifname)?, false)),
        }
    }

    /// A result may list a host interface of the same name, so one with a sandbox wins.
    fn previous_pci_id(&self, ifname: &str) -> Result<Option<BusId>> {
        let previous = self.0.object("prevResult")?;
        let mut without_sandbox = None;
        for interface in previous.objects("interfaces")? {
            let interface = interface?;
            if interface.text("name")?.as_deref() == Some(ifname) {
                let pci_id = interface.parsed("pciID", str::parse)?;
                if interface.text("sandbox")?.is_some() {
                    return Ok(pci_id);
                }
                without_sandbox = without_sandbox.or(pci_id);
            }
        }
        Ok(without_sandbox)
    }
}

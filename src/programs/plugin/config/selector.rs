//! The keys that choose the device.

use log::debug;

use super::{ConfigError, Netconf, OnSharedMode, Result};
use crate::attach::{DeviceId, Selector};
use crate::survey::Host;
use crate::types::bus::BusId;
use crate::types::device::DeviceName;

/// A selector, and the error about a device ID that it passes over.
///
/// multus injects the ID that any device plugin gave, and that of a shared device is no bus ID.
/// Whether this is an error therefore depends on the node's mode.
pub(crate) struct LenientSelector {
    pub selector: Selector,
    bad_device_id: Option<ConfigError>,
}

impl LenientSelector {
    pub fn for_host(self, host: &Host) -> Result<Selector> {
        match self.bad_device_id {
            Some(error) if !host.is_shared() => Err(error),
            Some(error) => {
                debug!("in shared mode this is passed over: {error}");
                Ok(self.selector)
            }
            None => Ok(self.selector),
        }
    }
}

impl Netconf<'_> {
    pub fn selector(&self, ifname: &str) -> Result<Selector> {
        let lenient = self.lenient_selector(ifname)?;
        match lenient.bad_device_id {
            Some(error) => Err(error),
            None => Ok(lenient.selector),
        }
    }

    /// A network that cannot run in shared mode gets its error at once.
    pub fn lenient_selector(&self, ifname: &str) -> Result<LenientSelector> {
        let (device_id, bad_device_id) = match self.device_id(ifname) {
            Ok(device_id) => (device_id, None),
            Err(error) if self.on_shared_mode() == Ok(OnSharedMode::Pass) => (None, Some(error)),
            Err(error) => return Err(error),
        };

        let selector = Selector {
            ifname: Some(ifname.to_owned()),
            device_id,
            host_name: self.host_name()?,
            may_take_parent: self.may_take_parent()?,
            may_evict: self.may_evict()?,
        };
        Ok(LenientSelector {
            selector,
            bad_device_id,
        })
    }

    pub(super) fn host_name(&self) -> Result<Option<DeviceName>> {
        self.0.parsed("rdmaDevice", str::parse)
    }

    pub fn takes_claimed_devices(&self) -> Result<bool> {
        if !self.0.flag("claimedDevices")? {
            return Ok(false);
        }
        for key in ["deviceID", "pciBusID", "rdmaDevice"] {
            if self.0.text(key)?.is_some() {
                return Err(self.0.error(
                    "claimedDevices",
                    format!("chooses the devices, so {key} must not"),
                ));
            }
        }
        Ok(true)
    }

    pub fn may_take_parent(&self) -> Result<bool> {
        self.0.flag("moveParentDevice")
    }

    pub(super) fn may_evict(&self) -> Result<bool> {
        self.0.flag("evictHostUsers")
    }

    /// The first device ID that is present, in the order of docs/configuration.md.
    pub(super) fn device_id(&self, ifname: &str) -> Result<Option<DeviceId>> {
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

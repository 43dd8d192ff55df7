//! The keys that say what to do with the device.

use std::path::PathBuf;

use super::json::Object;
use super::netconf::absolute_path;
use super::{Netconf, Result, name_template};
use crate::error::Error;
use crate::state::attachment::Attachment;
use crate::survey::Host;
use crate::types::device::DeviceName;
use crate::types::pod::PodName;
use crate::types::qos::{ECN_BITS, MAX_DSCP, QosRequest};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Settings {
    pub name_in_pod: Option<DeviceName>,
    pub qos: QosRequest,
    pub on_shared_mode: OnSharedMode,
    pub device_info_file: Option<PathBuf>,
}

/// What a network does on a node where devices cannot move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnSharedMode {
    Fail,
    Pass,
}

impl OnSharedMode {
    fn parse(text: &str) -> crate::Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "fail" => Ok(Self::Fail),
            "pass" => Ok(Self::Pass),
            _ => Err(Error::invalid("choice", text, "\"fail\" or \"pass\"")),
        }
    }

    pub fn ensure_allows(self, host: &Host) -> crate::Result<()> {
        if host.is_shared() && self == Self::Fail {
            return Err(Error::SharedMode);
        }
        Ok(())
    }
}

impl Netconf<'_> {
    pub fn settings(&self, attachment: &Attachment, pod: &PodName) -> Result<Settings> {
        // Logging has started already and passed over a wrong value. ADD reports it.
        self.log_file()?;
        self.debug()?;

        Ok(Settings {
            name_in_pod: self.name_in_pod(attachment, pod)?,
            qos: self.qos()?,
            on_shared_mode: self.on_shared_mode()?,
            device_info_file: self.device_info_file()?,
        })
    }

    /// The network's `rdmaDeviceName` wins over the pod's.
    pub(super) fn name_in_pod(
        &self,
        attachment: &Attachment,
        pod: &PodName,
    ) -> Result<Option<DeviceName>> {
        let fill_in = |template: &str| {
            if template.contains("{ifname}") && self.takes_claimed_devices() == Ok(true) {
                let rule =
                    "a name without {ifname}, since claimedDevices takes no interface; use {hash}";
                return Err(crate::Error::invalid("device name", template, rule));
            }
            name_template::fill_in(template, attachment, pod)
        };

        match self.0.parsed("rdmaDeviceName", fill_in)? {
            Some(name) => Ok(Some(name)),
            None => self.pod_arguments()?.parsed("rdmaDeviceName", fill_in),
        }
    }

    pub(super) fn qos(&self) -> Result<QosRequest> {
        let qos = self.0.object("rdmaQoS")?;
        Ok(QosRequest {
            tos: type_of_service(&qos)?,
            tc: qos_value(&qos, "tc")?,
        })
    }

    pub fn on_shared_mode(&self) -> Result<OnSharedMode> {
        let choice = self.0.parsed("onSharedMode", OnSharedMode::parse)?;
        Ok(choice.unwrap_or(OnSharedMode::Fail))
    }

    pub fn device_info_file(&self) -> Result<Option<PathBuf>> {
        let runtime_config = self.0.object("runtimeConfig")?;
        runtime_config.parsed("CNIDeviceInfoFile", absolute_path)
    }
}

/// The type of service is the DSCP and then two bits for ECN, which only `tos` can set.
fn type_of_service(qos: &Object<'_>) -> Result<Option<u8>> {
    const EXPECTED: &str = "a number from 0 to 63";

    let tos = qos_value(qos, "tos")?;
    let Some(dscp) = qos.get::<u8>("dscp", EXPECTED)? else {
        return Ok(tos);
    };
    if dscp > MAX_DSCP {
        return Err(qos.error("dscp", format!("must be {EXPECTED}, not {dscp}")));
    }

    match tos {
        None => Ok(Some(dscp << ECN_BITS)),
        Some(tos) if tos >> ECN_BITS == dscp => Ok(Some(tos)),
        Some(tos) => {
            let meant = tos >> ECN_BITS;
            let problem = format!("is {dscp}, but rdmaQoS.tos is {tos}, which means DSCP {meant}");
            Err(qos.error("dscp", problem))
        }
    }
}

/// As in NVIDIA's fork, 0 means the same as no value.
fn qos_value(qos: &Object<'_>, key: &str) -> Result<Option<u8>> {
    match qos.get(key, "a number from 0 to 255")? {
        Some(0) => Ok(None),
        value => Ok(value),
    }
}

//! The keys that only ADD reads: what to do with the device.

use std::path::PathBuf;

use log::warn;

use super::netconf::absolute_path;
use super::{Netconf, Result};
use crate::store::Attachment;
use crate::types::device::DeviceName;
use crate::types::qos::QosRequest;

#[derive(Debug, Default, PartialEq, Eq)]
pub(in crate::cni) struct Settings {
    pub pod_name: Option<DeviceName>,
    pub qos: QosRequest,
    pub passes_shared_mode: bool,
    pub device_info_file: Option<PathBuf>,
}

impl Netconf<'_> {
    pub fn settings(&self, attachment: &Attachment) -> Result<Settings> {
        self.log_file()?;
        self.debug()?;
        let arguments = self.pod_arguments()?;
        if !matches!(arguments.raw("rdmaQoS"), Ok(None)) {
            warn!(
                "args.cni.rdmaQoS is ignored: put rdmaQoS at the top level of the plugin's configuration"
            );
        }
        let name = |template: &str| {
            let container: String = attachment.container_id.chars().take(12).collect();
            DeviceName::portable(
                &template
                    .replace("{container}", &container)
                    .replace("{ifname}", &attachment.ifname),
            )
        };
        let qos = self.0.object("rdmaQoS")?;
        let class = |key| {
            Ok(qos
                .get::<u8>(key, "a number from 0 to 255")?
                .filter(|value| *value != 0))
        };
        Ok(Settings {
            pod_name: match self.0.parsed("rdmaDeviceName", name)? {
                None => arguments.parsed("rdmaDeviceName", name)?,
                configured => configured,
            },
            qos: QosRequest {
                tos: class("tos")?,
                tc: class("tc")?,
            },
            passes_shared_mode: self.passes_shared_mode()?,
            device_info_file: self.device_info_file()?,
        })
    }

    pub fn device_info_file(&self) -> Result<Option<PathBuf>> {
        self.0
            .object("runtimeConfig")?
            .parsed("CNIDeviceInfoFile", absolute_path)
    }
}

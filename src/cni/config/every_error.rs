//! Reads every key as ADD would, without stopping at the first that is wrong.

use super::{ConfigError, Netconf};
use crate::state::attachment::Attachment;
use crate::types::pod::PodName;

impl Netconf<'_> {
    /// What is wrong with the plugin's own keys, for a pod as Kubernetes would send it.
    pub fn every_error(&self, network: &str) -> Vec<ConfigError> {
        let attachment = Attachment {
            network: network.to_owned(),
            container_id: "0".repeat(64),
            ifname: "net1".into(),
        };
        let pod = PodName {
            name: Some("pod".into()),
            ..PodName::default()
        };

        let results = [
            self.device_id(&attachment.ifname).err(),
            self.host_name().err(),
            self.may_take_parent().err(),
            self.on_shared_mode().err(),
            self.name_in_pod(&attachment, &pod).err(),
            self.qos().err(),
            self.store().err(),
            self.log_file().err(),
            self.debug().err(),
            self.device_info_file().err(),
            self.capabilities().err(),
        ];

        // `args` that is no object fails both of the keys in it.
        let mut errors = Vec::new();
        for error in results.into_iter().flatten() {
            if !errors.contains(&error) {
                errors.push(error);
            }
        }
        errors
    }

    /// The runtime reads these, and not the plugin.
    fn capabilities(&self) -> Result<(), ConfigError> {
        let capabilities = self.0.object("capabilities")?;
        capabilities.flag("CNIDeviceInfoFile")?;
        capabilities.flag("deviceID")?;
        Ok(())
    }
}

//! Reads every key as ADD would, without stopping at the first that is wrong.

use super::{ConfigError, Netconf};
use crate::state::attachment::Attachment;
use crate::types::device::DeviceName;
use crate::types::pod::PodName;

impl Netconf<'_> {
    /// What is wrong with the plugin's own keys, for a pod as Kubernetes would send it.
    pub fn every_error(&self, network: &str) -> Vec<ConfigError> {
        let (attachment, pod) = sample_pod(network);
        let results = [
            self.device_id(&attachment.ifname).err(),
            self.host_name().err(),
            self.takes_claimed_devices().err(),
            self.may_take_parent().err(),
            self.may_evict().err(),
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

    /// The name that such a pod's device would get, if the network asks for a valid one.
    pub fn sample_name(&self, network: &str) -> Option<DeviceName> {
        let (attachment, pod) = sample_pod(network);
        self.name_in_pod(&attachment, &pod).ok()?
    }

    /// The runtime reads these, and not the plugin.
    fn capabilities(&self) -> Result<(), ConfigError> {
        let capabilities = self.0.object("capabilities")?;
        capabilities.flag("CNIDeviceInfoFile")?;
        capabilities.flag("deviceID")?;
        Ok(())
    }
}

fn sample_pod(network: &str) -> (Attachment, PodName) {
    let attachment = Attachment {
        network: network.to_owned(),
        container_id: "0".repeat(64),
        ifname: "net1".into(),
    };
    let pod = PodName {
        name: Some("trainer-worker-0".into()),
        ..PodName::default()
    };
    (attachment, pod)
}

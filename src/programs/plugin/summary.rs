//! Says whose call this is and what came of it, for the journal and the log.

use super::config::{Environment, Verb};
use crate::attach::WantedDevice;
use crate::state::journal::Entry;
use crate::state::record::Record;
use crate::types::pod::PodName;

/// Stands for every `CNI_COMMAND` that is no verb, so that a caller cannot make up metric series.
const NO_VERB: &str = "INVALID";

impl Entry {
    /// What the variables say, as far as they are valid.
    pub(super) fn of_call(environment: Environment<'_>) -> Self {
        let PodName {
            namespace, name, ..
        } = environment.pod_name();
        let netns = environment.netns().ok();

        Self {
            verb: environment.verb().map_or(NO_VERB, Verb::name).to_owned(),
            namespace,
            pod: name,
            container_id: environment.container_id().ok(),
            netns: netns.map(|path| path.to_string_lossy().into_owned()),
            interface: environment.ifname().ok(),
            ..Self::default()
        }
    }

    pub(super) fn set_device(&mut self, device: &WantedDevice) {
        self.device = device.name.as_ref().map(ToString::to_string);
        self.bus_id = device.parent.bus().map(ToString::to_string);
    }

    /// A record also knows its pod and its namespace, which a DEL may come without.
    pub(super) fn set_record(&mut self, record: &Record) {
        self.device = Some(record.host_name().to_string());
        self.name_in_pod = Some(record.name_in_pod().to_string());
        self.bus_id = record.parent.bus().map(ToString::to_string);

        let Some(identity) = record.identity() else {
            return;
        };
        if self.pod.is_none() {
            self.namespace = identity.pod.namespace.clone();
            self.pod = identity.pod.name.clone();
        }
        if self.netns.is_none() {
            self.netns = Some(identity.netns_path.to_string_lossy().into_owned());
        }
    }

    /// The line of the log for a call that has failed.
    pub(super) fn describe_failure(&self) -> String {
        let mut line = format!("{} failed with code {}", self.verb, self.code);

        if let Some(container_id) = &self.container_id {
            let pod = PodName {
                namespace: self.namespace.clone(),
                name: self.pod.clone(),
                uid: None,
            };
            let interface = self.interface.as_deref().unwrap_or("an interface");
            line += &format!(" for {interface} of {}", pod.describe(container_id));
        }
        if let Some(network) = &self.network {
            line += &format!(" on network {network}");
        }
        format!("{line}: {}", self.message)
    }
}

//! A pod's name.

use serde::{Deserialize, Serialize};

use crate::text::printable;

/// What Kubernetes calls the pod, or Nomad the allocation, as far as the runtime told us.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PodName {
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub uid: Option<String>,
}

impl PodName {
    /// The name that `CNI_ARGS` gives. `value_of` looks up one of its keys.
    pub fn from_arguments(value_of: impl Fn(&str) -> Option<String>) -> Self {
        let bounded = |key| value_of(key).as_deref().map(Self::bounded);

        if let (None, Some(job)) = (value_of("K8S_POD_NAME"), value_of("NOMAD_JOB_ID")) {
            // A group can have many allocations. Nomad shows the first 8 characters of their IDs.
            let uid = bounded("NOMAD_ALLOC_ID");
            let short_id = uid.as_ref().map(|id| id.chars().take(8).collect());
            let parts = [Some(job), value_of("NOMAD_GROUP_NAME"), short_id];
            let name = Vec::from_iter(parts.into_iter().flatten()).join(".");

            return Self {
                namespace: bounded("NOMAD_NAMESPACE"),
                name: Some(Self::bounded(&name)),
                uid,
            };
        }

        Self {
            namespace: bounded("K8S_POD_NAMESPACE"),
            name: bounded("K8S_POD_NAME"),
            uid: bounded("K8S_POD_UID"),
        }
    }

    /// Whether `text` is this pod's `NAMESPACE/NAME`, or its name alone.
    pub fn is_named(&self, text: &str) -> bool {
        let Some(name) = &self.name else {
            return false;
        };
        let namespace = self.namespace.as_deref();
        name == text || namespace.is_some_and(|namespace| text == format!("{namespace}/{name}"))
    }

    /// Cuts a text to Kubernetes' longest name, which keeps a record small whatever a caller sends.
    pub fn bounded(text: &str) -> String {
        text.chars().take(253).collect()
    }

    /// Names the pod in a message.
    pub fn describe(&self, container_id: &str) -> String {
        let text = match (&self.namespace, &self.name) {
            (Some(namespace), Some(name)) => {
                format!("pod {namespace}/{name} (container {container_id})")
            }
            (None, Some(name)) => format!("pod {name} (container {container_id})"),
            (_, None) => format!("container {container_id}"),
        };
        printable(&text)
    }
}

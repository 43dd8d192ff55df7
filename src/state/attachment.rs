//! What names an attachment and its pod.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::text::printable;

/// One interface of one container on one network.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Attachment {
    pub network: String,
    #[serde(rename = "containerID")]
    pub container_id: String,
    pub ifname: String,
}

/// The network of every direct attachment. No CNI network's name starts with an underscore.
const DIRECT_NETWORK: &str = "_attach";

impl Attachment {
    /// An attachment that a program makes without CNI. The namespace stands in for the container,
    /// and the device, as the caller named it, for the interface.
    pub fn direct(netns_inode: u64, device: String) -> Self {
        Self {
            network: DIRECT_NETWORK.into(),
            container_id: format!("netns{netns_inode}"),
            ifname: device,
        }
    }

    pub fn is_direct(&self) -> bool {
        self.network == DIRECT_NETWORK
    }

    /// The name of its record's file, as the Go plugins spell it.
    pub fn file_name(&self) -> String {
        format!("{}-{}-{}", self.network, self.container_id, self.ifname)
    }

    /// Splits a record's file name, which is all that says whose a Go record is. Returns `None` if
    /// hyphens make the name ambiguous.
    pub fn from_file_name(name: &str) -> Option<Self> {
        let words: Vec<&str> = name.split('-').collect();
        let id = container_id_among(&words)?;

        Some(Self {
            network: words.get(..id.start)?.join("-"),
            ifname: words.get(id.end..)?.join("-"),
            container_id: words.get(id)?.join("-"),
        })
    }
}

/// Which words of a file name are the container's ID. Every part may hold hyphens, so this goes by
/// the IDs that runtimes and cnitool make.
fn container_id_among(words: &[&str]) -> Option<Range<usize>> {
    if words.len() == 3 {
        return Some(1..2);
    }

    for start in 1..words.len() {
        match words.get(start..)? {
            [id, _, ..] if is_hexadecimal(id, 64) => return Some(start..start + 1),
            ["cnitool", id, _, ..] if is_hexadecimal(id, 20) => return Some(start..start + 2),
            _ => {}
        }
    }
    None
}

fn is_hexadecimal(word: &str, length: usize) -> bool {
    word.len() == length && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_name_splits_only_where_that_is_certain() {
        for (network, id, ifname) in [
            ("rail-1", &*"ab".repeat(32), "net-1"),
            ("a-b", "cnitool-77383ca0a0715733ca6f", "eth0"),
            ("a", "b", "c"),
        ] {
            let attachment = Attachment {
                network: network.into(),
                container_id: id.into(),
                ifname: ifname.into(),
            };
            assert_eq!(
                Attachment::from_file_name(&attachment.file_name()),
                Some(attachment)
            );
        }
        assert_eq!(Attachment::from_file_name("a-b-c-d"), None);
    }
}

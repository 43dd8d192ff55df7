//! From a container ID to its network namespace.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Node;
use crate::error::{Error, Result};
use crate::kernel::netns::Netns;
use crate::state::record::Record;
use crate::survey::PodFinder;
use crate::survey::runtime::by_control_group;

impl Node {
    /// The network namespace of the container whose ID starts with `prefix`: by the plugin's
    /// records, or else by the control groups of Docker, podman, containerd and CRI-O.
    pub fn container(&self, prefix: &str) -> Result<Netns> {
        if prefix.is_empty() {
            return Err(Error::invalid(
                "container ID",
                prefix,
                "at least one character",
            ));
        }

        let mut records = self.store.load();
        let mut matches = by_record(&records.all, prefix)?;
        if matches.is_empty() {
            matches = by_control_group(prefix)?;
        }

        // A whole ID is never ambiguous, though it may be the start of another.
        if let Some(path) = matches.get(prefix) {
            return Netns::open(path);
        }
        if matches.len() > 1 {
            return Err(Error::AmbiguousContainer(matches.into_keys().collect()));
        }
        if let Some(path) = matches.values().next() {
            return Netns::open(path);
        }

        // Its record may be one that could not be read.
        records.ensure_complete()?;
        Err(Error::NoContainer(prefix.to_owned()))
    }
}

/// A path to the namespace of each container whose ID starts with `prefix`, by that ID.
fn by_record(records: &[Record], prefix: &str) -> Result<BTreeMap<String, PathBuf>> {
    let mut pods = PodFinder::default();
    let mut matches = BTreeMap::new();

    for identity in records.iter().filter_map(Record::identity) {
        let id = &identity.attachment.container_id;
        if id.starts_with(prefix)
            && let Some(pod) = pods.running_or_kept(identity)?
        {
            matches.insert(id.clone(), pod.path()?.to_owned());
        }
    }
    Ok(matches)
}

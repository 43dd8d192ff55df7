//! From a pod's name to its network namespace.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Node;
use super::container::{by_control_group, by_record};
use crate::error::{Error, Result};
use crate::files;
use crate::kernel::netns::Netns;
use crate::state::attachment::PodName;

/// Where libcni keeps the result of each ADD that containerd or CRI-O has made.
const RUNTIMES_CACHE: &str = "/var/lib/cni/results";

/// What we need of one file there.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CachedCall {
    container_id: String,
    cni_args: Vec<(String, String)>,
    /// An older libcni does not keep it.
    netns: Option<PathBuf>,
}

impl Node {
    /// The network namespace of the running pod that has this name: `NAMESPACE/NAME`, or `NAME`
    /// alone if only one pod has that.
    ///
    /// It goes by the plugin's records, or else by the runtime's cache of CNI results, which also
    /// knows the pods that have no device yet or got theirs from a Go plugin.
    pub fn pod(&self, name: &str) -> Result<Netns> {
        let listing = self.store.list_all();
        let mut matches = by_record(&listing.records, |identity| identity.pod.is_named(name))?;
        if matches.is_empty() {
            matches = by_runtimes_cache(name)?;
        }

        // A direct attachment gives a pod a second container ID, for the same namespace.
        let mut namespaces = BTreeMap::new();
        for (container_id, path) in matches {
            let netns = Netns::open(path)?;
            namespaces.insert(netns.inode(), (container_id, netns));
        }
        if namespaces.len() > 1 {
            let ids = namespaces.into_values().map(|(id, _)| id).collect();
            return Err(Error::AmbiguousContainer(ids));
        }
        if let Some((_, netns)) = namespaces.into_values().next() {
            return Ok(netns);
        }

        // Its record may be one that could not be read.
        listing.complete()?;
        Err(Error::NoPod(name.to_owned()))
    }
}

/// A path to the namespace of each running pod of this name, by its container's ID.
fn by_runtimes_cache(name: &str) -> Result<BTreeMap<String, PathBuf>> {
    let mut matches = BTreeMap::new();

    for path in files::list(Path::new(RUNTIMES_CACHE))? {
        let bytes = files::read(&path)?.unwrap_or_default();
        let Ok(call) = serde_json::from_slice::<CachedCall>(&bytes) else {
            continue;
        };
        let value_of = |key: &str| {
            let pair = call.cni_args.iter().find(|(its_key, _)| its_key == key);
            pair.map(|(_, value)| value.clone())
        };
        if !PodName::from_arguments(value_of).is_named(name) {
            continue;
        }

        // The cache outlives a pod, and a path in /proc can then lead to another process.
        let mounted = call.netns.filter(|path| !path.starts_with("/proc"));
        if let Some(path) = mounted.filter(|path| Netns::open(path).is_ok()) {
            matches.insert(call.container_id, path);
        } else if !call.container_id.is_empty() {
            matches.extend(by_control_group(&call.container_id)?);
        }
    }
    Ok(matches)
}

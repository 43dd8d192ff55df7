//! From a pod's name to its network namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::Node;
use crate::error::{Error, Result};
use crate::kernel::netns::Netns;
use crate::state::record::Record;
use crate::survey;
use crate::survey::runtime::{cached_calls, namespace_of};

/// A running pod.
struct Found {
    description: String,
    path: PathBuf,
}

/// Pods by the inode numbers of their namespaces, since one pod can have several container IDs.
type Pods = BTreeMap<u64, Found>;

impl Node {
    /// The network namespace of the running pod that has this name: `NAMESPACE/NAME`, or `NAME`
    /// alone if only one pod has that.
    ///
    /// It goes by the plugin's records, or else by the runtime's cache of CNI results, which also
    /// knows the pods that have no device yet or got theirs from a Go plugin.
    pub fn pod(&self, name: &str) -> Result<Netns> {
        let mut records = self.store.load();
        let mut pods = by_records(&records.all, name)?;
        if pods.is_empty() || !name.contains('/') {
            for (inode, pod) in by_runtimes_cache(name)? {
                pods.entry(inode).or_insert(pod);
            }
        }

        if pods.len() > 1 {
            let descriptions = pods.into_values().map(|pod| pod.description).collect();
            return Err(Error::AmbiguousPod(descriptions));
        }
        if let Some(pod) = pods.into_values().next() {
            return Netns::open(pod.path);
        }

        // Its record may be one that could not be read.
        records.ensure_complete()?;
        Err(Error::NoPod(name.to_owned()))
    }
}

/// A deleted pod of the same name may still have a namespace, which a process keeps.
fn by_records(records: &[Record], name: &str) -> Result<Pods> {
    let mut finder = survey::Pods::default();
    let mut pods = Pods::new();

    for identity in records.iter().filter_map(Record::identity) {
        if identity.pod.is_named(name)
            && let Some(pod) = finder.running(identity)?
        {
            let path = pod.path()?.to_owned();
            let description = identity.pod.describe(&identity.attachment.container_id);
            pods.insert(identity.netns.inode, Found { description, path });
        }
    }
    Ok(pods)
}

fn by_runtimes_cache(name: &str) -> Result<Pods> {
    let mut pods = Pods::new();

    for (pod, call) in cached_calls()? {
        if pod.is_named(name)
            && let Some(netns) = namespace_of(&call)?
        {
            let found = Found {
                description: pod.describe(&call.container_id),
                path: netns.path().into(),
            };
            pods.insert(netns.inode(), found);
        }
    }
    Ok(pods)
}

/// The path and the inode number of the namespace of each of these pods that the runtime's cache
/// knows, by the pod's UID.
pub(super) fn namespaces_by_uid(
    uids: &BTreeSet<&String>,
) -> Result<BTreeMap<String, (PathBuf, u64)>> {
    let mut namespaces = BTreeMap::new();

    for (pod, call) in cached_calls()? {
        if let Some(uid) = pod.uid.filter(|uid| uids.contains(uid))
            && let Some(netns) = namespace_of(&call)?
        {
            namespaces.insert(uid, (netns.path().into(), netns.inode()));
        }
    }
    Ok(namespaces)
}

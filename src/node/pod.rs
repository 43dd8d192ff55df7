//! From a pod's name to its network namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Node;
use super::container::by_control_group;
use crate::error::{Error, Result};
use crate::files;
use crate::kernel::netns::Netns;
use crate::state::record::Record;
use crate::survey;
use crate::types::pod::PodName;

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

fn cached_calls() -> Result<Vec<(PodName, CachedCall)>> {
    let mut calls = Vec::new();

    for path in files::list(Path::new(RUNTIMES_CACHE))? {
        let bytes = files::read(&path)?.unwrap_or_default();
        let Ok(call) = serde_json::from_slice::<CachedCall>(&bytes) else {
            continue;
        };
        let value_of = |key: &str| {
            let pair = call.cni_args.iter().find(|(its_key, _)| its_key == key);
            pair.map(|(_, value)| value.clone())
        };
        calls.push((PodName::from_arguments(value_of), call));
    }
    Ok(calls)
}

/// The cache can outlive a pod, and a path in `/proc` may then lead to another process.
fn namespace_of(call: &CachedCall) -> Result<Option<Netns>> {
    let mounted = call
        .netns
        .as_ref()
        .filter(|path| !path.starts_with("/proc"));
    if let Some(netns) = mounted.and_then(|path| Netns::open(path).ok()) {
        return Ok(Some(netns));
    }

    let path = by_control_group(&call.container_id)?.remove(&call.container_id);
    Ok(path.and_then(|path| Netns::open(path).ok()))
}

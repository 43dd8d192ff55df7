//! From a pod's name to its network namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::Node;
use crate::error::{Error, Result};
use crate::kernel::netns::Netns;
use crate::pod::PodRef;
use crate::state::record::Record;
use crate::survey;
use crate::survey::claims::{self, Claimant};
use crate::survey::runtime::{cached_calls, namespace_of};
use crate::survey::{Host, Place};
use crate::types::pod::PodName;

struct RunningPod {
    /// Its Kubernetes namespace.
    namespace: Option<String>,
    description: String,
    path: PathBuf,
}

/// Pods by the inode numbers of their namespaces, since one pod can have several container IDs.
type RunningPods = BTreeMap<u64, RunningPod>;

impl Node {
    /// The network namespace of the running pod that has this name: `NAMESPACE/NAME`, or `NAME`
    /// alone if only one pod has that.
    ///
    /// It goes by the plugin's records, or else by the runtime's cache of CNI results, which also
    /// knows the pods that have no device yet or got theirs from a Go plugin, or else by the
    /// reservations.
    pub fn pod(&self, name: &str) -> Result<Netns> {
        self.pod_named(name)?
            .netns()?
            .ok_or_else(|| Error::NoPod(name.to_owned()))
    }

    /// As [`Self::pod`], with the pod's claims. One that has a claim need not run.
    pub(crate) fn pod_named(&self, name: &str) -> Result<PodRef> {
        let mut records = self.store.load();
        let mut running = by_records(&records.all, name)?;
        if running.is_empty() || !name.contains('/') {
            for (inode, pod) in by_runtimes_cache(name)? {
                running.entry(inode).or_insert(pod);
            }
        }

        let mut claimants = claims::all()?;
        claimants.retain(|claimant| claimant.name.is_named(name));
        ensure_is_one_pod(&running, &claimants)?;

        if let Some(pod) = running.into_values().next() {
            return PodRef::new(Some(Netns::open(pod.path)?), claimants);
        }
        if claimants.is_empty() {
            // Its record may be one that could not be read.
            records.ensure_complete()?;
            return Err(Error::NoPod(name.to_owned()));
        }

        claims::locate(&Host::open()?, &mut claimants)?;
        let netns = claimants.iter().find_map(|claimant| match &claimant.place {
            Place::Host => Some(Netns::current()),
            Place::Namespace { path, .. } => Some(Netns::open(path)),
            Place::Unreachable => None,
        });
        PodRef::new(netns.transpose()?, claimants)
    }

    /// The pod that has this namespace, with its claims.
    pub(crate) fn pod_in(&self, netns: Netns) -> Result<PodRef> {
        let mut claimants = Vec::new();
        if netns.inode() != Netns::current()?.inode() {
            claimants = claims::all()?;
        }
        if !claimants.is_empty() {
            claims::locate(&Host::open()?, &mut claimants)?;
        }
        claimants.retain(|claimant| matches!(claimant.place, Place::Namespace { inode, .. } if inode == netns.inode()));
        PodRef::new(Some(netns), claimants)
    }
}

fn ensure_is_one_pod(running: &RunningPods, claimants: &[Claimant]) -> Result<()> {
    let mut descriptions = Vec::from_iter(running.values().map(|pod| pod.description.clone()));
    let mut namespaces = BTreeSet::from_iter(running.values().map(|pod| &pod.namespace));

    for PodName {
        namespace, name, ..
    } in claimants.iter().map(|claimant| &claimant.name)
    {
        if namespaces.insert(namespace) {
            let words = [namespace, name].map(|word| word.as_deref().unwrap_or_default());
            descriptions.push(words.join("/"));
        }
    }
    if descriptions.len() > 1 {
        return Err(Error::AmbiguousPod(descriptions));
    }
    Ok(())
}

/// A deleted pod of the same name may still have a namespace, which a process keeps.
fn by_records(records: &[Record], name: &str) -> Result<RunningPods> {
    let mut finder = survey::PodFinder::default();
    let mut pods = RunningPods::new();

    for identity in records.iter().filter_map(Record::identity) {
        if identity.pod.is_named(name)
            && let Some(pod) = finder.running(identity)?
        {
            let path = pod.path()?.to_owned();
            let description = identity.pod.describe(&identity.attachment.container_id);
            pods.insert(
                identity.netns.inode,
                RunningPod {
                    namespace: identity.pod.namespace.clone(),
                    description,
                    path,
                },
            );
        }
    }
    Ok(pods)
}

fn by_runtimes_cache(name: &str) -> Result<RunningPods> {
    let mut pods = RunningPods::new();

    for (pod, call) in cached_calls()? {
        if pod.is_named(name)
            && let Some(netns) = namespace_of(&call)?
        {
            let found = RunningPod {
                description: pod.describe(&call.container_id),
                namespace: pod.namespace,
                path: netns.path().into(),
            };
            pods.insert(netns.inode(), found);
        }
    }
    Ok(pods)
}

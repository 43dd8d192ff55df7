//! From a pod's name to its network namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use log::warn;

use super::Node;
use crate::error::{Error, Result};
use crate::kernel::netns::Netns;
use crate::pod::PodRef;
use crate::state::record::Record;
use crate::state::records::Records;
use crate::survey;
use crate::survey::claims::{self, Claimant};
use crate::survey::runtime::{cached_calls, namespace_of};
use crate::types::pod::PodName;

struct RunningPod {
    name: PodName,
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
    /// knows the pods that have no device yet or got theirs from a Go plugin.
    pub fn pod(&self, name: &str) -> Result<Netns> {
        let records = self.store.load();
        match running_pod(&records, name, &[])? {
            Some(pod) => Netns::open(pod.path),
            None => Err(no_pod(records, name)),
        }
    }

    /// As [`Self::pod`], with the pod's claims. One that has a claim need not run.
    pub(crate) fn pod_named(&self, name: &str) -> Result<PodRef> {
        let records = self.store.load();
        let (mut claimants, gap) = readable(claims::all());
        claimants.retain(|claimant| claimant.name.is_named(name));

        // The reservation of a deleted pod of the same name may be left.
        if let Some(pod) = running_pod(&records, name, &claimants)? {
            claimants
                .retain(|claimant| pod.name.uid.is_none() || claimant.name.uid == pod.name.uid);
            let netns = Netns::open(&pod.path)?;
            for claimant in &mut claimants {
                claimant.netns = Some((pod.path.clone(), netns.inode()));
            }
            let pod = PodRef::new(Some(netns), claimants)?;
            return Ok(PodRef { gap, ..pod });
        }
        if claimants.is_empty() {
            return Err(no_pod(records, name));
        }

        claims::locate(&mut claimants)?;
        for (position, claimant) in claimants.iter().enumerate() {
            if let Some((path, _)) = &claimant.netns {
                let netns = Netns::open(path)?;
                return PodRef::new(Some(netns), vec![claimants.swap_remove(position)]);
            }
        }
        PodRef::new(None, claimants)
    }

    /// The pod that has this namespace, with its claims.
    pub(crate) fn pod_in(&self, netns: Netns) -> Result<PodRef> {
        let (mut claimants, mut gap) = (Vec::new(), None);
        if netns.inode() != Netns::current()?.inode() {
            (claimants, gap) = readable(claimants_in(&netns));
        }
        let pod = PodRef::new(Some(netns), claimants)?;
        Ok(PodRef { gap, ..pod })
    }
}

/// Fails if the name fits several pods, of which these claimants can be some.
fn running_pod(
    records: &Records,
    name: &str,
    claimants: &[Claimant],
) -> Result<Option<RunningPod>> {
    let mut running = by_records(&records.all, name)?;
    if running.is_empty() || !name.contains('/') {
        for (inode, pod) in by_runtimes_cache(name)? {
            running.entry(inode).or_insert(pod);
        }
    }
    ensure_is_one_pod(&running, claimants)?;
    Ok(running.into_values().next())
}

/// The pod's record may be one that cannot be read, which is then the error.
fn no_pod(mut records: Records, name: &str) -> Error {
    let unreadable = records.ensure_complete().err();
    unreadable.unwrap_or_else(|| Error::NoPod(name.to_owned()))
}

fn claimants_in(netns: &Netns) -> Result<Vec<Claimant>> {
    let mut claimants = claims::all()?;
    claims::locate(&mut claimants)?;
    claimants
        .retain(|claimant| matches!(claimant.netns, Some((_, inode)) if inode == netns.inode()));
    Ok(claimants)
}

/// A reservation that cannot be read must not hide what else a pod has.
fn readable(claimants: Result<Vec<Claimant>>) -> (Vec<Claimant>, Option<Error>) {
    match claimants {
        Ok(claimants) => (claimants, None),
        Err(error) => {
            warn!("the pod's claims are unknown: {error}");
            (Vec::new(), Some(error))
        }
    }
}

fn ensure_is_one_pod(running: &RunningPods, claimants: &[Claimant]) -> Result<()> {
    let mut descriptions = Vec::from_iter(running.values().map(|pod| pod.description.clone()));
    let mut namespaces = BTreeSet::from_iter(running.values().map(|pod| &pod.name.namespace));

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
                    name: identity.pod.clone(),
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
                name: pod,
                path: netns.path().into(),
            };
            pods.insert(netns.inode(), found);
        }
    }
    Ok(pods)
}

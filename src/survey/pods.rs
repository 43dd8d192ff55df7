//! A pod's network namespace, and whether a record's pod is still there.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::kernel::namespace::Namespace;
use crate::kernel::netns::{Netns, NetnsId, search};
use crate::state::record::Identity;

/// A pod's namespace. While this exists the namespace cannot die, and so cannot return its devices.
pub(crate) struct Pod {
    pub namespace: Namespace,
    pub id: NetnsId,
}

impl Pod {
    pub fn of(netns: Netns) -> Result<Self> {
        let namespace = Namespace::of(netns);
        Ok(Self {
            id: namespace.id()?,
            namespace,
        })
    }

    /// The namespace at a path, if there is one.
    pub fn at(path: &Path) -> Result<Option<Self>> {
        match Netns::open(path).and_then(Self::of) {
            Ok(pod) => Ok(Some(pod)),
            Err(Error::NoNamespace(_) | Error::NotANamespace(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn path(&self) -> Result<&Path> {
        Ok(self.namespace.netns()?.path())
    }

    /// Fails if the runtime has deleted the pod since we opened it.
    pub fn ensure_is_at_its_path(&self) -> Result<()> {
        let path = self.path()?;
        if search::inode_at(path)? != Some(self.id.inode) {
            return Err(Error::NoNamespace(path.into()));
        }
        Ok(())
    }
}

type Paths = BTreeMap<u64, PathBuf>;

/// Finds the pods of records. It reads the table of mounts, and the processes, once at most.
#[derive(Default)]
pub(crate) struct PodFinder {
    mounted: Option<Paths>,
    of_processes: Option<Paths>,
}

impl PodFinder {
    /// The pod, if it runs: its namespace is at the recorded path or is mounted at another, as it
    /// can be in a container. The runtime removes the mount with the pod.
    pub fn running(&mut self, identity: &Identity) -> Result<Option<Pod>> {
        match open_if_same(&identity.netns_path, identity.netns)? {
            Some(pod) => Ok(Some(pod)),
            None => open_among(&mut self.mounted, search::mounted, identity.netns),
        }
    }

    /// The pod's namespace, if the pod runs or a process still keeps that.
    pub fn running_or_kept(&mut self, identity: &Identity) -> Result<Option<Pod>> {
        match self.running(identity)? {
            Some(pod) => Ok(Some(pod)),
            None => open_among(&mut self.of_processes, search::of_processes, identity.netns),
        }
    }
}

fn open_among(
    paths: &mut Option<Paths>,
    read: fn() -> Result<Paths>,
    id: NetnsId,
) -> Result<Option<Pod>> {
    // Under another path, an inode number alone is most likely a later namespace's.
    if !id.is_proof() {
        return Ok(None);
    }

    let paths = match paths {
        Some(paths) => paths,
        None => paths.insert(read()?),
    };
    match paths.get(&id.inode) {
        Some(path) => open_if_same(path, id),
        None => Ok(None),
    }
}

/// The kernel reuses an inode number at once, so the rest of the identity has to agree as well.
fn open_if_same(path: &Path, id: NetnsId) -> Result<Option<Pod>> {
    if search::inode_at(path)? != Some(id.inode) {
        return Ok(None);
    }
    Ok(Pod::at(path)?.filter(|pod| pod.id.is_same_as(id)))
}

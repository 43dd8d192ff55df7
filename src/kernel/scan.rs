//! Looks into the node's other network namespaces. Never do this under the node's lock: it can take
//! as long as the node has processes.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::namespace::Namespace;
use super::netlink::nldev::Device;
use super::netns::{Netns, NetnsId, search};
use crate::error::{Error, Result};
use crate::types::bus::Parent;
use crate::types::device::DeviceIndex;

/// The parent of each device whose parent the caller knows already.
pub(crate) type KnownParents = HashMap<DeviceIndex, Parent>;

/// A namespace and the devices that it had. It does not keep the namespace alive.
pub(crate) struct NetnsDevices {
    pub path: PathBuf,
    pub id: NetnsId,
    /// Each device, with the bus device that it sits on.
    pub devices: Vec<(Device, Parent)>,
}

impl NetnsDevices {
    /// `known` spares mounting the namespace's sysfs, which is the costly part.
    pub fn read(namespace: &Namespace, known: &KnownParents) -> Result<Self> {
        let mut devices = Vec::new();
        for device in namespace.netlink()?.devices()? {
            let parent = match known.get(&device.index) {
                Some(parent) => parent.clone(),
                None => namespace.sysfs()?.parent_of(&device.name)?,
            };
            devices.push((device, parent));
        }

        Ok(Self {
            path: namespace.netns()?.path().into(),
            id: namespace.id()?,
            devices,
        })
    }

    pub fn devices_on(&self, parent: &Parent) -> impl Iterator<Item = &Device> {
        let on_parent = self
            .devices
            .iter()
            .filter(move |(_, its_parent)| its_parent == parent);
        on_parent.map(|(device, _)| device)
    }
}

/// The devices of namespaces other than the host's.
pub(crate) struct Scan {
    host_inode: u64,
    known: KnownParents,
    /// The namespaces that were visited, by inode.
    pub namespaces: BTreeMap<u64, NetnsDevices>,
    /// What kept us out of the others.
    pub errors: Vec<Error>,
}

impl Scan {
    pub fn new(host_inode: u64, known: KnownParents) -> Self {
        Self {
            host_inode,
            known,
            namespaces: BTreeMap::new(),
            errors: Vec::new(),
        }
    }

    /// Looks into the namespace that is at `path`, if one is.
    pub fn visit(&mut self, path: &Path) {
        match self.try_visit(path) {
            Ok(()) | Err(Error::NoNamespace(_) | Error::NotANamespace(_)) => {}
            Err(error) => self.errors.push(error),
        }
    }

    fn try_visit(&mut self, path: &Path) -> Result<()> {
        let netns = Netns::open(path)?;
        let inode = netns.inode();
        if !self.has_seen(inode) {
            let devices = NetnsDevices::read(&Namespace::of(netns), &self.known)?;
            self.namespaces.insert(inode, devices);
        }
        Ok(())
    }

    /// Looks into every other namespace that a mount or a process leads to.
    pub fn visit_all(&mut self) -> Result<()> {
        for (inode, path) in search::all()? {
            if !self.has_seen(inode) {
                self.visit(&path);
            }
        }
        Ok(())
    }

    fn has_seen(&self, inode: u64) -> bool {
        inode == self.host_inode || self.namespaces.contains_key(&inode)
    }

    /// Each device that was found on a parent, with its namespace.
    pub fn devices_on(&self, parent: &Parent) -> Vec<(&NetnsDevices, &Device)> {
        let mut found = Vec::new();
        for namespace in self.namespaces.values() {
            for device in namespace.devices_on(parent) {
                found.push((namespace, device));
            }
        }
        found
    }
}

/// Opens the namespace at `path`, unless that is gone or is by now another one than `id`.
pub(crate) fn open_if_same(path: &Path, id: NetnsId) -> Result<Option<Namespace>> {
    let namespace = match Netns::open(path) {
        Ok(netns) if netns.inode() == id.inode => Namespace::of(netns),
        Ok(_) | Err(Error::NoNamespace(_) | Error::NotANamespace(_)) => return Ok(None),
        Err(error) => return Err(error),
    };

    // The kernel reuses an inode number at once, so the rest has to agree as well.
    let is_same = namespace.id()?.is_same_as(id);
    Ok(is_same.then_some(namespace))
}

/// Finds namespaces whose paths may be gone. It goes through the node's processes once at most.
#[derive(Default)]
pub(crate) struct NamespaceFinder {
    paths: Option<BTreeMap<u64, PathBuf>>,
}

impl NamespaceFinder {
    /// Opens a namespace by the path that it had, or through anything else that keeps it alive.
    pub fn open(&mut self, path: &Path, id: NetnsId) -> Result<Option<Namespace>> {
        if let Some(namespace) = open_if_same(path, id)? {
            return Ok(Some(namespace));
        }

        // Under another path, an inode number alone is most likely a later namespace's.
        if !id.is_proof() {
            return Ok(None);
        }

        let paths = match &mut self.paths {
            Some(paths) => paths,
            unread => unread.insert(search::all()?),
        };
        match paths.get(&id.inode) {
            Some(other_path) => open_if_same(other_path, id),
            None => Ok(None),
        }
    }

    /// Whether a namespace lives.
    pub fn is_alive(&mut self, path: &Path, id: NetnsId) -> Result<bool> {
        Ok(self.open(path, id)?.is_some())
    }
}

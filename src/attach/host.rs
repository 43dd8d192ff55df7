//! The host: the caller's network namespace, where free devices are.

use std::path::Path;

use nix::errno::Errno;

use crate::error::{Error, Result};
use crate::files;
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::NamespaceMode;
use crate::kernel::netns::{NetnsId, search};
use crate::kernel::scan::{KnownParents, Scan};
use crate::state::history;
use crate::state::record::{Identity, Record, Role};
use crate::state::records::Records;
use crate::types::device::DeviceName;

pub(crate) struct Host {
    pub namespace: Namespace,
    pub id: NetnsId,
    pub boot_id: String,
    pub mode: NamespaceMode,
}

impl Host {
    pub fn open() -> Result<Self> {
        let namespace = Namespace::current();

        Ok(Self {
            mode: namespace.netlink()?.mode()?,
            id: namespace.id()?,
            boot_id: read_boot_id()?,
            namespace,
        })
    }

    pub fn is_shared(&self) -> bool {
        self.mode == NamespaceMode::Shared
    }

    /// Fails unless the caller can be taken for the host. From inside a pod, the pod's device looks
    /// as if it had come back.
    pub fn ensure_is_host(&self, records: &[Record]) -> Result<()> {
        match self.is_host_by(records)? {
            Some(true) => Ok(()),
            Some(false) | None => Err(Error::NotHost),
        }
    }

    /// Whether the caller is on the host, or `None` if the records cannot tell.
    ///
    /// The host need not be the initial namespace: a kind node is a container. So the host is
    /// whichever namespace the plugin was called in, and our records say which that was.
    pub(super) fn is_host_by(&self, records: &[Record]) -> Result<Option<bool>> {
        let mut is_a_pod = false;
        let mut may_be_a_pod = false;
        let mut another_is_host = false;

        for record in records {
            match record.identity() {
                // A Go record names no namespace, so its pod could be this one.
                None => may_be_a_pod = true,
                Some(identity) if identity.boot_id != self.boot_id => {}
                Some(_) if self.has_written(record) => return Ok(Some(true)),
                Some(identity) => {
                    is_a_pod |= self.is_the_pod_of(identity);
                    may_be_a_pod |= identity.netns.is_same_as(self.id);
                    another_is_host |= identity.host_netns.is_some();
                }
            }
        }

        if is_a_pod {
            return Ok(Some(false));
        }
        if !(may_be_a_pod || another_is_host) || self.has_process_1()? {
            return Ok(Some(true));
        }
        Ok(if another_is_host { Some(false) } else { None })
    }

    /// Whether a record was written from the caller's namespace, which proves that to be the host.
    pub fn has_written(&self, record: &Record) -> bool {
        let identity = record.identity_in(&self.boot_id);
        let writer = identity.and_then(|identity| identity.host_netns);
        writer.is_some_and(|id| id.is_same_as(self.id))
    }

    /// The first process of a node is on its host, also where the node is a container.
    pub(super) fn has_process_1(&self) -> Result<bool> {
        let inode = search::inode_at(Path::new("/proc/1/ns/net"))?;
        Ok(inode == Some(self.id.inode))
    }

    /// Whether a record of this boot has the caller's namespace as its pod, and another as its
    /// host.
    pub(super) fn is_the_pod_of(&self, identity: &Identity) -> bool {
        if !identity.netns.is_same_as(self.id) {
            return false;
        }

        // Under CNI_NETNS_OVERRIDE the pod is the host, and then nothing is moved.
        match identity.host_netns {
            Some(host) => !host.is_same_as(self.id),
            None => identity.role == Role::Moved,
        }
    }

    /// Starts a look into other namespaces with those that the records name.
    pub fn scan_pods_of<'a>(&self, records: impl IntoIterator<Item = &'a Record> + Clone) -> Scan {
        let mut scan = Scan::new(self.id.inode, self.known_parents(records.clone()));

        for record in records {
            if let Some(identity) = record.identity_in(&self.boot_id) {
                scan.visit(&identity.netns_path);
            }
        }
        scan
    }

    /// The parent of each device that one of this boot's records names.
    pub fn known_parents<'a>(&self, records: impl IntoIterator<Item = &'a Record>) -> KnownParents {
        let mut known = KnownParents::new();

        for record in records {
            if let Some(identity) = record.identity_in(&self.boot_id) {
                known.insert(identity.index, record.parent.clone());
            }
        }
        known
    }
}

/// Whether the device that has this name has it only from a pod, and so will give it up.
pub(crate) fn is_name_borrowed(host: &Host, records: &Records, name: &DeviceName) -> Result<bool> {
    let Some(bearer) = host.namespace.netlink()?.device_named(name)? else {
        return Ok(true);
    };

    let mut its_records = Vec::new();
    for record in &records.all {
        if let Some(identity) = record.identity_in(&host.boot_id)
            && identity.index == bearer.index
            && identity.role != Role::Shared
        {
            its_records.push(record);
        }
    }
    Ok(history::host_name_whoever_renamed(&its_records, name) != *name)
}

fn read_boot_id() -> Result<String> {
    let path = Path::new("/proc/sys/kernel/random/boot_id");
    let Some(bytes) = files::read(path)? else {
        return Err(Error::io("read", path, Errno::ENOENT));
    };
    Ok(String::from_utf8_lossy(bytes.trim_ascii()).into_owned())
}

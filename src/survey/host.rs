//! The host: the caller's network namespace, where free devices are.

use std::path::Path;

use crate::error::Result;
use crate::kernel::boot;
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::NamespaceMode;
use crate::kernel::netns::{NetnsId, search};
use crate::state::record::{Record, Role};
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
            boot_id: boot::id()?,
            namespace,
        })
    }

    pub fn is_shared(&self) -> bool {
        self.mode == NamespaceMode::Shared
    }

    /// Whether the caller is on the host, by these records. From inside a pod, the pod's device looks
    /// as if it had come back.
    ///
    /// The host need not be the initial namespace: a kind node is a container. So the host is
    /// whichever namespace the plugin was called in, and our records say which that was.
    pub fn standing<'a>(&self, records: impl IntoIterator<Item = &'a Record>) -> Result<Standing> {
        let mut is_recorded = false;
        let mut may_be_a_pod = false;
        let mut another_is_host = false;

        for record in records {
            match record.identity() {
                // A Go record names no namespace, so its pod could be this one.
                None => may_be_a_pod = true,
                Some(identity) if identity.boot_id != self.boot_id => {}
                Some(identity) if identity.host_netns.is_some_and(|id| id.is_same_as(self.id)) => {
                    is_recorded = true;
                }
                Some(identity) if identity.netns.is_same_as(self.id) => {
                    // Under CNI_NETNS_OVERRIDE the pod is the host, and then nothing is moved.
                    if identity.host_netns.is_some() || identity.role == Role::Moved {
                        return Ok(Standing::NotHost);
                    }
                    may_be_a_pod = true;
                }
                Some(identity) => another_is_host |= identity.host_netns.is_some(),
            }
        }

        if is_recorded {
            return Ok(Standing::Recorded);
        }
        if !(may_be_a_pod || another_is_host) || self.has_process_1()? {
            return Ok(Standing::Presumed);
        }
        Ok(if another_is_host {
            Standing::NotHost
        } else {
            Standing::Unsure
        })
    }

    /// The first process of a node is on its host, also where the node is a container.
    fn has_process_1(&self) -> Result<bool> {
        let inode = search::inode_at(Path::new("/proc/1/ns/net"))?;
        Ok(inode == Some(self.id.inode))
    }

    /// Whether the device that has this name has it only from a pod, and so will give it up.
    pub fn is_name_borrowed(&self, records: &Records, name: &DeviceName) -> Result<bool> {
        let bearer = self.namespace.netlink()?.device_named(name)?;
        Ok(bearer.is_none_or(|bearer| records.is_borrowed_by(&self.boot_id, &bearer)))
    }
}

/// Whether the caller is on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// A record was written from its namespace.
    Recorded,
    /// Nothing speaks against it, or the node's first process is there.
    Presumed,
    /// It may be the pod of a record that names no host.
    Unsure,
    NotHost,
}

impl Standing {
    pub fn may_judge(self) -> bool {
        matches!(self, Self::Recorded | Self::Presumed)
    }
}

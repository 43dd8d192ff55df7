//! The processes that made a device's resources.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::{fs, io};

use nix::errno::Errno;
use serde::Serialize;

use super::keys::*;
use super::socket::Netlink;
use crate::error::{Result, Unless};
use crate::kernel::netlink::attr::{Attrs, Key};
use crate::kernel::netns::search::inode_at;
use crate::types::device::DeviceIndex;

/// Who made a resource. All is `None` if the thread has ended or is outside our PID namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Owner {
    /// The thread that made it.
    pub pid: Option<u32>,
    /// That thread's command name, which the process chooses.
    pub command: Option<String>,
    /// The kernel module that made it.
    pub module: Option<String>,
    /// The inode number of that thread's network namespace, which tells its pod. For another
    /// user's thread this needs `CAP_SYS_PTRACE`.
    #[serde(skip)]
    pub netns: Option<u64>,
}

/// Each kind of resource, and the command that lists it.
const LISTS: [(&str, u16); 7] = [
    ("pd", CMD_RES_PD_GET),
    ("cq", CMD_RES_CQ_GET),
    ("qp", CMD_RES_QP_GET),
    ("cm_id", CMD_RES_CM_ID_GET),
    ("mr", CMD_RES_MR_GET),
    ("ctx", CMD_RES_CTX_GET),
    ("srq", CMD_RES_SRQ_GET),
];

/// The table that each of those commands answers with, and its rows.
const TABLES: [(Key, Key); 7] = [
    (RES_PD, RES_PD_ENTRY),
    (RES_CQ, RES_CQ_ENTRY),
    (RES_QP, RES_QP_ENTRY),
    (RES_CM_ID, RES_CM_ID_ENTRY),
    (RES_MR, RES_MR_ENTRY),
    (RES_CTX, RES_CTX_ENTRY),
    (RES_SRQ, RES_SRQ_ENTRY),
];

impl Netlink {
    /// The owner of each of the device's resources, by the kinds of [`Self::resource_counts`]. A
    /// kind that this kernel or driver cannot list is left out.
    pub fn resource_owners(&self, index: DeviceIndex) -> Result<BTreeMap<String, Vec<Owner>>> {
        let counts = self.resource_counts(index)?;
        let mut by_kind = BTreeMap::new();

        for (kind, command) in LISTS {
            let owners = match counts.get(kind) {
                None => None,
                Some(0) => Some(Vec::new()),
                Some(_) => self.owners(index, command)?,
            };
            by_kind.extend(owners.map(|owners| (kind.to_owned(), owners)));
        }

        look_up_threads(by_kind.values_mut().flatten());
        Ok(by_kind)
    }

    /// The threads that have opened the device, as far as the kernel names them, sorted by ID.
    pub(crate) fn openers(&self, index: DeviceIndex) -> Result<Vec<Owner>> {
        // Linux 5.10 cannot list contexts. A program that does any work has a protection domain.
        let mut owners = match self.owners(index, CMD_RES_CTX_GET)? {
            Some(owners) => owners,
            None => self.owners(index, CMD_RES_PD_GET)?.unwrap_or_default(),
        };

        owners.retain(|owner| owner.pid.is_some());
        owners.sort_by_key(|owner| owner.pid);
        owners.dedup();
        look_up_threads(&mut owners);
        Ok(owners)
    }

    /// How many IPoIB interfaces the device has in all namespaces, if the kernel says. Each has a
    /// protection domain of its own.
    pub(crate) fn count_ipoib_interfaces(&self, index: DeviceIndex) -> Result<Option<usize>> {
        let is_ipoib = |owner: &&Owner| owner.module.as_deref() == Some("ib_ipoib");
        let owners = self.owners(index, CMD_RES_PD_GET)?;
        Ok(owners.map(|owners| owners.iter().filter(is_ipoib).count()))
    }

    /// `None` if the kernel does not know the command, or the driver cannot query some resource.
    fn owners(&self, index: DeviceIndex, command: u16) -> Result<Option<Vec<Owner>>> {
        let purpose = format_args!("list the users of RDMA device {index}");

        match self.dump(purpose, command, &with_driver_details(index), decode_owners) {
            Err(error) if error.is(Errno::EINVAL) || error.is(Errno::ENOSYS) => Ok(None),
            result => Ok(result.unless(Errno::EOPNOTSUPP)?.map(|rows| rows.concat())),
        }
    }
}

/// Fills in what `/proc` says of each owner's thread. One thread can own thousands of resources.
pub(super) fn look_up_threads<'a>(owners: impl IntoIterator<Item = &'a mut Owner>) {
    let mut known = HashMap::new();

    for owner in owners {
        if let Some(pid) = owner.pid {
            let thread = known.entry(pid).or_insert_with(|| read_thread(pid));
            (owner.command, owner.netns) = thread.clone();
        }
    }
}

/// A thread's command name and network namespace, unless it has ended meanwhile.
fn read_thread(pid: u32) -> (Option<String>, Option<u64>) {
    let name = fs::read(format!("/proc/{pid}/comm")).ok();
    let command = name.map(|name| String::from_utf8_lossy(name.trim_ascii_end()).into_owned());
    let netns = inode_at(Path::new(&format!("/proc/{pid}/ns/net")));
    (command, netns.unwrap_or(None))
}

pub(super) fn decode_owner(row: Attrs<'_>) -> io::Result<Owner> {
    Ok(Owner {
        pid: row.optional(RES_PID)?,
        command: None,
        module: row.optional(RES_KERN_NAME)?,
        netns: None,
    })
}

pub(super) fn decode_owners(attrs: Attrs<'_>) -> io::Result<Vec<Owner>> {
    let mut owners = Vec::new();
    for (table, row) in TABLES {
        owners.extend(attrs.rows(table, row, decode_owner)?);
    }
    Ok(owners)
}

//! The host's users of a device, whom a move would cut off.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use super::hardware::Hardware;
use super::nfs::NfsMounts;
use super::used_interfaces;
use crate::error::{Error, Result};
use crate::kernel::netlink::nldev::{
    CmId, CmState, Device, Netlink, Owner, QpState, QpType, QueuePair,
};
use crate::kernel::sysfs::Managed;
use crate::survey::{Host, Pod};
use crate::text::printable;
use crate::types::bus::Parent;
use crate::types::device::DeviceIndex;

/// The modules of Lustre and BeeGFS, which ignore the kernel's request to let go of a device. A move
/// waits for that.
const HOLD_A_MOVE: [&str; 2] = ["ko2iblnd", "beegfs"];
/// A job can have hundreds of processes.
const MAX_NAMED: usize = 8;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum HostUser {
    Manager(Managed),
    Module(String),
    /// The mounts from one server.
    Nfs(IpAddr),
    /// A process, in words.
    Process(String),
    /// An interface that the move would destroy, in words.
    Interface(String),
}

#[derive(Default)]
pub(crate) struct HostUsers {
    pub all: BTreeSet<HostUser>,
    /// Why the queue pairs could not be listed. Then only the connection manager's users are known.
    pub unlisted: Option<Error>,
    /// Whether any process has the device open, with a connection or without.
    pub has_open_files: bool,
}

impl HostUsers {
    /// All that can come and go. `pod` is where the device is to go, if that is known.
    pub fn read(
        host: &Host,
        mounts: &NfsMounts,
        parent: &Parent,
        device: &Device,
        pod: Option<&Pod>,
    ) -> Result<Self> {
        let mut users = Self::of_resources(host, device)?;
        if device.may_have_ipoib() && host.namespace.sysfs()?.runs_subnet_manager(&device.name)? {
            users.all.insert(HostUser::Manager(Managed::Subnet));
        }

        let servers = mounts.servers_behind(&device.name);
        users.all.extend(servers.map(HostUser::Nfs));
        users
            .all
            .extend(used_interfaces::find(host, parent, device, pod)?);
        Ok(users)
    }

    pub fn add_nvswitch_manager(&mut self, hardware: Hardware) {
        if hardware.manages_nvswitches {
            // It is a subnet manager too.
            self.all.remove(&HostUser::Manager(Managed::Subnet));
            self.all.insert(HostUser::Manager(Managed::NvSwitches));
        }
    }

    /// Only the modules and the processes.
    fn of_resources(host: &Host, device: &Device) -> Result<Self> {
        let netlink = host.namespace.netlink()?;
        let mut users = Self::default();

        // One request says which of the lists are worth asking for.
        let counts = netlink.resource_counts(device.index)?;
        let has = |kind: &str| counts.get(kind).is_some_and(|count| *count > 0);
        users.has_open_files = has("ctx");
        if has("qp") {
            // One queue pair that its driver cannot query ends the whole list: with ENOSYS for mlx5's
            // RSS, and EOPNOTSUPP on mlx4. mana has no list.
            match netlink.queue_pairs(device.index) {
                Ok(queue_pairs) => users.add_queue_pairs(&queue_pairs),
                Err(error) => users.unlisted = Some(error),
            }
        }
        if has("cm_id") {
            users.add_cm_ids(&netlink.cm_ids(device.index)?);
        }
        Ok(users)
    }

    fn add_queue_pairs(&mut self, queue_pairs: &[QueuePair]) {
        for queue_pair in queue_pairs {
            if is_a_connection(queue_pair) {
                self.all.insert(HostUser::of(&queue_pair.owner));
            }
        }
    }

    fn add_cm_ids(&mut self, ids: &[CmId]) {
        for id in ids {
            if id.owner.module.is_some() && !listens_on_every_device(id) {
                // A queue pair that the connection manager made for this module is listed under
                // rdma_cm, which would not tell an operator what to stop.
                self.all.remove(&HostUser::Module("rdma_cm".into()));
                self.all.insert(HostUser::of(&id.owner));
            } else if id.state == CmState::Connect {
                self.all.insert(HostUser::of(&id.owner));
            }
        }
    }

    /// A module that would never let the move end.
    pub fn holder_of_the_move(&self) -> Option<&'static str> {
        let is_a_user = |module: &&str| self.all.contains(&HostUser::Module((*module).into()));
        HOLD_A_MOVE.into_iter().find(is_a_user)
    }
}

fn is_a_connection(queue_pair: &QueuePair) -> bool {
    let has_one_peer = matches!(
        queue_pair.qp_type,
        QpType::Rc | QpType::Uc | QpType::XrcInitiator | QpType::XrcTarget
    );

    match queue_pair.owner.module.as_deref() {
        // Management and IPoIB always have queue pairs, and make new ones after a move. Theirs are
        // of the datagram types, except in IPoIB's connected mode.
        Some("ib_ipoib") => false,
        Some(_) => has_one_peer,
        // A driver's own type, such as mlx5's DC, connects to each peer in turn.
        None => {
            let is_idle = matches!(
                queue_pair.state,
                QpState::Reset | QpState::Init | QpState::Error
            );
            (has_one_peer || queue_pair.qp_type == QpType::Driver) && !is_idle
        }
    }
}

/// Such a listener shows on each device, and the kernel makes it again when a device returns.
fn listens_on_every_device(id: &CmId) -> bool {
    let address = id.source.map(|source| source.ip());
    id.state == CmState::Listen && address.is_some_and(|ip| ip.is_unspecified() || ip.is_loopback())
}

impl HostUser {
    fn of(owner: &Owner) -> Self {
        match (owner.module.as_deref(), &owner.command, owner.pid) {
            // The kernel lists a process's XRC target as ib_uverbs's.
            (Some(module), ..) if module != "ib_uverbs" => Self::Module(module.into()),
            (_, Some(command), Some(pid)) => {
                Self::Process(format!("{} (PID {pid})", printable(command)))
            }
            _ => Self::unnamed_process(),
        }
    }

    fn unnamed_process() -> Self {
        Self::Process("a process that the kernel does not name".into())
    }
}

impl fmt::Display for HostUser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Manager(Managed::Subnet) => write!(f, "a subnet manager"),
            Self::Manager(Managed::NvSwitches) => {
                write!(f, "the manager of this server's NVSwitches")
            }
            Self::Module(name) => write!(f, "the kernel module {name}"),
            Self::Nfs(server) => write!(f, "an NFS mount from {server}"),
            Self::Process(words) | Self::Interface(words) => write!(f, "{words}"),
        }
    }
}

/// The processes that have a device open. An old kernel only counts them.
pub(crate) fn openers_of(netlink: &Netlink, device: DeviceIndex) -> Result<BTreeSet<HostUser>> {
    if netlink
        .resource_counts(device)?
        .get("ctx")
        .is_none_or(|count| *count == 0)
    {
        return Ok(BTreeSet::new());
    }

    let owners = netlink.openers(device)?;
    if owners.is_empty() {
        return Ok([HostUser::unnamed_process()].into());
    }
    Ok(owners.iter().map(HostUser::of).collect())
}

/// Lists users for a message.
pub(crate) fn describe(users: &BTreeSet<HostUser>) -> String {
    let mut words: Vec<String> = users
        .iter()
        .take(MAX_NAMED)
        .map(ToString::to_string)
        .collect();
    if users.len() > MAX_NAMED {
        words.push(format!("and {} more", users.len() - MAX_NAMED));
    }
    words.join(", ")
}

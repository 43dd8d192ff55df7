//! Keeps records and the kernel in step: finds a record's device, and gives it back.

mod collect;
mod locate;
mod release;

use log::{debug, warn};

pub(crate) use self::collect::is_left_by_a_crash;
pub(crate) use self::locate::Whereabouts;
pub(crate) use self::release::Outcome;
use crate::error::{Error, Result};
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::{Device, NamespaceMode};
use crate::kernel::netns::{Netns, NetnsId};
use crate::state::lock::Lock;
use crate::store::Store;
use crate::{files, qos};

/// The caller's namespace, which is home to the devices.
pub(crate) struct Host {
    pub namespace: Namespace,
    pub mode: NamespaceMode,
    pub boot_id: String,
}

impl Host {
    pub fn open() -> Result<Self> {
        Self::open_at(Netns::current()?)
    }

    /// `home` is the calling thread's namespace.
    pub fn open_at(home: Netns) -> Result<Self> {
        let namespace = Namespace::current_as(home);
        let mode = namespace.netlink()?.mode()?;
        let path = "/proc/sys/kernel/random/boot_id";
        let boot_id = files::read(path.as_ref())?
            .ok_or_else(|| Error::io("read", path, nix::errno::Errno::ENOENT))?;
        Ok(Self {
            namespace,
            mode,
            boot_id: String::from_utf8_lossy(boot_id.trim_ascii()).into_owned(),
        })
    }

    pub fn is_shared(&self) -> bool {
        self.mode == NamespaceMode::Shared
    }
}

/// A pod's namespace. Only the plugin opens one, since it is entered on the calling thread.
pub(crate) struct Pod {
    pub namespace: Namespace,
    pub id: NetnsId,
}

impl Pod {
    pub fn of(namespace: Namespace) -> Result<Self> {
        Ok(Self {
            id: namespace.id()?,
            namespace,
        })
    }
}

/// The right to move devices and to change records. Nothing sleeps while it holds one.
pub(crate) struct Custodian<'a> {
    pub host: &'a Host,
    pub store: &'a Store,
    pub lock: Lock,
}

impl<'a> Custodian<'a> {
    pub fn begin(host: &'a Host, store: &'a Store) -> Result<Self> {
        let lock = Lock::acquire()?;
        qos::remove_leftover(lock.file()).unwrap_or_else(|error| warn!("{error}"));
        Ok(Self { host, store, lock })
    }

    /// Moves a device, and confirms that it arrived.
    pub fn transfer(&self, device: &Device, from: &Namespace, to: &Namespace) -> Result<()> {
        debug!("moving {} to {}", device.name, to.netns()?.path().display());
        let (sender, destination) = (from.netlink()?, to.netns()?);
        let before = sender.verbs_name(device.index)?;
        if std::ptr::eq(from, &self.host.namespace) {
            sender.send_move(device, destination)?;
        } else {
            from.netns()?.visit(self.host.namespace.netns()?, || {
                sender.send_move(device, destination)
            })?;
        }
        if let (Some(before), Some(after)) = (before, to.netlink()?.verbs_name(device.index)?)
            && before != after
        {
            warn!(
                "the move changed the character device of {} from {before} to {after}, because the kernel gives it \
                 the lowest free number; a device plugin or CDI spec that names {before} is now wrong, so restart \
                 or rewrite it",
                device.name
            );
        }
        Ok(())
    }
}

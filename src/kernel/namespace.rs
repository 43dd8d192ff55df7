//! Everything that one network namespace can be asked.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::kernel::netlink::nldev::Netlink;
use crate::kernel::netlink::route::Route;
use crate::kernel::netns::{Netns, NetnsId, search};
use crate::kernel::sysfs::{CharDevice, CharDeviceKind, Sysfs};
use crate::types::bus::BusId;
use crate::types::device::{DeviceName, natural_order};
use crate::types::link::{Link, check_interface_name};

const LOOPBACK_INDEX: u32 = 1;

/// One network namespace's sysfs and netlink, each opened when it is first needed.
///
/// The calling thread never changes namespace. The value keeps its namespace alive, and with it a
/// dead pod's devices away from the host, so drop it when you have your answers.
#[derive(Debug)]
pub struct Namespace {
    source: Source,
    sysfs: OnceCell<Sysfs>,
    netlink: OnceCell<Netlink>,
    route: OnceCell<Route>,
}

#[derive(Debug)]
enum Source {
    Current(OnceCell<Netns>),
    Other(Arc<Netns>),
    Files,
}

fn get_or_open<T>(cell: &OnceCell<T>, open: impl FnOnce() -> Result<T>) -> Result<&T> {
    if let Some(value) = cell.get() {
        return Ok(value);
    }
    let value = open()?;
    Ok(cell.get_or_init(|| value))
}

impl Namespace {
    fn from_source(source: Source) -> Self {
        Self {
            source,
            sysfs: OnceCell::new(),
            netlink: OnceCell::new(),
            route: OnceCell::new(),
        }
    }

    /// The caller's own namespace, with `/sys` as its sysfs. Reading it needs no privilege.
    pub fn current() -> Self {
        Self::from_source(Source::Current(OnceCell::new()))
    }

    /// Another namespace. Reading it needs `CAP_SYS_ADMIN`.
    pub fn of(netns: Netns) -> Self {
        Self::from_source(Source::Other(netns.into()))
    }

    /// The namespace that a copied or mounted sysfs tree shows. It has no netlink.
    pub fn from_sysfs(root: impl AsRef<Path>) -> Result<Self> {
        Ok(Self {
            sysfs: Sysfs::open(root)?.into(),
            ..Self::from_source(Source::Files)
        })
    }

    /// Its view of sysfs.
    pub fn sysfs(&self) -> Result<&Sysfs> {
        get_or_open(&self.sysfs, || match &self.source {
            Source::Other(netns) => Sysfs::of(netns),
            _ => Sysfs::open("/sys"),
        })
    }

    /// Its RDMA netlink socket. This never loads the RDMA subsystem.
    pub fn netlink(&self) -> Result<&Netlink> {
        get_or_open(&self.netlink, || self.open_socket(Netlink::open))
    }

    /// As [`Sysfs::char_devices`], and also for a device that only netlink can tell from a device
    /// of the same name in another namespace.
    pub fn char_devices(&self, name: &DeviceName) -> Result<Vec<CharDevice>> {
        match self.sysfs()?.char_devices(name) {
            Err(Error::SharedName(_)) if !self.is_files() => {}
            result => return result,
        }
        let Some(device) = self.netlink()?.device_named(name)? else {
            return Err(Error::NoDevice(name.to_string()));
        };

        let mut own = Vec::new();
        for node in self.sysfs()?.char_devices_by_name(name)? {
            let kind = match node.kind {
                CharDeviceKind::Uverbs => "uverbs",
                CharDeviceKind::Umad => "umad",
                CharDeviceKind::Issm => "issm",
                // No kernel that allows twins has `ucm`, and all devices share `rdma_cm`.
                CharDeviceKind::Ucm | CharDeviceKind::RdmaCm => {
                    own.push(node);
                    continue;
                }
            };
            if node.port > Some(device.last_port) {
                continue;
            }

            let expected = self
                .netlink()?
                .char_device_name(device.index, kind, node.port)?;
            if expected.is_some_and(|expected| node.path.ends_with(expected)) {
                own.push(node);
            }
        }
        Ok(own)
    }

    /// Its devices on a bus device, without those that only manage a fabric.
    pub(crate) fn devices_for_pods_on(&self, bus: &BusId) -> Result<Vec<DeviceName>> {
        let mut names = self.sysfs()?.devices_of_bus(bus)?;
        if names.len() > 1 {
            let devices = self.netlink()?.devices()?;
            names.retain(|name| {
                !devices
                    .iter()
                    .any(|device| device.name == *name && device.is_management)
            });
        }
        Ok(names)
    }

    pub(crate) fn route(&self) -> Result<&Route> {
        get_or_open(&self.route, || self.open_socket(Route::open))
    }

    /// Opens a socket in this namespace.
    fn open_socket<T: Send>(&self, open: fn() -> Result<T>) -> Result<T> {
        match &self.source {
            Source::Current(_) => open(),
            _ => self.netns()?.enter(open),
        }
    }

    /// Runs `work` on a thread that is in this namespace. A tree of files reads the same from any.
    pub(crate) fn enter<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        match &self.source {
            Source::Other(netns) => netns.enter(work),
            Source::Current(_) | Source::Files => work(),
        }
    }

    pub(crate) fn netns(&self) -> Result<&Netns> {
        match &self.source {
            Source::Current(netns) => get_or_open(netns, Netns::current),
            Source::Other(netns) => Ok(netns),
            Source::Files => {
                let cause = std::io::Error::other("a sysfs tree has no kernel behind it");
                Err(Error::Netlink {
                    request: "ask the kernel".into(),
                    cause,
                })
            }
        }
    }

    pub(crate) fn id(&self) -> Result<NetnsId> {
        let mut id = NetnsId::of(self.netns()?, self.netlink()?.socket())?;

        // The caller's `/sys` need not show the caller's namespace, as under nsenter.
        if id.cookie.is_none() && matches!(self.source, Source::Other(_)) {
            id.loopback = Some(self.loopback_inode()?);
        }
        Ok(id)
    }

    /// The loopback interface lives exactly as long as its namespace, but a pod can rename it.
    fn loopback_inode(&self) -> Result<u64> {
        let inode_of = |name: &str| self.sysfs()?.tree().inode(&format!("class/net/{name}"));

        let mut inode = inode_of("lo")?;
        if inode.is_none()
            && let Some(renamed) = self.route()?.link_numbered(LOOPBACK_INDEX)?
        {
            inode = inode_of(&renamed.name)?;
        }
        inode.ok_or_else(|| Error::NoInterface("lo".into()))
    }

    pub(crate) fn is_files(&self) -> bool {
        matches!(self.source, Source::Files)
    }

    /// Whether this is a namespace other than the caller's.
    pub(crate) fn is_foreign(&self) -> Result<bool> {
        match &self.source {
            Source::Other(netns) => Ok(netns.inode() != Netns::current()?.inode()),
            _ => Ok(false),
        }
    }

    /// The interface of this name, if there is one.
    pub(crate) fn link(&self, name: &str) -> Result<Option<Link>> {
        check_interface_name(name)?;
        if self.is_files() {
            return self.sysfs()?.link(name);
        }

        match self.route()?.link_named(name)? {
            Some(link) => Ok(Some(self.with_bus(link)?)),
            None => Ok(None),
        }
    }

    /// Every interface but the loopback, with `net2` before `net10`.
    pub(crate) fn links(&self) -> Result<Vec<Link>> {
        let mut links = Vec::new();
        if self.is_files() {
            links = self.sysfs()?.links()?;
        } else {
            for link in self.route()?.links()? {
                if link.index != LOOPBACK_INDEX {
                    links.push(self.with_bus(link)?);
                }
            }
        }

        links.sort_by(|a, b| natural_order(&a.name, &b.name));
        Ok(links)
    }

    /// An interface of another namespace that `fits`, after a path to that namespace. This enters each
    /// one that has a process or a mount.
    pub(crate) fn find_in_others(
        &self,
        fits: impl Fn(&Link) -> bool,
    ) -> Result<Option<(PathBuf, Link)>> {
        let mut paths = search::all()?;
        paths.remove(&self.netns()?.inode());

        for path in paths.into_values() {
            // A namespace can end at any moment.
            if let Ok(netns) = Netns::open(&path)
                && let Some(link) = Self::of(netns).route()?.links()?.into_iter().find(&fits)
            {
                return Ok(Some((path, link)));
            }
        }
        Ok(None)
    }

    /// Fills in an interface's bus device, which older kernels leave out of rtnetlink's answer.
    pub(crate) fn with_bus(&self, mut link: Link) -> Result<Link> {
        if link.bus.is_none() && link.may_be_hardware() {
            link.bus = self.sysfs()?.link(&link.name)?.and_then(|link| link.bus);
        }
        Ok(link)
    }
}

//! What sysfs says about devices, under a root that the caller chooses.

mod chardev;
mod counters;
mod device;
mod gid;
mod link;
mod manager;
mod parent;
mod port;
mod sunrpc;
mod topology;
mod traffic;
mod verbs;

use std::path::Path;
use std::sync::Arc;

use nix::errno::Errno;

pub use self::chardev::{CharDevice, CharDeviceKind};
pub use self::counters::{Counters, DeviceCounters, PortCounters};
pub use self::device::DeviceInfo;
pub(crate) use self::gid::join_gids;
pub use self::gid::{Gid, GidType};
pub use self::manager::Managed;
pub(crate) use self::manager::NVSWITCH_FIELD;
pub use self::port::{LinkLayer, Port, PortState};
pub use self::topology::{Distance, PciPlace};
pub(crate) use self::verbs::VerbsDevice;
use crate::error::{Error, Result};
use crate::kernel::netlink::nldev::NamespaceMode;
use crate::kernel::netns::Netns;
use crate::kernel::tree::Tree;
use crate::types::device::DeviceName;

/// One view of sysfs. It shows the RDMA devices of one network namespace.
///
/// ```no_run
/// let sysfs = rdma_cni::Sysfs::open("/sys")?;
/// for device in sysfs.devices()? {
///     for port in sysfs.counters(&device)?.ports {
///         println!("{device}/{}: {:?} bytes in", port.port, port.received_bytes());
///     }
/// }
/// # Ok::<(), rdma_cni::Error>(())
/// ```
#[derive(Debug)]
pub struct Sysfs {
    tree: Tree,
    /// The namespace that it shows, if that is known and may not be the caller's.
    netns: Option<Arc<Netns>>,
}

impl Sysfs {
    /// Reads `/sys`, or any tree like it: a mounted host, a support bundle. A mounted sysfs shows
    /// the namespace that mounted it, whichever one the reader is in.
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        Ok(Self {
            tree: Tree::open(root.as_ref())?,
            netns: None,
        })
    }

    /// A namespace's own view. This needs `CAP_SYS_ADMIN`.
    pub(crate) fn of(netns: &Arc<Netns>) -> Result<Self> {
        let label = format!("[sysfs of {}]", netns.path().display());
        Ok(Self {
            tree: netns.enter(|| Tree::mount("sysfs", label.into()))?,
            netns: Some(Arc::clone(netns)),
        })
    }

    /// The namespace mode, read without loading `ib_core` as a netlink socket would.
    pub fn mode(&self) -> Result<NamespaceMode> {
        match self.tree.read("module/ib_core/parameters/netns_mode") {
            Ok(is_shared) if is_shared == "N" => Ok(NamespaceMode::Exclusive),
            Ok(_) => Ok(NamespaceMode::Shared),
            Err(error) if error.is(Errno::ENOENT) => Err(Error::NoSubsystem),
            Err(error) => Err(error),
        }
    }

    /// Whether `ib_core` is a part of the kernel's image. Then modprobe.d does not reach it, and
    /// only `ib_core.netns_mode=0` on the kernel's command line sets exclusive mode.
    pub fn is_built_in(&self) -> Result<bool> {
        // Only a module that was loaded has a state.
        let has_parameters = self.tree.exists("module/ib_core/parameters")?;
        Ok(has_parameters && !self.tree.exists("module/ib_core/initstate")?)
    }

    /// Whether a vendor's driver, such as NVIDIA's, has replaced the kernel's own `ib_core`.
    pub fn is_out_of_tree(&self) -> Result<bool> {
        let taint = self.attribute("module/ib_core", "taint")?;
        Ok(taint.is_some_and(|letters| letters.contains('O')))
    }

    pub(crate) fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The directory of a device that exists.
    fn directory(&self, device: &DeviceName) -> Result<String> {
        let directory = device_directory(device);
        if self.tree.exists(&directory)? {
            Ok(directory)
        } else {
            Err(Error::NoDevice(device.to_string()))
        }
    }

    /// Reads an attribute. Returns `None` if the driver lacks it, leaves it empty, or refuses it
    /// with EINVAL.
    pub(crate) fn attribute(&self, directory: &str, name: &str) -> Result<Option<String>> {
        match self.tree.read(&format!("{directory}/{name}")) {
            Ok(text) if text.is_empty() => Ok(None),
            Ok(text) => Ok(Some(text)),
            Err(error) if error.is(Errno::ENOENT) || error.is(Errno::EINVAL) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn names_in(&self, directory: &str) -> Result<Vec<DeviceName>> {
        let mut names = Vec::new();
        for entry in self.tree.list(directory)? {
            names.push(DeviceName::from_kernel(&entry));
        }
        names.sort();
        Ok(names)
    }

    fn numbers_in(&self, directory: &str) -> Result<Vec<u32>> {
        let mut numbers = Vec::new();
        for entry in self.tree.list(directory)? {
            if let Ok(number) = entry.parse() {
                numbers.push(number);
            }
        }
        numbers.sort();
        Ok(numbers)
    }
}

pub(crate) fn device_directory(device: &DeviceName) -> String {
    format!("class/infiniband/{device}")
}

fn port_directory(device: &DeviceName, port: u32) -> String {
    format!("{}/ports/{port}", device_directory(device))
}

/// The word in a value such as `4: ACTIVE`.
fn label(text: &str) -> &str {
    text.split_once(':').map_or(text, |(_, word)| word.trim())
}

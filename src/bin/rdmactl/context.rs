//! The options that all commands share, and the devices that they select.

use std::path::PathBuf;

use rdma_cni::{DeviceName, Inventory, Namespace, Netns, Node, NodeDevice, Place};

use crate::error::{Error, Result};
use crate::output;

#[derive(clap::Args)]
pub struct Context {
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Read this sysfs tree (a mounted host, a support bundle) instead of the running kernel
    #[arg(long, global = true, value_name = "DIR")]
    pub sysfs: Option<PathBuf>,
    /// The plugin's dataDir [default: /var/lib/cni/rdma, and any that is in use]
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

#[derive(clap::Args, Default)]
pub struct Filter {
    /// Only this device, by its current name or its name on the host
    pub device: Option<DeviceName>,
    #[command(flatten)]
    pub pod: PodFilter,
}

// Global, so that they may stand on either side of `res qp`.
#[derive(clap::Args, Clone, Default)]
pub struct PodFilter {
    /// In the container whose ID starts with this
    #[arg(long, global = true, value_name = "ID", conflicts_with = "netns")]
    container: Option<String>,
    /// In this network namespace
    #[arg(long, global = true, value_name = "PATH")]
    netns: Option<PathBuf>,
}

impl Context {
    pub fn node(&self) -> Node {
        self.data_dir.as_ref().map_or_else(Node::default, Node::new)
    }

    pub fn need_kernel(&self, what: &'static str) -> Result<()> {
        if self.sysfs.is_some() {
            Err(Error::NeedsKernel(what))
        } else {
            Ok(())
        }
    }

    pub fn host(&self) -> rdma_cni::Result<Namespace> {
        self.sysfs
            .as_ref()
            .map_or_else(|| Ok(Namespace::current()), Namespace::from_sysfs)
    }

    pub fn netns(&self, filter: &PodFilter) -> Result<Option<Netns>> {
        match (&filter.container, &filter.netns) {
            (Some(id), _) => self
                .need_kernel("--container")
                .and_then(|()| Ok(Some(self.node().container(id)?))),
            (_, Some(path)) => self
                .need_kernel("--netns")
                .and_then(|()| Ok(Some(Netns::open(path)?))),
            _ => Ok(None),
        }
    }

    pub fn inventory(&self) -> rdma_cni::Result<Inventory> {
        self.sysfs
            .as_ref()
            .map_or_else(|| self.node().inventory(), Inventory::of_sysfs)
    }

    /// The devices that the filter allows. What could not be seen goes to stderr.
    pub fn select(&self, filter: &Filter) -> Result<Vec<NodeDevice>> {
        let Inventory {
            mut devices, gaps, ..
        } = match self.netns(&filter.pod)? {
            Some(netns) => self.node().inventory_of(&netns)?,
            None => self.inventory()?,
        };
        gaps.into_iter().for_each(|gap| {
            output::note(format_args!(
                "some of the node is unseen: {}",
                Error::from(gap)
            ))
        });
        if let Some(name) = &filter.device {
            devices.retain(|device| device.name == *name || device.host_name == *name);
            match devices.first() {
                None => return Err(rdma_cni::Error::NoDevice(name.to_string()).into()),
                Some(device) if device.place == Place::Unreachable => {
                    return Err(Error::OutOfReach(name.clone()));
                }
                Some(_) => {}
            }
        }
        Ok(devices)
    }

    /// Reads one device in its namespace, which is closed again at once.
    pub fn read<T>(
        &self,
        device: &NodeDevice,
        read: impl FnOnce(&Namespace) -> rdma_cni::Result<T>,
    ) -> Result<T> {
        let namespace = if device.place == Place::Host {
            Some(self.host()?)
        } else {
            device.place.open()?
        };
        Ok(read(
            &namespace.ok_or_else(|| Error::OutOfReach(device.name.clone()))?,
        )?)
    }

    /// As [`Self::read`], but a failure costs only this device, and is told on stderr.
    pub fn try_read<T>(
        &self,
        device: &NodeDevice,
        read: impl FnOnce(&Namespace) -> rdma_cni::Result<T>,
    ) -> Option<T> {
        self.read(device, read).map_err(output::note).ok()
    }
}

pub fn ports(namespace: &Namespace, device: &NodeDevice) -> rdma_cni::Result<Vec<rdma_cni::Port>> {
    let sysfs = namespace.sysfs()?;
    sysfs
        .ports(&device.name)?
        .into_iter()
        .map(|port| sysfs.port(&device.name, port))
        .collect()
}

//! The options that all commands share, and the devices that they select.

use std::path::PathBuf;

use super::device::argument::DeviceArgument;
use super::device::host_interface::read_named_ports;
use super::error::{Error, Result};
use super::output;
use super::output::describe::holder_name;
use super::system::bundle_trees;
use crate::pod::PodRef;
use crate::{DeviceRef, Inventory, Namespace, Netns, Node, NodeDevice, Place};

pub const CNI_BIN_DIR: &str = "/opt/cni/bin";

#[derive(clap::Args)]
pub struct Context {
    /// Print JSON instead of a table
    #[arg(long, global = true)]
    pub json: bool,
    /// Read the sysfs tree of a mounted host or a support bundle, instead of the running kernel
    #[arg(long, global = true, value_name = "DIR")]
    pub sysfs: Option<PathBuf>,
    /// Read the plugin's records from this dataDir [default: /var/lib/cni/rdma, and any that is in use]
    #[arg(long, global = true, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
}

#[derive(clap::Args, Default)]
pub struct Filter {
    /// Choose one device, by its current name, its name on the host, its bus ID or its interface
    pub device: Option<DeviceArgument>,
    #[command(flatten)]
    pub pod: PodFilter,
}

// Global, so that they may stand on either side of `res qp`.
#[derive(clap::Args, Clone, Default)]
pub struct PodFilter {
    /// Choose this pod. The name alone will do if no other pod has it
    #[arg(long, global = true, value_name = "NAMESPACE/NAME", conflicts_with_all = ["container", "netns"])]
    pub pod: Option<String>,
    /// Choose the container whose ID starts with this
    #[arg(long, global = true, value_name = "ID", conflicts_with = "netns")]
    pub container: Option<String>,
    /// Choose the network namespace at this path
    #[arg(long, global = true, value_name = "PATH")]
    pub netns: Option<PathBuf>,
}

impl PodFilter {
    pub fn is_set(&self) -> bool {
        self.pod.is_some() || self.container.is_some() || self.netns.is_some()
    }
}

/// A device, and what was read of it while it was in just that state.
pub type Reading<T> = (NodeDevice, Result<T>);

impl Context {
    pub fn node(&self) -> Node {
        match &self.data_dir {
            Some(directory) => Node::new(directory),
            None => Node::default(),
        }
    }

    pub fn need_kernel(&self, what: &'static str) -> Result<()> {
        match self.sysfs {
            Some(_) => Err(Error::NeedsKernel(what)),
            None => Ok(()),
        }
    }

    pub fn host(&self) -> crate::Result<Namespace> {
        match &self.sysfs {
            Some(root) => Namespace::from_sysfs(root),
            None => Ok(Namespace::current()),
        }
    }

    /// The pod that the filter names, if it names one.
    pub fn pod(&self, filter: &PodFilter) -> Result<Option<PodRef>> {
        if let Some(name) = &filter.pod {
            return self.pod_named(name).map(Some);
        }
        let pod = self.netns(filter)?.map(|netns| self.node().pod_in(netns));
        Ok(pod.transpose()?)
    }

    /// The namespace of the pod that the filter names, which must run.
    pub fn netns(&self, filter: &PodFilter) -> Result<Option<Netns>> {
        let netns = match (&filter.pod, &filter.container, &filter.netns) {
            (Some(name), ..) => {
                let netns = self.pod_named(name)?.netns()?;
                netns.ok_or_else(|| crate::Error::NoPod(name.clone()))?
            }
            (_, Some(id), _) => {
                self.need_kernel("--container")?;
                self.node().container(id)?
            }
            (.., Some(path)) => {
                self.need_kernel("--netns")?;
                Netns::open(path)?
            }
            _ => return Ok(None),
        };
        Ok(Some(netns))
    }

    fn pod_named(&self, name: &str) -> Result<PodRef> {
        self.need_kernel("--pod")?;
        Ok(self.node().pod_named(name)?)
    }

    pub fn inventory(&self) -> crate::Result<Inventory> {
        match &self.sysfs {
            Some(root) => bundle_trees::inventory(root),
            None => self.node().inventory(),
        }
    }

    /// An inventory that has at least the devices which fit `device`.
    fn inventory_around(&self, device: Option<&DeviceArgument>) -> crate::Result<Inventory> {
        let meaning = device.and_then(DeviceArgument::likeliest_meaning);
        let Some(wanted) = meaning.filter(|_| self.sysfs.is_none()) else {
            return self.inventory();
        };

        // Text that is no device's bus ID can still be a name.
        let inventory = self.node().inventory_of_device(&wanted)?;
        if inventory.devices.is_empty() && matches!(wanted, DeviceRef::Bus(_)) {
            return self.inventory();
        }
        Ok(inventory)
    }

    /// The devices that the filter allows. What could not be seen goes to stderr.
    pub fn select(&self, filter: &Filter) -> Result<Vec<NodeDevice>> {
        let inventory = match self.pod(&filter.pod)? {
            Some(pod) => self.node().inventory_of_pod(pod)?,
            None => self.inventory_around(filter.device.as_ref())?,
        };
        for gap in inventory.gaps {
            output::note(format_args!(
                "some of the node is unseen: {}",
                Error::from(gap)
            ));
        }

        for missing in &inventory.missing_devices {
            output::note(format_args!(
                "{} of {} has been removed or re-created; see rdmactl doctor",
                missing.host_name,
                holder_name(&missing.holder)
            ));
        }

        let mut devices = inventory.devices;
        let Some(wanted) = &filter.device else {
            return Ok(devices);
        };
        if devices.iter().any(|device| wanted.fits(device)) {
            devices.retain(|device| wanted.fits(device));
        } else {
            if !filter.pod.is_set() {
                devices = self.inventory()?.devices;
            }
            devices.retain(|device| self.has_interface(device, wanted));
        }

        match devices.first() {
            None if filter.pod.is_set() => Err(Error::NotInPod(wanted.to_string())),
            None => Err(wanted.not_found()),
            Some(device) if device.place == Place::Unreachable => Err(self.out_of_reach(device)),
            Some(_) => Ok(devices),
        }
    }

    /// Whether the text is the name that one of the device's interfaces has, or had, on the host.
    fn has_interface(&self, device: &NodeDevice, wanted: &DeviceArgument) -> bool {
        let read = |namespace: &Namespace, device: &NodeDevice| {
            read_named_ports(&self.host()?, namespace, device)
        };
        let Some((_, Ok(ports))) = self.read(device, read) else {
            return false;
        };
        let name = Some(wanted.to_string());
        ports.iter().any(|port| port.host_interface == name)
    }

    /// Reads each device that the filter allows.
    pub fn read_each<T>(
        &self,
        filter: &Filter,
        read: impl Fn(&Namespace, &NodeDevice) -> crate::Result<T>,
    ) -> Result<Vec<Reading<T>>> {
        let mut readings = Vec::new();

        for selected in self.select(filter)? {
            let Some((device, value)) = self.read(&selected, &read) else {
                continue;
            };
            let has_left_the_pod = filter.pod.is_set() && device.place != selected.place;
            if !has_left_the_pod {
                readings.push((device, value));
            }
        }
        Ok(readings)
    }

    /// Reads one device in its namespace, and again if it moves meanwhile. Returns `None` if it has
    /// been removed.
    pub fn read<T>(
        &self,
        device: &NodeDevice,
        read: impl Fn(&Namespace, &NodeDevice) -> crate::Result<T>,
    ) -> Option<Reading<T>> {
        self.while_at_rest(device, |device| {
            Ok(read(&self.namespace_of(device)?, device)?)
        })
    }

    /// As [`Self::read`], for a caller that opens the namespace itself.
    pub fn while_at_rest<T>(
        &self,
        device: &NodeDevice,
        read: impl Fn(&NodeDevice) -> Result<T>,
    ) -> Option<Reading<T>> {
        if self.sysfs.is_some() {
            return Some((device.clone(), read(device)));
        }
        match self.node().read_device(device, read) {
            Ok(reading) => reading,
            Err(error) => Some((device.clone(), Err(error.into()))),
        }
    }

    /// Opens a device's namespace. Close it soon, since it keeps a dead pod's device from
    /// returning.
    pub fn namespace_of(&self, device: &NodeDevice) -> Result<Namespace> {
        match &device.place {
            Place::Host => Ok(self.host()?),
            Place::Namespace { path, .. } if self.sysfs.is_some() => {
                Ok(Namespace::from_sysfs(path)?)
            }
            place => place.open()?.ok_or_else(|| self.out_of_reach(device)),
        }
    }

    fn out_of_reach(&self, device: &NodeDevice) -> Error {
        match self.sysfs {
            Some(_) => Error::NotInTree(device.name.clone()),
            None => Error::OutOfReach(device.name.clone()),
        }
    }
}

/// The readings that succeeded. A failure costs only its own device, and is told on stderr.
pub fn successful<T>(readings: Vec<Reading<T>>) -> Vec<(NodeDevice, T)> {
    let mut successful = Vec::new();
    for (device, value) in readings {
        match value {
            Ok(value) => successful.push((device, value)),
            Err(error) => output::note(error),
        }
    }
    successful
}

//! Where devices and GPUs are in the PCI tree, and how near they are to each other.

use serde::Serialize;

use super::Sysfs;
use crate::error::Result;
use crate::types::bus::BusId;

/// The starts of the PCI classes "3D controller", "other display controller" and "accelerator".
const GPU_CLASSES: [&str; 3] = ["0x0302", "0x0380", "0x1200"];
/// A server's management controller has this class too, so only NVIDIA's and AMD's count.
const VGA_CLASS: &str = "0x0300";
const GPU_VENDORS: [&str; 2] = ["0x10de", "0x1002"];

/// A bus device's place in the PCI tree. A scalable function has that of its PF.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PciPlace {
    /// Its root complex, such as `pci0000:3a`, as Kubernetes' attribute `pcieRoot` has it.
    pub root: String,
    /// The bridges on the way down to it: a root port, and two ports of each switch.
    pub bridges: Vec<BusId>,
    /// The NUMA node nearest to it.
    pub numa_node: Option<u32>,
    /// The PF that it is a virtual or a scalable function of.
    pub physical_function: Option<BusId>,
}

/// What traffic between two devices has to cross, the nearest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Distance {
    /// At most one PCIe switch.
    Switch,
    /// Several switches, but not the processor.
    Switches,
    /// Their root complex.
    Root,
    /// Two root complexes of one NUMA node.
    NumaNode,
    /// The link between NUMA nodes, or we cannot tell that it does not.
    System,
}

impl PciPlace {
    /// How far another device is.
    pub fn distance_to(&self, other: &Self) -> Distance {
        if self.root != other.root {
            let shares_a_node = self.numa_node.is_some() && self.numa_node == other.numa_node;
            return if shares_a_node {
                Distance::NumaNode
            } else {
                Distance::System
            };
        }

        let pairs = self.bridges.iter().zip(&other.bridges);
        let common = pairs.take_while(|(own, others)| own == others).count();
        let deepest = self.bridges.len().max(other.bridges.len());
        match (common, deepest - common) {
            (0, _) => Distance::Root,
            (_, 0 | 1) => Distance::Switch,
            _ => Distance::Switches,
        }
    }
}

impl Sysfs {
    /// Every view has this for every bus device, wherever its RDMA device is. It is `None` if the
    /// bus device is missing, or a copied tree has lost its links.
    pub fn pci_place(&self, bus: &BusId) -> Result<Option<PciPlace>> {
        let link = format!("bus/{}/devices/{bus}", bus.bus_name());
        let target = self.tree.link_target(&link)?.unwrap_or_default();
        let target = target.to_string_lossy();

        // On some machines a root complex is itself below a platform or a hypervisor's device.
        let is_a_root = |step: &str| step.starts_with("pci") && step.contains(':');
        let mut steps = target.split('/').skip_while(|step| !is_a_root(step));
        let Some(root) = steps.next() else {
            return Ok(None);
        };
        let mut bridges = Vec::from_iter(
            steps
                .filter_map(|step| step.parse().ok())
                .filter(BusId::is_pci),
        );
        let Some(function) = bridges.pop() else {
            return Ok(None);
        };

        // A NUMA node of -1 means that there is none.
        let numa_node = self.attribute(&format!("bus/pci/devices/{function}"), "numa_node")?;
        let physical_function = if bus.is_pci() {
            self.tree
                .link_name(&format!("{link}/physfn"))?
                .and_then(|name| name.parse().ok())
        } else {
            Some(function)
        };
        Ok(Some(PciPlace {
            root: root.into(),
            bridges,
            numa_node: numa_node.and_then(|node| node.parse().ok()),
            physical_function,
        }))
    }

    /// The GPUs and other accelerators, sorted. They are known by their PCI class, so they need no
    /// driver. A VF counts only in a virtual machine, which does not show its PF.
    pub fn gpus(&self) -> Result<Vec<BusId>> {
        let mut gpus = Vec::new();
        for name in self.tree.list("bus/pci/devices")? {
            let read = |file| {
                self.attribute(&format!("bus/pci/devices/{name}"), file)
                    .map(Option::unwrap_or_default)
            };
            let class = read("class")?;

            let is_a_gpu = GPU_CLASSES.iter().any(|start| class.starts_with(start))
                || (class.starts_with(VGA_CLASS)
                    && GPU_VENDORS.contains(&read("vendor")?.as_str()));
            if is_a_gpu
                && !self
                    .tree
                    .exists(&format!("bus/pci/devices/{name}/physfn"))?
            {
                gpus.extend(name.parse::<BusId>());
            }
        }
        gpus.sort();
        Ok(gpus)
    }
}

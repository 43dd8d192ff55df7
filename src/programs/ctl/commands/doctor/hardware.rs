//! What the checks of a node need of each device, read while that is at rest.

use super::device_files::VerbsFile;
use super::interfaces;
use crate::kernel::movable;
use crate::programs::ctl::context::Context;
use crate::programs::ctl::device::mtu::Mtus;
use crate::programs::ctl::device::pcie::PcieLink;
use crate::{CharDeviceKind, DeviceInfo, Health, Inventory, Namespace, NodeDevice, Place, Port};

pub(super) struct Hardware {
    pub info: DeviceInfo,
    pub health: Health,
    pub ports: Vec<(Port, Mtus)>,
    pub verbs: Option<VerbsFile>,
    pub pods_without_gids: Vec<String>,
    /// `None` if that could not be found out.
    pub can_move: Option<bool>,
    pub pcie_link: Option<PcieLink>,
}

/// The hardware of each of a node's devices.
pub(super) struct NodeHardware {
    pub readable: Vec<(NodeDevice, Hardware)>,
    pub unreadable: Vec<String>,
}

impl NodeHardware {
    pub fn read(context: &Context, inventory: &Inventory) -> Self {
        let (mut readable, mut unreadable) = (Vec::new(), Vec::new());
        for device in &inventory.devices {
            let read = |namespace: &_, device: &_| Hardware::read(context, namespace, device);
            match context.read(device, read) {
                Some((device, Ok(hardware))) => readable.push((device, hardware)),
                Some((device, Err(_))) => unreadable.push(device.name.to_string()),
                None => {}
            }
        }
        Self {
            readable,
            unreadable,
        }
    }

    /// Whether the node has devices, and each is seen to be unable to move, as EFA's are.
    pub fn is_immovable(&self) -> bool {
        let is_immovable =
            |(_, hardware): &(NodeDevice, Hardware)| hardware.can_move == Some(false);
        self.unreadable.is_empty()
            && !self.readable.is_empty()
            && self.readable.iter().all(is_immovable)
    }
}

impl Hardware {
    fn read(context: &Context, namespace: &Namespace, device: &NodeDevice) -> crate::Result<Self> {
        let sysfs = namespace.sysfs()?;
        let info = sysfs.device(&device.name)?;

        let mut ports = Vec::new();
        for port in device.ports(namespace.sysfs()?)? {
            let mtus = Mtus::read(context, sysfs, device, &port, &info)?;
            ports.push((port, mtus));
        }

        let mut files = namespace.char_devices(&device.name)?.into_iter();
        let verbs = files.find(|file| file.kind == CharDeviceKind::Uverbs);
        // A device in a pod has shown that it can move.
        let mut can_move = Some(true);
        if device.place == Place::Host {
            let file = verbs.as_ref().filter(|_| context.sysfs.is_none());
            can_move =
                movable::can_move(info.driver.as_deref(), file.map(|file| file.path.as_path()));
        }

        Ok(Self {
            can_move,
            pcie_link: PcieLink::read(sysfs, &device.name)?,
            info,
            health: device.health(sysfs, context.host()?.sysfs()?)?,
            ports,
            verbs: verbs.map(VerbsFile::examine),
            pods_without_gids: interfaces::pods_without_gids(namespace, device)?,
        })
    }
}

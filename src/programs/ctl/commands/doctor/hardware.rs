//! What the checks of a node need of each device, read while that is at rest.

use super::device_files::VerbsFile;
use super::interfaces;
use crate::programs::ctl::context::Context;
use crate::programs::ctl::device::mtu::Mtus;
use crate::{CharDeviceKind, DeviceInfo, Health, Namespace, NodeDevice, Port};

pub(super) struct Hardware {
    pub info: DeviceInfo,
    pub health: Health,
    pub ports: Vec<(Port, Mtus)>,
    pub verbs: Option<VerbsFile>,
    pub pods_without_gids: Vec<String>,
}

impl Hardware {
    pub fn read(
        context: &Context,
        namespace: &Namespace,
        device: &NodeDevice,
    ) -> crate::Result<Self> {
        let sysfs = namespace.sysfs()?;
        let info = sysfs.device(&device.name)?;

        let mut ports = Vec::new();
        for port in device.ports(namespace.sysfs()?)? {
            let mtus = Mtus::read(context, sysfs, device, &port, &info)?;
            ports.push((port, mtus));
        }

        let mut files = namespace.char_devices(&device.name)?.into_iter();
        let verbs = files.find(|file| file.kind == CharDeviceKind::Uverbs);
        Ok(Self {
            info,
            health: device.health(sysfs, context.host()?.sysfs()?)?,
            ports,
            verbs: verbs.map(VerbsFile::examine),
            pods_without_gids: interfaces::pods_without_gids(namespace, device)?,
        })
    }
}

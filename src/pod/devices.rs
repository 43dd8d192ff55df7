//! The devices that a pod can use, and how a caller inside the pod finds them.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use rustix::fs::{major, minor};

use super::ports::{self, Rail};
use crate::backoff::Backoff;
use crate::error::{Error, Result};
use crate::kernel::namespace::Namespace;
use crate::kernel::sysfs::{CharDevice, CharDeviceKind};
use crate::resolve;
use crate::state::record::Record;
use crate::state::records::Records;
use crate::survey::Host;
use crate::types::device::DeviceName;

const RENAME_TIMEOUT: Duration = Duration::from_millis(500);

/// A pod's namespace, which this keeps alive, and its devices.
pub(crate) struct PodDevices {
    pub namespace: Namespace,
    /// Sorted, and without management devices.
    pub names: Vec<DeviceName>,
    /// Whether our CNI plugin has given it any, or it has claimed any.
    pub is_recorded: bool,
    /// Whether `namespace` has the pod's interfaces. Otherwise it only shows the devices.
    pub(super) has_known_network: bool,
    /// The pod's records, if the caller can read them.
    pub(super) own: Vec<Record>,
}

impl PodDevices {
    pub(super) fn new(
        namespace: Namespace,
        mut names: Vec<DeviceName>,
        mut own: Vec<Record>,
    ) -> Self {
        names.sort();
        names.dedup();
        // In shared mode each attachment has its own settings, and the last one's win.
        own.sort_by_key(Record::age_rank);
        Self {
            namespace,
            names,
            is_recorded: false,
            has_known_network: true,
            own,
        }
    }

    /// What a pod has, for a caller inside it, who can seldom read the records. So in shared mode the
    /// devices are those that are `listed`, or else those that it can use.
    pub(super) fn of_caller(
        host: &Host,
        records: &Records,
        listed: Option<Vec<DeviceName>>,
    ) -> Result<Self> {
        let namespace = Namespace::current();

        let names = match listed {
            listed if !host.is_shared() => {
                // A container may have named only one of its pod's claims.
                let mut names = devices_in(&namespace)?;
                if let Some(listed) =
                    listed.filter(|listed| listed.iter().all(|name| names.contains(name)))
                {
                    names = listed;
                }
                names
            }
            Some(listed) => listed,
            None => usable_devices(&namespace, |name| can_open(&namespace, name))?,
        };
        let own = records.of_pod(&host.boot_id, host.id).cloned().collect();
        Ok(Self::new(namespace, names, own))
    }

    /// The devices' rails, each with the type of service that the pod's ADD gave it. That stays
    /// unknown if the record cannot be read, as it usually cannot inside the pod.
    pub fn rails(&self) -> Result<Vec<Rail>> {
        let mut mappings = Vec::new();
        if self.has_known_network {
            // A device that is moving is not the pod's, so it is not worth waiting for.
            mappings = resolve::interfaces_on(&self.namespace, &self.names)?;
        }
        let mut rails = ports::choose(&self.namespace, &self.names, &mappings)?;

        for record in &self.own {
            let Some(identity) = record.identity() else {
                continue;
            };
            let Some(device) = self.namespace.netlink()?.device(identity.index)? else {
                continue;
            };
            let asked_for = record.settings.requested.qos.class();
            let host_ports = &record.settings.original.ports;

            for rail in &mut rails {
                if rail.device != device.name || !rail.is_roce {
                    continue;
                }
                let on_host = host_ports.iter().find(|qos| qos.port == rail.port);
                rail.tos = asked_for.or(rail.tos).or(on_host.and_then(|qos| qos.tos));
                rail.tos_is_the_networks |= asked_for.is_some();
            }
        }
        Ok(rails)
    }
}

/// The list comes from sysfs, because a netlink dump can skip a device while another pod's moves.
pub(super) fn devices_in(namespace: &Namespace) -> Result<Vec<DeviceName>> {
    let mut names = namespace.sysfs()?.devices()?;

    // ADD and DEL can give a device a private name for a moment.
    let mut backoff = Backoff::new(RENAME_TIMEOUT);
    while names.iter().any(DeviceName::is_private) {
        if backoff.has_timed_out() {
            let reason = "the plugin has not finished changing one of the pod's RDMA devices";
            return Err(Error::Refused(format!("{reason}; try again")));
        }
        backoff.pause();
        names = namespace.sysfs()?.devices()?;
    }
    if names.is_empty() {
        return Ok(names);
    }

    for device in namespace.netlink()?.devices()? {
        if device.is_management {
            names.retain(|name| *name != device.name);
        }
    }
    Ok(names)
}

/// The devices that a container can use, in a namespace that shows it others too. A device counts if
/// it is behind one of the namespace's interfaces. One that needs no interface, as InfiniBand and
/// EFA do not, also counts if the container has its file.
pub(super) fn usable_devices(
    namespace: &Namespace,
    has_file: impl Fn(&DeviceName) -> Result<bool>,
) -> Result<Vec<DeviceName>> {
    let mappings = resolve::interfaces_on(namespace, &namespace.sysfs()?.devices()?)?;
    let mut names = Vec::from_iter(mappings.into_iter().map(|mapping| mapping.device));

    for device in namespace.netlink()?.devices()? {
        let needs_interface = matches!(device.protocol.as_deref(), Some("roce" | "iw"));
        if !needs_interface && has_file(&device.name)? {
            names.push(device.name);
        }
    }
    names.sort();
    names.dedup();
    Ok(names)
}

/// Whether the caller can open a device's `uverbsN`. Only opening it shows whether the container's
/// device cgroup allows that.
pub(super) fn can_open(namespace: &Namespace, device: &DeviceName) -> Result<bool> {
    let Some(file) = verbs_file(namespace, device)? else {
        return Ok(false);
    };
    let opened = File::options().read(true).write(true).open(&file.path);
    let Ok(status) = opened.and_then(|opened| opened.metadata()) else {
        return Ok(false);
    };

    let numbers = (Some(major(status.rdev())), Some(minor(status.rdev())));
    Ok(numbers == (file.major, file.minor))
}

pub(super) fn verbs_file(namespace: &Namespace, device: &DeviceName) -> Result<Option<CharDevice>> {
    let mut files = namespace.char_devices(device)?.into_iter();
    Ok(files.find(|file| file.kind == CharDeviceKind::Uverbs))
}

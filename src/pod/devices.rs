//! Which devices are a pod's.
//!
//! In exclusive mode they are those in its namespace. In shared mode every namespace sees every
//! device, so they are those that our records give it.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use rustix::fs::{major, minor};

use super::ports::{self, Rail};
use crate::backoff::Backoff;
use crate::error::{Error, Result};
use crate::files;
use crate::kernel::namespace::Namespace;
use crate::kernel::sysfs::{CharDevice, CharDeviceKind, PortState};
use crate::resolve;
use crate::state::records::Records;
use crate::state::store::Store;
use crate::survey::Host;
use crate::types::bus::{BusId, Parent};
use crate::types::device::DeviceName;

const RENAME_TIMEOUT: Duration = Duration::from_millis(500);

/// A pod's namespace, which this keeps alive, and its devices.
pub(crate) struct PodDevices {
    pub namespace: Namespace,
    /// Sorted, and without management devices.
    pub names: Vec<DeviceName>,
    /// Whether our CNI plugin has given it any, or it has claimed any.
    pub is_recorded: bool,
    /// The node's records, as far as the caller can read them.
    pub records: Records,
}

impl PodDevices {
    /// For a caller on the host. It fails if the pod has lost a device.
    ///
    /// With the ID of the pod's sandbox container, another pod's record that cannot be read is no
    /// error, and a damaged one of this pod's is.
    pub fn read(
        host: &Host,
        store: &Store,
        namespace: Namespace,
        container_id: Option<&str>,
    ) -> Result<Self> {
        let mut records = store.load();
        let mut names = recorded_devices(host, &namespace, &records)?;
        let is_recorded = !names.is_empty();

        if host.is_shared() {
            ensure_are_whole(&mut records, container_id)?;
        } else {
            names = devices_in(&namespace)?;
        }
        Ok(Self {
            is_recorded,
            ..Self::new(namespace, names, records)
        })
    }

    /// For a caller inside the pod, who cannot read the records. So in shared mode the devices are
    /// those that are `listed`, or else those that it can use.
    pub(super) fn of_caller(
        own: &Host,
        store: &Store,
        listed: Option<Vec<DeviceName>>,
    ) -> Result<Self> {
        let namespace = Namespace::current();

        let names = match listed {
            _ if !own.is_shared() => devices_in(&namespace)?,
            Some(listed) => listed,
            None => usable_devices(&namespace, |name| can_open(&namespace, name))?,
        };
        Ok(Self::new(namespace, names, store.load()))
    }

    /// For a pod on the host's network, which sees every free device and has none of them.
    pub fn on_hosts_network() -> Self {
        Self::new(Namespace::current(), Vec::new(), Records::default())
    }

    /// Adds the devices that the pod has claimed. It fails if the pod could not use one of them.
    pub fn add_claimed(&mut self, claimed: &BTreeSet<BusId>) -> Result<()> {
        let sysfs = self.namespace.sysfs()?;

        for bus in claimed {
            let refuse = |fault: &str| {
                Err(Error::Refused(format!(
                    "the pod has claimed the device on {bus}, {fault}"
                )))
            };
            let Some(name) = self.namespace.devices_for_pods_on(bus)?.pop() else {
                if sysfs.count_on(&Parent::Bus(bus.clone()))? == 0 {
                    return refuse("which no longer exists");
                }
                return refuse(
                    "but does not have it. In exclusive mode one of its networks must move it, with \
                     \"claimedDevices\": true or with the deviceID that multus gives",
                );
            };

            let mut is_active = false;
            for port in sysfs.ports(&name)? {
                is_active |= sysfs
                    .port_state(&name, port)?
                    .is_some_and(PortState::is_active);
            }
            if !is_active {
                return refuse("whose port is not active. On RoCE its interface must be up");
            }

            self.is_recorded = true;
            if !self.names.contains(&name) {
                self.names.push(name);
            }
        }
        self.names.sort();
        Ok(())
    }

    fn new(namespace: Namespace, mut names: Vec<DeviceName>, records: Records) -> Self {
        names.sort();
        names.dedup();
        Self {
            namespace,
            names,
            is_recorded: false,
            records,
        }
    }

    /// The devices' rails, each with the type of service that the pod's ADD gave it. That stays
    /// unknown if the record cannot be read, as it usually cannot inside the pod.
    pub fn rails(&self, host: &Host) -> Result<Vec<Rail>> {
        let mut rails = ports::choose(&self.namespace, &self.names)?;

        // In shared mode each attachment has its own settings, and the last one's win.
        let mut own = self.records.of_pod(&host.boot_id, self.namespace.id()?);
        own.sort_by_key(|(record, _)| record.age_rank());

        for (record, identity) in own {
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
fn devices_in(namespace: &Namespace) -> Result<Vec<DeviceName>> {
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

/// Fails if one of the container's records may be missing or is damaged.
fn ensure_are_whole(records: &mut Records, container_id: Option<&str>) -> Result<()> {
    let Some(id) = container_id else {
        return records.ensure_complete();
    };

    for file in &records.damaged {
        if files::name_of(&file.path).contains(id) {
            let cause = std::io::Error::other("the record is damaged");
            return Err(Error::io("read", &file.path, cause));
        }
    }
    records.ensure_has_all_of(id)
}

/// The current names of the devices that the records give a pod.
fn recorded_devices(host: &Host, pod: &Namespace, records: &Records) -> Result<Vec<DeviceName>> {
    let mut names = Vec::new();

    for (record, identity) in records.of_pod(&host.boot_id, pod.id()?) {
        if let Some(device) = pod.netlink()?.device(identity.index)? {
            names.push(device.name);
            continue;
        }

        // After a DEL, a record can stay to give the device its host name once that is free.
        let on_host = host.namespace.netlink()?.device(identity.index)?;
        if !on_host.is_some_and(|device| record.awaits_host_name(&device.name)) {
            return Err(Error::Lost(record.host_name().to_string()));
        }
    }
    Ok(names)
}

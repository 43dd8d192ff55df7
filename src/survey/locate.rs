//! Where a parent's devices are, and which of them each record is about.
//!
//! The kernel is asked once, and every record and every choice is then judged against that one
//! answer. A device that returns meanwhile thus cannot be elsewhere for one step and on the host
//! for the next.

use nix::errno::Errno;

use super::host::Host;
use super::pods::Pod;
use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::Device;
use crate::kernel::netns::NetnsId;
use crate::state::record::{Record, Role};
use crate::state::records::Records;
use crate::types::bus::Parent;
use crate::types::device::{DeviceIndex, DeviceName, names_left_over};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum DeviceLocation {
    Host(Device),
    /// In the pod that the call is about. For a record of ours, only if that is the record's own.
    Pod(Device),
    /// In some other namespace, or in mid-move.
    Elsewhere,
    /// Seen to be removed or re-created, or of an earlier boot.
    Gone,
}

impl DeviceLocation {
    pub fn device(&self) -> Option<&Device> {
        match self {
            Self::Host(device) | Self::Pod(device) => Some(device),
            Self::Elsewhere | Self::Gone => None,
        }
    }
}

/// A record, and where its device is.
#[derive(Clone, Debug)]
pub(crate) struct Located {
    pub record: Record,
    pub location: DeviceLocation,
}

impl Located {
    /// Whether no pod can still have the device through this record. A shared device is always on
    /// the host, so there this says nothing about the pod.
    pub fn is_stale(&self) -> bool {
        match self.location {
            DeviceLocation::Gone => true,
            DeviceLocation::Host(_) => self.record.role() != Role::Shared,
            DeviceLocation::Pod(_) | DeviceLocation::Elsewhere => false,
        }
    }

    /// The device's index, which a Go record gets only from being located.
    pub fn index(&self) -> Option<DeviceIndex> {
        match self.location.device() {
            Some(device) => Some(device.index),
            None => self.record.index(),
        }
    }
}

/// The RDMA devices on one parent, at one moment.
#[derive(Clone, Debug)]
pub(crate) struct ParentDevices {
    pub parent: Parent,
    pub on_host: Vec<Device>,
    pub in_pod: Vec<Device>,
    /// How many more it has, in other namespaces or in mid-move.
    pub hidden: usize,
    /// The names of those, as far as they can be seen. One in mid-move shows none.
    pub hidden_names: Vec<DeviceName>,
}

impl ParentDevices {
    pub fn none_on(parent: &Parent) -> Self {
        Self {
            parent: parent.clone(),
            on_host: Vec::new(),
            in_pod: Vec::new(),
            hidden: 0,
            hidden_names: Vec::new(),
        }
    }

    /// The records' indexes are tried first. They usually account for every device,
    /// which spares a dump.
    pub fn read(
        host: &Host,
        pod: Option<&Pod>,
        parent: &Parent,
        records: &[Record],
    ) -> Result<Self> {
        // In shared mode every namespace sees every device, so all of them count as the host's.
        let pod = pod.filter(|_| !host.is_shared());
        let sysfs = host.namespace.sysfs()?;
        let mut total = count_devices(host, parent)?;
        let mut devices = Self::none_on(parent);

        devices.find_recorded(host, pod, records)?;
        if devices.visible() < total {
            devices
                .on_host
                .extend(devices.find_others_in(&host.namespace, &devices.on_host)?);
            // A device that was added meanwhile must not be taken for one that is hidden.
            total = total.max(count_devices(host, parent)?);
        }
        if devices.visible() < total
            && let Some(pod) = pod
        {
            devices
                .in_pod
                .extend(devices.find_others_in(&pod.namespace, &devices.in_pod)?);
        }

        devices.hidden = total.saturating_sub(devices.visible());
        if devices.hidden > 0 {
            let visible = devices.on_host.iter().chain(&devices.in_pod);
            devices.hidden_names = names_left_over(
                sysfs.verbs_owners_on(parent)?,
                visible.map(|device| &device.name),
            );
        }
        Ok(devices)
    }

    fn find_recorded(&mut self, host: &Host, pod: Option<&Pod>, records: &[Record]) -> Result<()> {
        for record in records {
            let Some(identity) = record.identity_in(&host.boot_id) else {
                continue;
            };
            if self.with_index(identity.index).is_some() {
                continue;
            }

            if let Some(pod) = pod
                && pod.id.is_same_as(identity.netns)
                && let Some(device) = pod.namespace.netlink()?.device(identity.index)?
            {
                self.in_pod.push(device);
            } else if let Some(device) = host.namespace.netlink()?.device(identity.index)? {
                self.on_host.push(device);
            }
        }
        Ok(())
    }

    /// The parent's devices in a namespace other than those that were `found_there` already.
    fn find_others_in(&self, namespace: &Namespace, found_there: &[Device]) -> Result<Vec<Device>> {
        let names = match namespace.sysfs()?.devices_on(&self.parent) {
            Ok(names) => names,
            // A pod can put a `/` in its device's name, and then sysfs cannot list the directory.
            Err(error) if error.is(Errno::EIO) => {
                namespace.sysfs()?.verbs_owners_on(&self.parent)?
            }
            Err(error) => return Err(error),
        };

        let mut found = Vec::new();
        for name in names {
            if found_there.iter().all(|device| device.name != name)
                && let Some(device) = namespace.netlink()?.device_named(&name)?
                && self.with_index(device.index).is_none()
            {
                found.push(device);
            }
        }
        Ok(found)
    }

    fn visible(&self) -> usize {
        self.on_host.len() + self.in_pod.len()
    }

    pub(crate) fn total(&self) -> usize {
        self.visible() + self.hidden
    }

    /// Whether a hidden device shows no name, because it is in mid-move or has no verbs device.
    pub(crate) fn has_nameless(&self) -> bool {
        self.hidden > self.hidden_names.len()
    }

    fn find(&self, is_wanted: impl Fn(&Device) -> bool) -> Option<DeviceLocation> {
        if let Some(device) = self.on_host.iter().find(|device| is_wanted(device)) {
            return Some(DeviceLocation::Host(device.clone()));
        }
        let device = self.in_pod.iter().find(|device| is_wanted(device))?;
        Some(DeviceLocation::Pod(device.clone()))
    }

    fn with_index(&self, index: DeviceIndex) -> Option<DeviceLocation> {
        self.find(|device| device.index == index)
    }

    pub(crate) fn named(&self, name: &DeviceName) -> Option<DeviceLocation> {
        self.find(|device| device.name == *name)
    }

    /// Where a record's device is. `pod` is the one that these devices were read with.
    pub fn locate(&self, boot_id: &str, pod: Option<NetnsId>, record: Record) -> Located {
        let mut location = match record.index() {
            Some(index) => self.with_index(index).unwrap_or(self.elsewhere_or_gone()),
            None => match self.locate_go_device(&record) {
                DeviceLocation::Host(_) if record.is_outdated_go_record() => DeviceLocation::Gone,
                location => location,
            },
        };

        if let Some(identity) = record.identity() {
            let is_its_pod = pod.is_some_and(|pod| pod.is_same_as(identity.netns));
            if identity.boot_id != boot_id {
                location = DeviceLocation::Gone;
            } else if matches!(location, DeviceLocation::Pod(_)) && !is_its_pod {
                location = DeviceLocation::Elsewhere;
            }
        }
        Located { record, location }
    }

    /// A Go record has no index, so its device is known by its names or by being the only one.
    fn locate_go_device(&self, record: &Record) -> DeviceLocation {
        for name in [record.name_in_pod(), record.host_name()] {
            if let Some(location) = self.named(name) {
                return location;
            }
            if self.hidden_names.contains(name) {
                return DeviceLocation::Elsewhere;
            }
        }

        match self.find(|_| true) {
            Some(only) if self.total() == 1 && self.parent.bus().is_some() => only,
            _ => self.elsewhere_or_gone(),
        }
    }

    /// Not seeing a device proves that it is gone only if all the parent's devices were seen.
    fn elsewhere_or_gone(&self) -> DeviceLocation {
        if self.hidden > 0 {
            DeviceLocation::Elsewhere
        } else {
            DeviceLocation::Gone
        }
    }
}

/// How many devices a parent has in all namespaces, those in mid-move included.
pub(crate) fn count_devices(host: &Host, parent: &Parent) -> Result<usize> {
    let sysfs = host.namespace.sysfs()?;

    // In shared mode the kernel counts a device once for each namespace, and the host sees them all.
    if host.is_shared() {
        return Ok(sysfs.devices_on(parent)?.len());
    }
    sysfs.count_on(parent)
}

/// Where one record's device is, without regard to other records.
pub(crate) fn locate_alone(host: &Host, pod: &Pod, record: &Record) -> Result<Located> {
    let devices = ParentDevices::read(
        host,
        Some(pod),
        &record.parent,
        std::slice::from_ref(record),
    )?;
    Ok(devices.locate(&host.boot_id, Some(pod.id), record.clone()))
}

/// A parent's devices and their records, read under the lock.
pub(crate) struct ParentState {
    pub devices: ParentDevices,
    pub records: Vec<Located>,
}

impl ParentState {
    /// The other records of a record's device.
    pub fn others_of_device(&self, own: &Located) -> Vec<Located> {
        let mut others = self.records.clone();
        others.retain(|other| {
            other.record.path != own.record.path && self.is_same_device(own, other)
        });
        others
    }

    /// Catches up with a release, which has changed or removed records and renamed devices.
    pub fn follow(&mut self, now: &Records) {
        self.records.retain_mut(|located| {
            if let DeviceLocation::Host(device) = &located.location
                && let Some(location) = self.devices.with_index(device.index)
            {
                located.location = location;
            }
            now.at(&located.record.path)
                .map(|record| located.record = record.clone())
                .is_some()
        });
    }

    /// The host name of the parent's device, if it has only one.
    pub fn only_host_name(&self) -> Option<DeviceName> {
        let devices = &self.devices;
        if devices.total() != 1 || devices.parent.bus().is_none() {
            return None;
        }

        let recorded = self.records.iter().map(|found| found.record.host_name());
        let visible = devices.on_host.iter().chain(&devices.in_pod);
        let current = visible.map(|device| &device.name);
        recorded
            .chain(current)
            .chain(&devices.hidden_names)
            .next()
            .cloned()
    }

    /// `pod` is the one that the devices were read with.
    pub fn of(host: &Host, pod: Option<&Pod>, devices: ParentDevices, records: &[Record]) -> Self {
        let locate =
            |record: &Record| devices.locate(&host.boot_id, pod.map(|pod| pod.id), record.clone());
        Self {
            records: records.iter().map(locate).collect(),
            devices,
        }
    }

    fn is_same_device(&self, a: &Located, b: &Located) -> bool {
        if a.location == DeviceLocation::Gone || b.location == DeviceLocation::Gone {
            return false;
        }

        match (a.index(), b.index()) {
            (Some(a), Some(b)) => a == b,
            // One is a Go record whose device is out of sight.
            _ => self.devices.total() == 1 || a.record.host_name() == b.record.host_name(),
        }
    }
}

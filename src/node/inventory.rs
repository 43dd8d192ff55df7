//! What a look at the node finds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Holder, Place, RecordedDevice, StuckCall};
use crate::error::{Error, Result};
use crate::kernel::namespace::Namespace;
use crate::kernel::sysfs::{Sysfs, VerbsDevice};
use crate::qos;
use crate::survey::claims::Claimant;
use crate::survey::{Host, Patience, Survey, SurveyedDevice, runtime};
use crate::types::bus::BusId;
use crate::types::device::{DeviceIndex, DeviceName};
use crate::types::qos::PortQos;

/// What a node had. Each device is as it was at one moment. This keeps no namespace alive.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Inventory {
    /// The devices, sorted by name.
    pub devices: Vec<NodeDevice>,
    /// The records that dead pods have left, for [`Node::release_stale_records`](super::Node).
    pub stale_records: Vec<PathBuf>,
    /// The devices that have been removed or re-created while their pods still run.
    pub missing_devices: Vec<RecordedDevice>,
    /// The plugin's calls that have made no progress for 10 seconds, as when a move hangs.
    pub stuck_calls: Vec<StuckCall>,
    /// What could not be seen, most often for want of root.
    pub gaps: Vec<Error>,
}

/// A device anywhere on the node.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeDevice {
    /// Its current name.
    pub name: DeviceName,
    /// Its name on the host. This differs while it has a pod's name, also after that pod has died.
    pub host_name: DeviceName,
    /// Its index, unless it is out of reach.
    pub index: Option<DeviceIndex>,
    /// The bus device that it sits on.
    pub bus_id: Option<BusId>,
    /// Where it is.
    pub place: Place,
    /// The attachments that hold or share it. If something else moved it, there is one only if
    /// the runtime's cache of CNI results knows its pod.
    pub holders: Vec<Holder>,
    /// Whether it is in a namespace whose pod is gone, or that nothing leads to.
    pub stranded: bool,
    /// Shows later whether the device has moved since. Those of twins on one parent cannot be told
    /// apart, so each twin has them all.
    pub(super) verbs: Vec<VerbsDevice>,
    /// Whether a device in another namespace has its name, if the whole node was looked at.
    pub(super) has_twins: Option<bool>,
    /// The QoS that its pod's ADD gave it.
    pub(super) recorded_qos: Vec<PortQos>,
    /// Whether it did not move during the inventory, and no call was at work on it.
    pub(super) was_at_rest: bool,
    /// What is left of the inventory's time for waiting.
    pub(super) patience: Patience,
}

/// Whether a new pod could have a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Availability {
    /// It is on the host, and no pod has it.
    Free,
    /// Pods share it, and more could.
    Shared,
    /// It is on the host, but a claim or a record gives it to one pod.
    Promised,
    /// It is in another namespace, or out of sight.
    Taken,
}

impl NodeDevice {
    pub(crate) fn availability(&self) -> Availability {
        match self.holders.as_slice() {
            _ if self.place != Place::Host => Availability::Taken,
            [] => Availability::Free,
            holders if holders.iter().all(|holder| holder.shared) => Availability::Shared,
            _ => Availability::Promised,
        }
    }

    /// Whether no pod has the device or an interface of it. In shared mode sriov moves only the
    /// interface, and nothing records that.
    pub(crate) fn is_unused(&self, host: &Sysfs) -> Result<bool> {
        match (self.availability(), &self.bus_id) {
            (Availability::Free, Some(bus)) => Ok(!host.has_interface_elsewhere(bus)?),
            (Availability::Free, None) => Ok(true),
            _ => Ok(false),
        }
    }

    pub(super) fn unheld(name: DeviceName, bus_id: Option<BusId>, place: Place) -> Self {
        Self {
            host_name: name.clone(),
            name,
            index: None,
            bus_id,
            place,
            holders: Vec::new(),
            stranded: false,
            verbs: Vec::new(),
            has_twins: None,
            recorded_qos: Vec::new(),
            was_at_rest: true,
            patience: Patience::default(),
        }
    }

    fn of_survey(device: SurveyedDevice, patience: &Patience) -> Self {
        let is_in_a_pod = device.place != Place::Host;
        let last_holder = device.holders.last().filter(|_| is_in_a_pod);

        let mut holders = Vec::from_iter(device.holders.iter().map(Holder::of));
        for holder in &mut holders {
            // A Go record does not know its namespace.
            holder.netns = holder.netns.or(device.netns.map(|id| id.inode));
        }
        Self {
            index: device.details.map(|details| details.index),
            bus_id: device.parent.bus().cloned(),
            holders,
            // Halfway through an ADD or a DEL, a device can look stranded.
            stranded: device.is_stranded && device.is_at_rest,
            recorded_qos: last_holder
                .map(|record| record.settings.ports_in_pod())
                .unwrap_or_default(),
            was_at_rest: device.is_at_rest,
            patience: patience.clone(),
            name: device.name,
            host_name: device.host_name,
            place: device.place,
            verbs: device.verbs,
            has_twins: device.has_twins,
        }
    }

    /// Makes each pod that has claimed it a holder while it is on the host, unless a record has.
    pub(super) fn add_claimants(&mut self, claimants: &[Claimant], host: &Host) {
        let (Some(bus), Place::Host) = (&self.bus_id, &self.place) else {
            return;
        };
        for claimant in claimants {
            let is_listed = |holder: &Holder| holder.is_named(&claimant.name);
            if claimant.devices.contains(bus) && !self.holders.iter().any(is_listed) {
                self.holders.push(Holder::of_claim(claimant, host));
            }
        }
    }

    /// As [`type_of_service`](crate::type_of_service), and also for a device whose name others have.
    ///
    /// The kernel cannot be asked about such a device. If a pod holds it, this gives what that
    /// pod's ADD set. Otherwise the map is empty.
    pub fn type_of_service(&self, ports: &[u32]) -> Result<BTreeMap<u32, u8>> {
        let has_twins = match self.has_twins {
            Some(known) => known,
            None => Sysfs::open("/sys")?.has_twins(&self.name)?,
        };
        if !has_twins {
            return qos::type_of_service_of_only(&self.name, ports);
        }

        let mut values = BTreeMap::new();
        for recorded in &self.recorded_qos {
            if let Some(tos) = recorded.tos
                && ports.contains(&recorded.port)
            {
                values.insert(recorded.port, tos);
            }
        }
        Ok(values)
    }
}

impl Inventory {
    pub(super) fn of_survey(survey: Survey, patience: &Patience) -> Self {
        let mut inventory = Self {
            missing_devices: survey.missing.iter().map(RecordedDevice::of).collect(),
            gaps: survey.gaps,
            ..Self::default()
        };
        for (parent, progress) in survey.stuck {
            inventory
                .stuck_calls
                .push(StuckCall::of(&parent, progress, &survey.devices));
        }
        for device in survey.devices {
            inventory
                .devices
                .push(NodeDevice::of_survey(device, patience));
        }
        inventory
            .stale_records
            .extend(survey.stale.into_iter().map(|record| record.path));
        inventory
            .stale_records
            .extend(survey.left_by_a_crash.into_iter().map(|file| file.path));

        let named = name_pods_by_the_runtimes_cache(&mut inventory.devices);
        inventory.gaps.extend(named.err());
        inventory
            .devices
            .sort_by(|a, b| (&a.name, a.index).cmp(&(&b.name, b.index)));
        inventory.stale_records.sort();
        inventory
            .missing_devices
            .sort_by(|a, b| a.host_name.cmp(&b.host_name));
        inventory
    }

    /// What a copied or mounted sysfs tree shows, with no kernel and no records to ask.
    pub fn of_sysfs(root: impl AsRef<Path>) -> Result<Self> {
        let namespace = Namespace::from_sysfs(&root)?;
        let sysfs = namespace.sysfs()?;
        if !sysfs.tree().exists("class")? {
            let root = root.as_ref().display().to_string();
            return Err(Error::invalid(
                "sysfs tree",
                &root,
                "the directory that holds class/infiniband",
            ));
        }

        let visible = sysfs.devices()?;
        let mut devices = Vec::new();
        for name in &visible {
            devices.push(NodeDevice::unheld(
                name.clone(),
                sysfs.bus_of(name)?,
                Place::Host,
            ));
        }

        // A device that was in a pod shows only through its verbs device. A copied tree may have
        // lost the link to that one's bus device.
        for (name, bus) in sysfs.verbs_owners()? {
            let is_listed = |device: &NodeDevice| {
                let is_on_another_bus =
                    bus.is_some() && device.bus_id.is_some() && device.bus_id != bus;
                device.name == name && !is_on_another_bus
            };
            if !devices.iter().any(is_listed) {
                devices.push(NodeDevice::unheld(name, bus, Place::Unreachable));
            }
        }

        devices.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self {
            devices,
            ..Self::default()
        })
    }
}

/// A Go plugin's record does not name its pod, and dranet writes none.
fn name_pods_by_the_runtimes_cache(devices: &mut [NodeDevice]) -> Result<()> {
    let lacks_a_name = |device: &NodeDevice| {
        matches!(device.place, Place::Namespace { .. })
            && device.holders.iter().all(|holder| holder.pod.is_none())
    };
    if !devices.iter().any(lacks_a_name) {
        return Ok(());
    }
    let pods = runtime::cached_pods_by_namespace()?;

    for device in devices.iter_mut().filter(|device| lacks_a_name(device)) {
        if let Place::Namespace { path, inode } = &device.place
            && let Some((pod, container_id)) = pods.get(inode)
        {
            if device.holders.is_empty() {
                device
                    .holders
                    .push(Holder::unrecorded(container_id, path, *inode));
            }
            for holder in &mut device.holders {
                holder.namespace.clone_from(&pod.namespace);
                holder.pod.clone_from(&pod.name);
            }
        }
    }
    Ok(())
}

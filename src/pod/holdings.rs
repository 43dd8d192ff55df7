//! What a pod has, for a caller on the host: the devices in its namespace, those that our records give
//! it, and those that it has claimed.

use std::collections::BTreeSet;

use super::devices::{PodDevices, devices_in};
use crate::error::{Error, Result};
use crate::files;
use crate::kernel::namespace::Namespace;
use crate::kernel::netns::Netns;
use crate::kernel::sysfs::PortState;
use crate::state::record::Record;
use crate::state::records::Records;
use crate::state::store::Store;
use crate::survey::claims::Claimant;
use crate::survey::{Host, Pod};
use crate::types::bus::{BusId, Parent};
use crate::types::device::DeviceName;

/// The pod that is asked about.
pub(crate) struct PodRef {
    pub network: PodNetwork,
    pub claimed: BTreeSet<BusId>,
    /// The pod as its reservations name it.
    pub claimants: Vec<Claimant>,
    /// Why its claims are unknown, if they are.
    pub gap: Option<Error>,
}

pub(crate) enum PodNetwork {
    Own(Namespace),
    HostNetwork,
    /// The pod has a claim, and has not started or is out of sight.
    Unknown,
}

impl PodRef {
    /// `claimants` are all this pod.
    pub fn new(netns: Option<Netns>, claimants: Vec<Claimant>) -> Result<Self> {
        let network = match netns {
            Some(netns) if netns.inode() == Netns::current()?.inode() => PodNetwork::HostNetwork,
            Some(netns) => PodNetwork::Own(Namespace::of(netns)),
            None => PodNetwork::Unknown,
        };
        let claimed = claimants.iter().flat_map(|claimant| &claimant.devices);
        Ok(Self {
            network,
            claimed: claimed.cloned().collect(),
            claimants,
            gap: None,
        })
    }

    /// Whether it is nothing but the caller's own namespace.
    pub fn is_the_host(&self) -> bool {
        matches!(self.network, PodNetwork::HostNetwork) && self.claimed.is_empty()
    }

    pub fn netns(&self) -> Result<Option<Netns>> {
        match &self.network {
            PodNetwork::Own(namespace) => namespace.netns()?.try_clone().map(Some),
            PodNetwork::HostNetwork => Netns::current().map(Some),
            PodNetwork::Unknown => Ok(None),
        }
    }
}

pub(crate) struct Holdings {
    /// Its own namespace, which this keeps alive.
    pub pod: Option<Pod>,
    /// Its records.
    pub own: Vec<Record>,
    claimed: BTreeSet<BusId>,
    /// The node's records, as far as the caller can read them.
    records: Records,
    has_known_network: bool,
}

impl Holdings {
    pub fn read(
        host: &Host,
        store: &Store,
        network: PodNetwork,
        claimed: BTreeSet<BusId>,
    ) -> Result<Self> {
        let mut holdings = Self {
            pod: None,
            own: Vec::new(),
            claimed,
            records: Records::default(),
            has_known_network: !matches!(network, PodNetwork::Unknown),
        };

        if let PodNetwork::Own(namespace) = network {
            let id = namespace.id()?;
            holdings.records = store.load();
            holdings.own = holdings
                .records
                .of_pod(&host.boot_id, id)
                .cloned()
                .collect();
            holdings.pod = Some(Pod { namespace, id });
        }
        Ok(holdings)
    }

    /// The parents of all its devices, also of one that it has lost.
    pub fn parents(&self, host: &Host) -> Result<Vec<Parent>> {
        let mut parents = Vec::from_iter(self.claimed.iter().cloned().map(Parent::Bus));
        parents.extend(self.own.iter().map(|record| record.parent.clone()));

        if let Some(pod) = self.pod.as_ref().filter(|_| !host.is_shared()) {
            for device in pod.namespace.netlink()?.devices()? {
                parents.push(pod.namespace.sysfs()?.parent_of(&device.name)?);
            }
        }
        Ok(parents)
    }

    /// Its devices, for a program to use. It fails if the pod has lost one, or could not use one that it
    /// has claimed.
    ///
    /// With the ID of the pod's sandbox container, another pod's record that cannot be read is no
    /// error, and a damaged one of this pod's is.
    pub fn into_devices(mut self, host: &Host, container_id: Option<&str>) -> Result<PodDevices> {
        let mut names = Vec::new();
        if let Some(pod) = &self.pod {
            names = recorded_devices(host, &pod.namespace, &self.own)?;
        }
        let is_recorded = !names.is_empty() || !self.claimed.is_empty();

        let namespace = match self.pod {
            // A pod on the host's network sees every free device, and has none of them.
            None => Namespace::current(),
            Some(pod) if host.is_shared() => {
                ensure_are_whole(&mut self.records, container_id)?;
                pod.namespace
            }
            Some(pod) => {
                names = devices_in(&pod.namespace)?;
                pod.namespace
            }
        };
        for bus in &self.claimed {
            names.push(claimed_device(&namespace, bus)?);
        }

        Ok(PodDevices {
            is_recorded,
            has_known_network: self.has_known_network,
            ..PodDevices::new(namespace, names, self.own)
        })
    }
}

fn claimed_device(namespace: &Namespace, bus: &BusId) -> Result<DeviceName> {
    let sysfs = namespace.sysfs()?;
    let refuse = |fault: &str| {
        Err(Error::Refused(format!(
            "the pod has claimed the device on {bus}, {fault}"
        )))
    };

    let Some(name) = namespace.devices_for_pods_on(bus)?.pop() else {
        if sysfs.count_on(&Parent::Bus(bus.clone()))? == 0 {
            return refuse("which no longer exists");
        }
        return refuse(
            "but does not have it, and only a pod's start moves a device. Re-create the pod, with a \
             network that has \"claimedDevices\": true, or the deviceID that multus gives. If it has one \
             already, it joined the claim before the DRA driver knew",
        );
    };

    for port in sysfs.ports(&name)? {
        if sysfs
            .port_state(&name, port)?
            .is_some_and(PortState::is_active)
        {
            return Ok(name);
        }
    }
    refuse(
        "whose port is not active. A link takes some seconds to come up, and kubelet tries again. If \
         this lasts, check the cable, and on RoCE whether the interface is up",
    )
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
fn recorded_devices(host: &Host, pod: &Namespace, own: &[Record]) -> Result<Vec<DeviceName>> {
    let mut names = Vec::new();

    for record in own {
        let Some(identity) = record.identity() else {
            continue;
        };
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

//! Which devices are a pod's.
//!
//! In exclusive mode they are those in its namespace. In shared mode every namespace sees every
//! device, so they are those that our records give it.

use super::{Rail, ports};
use crate::attach::Host;
use crate::error::{Error, Result};
use crate::files;
use crate::kernel::namespace::Namespace;
use crate::state::listing::{Listing, may_hide_a_record_of};
use crate::state::record::{Identity, Record};
use crate::state::store::Store;
use crate::types::device::DeviceName;
use crate::{qos, resolve};

/// A pod's namespace, which this keeps alive, and its devices.
pub(crate) struct PodDevices {
    pub namespace: Namespace,
    /// Sorted, and without management devices.
    pub names: Vec<DeviceName>,
}

impl PodDevices {
    /// For a caller on the host. With the ID of the pod's sandbox container, another pod's record
    /// that cannot be read is no error, and a damaged one of this pod's is.
    pub fn read(
        host: &Host,
        store: &Store,
        namespace: Namespace,
        container_id: Option<&str>,
    ) -> Result<Self> {
        let names = if host.is_shared() {
            let listing = list_for_pod(store, &namespace, container_id)?;
            let records = complete_records(listing, container_id)?;
            recorded_devices(host, &namespace, &records)?
        } else {
            devices_in(&namespace)?
        };
        Ok(Self::new(namespace, names))
    }

    /// For a caller inside the pod, who cannot read the records. So in shared mode the devices are
    /// those that are `listed`, or else those behind the pod's interfaces.
    pub(super) fn of_caller(own: &Host, listed: Option<Vec<DeviceName>>) -> Result<Self> {
        let namespace = Namespace::current();

        let names = match listed {
            _ if !own.is_shared() => devices_in(&namespace)?,
            Some(listed) => listed,
            None => {
                let mappings = resolve::interfaces(&namespace)?;
                mappings.into_iter().map(|mapping| mapping.device).collect()
            }
        };
        Ok(Self::new(namespace, names))
    }

    fn new(namespace: Namespace, mut names: Vec<DeviceName>) -> Self {
        names.sort();
        names.dedup();
        Self { namespace, names }
    }

    /// The devices' rails, each with the type of service that the pod's ADD gave it. That stays
    /// unknown if the record cannot be read, as it usually cannot inside the pod.
    pub fn rails(&self, host: &Host, store: &Store) -> Result<Vec<Rail>> {
        let mut rails = ports::choose(&self.namespace, &self.names)?;
        let records = list_for_pod(store, &self.namespace, None)?.records;

        for (record, identity) in records_of_pod(host, &self.namespace, &records)? {
            let Some(device) = self.namespace.netlink()?.device(identity.index)? else {
                continue;
            };
            let settings = &record.settings;

            for qos in qos::overlay(&settings.original.ports, settings.requested.qos) {
                let is_its_port =
                    |rail: &&mut Rail| rail.device == device.name && rail.port == qos.port;
                if let Some(rail) = rails.iter_mut().find(is_its_port) {
                    rail.tos = qos.tos;
                }
            }
        }
        Ok(rails)
    }
}

/// The list comes from sysfs, because a netlink dump can skip a device while another pod's moves.
fn devices_in(namespace: &Namespace) -> Result<Vec<DeviceName>> {
    let mut names = namespace.sysfs()?.devices()?;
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

/// The files that can be a pod's. Each of its records has its namespace's inode number, and one that
/// is damaged still has its container's ID in its name.
fn list_for_pod(store: &Store, pod: &Namespace, container_id: Option<&str>) -> Result<Listing> {
    let inode = pod.netns()?.inode().to_string();
    Ok(store.list_mentioning(&[&inode, container_id.unwrap_or(&inode)]))
}

/// The listing's records, unless one of the container's may be missing from them.
fn complete_records(listing: Listing, container_id: Option<&str>) -> Result<Vec<Record>> {
    let Some(id) = container_id else {
        return Ok(listing.complete()?.records);
    };

    for error in listing.errors {
        if may_hide_a_record_of(&error, id) {
            return Err(error);
        }
    }
    for file in listing.damaged {
        if files::name_of(&file.path).contains(id) {
            let cause = std::io::Error::other("the record is damaged");
            return Err(Error::io("read", file.path, cause));
        }
    }
    Ok(listing.records)
}

fn recorded_devices(host: &Host, pod: &Namespace, records: &[Record]) -> Result<Vec<DeviceName>> {
    let mut names = Vec::new();

    for (record, identity) in records_of_pod(host, pod, records)? {
        match host.namespace.netlink()?.device(identity.index)? {
            Some(device) => names.push(device.name),
            None => return Err(Error::NoDevice(record.host_name().to_string())),
        }
    }
    Ok(names)
}

fn records_of_pod<'a>(
    host: &Host,
    pod: &Namespace,
    records: &'a [Record],
) -> Result<Vec<(&'a Record, &'a Identity)>> {
    let pod_id = pod.id()?;

    let mut found = Vec::new();
    for record in records {
        if let Some(identity) = record.identity_in(&host.boot_id)
            && identity.netns.is_same_as(pod_id)
        {
            found.push((record, identity));
        }
    }
    Ok(found)
}

//! Undoes a direct attachment. This finds its record, and leaves the rest to the plugin's own DEL.

use std::collections::BTreeMap;

use super::{DeviceRef, Node, Place};
use crate::attach::{self, DetachRequest, Detached, Outcome, Threading};
use crate::error::{Error, Result};
use crate::kernel::netns::Netns;
use crate::state::record::{Identity, Record};
use crate::types::device::DeviceName;

impl Node {
    /// Undoes [`Self::attach`] as the plugin's DEL does, also after the namespace has ended. The
    /// device may be named by its name in the namespace too. `from` is needed only if several
    /// namespaces have a device that fits, as in shared mode.
    ///
    /// Returns the device's name on the host, or `None` if nothing had to be given back: the device
    /// is free already, no longer exists, is shared, or has gone to a CNI attachment as well.
    ///
    /// A device that only a CNI pod has is never taken: that is [`Error::Held`].
    pub fn detach(&self, device: &DeviceRef, from: Option<&Netns>) -> Result<Option<DeviceName>> {
        let records = self.store.list_all().complete()?.records;
        let own = direct_records(&records, device, from)?;
        if own.is_empty() {
            return self.ensure_is_free(device).map(|()| None);
        }

        // A device that was attached by its name and again by its bus ID has two records.
        let mut host_name = None;
        for (record, identity) in own {
            host_name = self.detach_one(record, identity)?.or(host_name);
        }
        Ok(host_name)
    }

    fn detach_one(&self, record: &Record, identity: &Identity) -> Result<Option<DeviceName>> {
        let request = DetachRequest {
            attachment: identity.attachment.clone(),
            netns_path: Some(identity.netns_path.clone()),
            selector: None,
        };
        let directory = record.path.parent().unwrap_or(&self.store.directory);

        match attach::detach(Threading::NewThread, &Node::new(directory).store, &request)? {
            Some(Detached {
                outcome: Outcome::Released(name),
                ..
            }) => Ok(Some(name)),
            Some(Detached {
                outcome: Outcome::NotBack,
                record,
            }) => Err(Error::NotBack {
                device: format!("RDMA device {}", record.host_name()),
                holder: record.describe_pod(),
            }),
            _ => Ok(None),
        }
    }

    /// For a device that has no direct attachment: fails if it is unknown, or somebody else's.
    fn ensure_is_free(&self, wanted: &DeviceRef) -> Result<()> {
        let mut devices = self.inventory()?.devices;
        devices.retain(|device| wanted.fits(&device.bus_id, [&device.host_name, &device.name]));

        let Some(device) = devices
            .iter()
            .min_by_key(|device| device.place != Place::Host)
        else {
            return Err(wanted.not_found());
        };
        let holder = match (&device.place, device.holders.first()) {
            (Place::Host, _) => return Ok(()),
            (_, Some(holder)) => holder.describe(),
            (Place::Namespace { path, .. }, None) => format!("the namespace {}", path.display()),
            (Place::Unreachable, None) => "a namespace that is out of reach".into(),
        };
        Err(Error::Held {
            device: format!("RDMA device {}", device.host_name),
            holder,
        })
    }
}

/// The direct attachments of the one device and namespace that are meant.
fn direct_records<'a>(
    records: &'a [Record],
    device: &DeviceRef,
    from: Option<&Netns>,
) -> Result<Vec<(&'a Record, &'a Identity)>> {
    let mut found = Vec::new();
    for record in records {
        if let Some(identity) = record.identity()
            && identity.attachment.is_direct()
            && from.is_none_or(|netns| netns.inode() == identity.netns.inode)
            && device.fits(&record.parent, [record.host_name(), record.name_in_pod()])
        {
            found.push((record, identity));
        }
    }

    let mut candidates = BTreeMap::new();
    for (record, identity) in &found {
        let words = format!(
            "{} in {}",
            record.host_name(),
            identity.netns_path.display()
        );
        candidates.insert((identity.index, identity.netns.inode), words);
    }
    if candidates.len() > 1 {
        let candidates = Vec::from_iter(candidates.into_values()).join(", ");
        return Err(Error::Refused(format!(
            "{device} fits several attachments, so name the device and its namespace: {candidates}"
        )));
    }
    Ok(found)
}

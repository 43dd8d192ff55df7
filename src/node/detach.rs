//! Undoes a direct attachment. This finds its record, and leaves the rest to the plugin's own DEL.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{DeviceRef, Holder, Node, Place};
use crate::attach::{self, Outcome};
use crate::error::{Error, Result};
use crate::kernel::netns::search::inode_at;
use crate::state::record::{Identity, Record};
use crate::types::device::DeviceName;
use crate::types::pod::PodName;

/// Says whose attachment [`Node::detach`] undoes. The default is that of whoever has the device.
///
/// A caller that may come late, as a job's epilog can, should set one of these. Otherwise it would
/// take the device from the next job.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DetachOptions {
    /// A path to the namespace, or the path that it was attached by, even if that is gone.
    pub netns: Option<PathBuf>,
    /// The [`AttachOptions::pod`](super::AttachOptions::pod) that it was attached with.
    pub pod: Option<String>,
}

/// The same, as it can be compared with a record.
struct DetachScope {
    path: Option<PathBuf>,
    /// That of the namespace which is at the path now.
    inode: Option<u64>,
    pod: Option<String>,
}

impl DetachScope {
    fn of(options: &DetachOptions) -> Result<Self> {
        let mut scope = Self {
            path: None,
            inode: None,
            pod: options.pod.as_deref().map(PodName::bounded),
        };
        if let Some(path) = &options.netns {
            scope.path = std::path::absolute(path)
                .map_err(|cause| Error::io("examine", path, cause))
                .map(Some)?;
            scope.inode = inode_at(path)?;
        }
        Ok(scope)
    }

    fn has(&self, identity: &Identity) -> bool {
        identity.attachment.is_direct()
            && self.has_netns(&identity.netns_path, identity.netns.inode)
            && self.has_pod(identity.pod.name.as_ref())
    }

    fn has_netns(&self, path: &Path, inode: u64) -> bool {
        self.path.as_deref().is_none_or(|own| own == path) || self.inode == Some(inode)
    }

    fn has_pod(&self, name: Option<&String>) -> bool {
        self.pod.is_none() || self.pod.as_ref() == name
    }
}

impl Node {
    /// Undoes [`Self::attach`] as the plugin's DEL does, also after the namespace has ended. The
    /// device may be named by its name in the namespace too. If several attachments fit, as in
    /// shared mode, `options` must choose.
    ///
    /// Returns the device's name on the host, or `None` if nothing had to be given back: the device
    /// is free already, no longer exists, is shared, is somebody's whom `options` leave out, or has
    /// gone to a CNI attachment as well.
    ///
    /// A device that only a CNI pod has is never taken: that is [`Error::Held`].
    pub fn detach(
        &self,
        device: &DeviceRef,
        options: &DetachOptions,
    ) -> Result<Option<DeviceName>> {
        let scope = DetachScope::of(options)?;
        let mut records = self.store.load();
        let own = direct_records(&records.all, device, &scope)?;
        if own.is_empty() {
            records.ensure_complete()?;
            return self.ensure_is_not_held(device, &scope).map(|()| None);
        }

        // A device that was attached by its name and again by its bus ID has two records.
        let mut host_name = None;
        for (record, identity) in own {
            host_name = self.detach_one(record, identity)?.or(host_name);
        }
        Ok(host_name)
    }

    /// The devices that [`Self::detach`] would find attached with these options, each once.
    pub fn attached(&self, options: &DetachOptions) -> Result<Vec<DeviceRef>> {
        let scope = DetachScope::of(options)?;
        let mut records = self.store.load();
        records.ensure_complete()?;

        let mut devices = BTreeMap::new();
        for record in &records.all {
            if let Some(identity) = record.identity().filter(|identity| scope.has(identity)) {
                devices.insert(identity.index, record);
            }
        }

        // From Linux 7.3 two devices can have had one name on the host.
        let reference = |record: &&Record| {
            let has_its_name = |other: &&&Record| other.host_name() == record.host_name();
            match record.parent.bus() {
                Some(bus) if devices.values().filter(has_its_name).count() > 1 => {
                    DeviceRef::Bus(bus.clone())
                }
                _ => DeviceRef::Name(record.host_name().clone()),
            }
        };
        Ok(devices.values().map(reference).collect())
    }

    fn detach_one(&self, record: &Record, identity: &Identity) -> Result<Option<DeviceName>> {
        let directory = record.path.parent().unwrap_or(&self.store.directory);
        let (store, id) = (
            Node::new(directory).store,
            &identity.attachment.container_id,
        );

        match attach::detach(&store, record, id, Some(&identity.netns_path))? {
            Outcome::Released { name, .. } => Ok(Some(name)),
            Outcome::NotBack | Outcome::LeftNode => Err(Error::NotBack {
                device: format!("RDMA device {}", record.host_name()),
                holder: record.describe_pod(),
            }),
            _ => Ok(None),
        }
    }

    /// For a device that has no direct attachment in the scope: fails if it is unknown, or is in
    /// the scope by other means.
    fn ensure_is_not_held(&self, wanted: &DeviceRef, scope: &DetachScope) -> Result<()> {
        let mut devices = self.inventory()?.devices;
        devices.retain(|device| {
            wanted.fits(device.bus_id.as_ref(), [&device.host_name, &device.name])
        });

        // Of several twins, the host's is the one that the name means.
        let Some(device) = devices
            .iter()
            .min_by_key(|device| device.place != Place::Host)
        else {
            return Err(wanted.not_found());
        };
        let holder = device.holders.first();
        let (is_in_scope, place) = match &device.place {
            Place::Host => return Ok(()),
            Place::Namespace { path, inode } => (
                scope.has_netns(path, *inode),
                format!("the namespace {}", path.display()),
            ),
            Place::Unreachable => (
                scope.path.is_none(),
                "a namespace that is out of reach".into(),
            ),
        };

        if !is_in_scope || !scope.has_pod(holder.and_then(|holder| holder.pod.as_ref())) {
            return Ok(());
        }
        Err(Error::Held {
            device: format!("RDMA device {}", device.host_name),
            holder: holder.map_or(place, Holder::describe),
        })
    }
}

/// The direct attachments of the one device and namespace that are meant.
fn direct_records<'a>(
    records: &'a [Record],
    device: &DeviceRef,
    scope: &DetachScope,
) -> Result<Vec<(&'a Record, &'a Identity)>> {
    let mut found = Vec::new();
    for record in records {
        if let Some(identity) = record.identity()
            && scope.has(identity)
            && device.fits(
                record.parent.bus(),
                [record.host_name(), record.name_in_pod()],
            )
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

//! Asks the kernel where a record's device is.

use std::collections::BTreeSet;

use super::{Host, Pod};
use crate::error::Result;
use crate::kernel::netlink::nldev::Device;
use crate::store::{Details, Record, Role};
use crate::types::bus::BusId;
use crate::types::device::{DeviceIndex, DeviceName};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Whereabouts {
    Home(Device),
    /// In the pod that was offered.
    InPod(Device),
    /// In some other namespace, or in mid-move.
    Away,
    /// Removed, re-created or of an earlier boot.
    Gone,
}

impl Host {
    /// `pod` counts only if it is the record's own, or the record names none.
    pub fn locate(&self, record: &Record, pod: Option<&Pod>) -> Result<Whereabouts> {
        match &record.details {
            Some(details) => {
                self.locate_by_index(record, details, pod.filter(|pod| pod.id == details.netns))
            }
            None => self.locate_by_name(record, pod),
        }
    }

    fn locate_by_index(
        &self,
        record: &Record,
        details: &Details,
        pod: Option<&Pod>,
    ) -> Result<Whereabouts> {
        if details.boot_id != self.boot_id {
            return Ok(Whereabouts::Gone);
        }
        if let Some(pod) = pod.filter(|_| details.role != Role::Shared && !self.is_shared())
            && let Some(device) = pod.namespace.netlink()?.device(details.index)?
        {
            return Ok(Whereabouts::InPod(device));
        }
        Ok(match self.namespace.netlink()?.device(details.index)? {
            Some(device) => Whereabouts::Home(device),
            None if self.is_shared()
                || self.is_gone(record.bus().as_ref(), details.index, &[])? =>
            {
                Whereabouts::Gone
            }
            None => Whereabouts::Away,
        })
    }

    /// A Go record has no index. The bus device says what the device is called now.
    fn locate_by_name(&self, record: &Record, pod: Option<&Pod>) -> Result<Whereabouts> {
        let parent = record.bus();
        if self.namespace.sysfs()?.count_on(parent.as_ref())? == 0 {
            return Ok(Whereabouts::Gone);
        }
        let names = self.names_on(parent.as_ref())?;
        let recorded = [&record.pod_name, &record.host_name]
            .into_iter()
            .find(|name| names.contains(name));
        let Some(name) = recorded.or(names
            .first()
            .filter(|_| names.len() == 1 && parent.is_some()))
        else {
            return Ok(Whereabouts::Away);
        };
        if self.namespace.sysfs()?.has_device(name)? {
            return Ok(self
                .namespace
                .netlink()?
                .device_named(name)?
                .map_or(Whereabouts::Away, Whereabouts::Home));
        }
        let in_pod = pod
            .map(|pod| pod.namespace.netlink()?.device_named(name))
            .transpose()?;
        Ok(in_pod
            .flatten()
            .map_or(Whereabouts::Away, Whereabouts::InPod))
    }

    /// Absence proves nothing, since the device may be hidden. It is gone only when every device on
    /// its parent is seen, at home or among `abroad`, to have another index.
    pub fn is_gone(
        &self,
        parent: Option<&BusId>,
        index: DeviceIndex,
        abroad: &[Device],
    ) -> Result<bool> {
        let total = self.namespace.sysfs()?.count_on(parent)?;
        // A returning device can bear a name, such as a/b, that makes the listing fail.
        let at_home = self
            .namespace
            .sysfs()?
            .devices_on(parent)
            .unwrap_or_default();
        if total == 0 || (at_home.len() < total && abroad.is_empty()) {
            return Ok(total == 0);
        }
        let known = [self.namespace.netlink()?.devices()?.as_slice(), abroad].concat();
        let is_another = |name: &&DeviceName| {
            known
                .iter()
                .any(|device| device.name == **name && device.index != index)
        };
        Ok(self.names_on(parent)?.iter().filter(is_another).count() >= total)
    }

    fn names_on(&self, parent: Option<&BusId>) -> Result<BTreeSet<DeviceName>> {
        let sysfs = self.namespace.sysfs()?;
        Ok(sysfs
            .devices_on(parent)
            .unwrap_or_default()
            .into_iter()
            .chain(sysfs.verbs_owners_on(parent)?)
            .collect())
    }
}

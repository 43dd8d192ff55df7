//! Which parent the configuration, or else the pod's interface, points to.

use log::debug;

use super::super::error::{CniError, Refusal};
use super::{Search, Target};
use crate::custody::Whereabouts;
use crate::error::Result;
use crate::resolve::{self, Mapping};
use crate::store::Claim;
use crate::survey;
use crate::types::device::DeviceName;
use crate::types::link::Link;

impl Search<'_> {
    pub fn target(&self) -> Result<Target, CniError> {
        let selector = self.selector;
        match (&selector.bus, &selector.host_name) {
            (Some(bus), name) => {
                if selector.bus_is_untrusted
                    && self
                        .link()?
                        .is_some_and(|link| link.bus.as_ref() != Some(bus))
                {
                    return Err(Refusal::ForeignDeviceId {
                        bus: bus.clone(),
                        ifname: selector.ifname.clone(),
                    }
                    .into());
                }
                Ok(Target {
                    parent: Some(bus.clone()),
                    name: name.clone(),
                })
            }
            (None, Some(name)) => self.by_host_name(name),
            (None, None) => self.by_interface(),
        }
    }

    pub fn link(&self) -> Result<Option<Link>> {
        self.pod.namespace.link(&self.selector.ifname)
    }

    fn resolver(&self) -> resolve::Search<'_> {
        resolve::Search::new(&self.pod.namespace, Some(&self.host.namespace))
    }

    pub fn devices_of(&self, link: &Link) -> Result<Vec<Mapping>> {
        let mut mappings = self.resolver().devices_of(link)?;
        mappings.dedup_by(|a, b| a.device == b.device);
        debug!("interface {} leads to {mappings:?}", link.name);
        Ok(mappings)
    }

    /// The device may be in a pod, or back from one under the pod's name for it.
    fn by_host_name(&self, name: &DeviceName) -> Result<Target, CniError> {
        let sysfs = self.host.namespace.sysfs()?;
        let target = |parent| Target {
            parent,
            name: Some(name.clone()),
        };
        let look_at_home = || {
            let parent = sysfs.bus_of(name)?;
            Ok::<_, CniError>(sysfs.has_device(name)?.then(|| target(parent)))
        };
        if let Some(target) = look_at_home()? {
            return Ok(target);
        }
        for claim in self.store.list_node()?.claims {
            if claim.record.host_name == *name
                && self.host.locate(&claim.record, None)? != Whereabouts::Gone
            {
                return Ok(target(claim.record.bus()));
            }
        }
        let hidden = sysfs
            .verbs_owners()?
            .into_iter()
            .find(|(owner, _)| owner == name);
        let found = hidden.map(|(_, parent)| target(parent)).or(look_at_home()?);
        found.ok_or_else(|| Refusal::UnknownDevice(format!("RDMA device {name}")).into())
    }

    fn by_interface(&self) -> Result<Target, CniError> {
        let ifname = &self.selector.ifname;
        let link = self
            .link()?
            .ok_or_else(|| Refusal::NoInterface(ifname.clone()))?;
        if link.bus.is_some() && self.host.namespace.sysfs()?.count_on(link.bus.as_ref())? > 0 {
            return Ok(Target {
                parent: link.bus,
                name: None,
            });
        }
        let mut mappings = self.devices_of(&link)?;
        if mappings.is_empty() {
            // The device may come home while the records are read, so look once more after them.
            let refusal = self.explain_absence(&link)?;
            mappings = self.devices_of(&link)?;
            if mappings.is_empty() {
                return Err(refusal.into());
            }
        }
        match mappings.as_slice() {
            [
                Mapping {
                    device,
                    stacked_on: Some(lower),
                    ..
                },
            ] if !self.selector.may_take_parent && !self.host.is_shared() => {
                Err(Refusal::Stacked {
                    ifname: ifname.clone(),
                    lower: lower.clone(),
                    device: device.clone(),
                }
                .into())
            }
            [only] => Ok(Target {
                parent: only.bus_id.clone(),
                name: Some(only.device.clone()),
            }),
            several => {
                let devices = several
                    .iter()
                    .map(|mapping| mapping.device.to_string())
                    .collect();
                Err(Refusal::Ambiguous {
                    subject: format!("interface {ifname}"),
                    devices,
                }
                .into())
            }
        }
    }

    /// The host sees nothing of a software device that is in a pod, nor of any device in mid-move.
    fn explain_absence(&self, link: &Link) -> Result<Refusal> {
        let mut refusal = Refusal::NoDeviceBehind(link.name.clone());
        let device = |claim: &Claim| format!("RDMA device {}", claim.record.host_name);
        for claim in self.store.list_node()?.claims {
            let (Some(details), parent) = (&claim.record.details, claim.record.bus()) else {
                continue;
            };
            let in_sight = parent.is_some()
                && !self
                    .host
                    .namespace
                    .sysfs()?
                    .verbs_owners_on(parent.as_ref())?
                    .is_empty();
            if in_sight || self.host.locate(&claim.record, None)? != Whereabouts::Away {
                continue;
            }
            match survey::at_its_path(details) {
                Some(other) if self.resolver().within(&other).devices_of(link)?.is_empty() => {}
                Some(_) => {
                    return Ok(Refusal::Held {
                        device: device(&claim),
                        holder: claim.describe_holder(),
                    });
                }
                None => {
                    refusal = Refusal::Away {
                        device: device(&claim),
                        holder: claim.describe_holder(),
                    }
                }
            }
        }
        Ok(refusal)
    }
}

//! Which of a parent's devices is meant, and where it is.

use super::super::error::{CniError, Refusal};
use super::{Place, Search, Target};
use crate::error::Result;
use crate::kernel::netlink::nldev::Device;
use crate::types::device::{DeviceIndex, DeviceName};

struct Candidate {
    name: DeviceName,
    place: Place,
}

impl Search<'_> {
    /// `last_seen` offers indexes to try, which spares a dump of every device.
    pub fn choose(
        &self,
        target: &Target,
        last_seen: &[(DeviceName, DeviceIndex)],
    ) -> Result<Place, CniError> {
        let (mut candidates, unnamed) = self.candidates(target, last_seen)?;
        if target.name.is_none() && (candidates.len() > 1 || unnamed > 0) {
            candidates = self.data_devices(target, candidates)?;
        }
        if candidates.len() > 1 {
            let carrying = self
                .link()?
                .map(|link| self.devices_of(&link))
                .transpose()?
                .unwrap_or_default();
            if let [only] = carrying.as_slice()
                && candidates
                    .iter()
                    .any(|candidate| candidate.name == only.device)
            {
                candidates.retain(|candidate| candidate.name == only.device);
            }
        }
        let subject = || {
            target
                .parent
                .as_ref()
                .map_or("this node".into(), |bus| format!("device {bus}"))
        };
        if candidates.len() > 1 {
            let devices = candidates
                .iter()
                .map(|candidate| candidate.name.to_string())
                .collect();
            return Err(Refusal::Ambiguous {
                subject: subject(),
                devices,
            }
            .into());
        }
        match candidates.pop() {
            Some(only) => Ok(only.place),
            None if unnamed > 0 => {
                Ok(Place::Away(target.name.as_ref().map_or_else(
                    || format!("of {}", subject()),
                    ToString::to_string,
                )))
            }
            None => Err(Refusal::UnknownDevice(self.describe_missing(target)?).into()),
        }
    }

    /// The devices that the target allows, and how many more the parent has whose names cannot be
    /// seen just now.
    fn candidates(
        &self,
        target: &Target,
        last_seen: &[(DeviceName, DeviceIndex)],
    ) -> Result<(Vec<Candidate>, usize)> {
        let (sysfs, parent) = (self.host.namespace.sysfs()?, target.parent.as_ref());
        let allowed =
            |name: &&DeviceName| target.name.as_ref().is_none_or(|wanted| wanted == *name);
        let away = |name: &DeviceName| Place::Away(name.to_string());
        let at_home = sysfs.devices_on(parent)?;
        let mut candidates = Vec::new();
        for name in at_home.iter().filter(allowed) {
            let place = self
                .at_home(name, last_seen)?
                .map_or_else(|| away(name), Place::Home);
            candidates.push(Candidate {
                name: name.clone(),
                place,
            });
        }
        let hidden = if self.host.is_shared() {
            0
        } else {
            sysfs.count_on(parent)?.saturating_sub(at_home.len())
        };
        if hidden == 0 {
            return Ok((candidates, 0));
        }
        let mut abroad = sysfs.verbs_owners_on(parent)?;
        abroad.retain(|name| !at_home.contains(name));
        let in_pod = self.pod.namespace.netlink()?.devices()?;
        for name in abroad.iter().filter(allowed) {
            let device = in_pod.iter().find(|device| device.name == *name).cloned();
            candidates.push(Candidate {
                name: name.clone(),
                place: device.map_or_else(|| away(name), Place::InPod),
            });
        }
        Ok((candidates, hidden.saturating_sub(abroad.len())))
    }

    fn at_home(
        &self,
        name: &DeviceName,
        last_seen: &[(DeviceName, DeviceIndex)],
    ) -> Result<Option<Device>> {
        let netlink = self.host.namespace.netlink()?;
        let hinted = last_seen
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, index)| netlink.device(*index));
        let device = match hinted
            .transpose()?
            .flatten()
            .filter(|device| device.name == *name)
        {
            None => netlink.device_named(name)?,
            confirmed => confirmed,
        };
        Ok(match device {
            Some(device) if netlink.await_arrival(&device)? => Some(device),
            _ => None,
        })
    }

    /// Kernels before 6.11 do not mark a management device, but it never has a verbs device.
    fn data_devices(
        &self,
        target: &Target,
        mut candidates: Vec<Candidate>,
    ) -> Result<Vec<Candidate>> {
        let with_verbs = self
            .host
            .namespace
            .sysfs()?
            .verbs_owners_on(target.parent.as_ref())?;
        let verbs_loaded = !self
            .host
            .namespace
            .sysfs()?
            .tree()
            .list("class/infiniband_verbs")?
            .is_empty();
        candidates.retain(|candidate| match &candidate.place {
            Place::Home(device) | Place::InPod(device) => {
                !device.is_management && (!verbs_loaded || with_verbs.contains(&device.name))
            }
            Place::Away(_) => true,
        });
        Ok(candidates)
    }

    fn describe_missing(&self, target: &Target) -> Result<String> {
        let name = target
            .name
            .as_ref()
            .map(|name| format!(" {name}"))
            .unwrap_or_default();
        Ok(match &target.parent {
            Some(bus) if !self.host.namespace.sysfs()?.has_bus_device(bus)? => {
                format!("{} device {bus}", bus.bus_name())
            }
            Some(bus) => format!("RDMA device{name} on {bus}"),
            None => format!("RDMA device{name}"),
        })
    }
}

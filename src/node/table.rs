//! Matches the records to the devices that were found.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::{Inventory, NodeDevice, Place};
use crate::custody::{Host, Whereabouts};
use crate::error::Result;
use crate::kernel::netlink::nldev::Device;
use crate::kernel::netns::NetnsId;
use crate::store::{Claim, Listing, Role};
use crate::survey::{self, Site};
use crate::types::bus::BusId;
use crate::types::device::{DeviceIndex, DeviceName};

#[derive(Default)]
pub(super) struct Table {
    pub devices: BTreeMap<DeviceName, NodeDevice>,
    /// Each device's name, and its namespace if that is not the host's.
    by_index: HashMap<DeviceIndex, (DeviceName, Option<NetnsId>)>,
}

impl Table {
    pub fn add(
        &mut self,
        bus: Option<BusId>,
        Device { name, index, .. }: Device,
        place: Place,
        netns: Option<NetnsId>,
    ) {
        // A device that moves and is renamed during the survey is seen twice.
        if let Some((old_name, _)) = self.by_index.insert(index, (name.clone(), netns)) {
            self.devices.remove(&old_name);
        }
        self.devices.insert(
            name.clone(),
            NodeDevice {
                index: Some(index),
                ..NodeDevice::unheld(name, bus, place)
            },
        );
    }

    pub fn add_site(&mut self, site: Site, buses: &BTreeMap<DeviceName, Option<BusId>>) {
        for device in site.devices {
            let place = Place::Namespace {
                path: site.path.clone(),
                inode: site.id.inode,
            };
            self.add(
                buses.get(&device.name).cloned().flatten(),
                device,
                place,
                Some(site.id),
            );
        }
    }

    /// The device that a record still holds, if it is in this table.
    fn held_by(&mut self, host: &Host, claim: &Claim) -> Result<Option<&mut NodeDevice>> {
        let record = &claim.record;
        let details = record.details.as_ref();
        if details.is_some_and(|details| details.boot_id != host.boot_id) {
            return Ok(None);
        }
        if let Some(details) = details
            && let Some((name, netns)) = self.by_index.get(&details.index)
        {
            let is_shared = details.role == Role::Shared;
            let holds = if is_shared {
                survey::is_alive(details)
            } else {
                *netns == Some(details.netns)
            };
            let mut device = self.devices.get_mut(name).filter(|_| holds);
            if let Some(device) = device.as_mut().filter(|_| !is_shared) {
                // Only a process keeps the namespace: its path, and so its pod, is gone.
                let by_process =
                    |path: &Path| path.starts_with("/proc") && path != details.netns_path;
                device.stranded =
                    matches!(&device.place, Place::Namespace { path, .. } if by_process(path));
            }
            return Ok(device);
        }
        if host.locate(record, None)? != Whereabouts::Away {
            return Ok(None);
        }
        let (bus, has_index) = (record.bus(), details.is_some());
        let fits = |device: &&mut NodeDevice| {
            let place_fits = if has_index {
                device.place == Place::Unreachable
            } else {
                device.place != Place::Host
            };
            place_fits && device.bus_id == bus && (bus.is_some() || device.name == record.pod_name)
        };
        Ok(self.devices.values_mut().find(fits))
    }

    pub fn finish(mut self, host: &Host, listing: Listing) -> Result<Inventory> {
        let Listing {
            mut claims,
            damaged,
            errors,
        } = listing;
        // Ours first: a Go record names no pod, and counts only for a device that nobody else holds.
        claims.sort_by_key(|claim| claim.record.details.is_none());
        let mut unmatched = Vec::new();
        for claim in claims {
            match self.held_by(host, &claim)? {
                Some(device) if claim.record.details.is_some() || device.holders.is_empty() => {
                    device.hold(&claim)
                }
                _ => unmatched.push(claim),
            }
        }
        let garbage = host.garbage_in(Listing {
            claims: unmatched,
            damaged,
            errors,
        });
        Ok(Inventory {
            devices: self.devices.into_values().collect(),
            stale_records: garbage.paths(),
            gaps: garbage.errors,
        })
    }
}

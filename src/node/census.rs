//! Lists the devices of the node, or of one namespace.

use std::collections::BTreeMap;

use super::table::Table;
use super::{Inventory, Node, NodeDevice, Place};
use crate::custody::Host;
use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::netns::Netns;
use crate::store::Listing;
use crate::survey::{self, Site};

impl Node {
    /// Every device on the node, whoever moved it. Without root, devices in pods are
    /// [`Place::Unreachable`] and have no holders, and [`Inventory::gaps`] says why.
    pub fn inventory(&self) -> Result<Inventory> {
        let host = Host::open()?;
        let mut listing = self.listing();
        let mut table = Table::default();
        let sysfs = host.namespace.sysfs()?;
        for device in host.namespace.netlink()?.devices()? {
            table.add(sysfs.bus_of(&device.name)?, device, Place::Host, None);
        }
        let mut hidden: BTreeMap<_, _> = sysfs.verbs_owners()?.into_iter().collect();
        let mut saw_all = true;
        if !host.is_shared() {
            let paths = listing
                .claims
                .iter()
                .filter_map(|claim| Some(claim.record.details.as_ref()?.netns_path.as_path()));
            let (sites, errors) = survey::sites(paths)?;
            // A process that may not enter its own namespace sees few others, and enters none.
            let denied = host.namespace.netns()?.enter(|| Ok(())).err();
            saw_all = errors.is_empty() && denied.is_none();
            listing
                .errors
                .extend(denied.map_or(errors, |error| vec![error]));
            sites
                .into_iter()
                .for_each(|site| table.add_site(site, &hidden));
        }
        hidden.retain(|name, _| !table.devices.contains_key(name));
        for (name, bus) in hidden {
            let device = NodeDevice {
                stranded: saw_all,
                ..NodeDevice::unheld(name.clone(), bus, Place::Unreachable)
            };
            table.devices.insert(name, device);
        }
        table.finish(&host, listing)
    }

    /// The devices of one namespace, or in shared mode those that its pod is attached to. This
    /// looks into no other namespace.
    pub fn inventory_of(&self, netns: &Netns) -> Result<Inventory> {
        let host = Host::open()?;
        let site = Site::at(netns.path())?;
        let is_host = netns.inode() == host.namespace.netns()?.inode();
        let mut listing = self.listing();
        listing.claims.retain(|claim| {
            is_host
                || claim
                    .record
                    .details
                    .as_ref()
                    .is_none_or(|details| details.netns == site.id)
        });
        let mut table = Table::default();
        let sysfs = host.namespace.sysfs()?;
        if is_host || host.is_shared() {
            for device in site.devices {
                table.add(sysfs.bus_of(&device.name)?, device, Place::Host, None);
            }
        } else {
            let namespace = Namespace::of(Netns::open(netns.path())?);
            let sysfs = namespace.sysfs()?;
            let buses = site
                .devices
                .iter()
                .map(|device| Ok((device.name.clone(), sysfs.bus_of(&device.name)?)))
                .collect::<Result<_>>()?;
            table.add_site(site, &buses);
        }
        let mut inventory = table.finish(&host, listing)?;
        inventory
            .devices
            .retain(|device| is_host || !host.is_shared() || !device.holders.is_empty());
        Ok(Inventory {
            stale_records: Vec::new(),
            ..inventory
        })
    }

    fn listing(&self) -> Listing {
        self.store.list_node().unwrap_or_else(|error| Listing {
            errors: vec![error],
            ..Listing::default()
        })
    }
}

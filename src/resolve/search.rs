//! Follows an interface to its devices.

use super::{Evidence, Location, Mapping};
use crate::error::{Error, Result};
use crate::kernel::namespace::Namespace;
use crate::kernel::sysfs::Sysfs;
use crate::types::bus::BusId;
use crate::types::device::DeviceName;
use crate::types::link::Link;

/// The kernel's limit on stacking. It also ends a loop in a damaged copy of sysfs.
const MAX_DEPTH: usize = 8;

/// A namespace in which devices are looked for.
type Scope<'a> = (&'a Namespace, Location);

pub(crate) struct Search<'a> {
    asked: &'a Namespace,
    host: Option<&'a Namespace>,
    scopes: Vec<Scope<'a>>,
}

impl<'a> Search<'a> {
    /// `host` is the caller's namespace, if that is not the one asked about.
    pub fn new(asked: &'a Namespace, host: Option<&'a Namespace>) -> Self {
        let scopes = [(asked, Location::Here)]
            .into_iter()
            .chain(host.map(|host| (host, Location::Host)))
            .collect();
        Self {
            asked,
            host,
            scopes,
        }
    }

    /// Looks for the devices in a third namespace instead.
    pub fn within(self, other: &'a Namespace) -> Self {
        Self {
            scopes: vec![(other, Location::Elsewhere)],
            ..self
        }
    }

    /// The devices of an interface in the namespace that was asked about.
    pub fn devices_of(&self, link: &Link) -> Result<Vec<Mapping>> {
        let mut found = self.follow(link, self.asked, 0)?;
        found
            .iter_mut()
            .for_each(|mapping| mapping.interface = Some(link.name.clone()));
        // In shared mode every scope sees every device.
        found.sort_by(|a, b| (&a.device, a.port).cmp(&(&b.device, b.port)));
        found.dedup_by(|a, b| (&a.device, a.port) == (&b.device, b.port));
        Ok(found)
    }

    /// The steps are in order of cost: only the last reads every device on the node.
    fn follow(&self, link: &Link, home: &'a Namespace, depth: usize) -> Result<Vec<Mapping>> {
        let mut found = self.by_bus(link)?;
        if found.is_empty() {
            found = self.by_port(link, home, |sysfs| sysfs.devices_on(None))?;
        }
        if !found.is_empty() || depth == MAX_DEPTH {
            return Ok(found);
        }
        let lowers = self.lowers(link, home)?;
        if lowers.is_empty() && link.may_be_hardware() {
            return self.by_port(link, home, Sysfs::devices);
        }
        for (lower, home) in lowers {
            for mut mapping in self.follow(&lower, home, depth + 1)? {
                mapping.stacked_on.get_or_insert_with(|| lower.name.clone());
                found.push(mapping);
            }
        }
        Ok(found)
    }

    pub fn ports_on(&self, bus: &BusId) -> Result<Vec<Mapping>> {
        let mut found: Vec<Mapping> = Vec::new();
        for (namespace, location) in &self.scopes {
            let sysfs = namespace.sysfs()?;
            for device in sysfs.devices_of_bus(bus)? {
                if found.iter().any(|known| known.device == device) {
                    continue;
                }
                for port in ports_unless_gone(sysfs, &device)? {
                    let interface = sysfs.gid_interface(&device, port, 0)?;
                    let plain = mapping(
                        &device,
                        Some(port),
                        Some(bus.clone()),
                        *location,
                        Evidence::BusDevice,
                    );
                    found.push(Mapping { interface, ..plain });
                }
            }
        }
        for device in self.asked.sysfs()?.verbs_owners_on(Some(bus))? {
            if !found.iter().any(|known| known.device == device) {
                found.push(mapping(
                    &device,
                    None,
                    Some(bus.clone()),
                    Location::Elsewhere,
                    Evidence::BusDevice,
                ));
            }
        }
        Ok(found)
    }

    /// Among the ports on the interface's bus device, those that carry it. If none is seen to,
    /// every data device there.
    fn by_bus(&self, link: &Link) -> Result<Vec<Mapping>> {
        let Some(bus) = &link.bus else {
            return Ok(Vec::new());
        };
        let mut ports = self.ports_on(bus)?;
        if ports.len() < 2 {
            return Ok(ports);
        }
        // A management device repeats its data device's port GUIDs, and has no verbs device.
        let data_devices = self.asked.sysfs()?.verbs_owners_on(Some(bus))?;
        ports.retain(|port| data_devices.is_empty() || data_devices.contains(&port.device));
        let mut carrying = Vec::new();
        for candidate in &ports {
            let scope = self
                .scopes
                .iter()
                .find(|(_, location)| *location == candidate.location);
            if let (Some((namespace, _)), Some(port)) = (scope, candidate.port)
                && sysfs_evidence(namespace.sysfs()?, &candidate.device, port, link)?.is_some()
            {
                carrying.push(candidate.clone());
            }
        }
        if !carrying.is_empty() {
            return Ok(carrying);
        }
        let one_each = ports
            .chunk_by(|a, b| a.device == b.device)
            .filter_map(|ports| {
                ports.first().map(|first| Mapping {
                    port: first.port.filter(|_| ports.len() == 1),
                    ..first.clone()
                })
            });
        Ok(one_each.collect())
    }

    /// Asks each port of the listed devices whether the interface, which is in `home`, is its own.
    fn by_port(
        &self,
        link: &Link,
        home: &Namespace,
        list: fn(&Sysfs) -> Result<Vec<DeviceName>>,
    ) -> Result<Vec<Mapping>> {
        let mut found = Vec::new();
        for (namespace, location) in &self.scopes {
            let sysfs = namespace.sysfs()?;
            let names = list(sysfs)?;
            let known = if names.is_empty() || namespace.is_files() {
                Vec::new()
            } else {
                namespace.netlink()?.devices()?
            };
            for name in &names {
                let index = known
                    .iter()
                    .find(|device| device.name == *name)
                    .map(|device| device.index);
                for port in ports_unless_gone(sysfs, name)? {
                    let own = index
                        .map(|index| namespace.netlink()?.port_interface(index, port))
                        .transpose()?;
                    // The kernel's word is final: a pod can copy a host interface's name and MAC.
                    let evidence = match own.flatten().filter(|_| !link.is_ipoib) {
                        Some(own) => (std::ptr::eq(*namespace, home) && own == link.index)
                            .then_some(Evidence::Netlink),
                        None => sysfs_evidence(sysfs, name, port, link)?,
                    };
                    found.extend(
                        evidence.map(|how| {
                            mapping(name, Some(port), sysfs.bus_of(name), *location, how)
                        }),
                    );
                }
            }
        }
        Ok(found)
    }

    /// The interfaces that this one is stacked on, each with its namespace.
    fn lowers(&self, link: &Link, home: &'a Namespace) -> Result<Vec<(Link, &'a Namespace)>> {
        if home.is_files() {
            return Ok(home
                .sysfs()?
                .lower_links(&link.name)?
                .into_iter()
                .map(|lower| (lower, home))
                .collect());
        }
        if link.has_members() {
            let members = home.route()?.members(link.index)?.into_iter();
            return members
                .map(|member| Ok((home.with_bus(member)?, home)))
                .collect();
        }
        let Some(index) = link.linked_index.filter(|_| link.has_one_lower()) else {
            return Ok(Vec::new());
        };
        let lower_home = match (link.linked_namespace, self.host) {
            (None, _) => home,
            (number, Some(host)) if number == home.route()?.namespace_number(host.netns()?)? => {
                host
            }
            _ => return Ok(Vec::new()),
        };
        let lower = lower_home.route()?.link_numbered(index)?;
        lower
            .into_iter()
            .map(|lower| Ok((lower_home.with_bus(lower)?, lower_home)))
            .collect()
    }
}

fn mapping(
    device: &DeviceName,
    port: Option<u32>,
    bus_id: Option<BusId>,
    location: Location,
    evidence: Evidence,
) -> Mapping {
    Mapping {
        device: device.clone(),
        port,
        bus_id,
        location,
        interface: None,
        stacked_on: None,
        evidence,
    }
}

/// Another pod may take a device between the listing and this.
fn ports_unless_gone(sysfs: &Sysfs, device: &DeviceName) -> Result<Vec<u32>> {
    match sysfs.ports(device) {
        Err(Error::NoDevice(_)) => Ok(Vec::new()),
        other => other,
    }
}

/// A name in the GID table may be from any namespace, so the GID has to fit as well.
fn sysfs_evidence(
    sysfs: &Sysfs,
    device: &DeviceName,
    port: u32,
    link: &Link,
) -> Result<Option<Evidence>> {
    if let Some(guid) = link.port_guid() {
        return Ok((sysfs.port_guid(device, port)? == Some(guid)).then_some(Evidence::PortGuid));
    }
    if sysfs.gid_interface(device, port, 0)?.as_ref() != Some(&link.name) {
        return Ok(None);
    }
    // An iWARP port's GID is the bare MAC address.
    let fits = |gid: std::net::Ipv6Addr| {
        Some(gid) == link.default_gid() || gid.octets().get(..6) == Some(&link.address)
    };
    Ok(sysfs
        .gid_value(device, port, 0)?
        .is_some_and(fits)
        .then_some(Evidence::GidTable))
}

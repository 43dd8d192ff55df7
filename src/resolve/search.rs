//! Follows an interface to its devices.

use std::cell::Cell;

use super::{Evidence, Location, Mapping, by_address};
use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::NamespaceMode;
use crate::kernel::sysfs::Sysfs;
use crate::types::bus::{BusId, Parent};
use crate::types::device::{DeviceName, names_left_over};
use crate::types::link::Link;

/// The kernel's limit on stacking. It also ends a loop in a damaged copy of sysfs.
const MAX_DEPTH: usize = 8;

/// A namespace in which devices are looked for.
type SearchedNamespace<'a> = (&'a Namespace, Location);

pub(crate) struct Search<'a> {
    asked: &'a Namespace,
    host: Option<&'a Namespace>,
    scopes: Vec<SearchedNamespace<'a>>,
    /// The only devices whose GID tables are worth a search, if the caller knows that.
    among: Option<&'a [DeviceName]>,
    saw_a_move: Cell<bool>,
    /// Whether a lower interface was in another namespace, with no host to look for it in.
    lost_the_trail: Cell<bool>,
}

impl<'a> Search<'a> {
    /// `host` is the caller's namespace, if that is not the one asked about.
    pub fn new(asked: &'a Namespace, host: Option<&'a Namespace>) -> Self {
        let mut scopes = vec![(asked, Location::Here)];
        if let Some(host) = host {
            scopes.push((host, Location::Host));
        }
        Self {
            asked,
            host,
            scopes,
            among: None,
            saw_a_move: Cell::new(false),
            lost_the_trail: Cell::new(false),
        }
    }

    /// Looks for the devices in a third namespace instead.
    pub fn within(self, other: &'a Namespace) -> Self {
        Self {
            scopes: vec![(other, Location::Elsewhere)],
            ..self
        }
    }

    /// Spares the search the GID tables of all other devices.
    pub fn among(self, devices: &'a [DeviceName]) -> Self {
        Self {
            among: Some(devices),
            ..self
        }
    }

    /// Whether an answer so far has missed a device or had it twice, because that was in mid-move.
    pub fn saw_a_move(&self) -> bool {
        self.saw_a_move.get()
    }

    /// The devices of each interface in the namespace that was asked about.
    pub fn devices_of_each(&self) -> Result<Vec<Mapping>> {
        let mut found = Vec::new();
        for link in self.asked.links()? {
            found.extend(self.devices_of(&link)?);
        }
        Ok(found)
    }

    /// The devices of an interface in the namespace that was asked about.
    pub fn devices_of(&self, link: &Link) -> Result<Vec<Mapping>> {
        let mut found = self.follow(link, self.asked, 0)?;
        if self.lost_the_trail.take() && found.is_empty() {
            let devices = match self.among {
                Some(devices) => devices,
                None => &self.asked.sysfs()?.devices()?,
            };
            found = by_address::devices_of(self.asked, link, devices)?;
        }
        for mapping in &mut found {
            mapping.interface = Some(link.name.clone());
        }

        // In shared mode every scope sees every device.
        found.sort_by_key(|mapping| (mapping.device.clone(), mapping.bus_id.clone(), mapping.port));
        found.dedup_by(|a, b| a.is_of_same_device(b) && a.port == b.port);
        Ok(found)
    }

    /// Follows an interface, which is in `link_namespace`, to its devices. The steps are in order
    /// of cost, and only the last one reads every device on the node.
    fn follow(
        &self,
        link: &Link,
        link_namespace: &'a Namespace,
        depth: usize,
    ) -> Result<Vec<Mapping>> {
        let mut found = self.by_bus(link, link_namespace)?;
        if link.is_representor() {
            for mapping in &mut found {
                mapping.stacked_on = self.uplink_of(mapping)?;
            }
        }
        if found.is_empty() {
            let software_devices = |sysfs: &Sysfs| sysfs.devices_on(&Parent::Software);
            found = self.by_port(link, link_namespace, software_devices)?;
        }
        if !found.is_empty() || depth == MAX_DEPTH {
            return Ok(found);
        }

        let lowers = self.lowers(link, link_namespace)?;
        if lowers.is_empty() && link.may_be_hardware() {
            return self.by_port(link, link_namespace, Sysfs::devices);
        }

        for (lower, lower_namespace) in lowers {
            for mut mapping in self.follow(&lower, lower_namespace, depth + 1)? {
                if mapping.stacked_on.is_none() {
                    mapping.stacked_on = Some(lower.name.clone());
                }
                found.push(mapping);
            }
        }
        Ok(found)
    }

    /// As [`Self::ports_on`], with each port's own interface.
    pub fn ports_with_interfaces_on(&self, bus: &BusId) -> Result<Vec<Mapping>> {
        let mut found = self.ports_on(bus)?;
        for mapping in &mut found {
            mapping.interface = self.own_interface_of(mapping)?;
        }
        Ok(found)
    }

    /// The interface that a RoCE port's first GID names. It need not be beside its device.
    fn own_interface_of(&self, mapping: &Mapping) -> Result<Option<String>> {
        let (Some(sysfs), Some(port)) = (self.sysfs_of(mapping)?, mapping.port) else {
            return Ok(None);
        };
        for (namespace, _) in &self.scopes {
            let name = namespace.enter(|| sysfs.gid_interface(&mapping.device, port, 0))?;
            if name.is_some() {
                return Ok(name);
            }
        }
        Ok(None)
    }

    /// Each port of each device on a bus device. A device that is out of sight has one entry.
    fn ports_on(&self, bus: &BusId) -> Result<Vec<Mapping>> {
        let on_the_bus = |device: &DeviceName, port, location| {
            mapping(
                device,
                port,
                Some(bus.clone()),
                location,
                Evidence::BusDevice,
            )
        };

        let mut found = Vec::new();
        let mut visible = Vec::new();
        for (namespace, location) in &self.scopes {
            let sysfs = namespace.sysfs()?;
            for device in sysfs.devices_of_bus(bus)? {
                // In exclusive mode a second device of one name is a twin.
                if visible.contains(&device) && self.is_shared()? {
                    continue;
                }

                let ports = sysfs.ports_unless_gone(&device)?;
                for port in &ports {
                    found.push(on_the_bus(&device, Some(*port), *location));
                }
                if !ports.is_empty() {
                    visible.push(device);
                }
            }
        }

        let sysfs = self.asked.sysfs()?;
        let hidden = names_left_over(sysfs.verbs_owners_on(&Parent::Bus(bus.clone()))?, &visible);
        for device in &hidden {
            found.push(on_the_bus(device, None, Location::Elsewhere));
        }

        // A copied tree's link counts say nothing, and nothing moves in it. Nor does anything in
        // shared mode, where the count has each device once for each namespace.
        if !self.asked.is_files()
            && visible.len() + hidden.len() != sysfs.count_on(&Parent::Bus(bus.clone()))?
            && !self.is_shared()?
        {
            self.saw_a_move.set(true);
        }
        Ok(found)
    }

    fn is_shared(&self) -> Result<bool> {
        Ok(self.asked.netlink()?.mode()? == NamespaceMode::Shared)
    }

    /// Among the ports on the interface's bus device, those that carry it. If none is seen to,
    /// every data device there.
    fn by_bus(&self, link: &Link, link_namespace: &Namespace) -> Result<Vec<Mapping>> {
        let Some(bus) = &link.bus else {
            return Ok(Vec::new());
        };
        let mut ports = self.ports_on(bus)?;
        if ports.len() < 2 {
            return Ok(ports);
        }

        // A management device repeats its data device's port GUIDs, and has no verbs device.
        let data_devices = self
            .asked
            .sysfs()?
            .verbs_owners_on(&Parent::Bus(bus.clone()))?;
        if !data_devices.is_empty() {
            ports.retain(|port| data_devices.contains(&port.device));
        }

        let mut carrying = Vec::new();
        for port in &ports {
            if self.carries(port, link, link_namespace)? {
                carrying.push(port.clone());
            }
        }
        if carrying.is_empty() {
            return Ok(one_for_each_device(ports));
        }
        Ok(carrying)
    }

    /// Whether sysfs shows that a mapping's port carries the interface.
    fn carries(&self, mapping: &Mapping, link: &Link, link_namespace: &Namespace) -> Result<bool> {
        match (self.sysfs_of(mapping)?, mapping.port) {
            (Some(sysfs), Some(port)) => {
                let evidence =
                    link_namespace.enter(|| sysfs_evidence(sysfs, &mapping.device, port, link))?;
                Ok(evidence.is_some())
            }
            _ => Ok(false),
        }
    }

    /// A PF's own interface. Where that is not seen, the PF's bus ID. It is known by its port name,
    /// because a switch's RDMA device has no GIDs.
    fn uplink_of(&self, mapping: &Mapping) -> Result<Option<String>> {
        if let Some(sysfs) = self.sysfs_of(mapping)? {
            for link in sysfs.links_of(&mapping.device)? {
                if link.is_uplink() {
                    return Ok(Some(link.name));
                }
            }
        }
        Ok(mapping.bus_id.as_ref().map(BusId::to_string))
    }

    /// The view that shows a mapping's device, unless that is out of sight.
    fn sysfs_of(&self, mapping: &Mapping) -> Result<Option<&Sysfs>> {
        for (namespace, location) in &self.scopes {
            if *location == mapping.location {
                return namespace.sysfs().map(Some);
            }
        }
        Ok(None)
    }

    /// Asks each port of the devices that `list` gives whether the interface is its own.
    fn by_port(
        &self,
        link: &Link,
        link_namespace: &Namespace,
        list: fn(&Sysfs) -> Result<Vec<DeviceName>>,
    ) -> Result<Vec<Mapping>> {
        let mut found = Vec::new();
        for (namespace, location) in &self.scopes {
            let sysfs = namespace.sysfs()?;
            let names = list(sysfs)?;
            let mut devices = Vec::new();
            if !names.is_empty() && !namespace.is_files() {
                devices = namespace.netlink()?.devices()?;
            }

            for name in &names {
                let device = devices.iter().find(|device| device.name == *name);
                for port in sysfs.ports_unless_gone(name)? {
                    let ports_own = match device {
                        Some(device) if !link.is_ipoib => {
                            namespace.netlink()?.port_interface(device.index, port)?
                        }
                        _ => None,
                    };

                    // The kernel's word is final, because a pod can copy a host interface's name
                    // and MAC address.
                    let is_in_this_scope = std::ptr::eq(*namespace, link_namespace);
                    let evidence = match ports_own {
                        Some(index) if is_in_this_scope && index == link.index => {
                            Some(Evidence::Netlink)
                        }
                        Some(_) => None,
                        None => link_namespace.enter(|| sysfs_evidence(sysfs, name, port, link))?,
                    };
                    if let Some(evidence) = evidence {
                        found.push(mapping(
                            name,
                            Some(port),
                            sysfs.bus_of(name)?,
                            *location,
                            evidence,
                        ));
                    }
                }
            }
        }
        Ok(found)
    }

    /// The interfaces that this one is stacked on, each with its namespace.
    fn lowers(&self, link: &Link, namespace: &'a Namespace) -> Result<Vec<(Link, &'a Namespace)>> {
        let mut lowers = Vec::new();

        if namespace.is_files() {
            for lower in namespace.sysfs()?.lower_links(&link.name)? {
                lowers.push((lower, namespace));
            }
        } else if link.has_members() {
            for member in namespace.route()?.members(link.index)? {
                lowers.push((namespace.with_bus(member)?, namespace));
            }
        } else if link.has_one_lower()
            && let Some(index) = link.linked_index
            && let Some(lower_namespace) = self.linked_namespace(link, namespace)?
            && let Some(lower) = lower_namespace.route()?.link_numbered(index)?
        {
            lowers.push((lower_namespace.with_bus(lower)?, lower_namespace));
        }
        Ok(lowers)
    }

    /// The namespace of an interface's lower link, if that is the interface's own or the host's.
    fn linked_namespace(
        &self,
        link: &Link,
        namespace: &'a Namespace,
    ) -> Result<Option<&'a Namespace>> {
        if link.linked_namespace.is_none() {
            return Ok(Some(namespace));
        }
        let Some(host) = self.host else {
            self.lost_the_trail.set(true);
            return Ok(None);
        };

        let hosts_number = namespace.route()?.namespace_number(host.netns()?)?;
        Ok((link.linked_namespace == hosts_number).then_some(host))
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

/// Merges the ports of each device into one entry, which names a port only if there was one.
fn one_for_each_device(ports: Vec<Mapping>) -> Vec<Mapping> {
    let mut merged: Vec<Mapping> = Vec::new();
    for port in ports {
        match merged.last_mut() {
            Some(last) if last.device == port.device && last.location == port.location => {
                last.port = None
            }
            _ => merged.push(port),
        }
    }
    merged
}

/// What in sysfs, if anything, shows that a port carries the interface. The calling thread must be in
/// the interface's namespace, to see its GIDs on NVIDIA's driver.
fn sysfs_evidence(
    sysfs: &Sysfs,
    device: &DeviceName,
    port: u32,
    link: &Link,
) -> Result<Option<Evidence>> {
    if let Some(guid) = link.port_guid() {
        let guid_fits = sysfs.port_guid(device, port)? == Some(guid);
        return Ok(guid_fits.then_some(Evidence::PortGuid));
    }

    // A name in the GID table may be from any namespace, so the GID has to fit as well.
    if sysfs.gid_interface(device, port, 0)?.as_ref() != Some(&link.name) {
        return Ok(None);
    }
    let Some(gid) = sysfs.gid_value(device, port, 0)? else {
        return Ok(None);
    };

    // An iWARP port's GID is the bare MAC address.
    let is_iwarp_gid = gid.octets().get(..6) == Some(&link.address);
    let gid_fits = Some(gid) == link.default_gid() || is_iwarp_gid;
    Ok(gid_fits.then_some(Evidence::GidTable))
}

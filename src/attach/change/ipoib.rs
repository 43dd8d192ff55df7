//! Keeps a device's IPoIB interfaces on the host, under their names, when the device moves.
//!
//! A move destroys them and makes new ones, each named with the lowest free `ib%d`. Those are on
//! the host before Linux 6.16.1 or DOCA 3.2, and from then on in the device's new namespace. The
//! plugins that come after us in a chain look for them on the host, and host-device often by name.
//! The record has the names too, for after a killed call or the kernel's own return of the device.

use log::{debug, warn};

use super::locked::LockedParent;
use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::Device;
use crate::state::record::InterfaceNames;
use crate::survey::{Host, Pod};
use crate::types::bus::{BusId, Parent};
use crate::types::link::Link;

/// The name of an interface that had to give way to another.
const SPARE_NAME: &str = "ipoib%d";
const NOT_RESTORED: &str = "an IPoIB interface does not have the name that it had before the move";

/// A device's IPoIB interfaces, as the host had them before a move.
pub(crate) struct IpoibInterfaces {
    /// `None` if the device cannot have any.
    bus: Option<BusId>,
    pub on_host: Vec<Link>,
}

impl IpoibInterfaces {
    pub fn read(host: &Host, parent: &Parent, device: &Device) -> Result<Self> {
        let mut interfaces = Self {
            bus: parent.bus().cloned().filter(|_| device.may_have_ipoib()),
            on_host: Vec::new(),
        };
        interfaces.on_host = interfaces.now_in(&host.namespace)?;
        Ok(interfaces)
    }

    pub fn names(&self) -> InterfaceNames {
        let mut names = InterfaceNames::new();
        for link in &self.on_host {
            if let Some(guid) = link.port_guid() {
                names.insert(guid.to_string(), link.name.clone());
            }
        }
        names
    }

    /// The interface of each port. A partition's interface is not made again, so it is left out.
    fn now_in(&self, namespace: &Namespace) -> Result<Vec<Link>> {
        let Some(bus) = &self.bus else {
            return Ok(Vec::new());
        };

        let mut links = Vec::new();
        for name in namespace.sysfs()?.interfaces_on(bus)? {
            if let Some(link) = namespace.link(&name)?
                && link.is_ipoib
                && !link.is_partition()
            {
                links.push(link);
            }
        }
        Ok(links)
    }

    /// Moves to the host the interfaces that the kernel has made in the pod. One that a plugin has
    /// given the pod is up, or has another name.
    pub fn fetch_from(&self, pod: &Pod, host: &Host) -> Result<()> {
        for link in self.now_in(&pod.namespace)? {
            if is_numbered(&link, "ib") && !link.is_up {
                debug!("moving the new IPoIB interface {} to the host", link.name);
                let route = pod.namespace.route()?;
                route.move_link(&link, host.namespace.netns()?, "ib%d")?;
            }
        }
        Ok(())
    }

    /// Gives the new interfaces their predecessors' names. A failure is only a warning, because the
    /// interfaces work under any name.
    pub fn restore_names(&self, host: &Host, names: &InterfaceNames) {
        if let Err(error) = self.try_restore_names(host, names, |_| false) {
            warn!("{NOT_RESTORED}: {error}");
        }
    }

    /// `gives_way` says whether another device's interface may lose a name that is needed.
    fn try_restore_names(
        &self,
        host: &Host,
        names: &InterfaceNames,
        gives_way: impl Fn(&Link) -> bool,
    ) -> Result<()> {
        for link in self.now_in(&host.namespace)? {
            // Any other name is one that udev or an operator has given it since.
            let Some(name) = name_among(names, &link).filter(|_| has_made_up_name(&link)) else {
                continue;
            };
            let route = host.namespace.route()?;

            match host.namespace.link(name)? {
                Some(holder) if holder.index == link.index => continue,
                Some(holder)
                    if holder.is_ipoib && (holder.bus == self.bus || gives_way(&holder)) =>
                {
                    route.rename(&holder, SPARE_NAME)?;
                }
                _ => {}
            }
            route.rename(&link, name)?;
        }
        Ok(())
    }
}

/// Gives the interfaces of a device on the host the names that its record has. When the kernel
/// returns several dead pods' devices, it can give each one's interface another's name.
pub(crate) fn restore_recorded_names(
    locked: &LockedParent<'_>,
    device: &Device,
    names: &InterfaceNames,
) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let host = locked.host;
    let interfaces = IpoibInterfaces::read(host, &locked.parent, device)?;

    // That interface's own record gives it its proper name later.
    let awaits_another_name = |holder: &Link| {
        if holder.is_up || !has_made_up_name(holder) {
            return false;
        }
        let records = locked.store.load_on(&holder.bus.clone().into()).all;
        let mut recorded = records
            .iter()
            .filter_map(|record| name_among(&record.settings.original.interfaces, holder));
        recorded.any(|name| *name != holder.name)
    };
    if let Err(error) = interfaces.try_restore_names(host, names, awaits_another_name) {
        warn!("{NOT_RESTORED}: {error}");
    }
    Ok(())
}

fn name_among<'a>(names: &'a InterfaceNames, link: &Link) -> Option<&'a String> {
    names.get(&link.port_guid()?.to_string())
}

/// Whether the name is the kernel's own choice, or our spare one.
fn has_made_up_name(link: &Link) -> bool {
    is_numbered(link, "ib") || is_numbered(link, "ipoib")
}

fn is_numbered(link: &Link, prefix: &str) -> bool {
    let number = link.name.strip_prefix(prefix).unwrap_or_default();
    number.parse::<u32>().is_ok()
}

//! Keeps a device's IPoIB interfaces on the host, under their names, when the device moves.
//!
//! A move destroys them and makes new ones, each named with the lowest free `ib%d`. Those are on
//! the host before Linux 7.2, and from then on in the device's new namespace. The plugins that come
//! after us in a chain look for them on the host, and host-device often by name.

use log::{debug, warn};

use super::host::Host;
use super::pod::Pod;
use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::nldev::Device;
use crate::types::bus::BusId;
use crate::types::link::Link;

/// A device's IPoIB interfaces, as the host had them before a move.
pub(super) struct IpoibInterfaces {
    /// `None` if the device cannot have any.
    bus: Option<BusId>,
    pub on_host: Vec<Link>,
}

impl IpoibInterfaces {
    pub fn read(host: &Host, parent: &Option<BusId>, device: &Device) -> Result<Self> {
        let mut interfaces = Self {
            bus: parent.clone().filter(|_| device.may_have_ipoib()),
            on_host: Vec::new(),
        };
        interfaces.on_host = interfaces.now_in(&host.namespace)?;
        Ok(interfaces)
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
                && link.linked_index.is_none_or(|lower| lower == link.index)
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
            let number = link.name.strip_prefix("ib").unwrap_or_default();
            if number.parse::<u32>().is_ok() && !link.is_up {
                debug!("moving the new IPoIB interface {} to the host", link.name);
                let route = pod.namespace.route()?;
                route.move_link(&link, host.namespace.netns()?, "ib%d")?;
            }
        }
        Ok(())
    }

    /// Gives the new interfaces their predecessors' names. A failure is only a warning, because the
    /// interfaces work under any name.
    pub fn restore_names(&self, host: &Host) {
        if let Err(error) = self.try_restore_names(host) {
            warn!("an IPoIB interface does not have the name that it had before the move: {error}");
        }
    }

    fn try_restore_names(&self, host: &Host) -> Result<()> {
        let mut renames = Vec::new();
        for link in self.now_in(&host.namespace)? {
            let is_same_port = |old: &&Link| old.port_guid() == link.port_guid();
            if let Some(old) = self.on_host.iter().find(is_same_port)
                && old.name != link.name
            {
                renames.push((link, &old.name));
            }
        }

        // One port's new interface can have the name that another's had.
        for (link, _) in &renames {
            if renames.iter().any(|(_, wanted)| **wanted == link.name) {
                host.namespace.route()?.rename(link, "ipoib%d")?;
            }
        }
        for (link, name) in &renames {
            host.namespace.route()?.rename(link, name)?;
        }
        Ok(())
    }
}

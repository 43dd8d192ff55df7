//! Network interfaces, for where rtnetlink cannot answer: a copied tree, or an old kernel.

use nix::errno::Errno;
use nix::libc::{ARPHRD_INFINIBAND, IFF_UP};

use super::{Sysfs, device_directory};
use crate::error::{Result, Unless};
use crate::types::device::DeviceName;
use crate::types::link::{Link, check_interface_name};

impl Sysfs {
    pub(crate) fn link(&self, name: &str) -> Result<Option<Link>> {
        self.link_in("class/net", name)
    }

    /// An interface's alias, in which host-device keeps the name that it had on the host.
    pub fn interface_alias(&self, name: &str) -> Result<Option<String>> {
        check_interface_name(name)?;
        self.attribute(&format!("class/net/{name}"), "ifalias")
    }

    /// Whether an interface has been brought up, with a carrier or without. Returns `None` if this
    /// view lacks it.
    pub(crate) fn interface_is_up(&self, name: &str) -> Result<Option<bool>> {
        check_interface_name(name)?;
        let text = self.attribute(&format!("class/net/{name}"), "flags")?;
        let flags =
            text.and_then(|text| i32::from_str_radix(text.trim_start_matches("0x"), 16).ok());
        Ok(flags.map(|flags| flags & IFF_UP != 0))
    }

    /// The active member of the bond that an interface is in, if its mode has one.
    pub(crate) fn active_member_beside(&self, name: &str) -> Result<Option<String>> {
        self.attribute(&format!("class/net/{name}/master/bonding"), "active_slave")
    }

    /// The interfaces in this view that sit on the same bus device as an RDMA device.
    pub(crate) fn links_of(&self, device: &DeviceName) -> Result<Vec<Link>> {
        let class = format!("{}/device/net", device_directory(device));

        let mut links = Vec::new();
        for name in self.tree.list(&class)? {
            links.extend(self.link_in(&class, &name)?);
        }
        Ok(links)
    }

    fn link_in(&self, class: &str, name: &str) -> Result<Option<Link>> {
        let directory = format!("{class}/{name}");
        if !self.tree.exists(&directory)? {
            return Ok(None);
        }

        let hardware_type = self.attribute(&directory, "type")?.unwrap_or_default();
        let address = self.attribute(&directory, "address")?.unwrap_or_default();
        let address = address
            .split(':')
            .filter_map(|byte| u8::from_str_radix(byte, 16).ok())
            .collect();

        // Every interface has this file, and it cannot be read on one that is no switch port.
        let port_name = self
            .attribute(&directory, "phys_port_name")
            .unless(Errno::EOPNOTSUPP)?;

        Ok(Some(Link {
            name: name.to_owned(),
            is_ipoib: hardware_type.parse() == Ok(ARPHRD_INFINIBAND),
            address,
            bus: self.bus_under(&directory)?,
            port_name: port_name.flatten(),
            ..Link::default()
        }))
    }

    /// Every interface in this view.
    pub(crate) fn links(&self) -> Result<Vec<Link>> {
        let mut links = Vec::new();
        for name in self.tree.list("class/net")? {
            // The bonding driver has a plain file among the interfaces.
            if name != "bonding_masters" {
                links.extend(self.link(&name)?);
            }
        }
        Ok(links)
    }

    /// The interfaces that one is stacked on, within this view.
    pub(crate) fn lower_links(&self, name: &str) -> Result<Vec<Link>> {
        let mut lowers = Vec::new();
        for entry in self.tree.list(&format!("class/net/{name}"))? {
            if let Some(lower) = entry.strip_prefix("lower_") {
                lowers.extend(self.link(lower)?);
            }
        }
        Ok(lowers)
    }
}

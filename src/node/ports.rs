//! A device's ports and GIDs, as the host and the device's pods see them together.
//!
//! A shared device stays on the host, while interfaces on it are in its pods. On NVIDIA's driver only
//! those pods see these interfaces' GIDs.

use super::NodeDevice;
use crate::error::Result;
use crate::kernel::namespace::Namespace;
use crate::kernel::sysfs::{Gid, LinkLayer, Port, Sysfs, join_gids};

impl NodeDevice {
    /// Each of the device's ports, as [`Self::port`] gives it.
    pub fn ports(&self, own: &Sysfs) -> Result<Vec<Port>> {
        let numbers = own.ports(&self.name)?.into_iter();
        numbers.map(|number| self.port(own, number)).collect()
    }

    /// As [`Sysfs::port`], also while a pod that shares the device has the port's interface. `own` is
    /// the sysfs of the device's [`place`](Self::place).
    pub fn port(&self, own: &Sysfs, number: u32) -> Result<Port> {
        let port = own.port(&self.name, number)?;
        if port.link_layer != Some(LinkLayer::Ethernet) || port.interface.is_some() {
            return Ok(port);
        }

        for pod in self.sharers() {
            let pod = pod?;
            // Reading the whole port costs firmware commands.
            if pod.enter(|| own.gid(&self.name, number, 0))?.is_some() {
                return pod.enter(|| own.port(&self.name, number));
            }
        }
        Ok(port)
    }

    /// As [`Sysfs::gids`], with the GIDs of the pods that share the device.
    pub fn gids(&self, own: &Sysfs, port: u32) -> Result<Vec<Gid>> {
        let mut gids = own.gids(&self.name, port)?;
        for pod in self.sharers() {
            let seen = pod?.enter(|| own.visible_gids(&self.name, port))?;
            // Any other driver shows each namespace the whole table.
            if !seen.is_empty() && seen == gids {
                break;
            }
            join_gids(&mut gids, seen);
        }
        Ok(gids)
    }

    /// Opens the namespace of each pod that shares the device, one at a time.
    pub fn sharers(&self) -> impl Iterator<Item = Result<Namespace>> {
        let sharers = self.holders.iter().filter(|holder| holder.shared);
        sharers.filter_map(|holder| holder.open().transpose())
    }
}

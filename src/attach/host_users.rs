//! Who on the host uses a device, and would lose it in a move.

use nix::errno::Errno;

use super::ipoib::IpoibInterfaces;
use super::select::Selected;
use crate::error::{Result, Unless};
use crate::kernel::netlink::nldev::{CmState, Device, Netlink, QpType};
use crate::survey::{Host, Pod};
use crate::text::printable;
use crate::types::device::DeviceIndex;

/// Each list has names for a message.
#[derive(Default)]
pub(super) struct HostUsers {
    /// The kernel modules that have connections, such as `nvme_rdma`.
    pub modules: Vec<String>,
    pub processes: Vec<String>,
    /// The interfaces that are up on the host, if the device has several ports.
    pub interfaces: Vec<String>,
    /// The IPoIB interfaces that are up on the host, which a move makes anew.
    pub ipoib_interfaces: Vec<String>,
    pub has_interface_in_another_pod: bool,
}

impl HostUsers {
    pub fn read(host: &Host, pod: &Pod, selected: &Selected) -> Result<Self> {
        let mut users = Self::of_resources(host, &selected.device)?;

        if selected.device.last_port > 1 {
            users.add_interfaces(host, &selected.device)?;
        }
        if selected.device.may_have_ipoib() {
            users.add_ipoib_interfaces(host, pod, selected)?;
        }
        Ok(users)
    }

    /// Only the modules and the processes.
    pub fn of_resources(host: &Host, device: &Device) -> Result<Self> {
        let netlink = host.namespace.netlink()?;
        let index = device.index;
        let mut users = Self::default();

        // One request says which of the lists are worth asking for.
        let counts = netlink.resource_counts(index)?;
        let has = |kind: &str| counts.get(kind).is_some_and(|count| *count > 0);
        if has("qp") {
            users.add_owners_of_queue_pairs(netlink, index)?;
        }
        if has("cm_id") {
            users.add_owners_of_connections(netlink, index)?;
        }
        users.modules.sort();
        users.modules.dedup();
        if has("ctx") {
            users.add_processes(netlink, index)?;
        }

        Ok(users)
    }

    /// Management and IPoIB always have queue pairs, and make new ones after a move. Theirs are of
    /// the datagram types, except in IPoIB's connected mode.
    fn add_owners_of_queue_pairs(&mut self, netlink: &Netlink, index: DeviceIndex) -> Result<()> {
        // mana cannot list its queue pairs. There the connection manager's IDs have to do.
        let queue_pairs = netlink.queue_pairs(index).unless(Errno::EOPNOTSUPP)?;

        for queue_pair in queue_pairs.unwrap_or_default() {
            let is_connected = matches!(
                queue_pair.qp_type,
                QpType::Rc | QpType::Uc | QpType::XrcInitiator | QpType::XrcTarget
            );
            if let Some(module) = queue_pair.owner.module
                && is_connected
                && module != "ib_ipoib"
            {
                self.modules.push(module);
            }
        }
        Ok(())
    }

    /// A listener is no connection, and one on the wildcard address shows on every device.
    fn add_owners_of_connections(&mut self, netlink: &Netlink, index: DeviceIndex) -> Result<()> {
        for id in netlink.cm_ids(index)? {
            if let Some(module) = id.owner.module
                && id.state == CmState::Connect
            {
                // A queue pair that the connection manager made for this module has the former's
                // name, which would not tell an operator what to stop.
                self.modules.retain(|name| name != "rdma_cm");
                self.modules.push(module);
            }
        }
        Ok(())
    }

    fn add_processes(&mut self, netlink: &Netlink, index: DeviceIndex) -> Result<()> {
        for owner in netlink.openers(index)? {
            if let (Some(command), Some(pid)) = (owner.command, owner.pid) {
                let command = printable(&command);
                self.processes.push(format!("{command} (PID {pid})"));
            }
        }

        if self.processes.is_empty() {
            let unnamed = "a process that the kernel does not name";
            self.processes.push(unnamed.to_owned());
        }
        Ok(())
    }

    /// The kernel gives a port's interface only if that is on the host too.
    fn add_interfaces(&mut self, host: &Host, device: &Device) -> Result<()> {
        for port in 1..=device.last_port {
            if let Some(index) = host
                .namespace
                .netlink()?
                .port_interface(device.index, port)?
                && let Some(link) = host.namespace.route()?.link_numbered(index)?
                && link.is_up
                && !link.is_ipoib
                && !self.interfaces.contains(&link.name)
            {
                self.interfaces.push(link.name);
            }
        }
        Ok(())
    }

    fn add_ipoib_interfaces(&mut self, host: &Host, pod: &Pod, selected: &Selected) -> Result<()> {
        let Selected { parent, device, .. } = selected;
        for link in IpoibInterfaces::read(host, parent, device)?.on_host {
            if link.is_up {
                self.ipoib_interfaces.push(link.name);
            }
        }

        if let Some(bus) = parent.bus() {
            let sysfs = host.namespace.sysfs()?;
            let hidden = sysfs
                .count_interfaces_on(bus)?
                .saturating_sub(sysfs.interfaces_on(bus)?.len());

            // Some may be this pod's own. Counting those mounts its sysfs, so that comes last.
            self.has_interface_in_another_pod =
                hidden > 0 && hidden > pod.namespace.sysfs()?.interfaces_on(bus)?.len();
        }
        Ok(())
    }
}

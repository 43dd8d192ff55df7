//! The host's NFS mounts over RDMA. One that is idle for five minutes disconnects, and is then in no
//! device's list of resources, but still needs its device for the next read.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};

use crate::error::Result;
use crate::resolve::Search;
use crate::survey::Host;
use crate::types::device::DeviceName;

const PORT: u16 = 20049;

/// Each server, after the name of a device through which the host reaches it.
#[derive(Default)]
pub(crate) struct NfsMounts(Vec<(DeviceName, IpAddr)>);

impl NfsMounts {
    pub fn read(host: &Host) -> Result<Self> {
        let mut mounts = Vec::new();

        for server in host.namespace.sysfs()?.nfs_servers_over_rdma()? {
            // RDMA CM takes the device that has the source address, and so does this.
            if let Some(source) = source_towards(server)
                && let Some(link) = host.namespace.route()?.link_with_address(source)?
            {
                let link = host.namespace.with_bus(link)?;
                let mappings = Search::new(&host.namespace, None).devices_of(&link)?;
                mounts.extend(mappings.into_iter().map(|found| (found.device, server)));
            }
        }
        Ok(Self(mounts))
    }

    pub(super) fn servers_behind(&self, device: &DeviceName) -> impl Iterator<Item = IpAddr> {
        let mounts = self.0.iter().filter(move |(name, _)| name == device);
        mounts.map(|(_, server)| *server)
    }
}

/// `None` if there is no route. Connecting a UDP socket sends nothing.
fn source_towards(server: IpAddr) -> Option<IpAddr> {
    let any = match server {
        IpAddr::V4(_) => IpAddr::from(Ipv4Addr::UNSPECIFIED),
        IpAddr::V6(_) => IpAddr::from(Ipv6Addr::UNSPECIFIED),
    };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect((server, PORT)).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

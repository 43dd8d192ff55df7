//! The host's NFS mounts over RDMA. One that is idle for five minutes disconnects, and is then in no
//! device's list of resources, but still needs its device for the next read.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};

use crate::error::Result;
use crate::kernel::netlink::nldev::Device;
use crate::resolve::Search;
use crate::survey::Host;

const PORT: u16 = 20049;

/// The servers that the host reaches through this device.
pub(super) fn servers_behind(host: &Host, device: &Device) -> Result<Vec<IpAddr>> {
    let mut servers = Vec::new();

    for server in host.namespace.sysfs()?.nfs_servers_over_rdma()? {
        // RDMA CM takes the device that has the source address, and so does this.
        if let Some(source) = source_towards(server)
            && let Some(link) = host.namespace.route()?.link_with_address(source)?
        {
            let link = host.namespace.with_bus(link)?;
            let mappings = Search::new(&host.namespace, None).devices_of(&link)?;
            if mappings.iter().any(|mapping| mapping.device == device.name) {
                servers.push(server);
            }
        }
    }
    Ok(servers)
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

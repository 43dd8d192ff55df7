//! The transports of the kernel's NFS client, which Linux shows from 5.14.

use std::collections::BTreeSet;
use std::net::IpAddr;

use nix::errno::Errno;

use super::Sysfs;
use crate::error::{Result, Unless};

const SWITCHES: &str = "kernel/sunrpc/xprt-switches";

impl Sysfs {
    /// The servers of this namespace's mounts over RDMA, whether those are connected or not.
    pub(crate) fn nfs_servers_over_rdma(&self) -> Result<BTreeSet<IpAddr>> {
        let mut servers = BTreeSet::new();

        for switch in self.tree.list(SWITCHES)? {
            for transport in self.tree.list(&format!("{SWITCHES}/{switch}"))? {
                if !transport.contains("-rdma") {
                    continue;
                }
                // A mount can end at any moment.
                let directory = format!("{SWITCHES}/{switch}/{transport}");
                let address = self
                    .attribute(&directory, "dstaddr")
                    .unless(Errno::ENODEV)?;
                servers.extend(
                    address
                        .flatten()
                        .and_then(|text| text.parse::<IpAddr>().ok()),
                );
            }
        }
        Ok(servers)
    }
}

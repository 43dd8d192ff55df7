//! What we know about a network interface, whether rtnetlink or sysfs told us.

use std::net::Ipv6Addr;

use crate::error::{Error, Result};
use crate::types::bus::BusId;
use crate::types::device::Guid;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Link {
    pub index: u32,
    pub name: String,
    /// `veth`, `macvlan`, `bond` and so on. Hardware has none.
    pub kind: Option<String>,
    /// The kernel's number for the mode of an ipvlan or an ipvtap.
    pub ipvlan_mode: Option<u16>,
    pub is_up: bool,
    pub is_ipoib: bool,
    pub address: Vec<u8>,
    pub bus: Option<BusId>,
    /// The lower link of a stacked interface, but the peer of a veth.
    pub linked_index: Option<u32>,
    /// Set when the linked interface is in another namespace.
    pub linked_namespace: Option<u32>,
    pub master: Option<u32>,
    /// Its name as a port of a switch, such as `p0` or `pf0vf1`.
    pub port_name: Option<String>,
}

impl Link {
    /// Whether this may be an adapter's own interface. Of those, only IPoIB's have a kind.
    pub fn may_be_hardware(&self) -> bool {
        self.kind.is_none() || self.is_ipoib
    }

    pub fn has_one_lower(&self) -> bool {
        matches!(
            self.kind.as_deref(),
            Some("macvlan" | "macvtap" | "ipvlan" | "ipvtap" | "vlan")
        )
    }

    /// Whether this is the IPoIB interface of a partition, whose lower link is its port's own.
    pub fn is_partition(&self) -> bool {
        self.is_ipoib && self.linked_index.is_some_and(|lower| lower != self.index)
    }

    /// Whether this is the IPoIB interface `port` itself, or one of its partitions in any namespace.
    pub fn is_on_port(&self, port: &Link) -> bool {
        if self.is_partition() {
            return port.is_ipoib && self.linked_index == Some(port.index);
        }
        // In a pod a partition can have the index that its port has on the host, and then looks
        // like any port.
        self.is_ipoib && self.index == port.index && self.port_guid() == port.port_guid()
    }

    pub fn has_members(&self) -> bool {
        matches!(self.kind.as_deref(), Some("bond" | "team"))
    }

    /// Whether this is a switchdev representor. It sits on the PF, but stands for one function's
    /// port of the PF's switch. devlink names those `pf0vf1`, `pf0sf1` or `pf0`, after `c1` if the
    /// function is another controller's.
    pub fn is_representor(&self) -> bool {
        let name = self.port_name.as_deref().unwrap_or_default();
        let is_controller = |c: char| c == 'c' || c.is_ascii_digit();
        name.trim_start_matches(is_controller).starts_with("pf")
    }

    /// Whether this is the interface of a physical port, which devlink names `p0`, `p1` and so on.
    pub fn is_uplink(&self) -> bool {
        let name = self.port_name.as_deref().unwrap_or_default();
        name.starts_with('p') && !self.is_representor()
    }

    /// An IPoIB address ends in its port's GUID.
    pub fn port_guid(&self) -> Option<Guid> {
        if !self.is_ipoib {
            return None;
        }
        Some(Guid(u64::from_be_bytes(*self.address.last_chunk()?)))
    }

    /// The GUID of the InfiniBand or RoCE port whose own interface this would be.
    pub fn guid(&self) -> Option<Guid> {
        self.port_guid().or(self.eui64().map(Guid))
    }

    /// The GID that a RoCE port makes from this interface's MAC address.
    pub fn default_gid(&self) -> Option<Ipv6Addr> {
        const LINK_LOCAL: u128 = 0xfe80 << 112;
        Some((LINK_LOCAL | u128::from(self.eui64()?)).into())
    }

    /// The MAC address, as the lower half of an IPv6 address has it.
    fn eui64(&self) -> Option<u64> {
        let [a, b, c, d, e, f] = self.address.as_slice().try_into().ok()?;
        Some(u64::from_be_bytes([a ^ 2, b, c, 0xff, 0xfe, d, e, f]))
    }
}

/// One IP address of an interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    /// The address as a GID table has it: an IPv4 address is mapped into IPv6.
    pub gid: Ipv6Addr,
    /// Whether it is neither secondary, temporary nor deprecated.
    pub is_primary: bool,
    /// Whether it was given the scope `link` or `host`.
    pub has_local_scope: bool,
    /// Whether the kernel makes a GID of it. Of an IPv4 address with a peer, it takes the peer's.
    pub has_gid: bool,
}

/// The kernel's rule for interface names, which also makes one safe in a path.
pub(crate) fn check_interface_name(name: &str) -> Result<()> {
    let forbidden = |c: char| c.is_whitespace() || matches!(c, '/' | ':' | '\0');
    if matches!(name, "" | "." | "..") || name.len() > 15 || name.contains(forbidden) {
        let rule = "1 to 15 bytes without /, : or white space, and not . or ..";
        return Err(Error::invalid("interface name", name, rule));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_is_known_by_its_ports_index_and_guid() {
        let ipoib = |index, linked_index, guid| Link {
            index,
            linked_index,
            is_ipoib: true,
            address: vec![guid; 20],
            ..Link::default()
        };
        let port = ipoib(3, None, 1);

        assert!(ipoib(7, Some(3), 1).is_on_port(&port));
        // A partition can be given an alias GUID.
        assert!(ipoib(7, Some(3), 2).is_on_port(&port));
        assert!(ipoib(3, None, 1).is_on_port(&port));
        assert!(!ipoib(3, None, 2).is_on_port(&port));
        // VFs that have not been given a GUID all have the same.
        assert!(!ipoib(7, Some(4), 1).is_on_port(&port));
    }

    #[test]
    fn a_representor_is_known_by_its_port_name() {
        for (name, is_representor) in [
            ("pf0vf1", true),
            ("pf1sf88", true),
            ("c1pf0", true),
            ("p0", false),
            ("p1s2", false),
            ("", false),
        ] {
            let link = Link {
                port_name: Some(name.into()),
                ..Link::default()
            };
            assert_eq!(link.is_representor(), is_representor, "{name}");
        }
    }
}

//! Network interfaces and their addresses, over rtnetlink.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsFd, AsRawFd};

use netlink_packet_core::DefaultNla;
use netlink_sys::protocols::NETLINK_ROUTE;
use nix::errno::Errno;
use nix::libc::{
    ARPHRD_INFINIBAND, IFA_F_DEPRECATED, IFA_F_SECONDARY, RT_SCOPE_LINK, RTM_GETADDR, RTM_GETLINK,
    RTM_GETNSID, RTM_SETLINK,
};

use super::attr::{Attrs, Key, body, malformed};
use super::message::Expect;
use super::socket::Socket;
use crate::error::{Error, Result};
use crate::kernel::netns::Netns;
use crate::types::link::{Address, Link};

const ADDRESS: Key = Key(1, "IFLA_ADDRESS");
pub(crate) const IFNAME: Key = Key(3, "IFLA_IFNAME");
pub(crate) const LINK: Key = Key(5, "IFLA_LINK");
const MASTER: Key = Key(10, "IFLA_MASTER");
pub(crate) const LINKINFO: Key = Key(18, "IFLA_LINKINFO");
pub(crate) const NET_NS_FD: Key = Key(28, "IFLA_NET_NS_FD");
const EXT_MASK: Key = Key(29, "IFLA_EXT_MASK");
const LINK_NETNSID: Key = Key(37, "IFLA_LINK_NETNSID");
const PHYS_PORT_NAME: Key = Key(38, "IFLA_PHYS_PORT_NAME");
const PARENT_DEV_NAME: Key = Key(56, "IFLA_PARENT_DEV_NAME");
pub(crate) const INFO_KIND: Key = Key(1, "IFLA_INFO_KIND");
pub(crate) const INFO_DATA: Key = Key(2, "IFLA_INFO_DATA");
pub(crate) const IPVLAN_MODE: Key = Key(1, "IFLA_IPVLAN_MODE");
const VXLAN_LINK: Key = Key(3, "IFLA_VXLAN_LINK");
const IFA_ADDRESS: Key = Key(1, "IFA_ADDRESS");
pub(crate) const IFA_LOCAL: Key = Key(2, "IFA_LOCAL");
const NETNSA_NSID: Key = Key(1, "NETNSA_NSID");
const NETNSA_FD: Key = Key(3, "NETNSA_FD");
const SKIP_STATISTICS: u32 = 8;

/// An rtnetlink socket, which answers for the namespace that it was opened in.
#[derive(Debug)]
pub(crate) struct Route(Socket);

impl Route {
    pub fn open() -> Result<Self> {
        match Socket::open(NETLINK_ROUTE, 32768) {
            Ok(socket) => Ok(Self(socket)),
            Err(cause) => Err(Error::netlink("open an rtnetlink socket", cause)),
        }
    }

    pub fn link_named(&self, name: &str) -> Result<Option<Link>> {
        self.link(link_request(0, Some(IFNAME.text(name))))
    }

    pub fn link_numbered(&self, index: u32) -> Result<Option<Link>> {
        self.link(link_request(index, None))
    }

    fn link(&self, request: io::Result<Vec<u8>>) -> Result<Option<Link>> {
        match self.request(
            "look up an interface",
            RTM_GETLINK,
            Expect::Reply,
            request,
            decode_link,
        ) {
            Ok(mut links) => Ok(links.pop()),
            Err(error) if error.is(Errno::ENODEV) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Every interface of the namespace.
    pub fn links(&self) -> Result<Vec<Link>> {
        let request = link_request(0, None);
        let purpose = "list the interfaces";
        self.request(purpose, RTM_GETLINK, Expect::Dump, request, decode_link)
    }

    /// The interfaces in a bond.
    pub fn members(&self, master: u32) -> Result<Vec<Link>> {
        let request = link_request(0, Some(MASTER.number(master)));
        let purpose = "list a bond's interfaces";

        let mut links = self.request(purpose, RTM_GETLINK, Expect::Dump, request, decode_link)?;
        links.retain(|link| link.master == Some(master));
        Ok(links)
    }

    /// An interface's IP addresses, in the kernel's order.
    pub fn addresses(&self, index: u32) -> Result<Vec<Address>> {
        let mut addresses = Vec::new();
        for (owner, address) in self.all_addresses()? {
            if owner == index {
                addresses.push(address);
            }
        }
        Ok(addresses)
    }

    pub fn link_with_address(&self, ip: IpAddr) -> Result<Option<Link>> {
        for (owner, address) in self.all_addresses()? {
            if address.gid.to_canonical() == ip {
                return self.link_numbered(owner);
            }
        }
        Ok(None)
    }

    /// Each address, after the index of its interface.
    fn all_addresses(&self) -> Result<Vec<(u32, Address)>> {
        // An empty `ifaddrmsg` asks for the addresses of every family and interface.
        let request = Ok(vec![0; 8]);
        let purpose = "list IP addresses";
        let all = self.request(purpose, RTM_GETADDR, Expect::Dump, request, decode_address)?;
        Ok(all.into_iter().flatten().collect())
    }

    /// The number by which this socket's namespace knows another.
    pub fn namespace_number(&self, other: &Netns) -> Result<Option<u32>> {
        let descriptor = other.as_fd().as_raw_fd().cast_unsigned();
        let request = body(&[0; 4], &[NETNSA_FD.number(descriptor)]);
        let purpose = "identify a namespace";

        let mut numbers = self.request(
            purpose,
            RTM_GETNSID,
            Expect::Reply,
            request,
            decode_namespace_number,
        )?;
        Ok(numbers.pop())
    }

    /// Renames an interface that is down. In a name such as `ib%d`, the kernel fills in a number.
    pub fn rename(&self, link: &Link, name: &str) -> Result<()> {
        let purpose = format!("rename interface {} to {name}", link.name);
        self.change(&purpose, link, &[IFNAME.text(name)])
    }

    /// Moves an interface to another namespace. If that has one of the same name, this one is named
    /// after `pattern`.
    pub fn move_link(&self, link: &Link, to: &Netns, pattern: &str) -> Result<()> {
        let purpose = format!("move interface {} to {}", link.name, to.path().display());
        let namespace = || NET_NS_FD.number(to.as_fd().as_raw_fd().cast_unsigned());

        match self.change(&purpose, link, &[namespace()]) {
            Err(error) if error.is(Errno::EEXIST) => {
                self.change(&purpose, link, &[namespace(), IFNAME.text(pattern)])
            }
            result => result,
        }
    }

    /// Sets an interface's hardware address to what it is. The kernel takes that for a change.
    pub fn set_same_address(&self, link: &Link) -> Result<()> {
        let purpose = format!("set the MAC address of interface {} again", link.name);
        self.change(&purpose, link, &[ADDRESS.bytes(link.address.clone())])
    }

    fn change(&self, purpose: &str, link: &Link, attributes: &[DefaultNla]) -> Result<()> {
        let request = body(&link_header(link.index), attributes);
        self.request(purpose, RTM_SETLINK, Expect::Ack, request, |_| Ok(()))?;
        Ok(())
    }

    /// Sends a request, and decodes each message of the answer. `purpose` completes "cannot".
    pub(crate) fn request<T>(
        &self,
        purpose: &str,
        kind: u16,
        expect: Expect,
        body: io::Result<Vec<u8>>,
        decode: fn(&[u8]) -> io::Result<T>,
    ) -> Result<Vec<T>> {
        let failed = |cause| Error::netlink(purpose, cause);
        let body = body.map_err(failed)?;

        let mut decoded = Vec::new();
        for payload in self.0.request(purpose, kind, expect, &body)? {
            decoded.push(decode(&payload).map_err(failed)?);
        }
        Ok(decoded)
    }
}

/// An `ifinfomsg` that is empty but for the index.
pub(crate) fn link_header(index: u32) -> Vec<u8> {
    [[0; 4], index.to_ne_bytes(), [0; 4], [0; 4]].concat()
}

fn link_request(index: u32, selector: Option<DefaultNla>) -> io::Result<Vec<u8>> {
    let mut attributes = Vec::from_iter(selector);
    attributes.push(EXT_MASK.number(SKIP_STATISTICS));
    body(&link_header(index), &attributes)
}

/// Splits a payload into its header of `N` bytes and its attributes.
pub(crate) fn split<const N: usize>(payload: &[u8]) -> io::Result<([u8; N], Attrs<'_>)> {
    let Some((header, rest)) = payload.split_first_chunk() else {
        return Err(malformed("the header is cut short"));
    };
    Ok((*header, Attrs::new(rest)?))
}

fn decode_namespace_number(payload: &[u8]) -> io::Result<u32> {
    let (_, attrs) = split::<4>(payload)?;
    attrs.required(NETNSA_NSID)
}

pub(super) fn decode_link(payload: &[u8]) -> io::Result<Link> {
    // An `ifinfomsg` holds the family, padding, the hardware type, the index and the flags.
    let ([_, _, t0, t1, i0, i1, i2, i3, f0, f1, f2, f3, ..], attrs) = split::<16>(payload)?;
    let hardware_type = u16::from_ne_bytes([t0, t1]);
    let index = u32::from_ne_bytes([i0, i1, i2, i3]);
    let flags = i32::from_ne_bytes([f0, f1, f2, f3]);

    let mut kind: Option<String> = None;
    let mut ipvlan_mode = None;
    let mut linked_index = attrs.optional(LINK)?;
    if let Some(info) = attrs.optional::<Attrs<'_>>(LINKINFO)? {
        kind = info.optional(INFO_KIND)?;
        if matches!(kind.as_deref(), Some("ipvlan" | "ipvtap")) {
            ipvlan_mode = info
                .required::<Attrs<'_>>(INFO_DATA)?
                .optional(IPVLAN_MODE)?;
        } else if kind.as_deref() == Some("vxlan") {
            linked_index = info
                .required::<Attrs<'_>>(INFO_DATA)?
                .optional(VXLAN_LINK)?;
        }
    }
    let address: Option<&[u8]> = attrs.optional(ADDRESS)?;
    let parent: Option<String> = attrs.optional(PARENT_DEV_NAME)?;

    Ok(Link {
        index,
        name: attrs.required(IFNAME)?,
        kind,
        ipvlan_mode,
        is_up: flags & nix::libc::IFF_UP != 0,
        is_ipoib: hardware_type == ARPHRD_INFINIBAND,
        address: address.unwrap_or_default().to_vec(),
        bus: parent.and_then(|name| name.parse().ok()),
        linked_index,
        linked_namespace: attrs.optional(LINK_NETNSID)?,
        master: attrs.optional(MASTER)?,
        port_name: attrs.optional(PHYS_PORT_NAME)?,
    })
}

/// The interface's index and the address, unless it is of another family than IP.
pub(super) fn decode_address(payload: &[u8]) -> io::Result<Option<(u32, Address)>> {
    // An `ifaddrmsg` holds the family, the prefix length, the flags, the scope and the index.
    let ([_, _, flags, scope, index @ ..], attrs) = split::<8>(payload)?;

    // On a point-to-point link IFA_ADDRESS is the peer's, and IFA_LOCAL is the interface's own.
    let local: Option<&[u8]> = attrs.optional(IFA_LOCAL)?;
    let remote: Option<&[u8]> = attrs.optional(IFA_ADDRESS)?;
    let bytes = local.or(remote).unwrap_or_default();

    let gid = if let Ok(octets) = <[u8; 4]>::try_from(bytes) {
        Ipv4Addr::from(octets).to_ipv6_mapped()
    } else if let Ok(octets) = <[u8; 16]>::try_from(bytes) {
        Ipv6Addr::from(octets)
    } else {
        return Ok(None);
    };

    // IPv6 marks a temporary address with the flag that IPv4 has for a secondary one.
    let address = Address {
        gid,
        is_primary: u32::from(flags) & (IFA_F_SECONDARY | IFA_F_DEPRECATED) == 0,
        has_local_scope: scope >= RT_SCOPE_LINK,
        has_gid: local == remote || gid.to_ipv4_mapped().is_none(),
    };
    Ok(Some((u32::from_ne_bytes(index), address)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::netlink::captured::{payloads, sent};
    use crate::kernel::netlink::message::encode;

    #[test]
    fn a_link_request_is_what_the_kernel_answered() {
        let request = link_request(0, Some(IFNAME.text("vf0"))).unwrap();
        assert_eq!(
            encode(RTM_GETLINK, Expect::Reply, 1, &request).unwrap(),
            sent("link_vf0")
        );
    }

    #[test]
    fn a_function_has_a_bus_device_and_its_macvlan_a_lower_link() {
        let [vf, macvlan] =
            ["link_vf0", "link_mv0"].map(|name| decode_link(&payloads(name)[0]).unwrap());
        assert_eq!(vf.bus.unwrap().as_str(), "0000:00:10.0");
        assert_eq!(
            (vf.kind, vf.address),
            (None, vec![0x16, 0xc9, 0xf7, 0xde, 0xe7, 0xc2])
        );
        assert!(macvlan.has_one_lower());
        assert_eq!((macvlan.bus, macvlan.linked_index), (None, Some(vf.index)));
    }
}

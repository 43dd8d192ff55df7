//! Network interfaces and their addresses, over rtnetlink.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsFd, AsRawFd};

use netlink_packet_core::DefaultNla;
use netlink_sys::protocols::NETLINK_ROUTE;
use nix::errno::Errno;
use nix::libc::{ARPHRD_INFINIBAND, RTM_GETADDR, RTM_GETLINK, RTM_GETNSID};

use super::attr::{Attrs, Key, body, malformed};
use super::message::Expect;
use super::socket::Socket;
use crate::error::{Error, Result, Unless};
use crate::kernel::netns::Netns;
use crate::types::link::Link;

const ADDRESS: Key = Key(1, "IFLA_ADDRESS");
const IFNAME: Key = Key(3, "IFLA_IFNAME");
const LINK: Key = Key(5, "IFLA_LINK");
const MASTER: Key = Key(10, "IFLA_MASTER");
const LINKINFO: Key = Key(18, "IFLA_LINKINFO");
const EXT_MASK: Key = Key(29, "IFLA_EXT_MASK");
const LINK_NETNSID: Key = Key(37, "IFLA_LINK_NETNSID");
const PARENT_DEV_NAME: Key = Key(56, "IFLA_PARENT_DEV_NAME");
const INFO_KIND: Key = Key(1, "IFLA_INFO_KIND");
const IFA_ADDRESS: Key = Key(1, "IFA_ADDRESS");
const IFA_LOCAL: Key = Key(2, "IFA_LOCAL");
const NETNSA_NSID: Key = Key(1, "NETNSA_NSID");
const NETNSA_FD: Key = Key(3, "NETNSA_FD");
const SKIP_STATISTICS: u32 = 8;

/// An rtnetlink socket, which answers for the namespace that it was opened in.
#[derive(Debug)]
pub(crate) struct Route(Socket);

impl Route {
    pub fn open() -> Result<Self> {
        Socket::open(NETLINK_ROUTE, 32768)
            .map(Self)
            .map_err(failed("open an rtnetlink socket"))
    }

    pub fn link_named(&self, name: &str) -> Result<Option<Link>> {
        self.link(link_request(0, Some(IFNAME.text(name))))
    }

    pub fn link_numbered(&self, index: u32) -> Result<Option<Link>> {
        self.link(link_request(index, None))
    }

    fn link(&self, request: io::Result<Vec<u8>>) -> Result<Option<Link>> {
        let links = self.ask(RTM_GETLINK, Expect::Reply, request, decode_link);
        Ok(links
            .map_err(failed("look up an interface"))
            .unless(Errno::ENODEV)?
            .and_then(|mut links| links.pop()))
    }

    /// The interfaces in a bond.
    pub fn members(&self, master: u32) -> Result<Vec<Link>> {
        let links = self.ask(
            RTM_GETLINK,
            Expect::Dump,
            link_request(0, Some(MASTER.number(master))),
            decode_link,
        );
        let mut links = links.map_err(failed("list a bond's interfaces"))?;
        links.retain(|link| link.master == Some(master));
        Ok(links)
    }

    /// An interface's IP addresses, written as GIDs.
    pub fn addresses(&self, index: u32) -> Result<Vec<Ipv6Addr>> {
        let all = self.ask(RTM_GETADDR, Expect::Dump, Ok(vec![0; 8]), decode_address);
        let all = all
            .map_err(failed("list IP addresses"))?
            .into_iter()
            .flatten();
        Ok(all
            .filter(|(owner, _)| *owner == index)
            .map(|(_, address)| address)
            .collect())
    }

    /// The number by which this socket's namespace knows another.
    pub fn namespace_number(&self, other: &Netns) -> Result<Option<u32>> {
        let request = body(
            &[0; 4],
            &[NETNSA_FD.number(other.as_fd().as_raw_fd().cast_unsigned())],
        );
        let decode = |payload: &[u8]| split::<4>(payload)?.1.required(NETNSA_NSID);
        Ok(self
            .ask(RTM_GETNSID, Expect::Reply, request, decode)
            .map_err(failed("identify a namespace"))?
            .pop())
    }

    fn ask<T>(
        &self,
        kind: u16,
        expect: Expect,
        request: io::Result<Vec<u8>>,
        decode: fn(&[u8]) -> io::Result<T>,
    ) -> io::Result<Vec<T>> {
        self.0
            .request(kind, expect, &request?)?
            .iter()
            .map(|payload| decode(payload))
            .collect()
    }
}

fn failed(request: &'static str) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Netlink {
        request: request.into(),
        cause,
    }
}

fn link_request(index: u32, selector: Option<DefaultNla>) -> io::Result<Vec<u8>> {
    let header = [[0; 4], index.to_ne_bytes(), [0; 4], [0; 4]].concat();
    body(
        &header,
        &selector
            .into_iter()
            .chain([EXT_MASK.number(SKIP_STATISTICS)])
            .collect::<Vec<_>>(),
    )
}

fn split<const N: usize>(payload: &[u8]) -> io::Result<([u8; N], Attrs<'_>)> {
    let (header, rest) = payload
        .split_first_chunk()
        .ok_or_else(|| malformed("the header is cut short"))?;
    Ok((*header, Attrs::new(rest)?))
}

pub(super) fn decode_link(payload: &[u8]) -> io::Result<Link> {
    let ([_, _, t0, t1, i0, i1, i2, i3, f0, f1, f2, f3, ..], attrs) = split::<16>(payload)?;
    let info: Option<Attrs<'_>> = attrs.optional(LINKINFO)?;
    Ok(Link {
        index: u32::from_ne_bytes([i0, i1, i2, i3]),
        name: attrs.required(IFNAME)?,
        kind: info
            .map(|info| info.optional(INFO_KIND))
            .transpose()?
            .flatten(),
        is_up: i32::from_ne_bytes([f0, f1, f2, f3]) & nix::libc::IFF_UP != 0,
        is_ipoib: u16::from_ne_bytes([t0, t1]) == ARPHRD_INFINIBAND,
        address: attrs
            .optional::<&[u8]>(ADDRESS)?
            .unwrap_or_default()
            .to_vec(),
        bus: attrs
            .optional::<String>(PARENT_DEV_NAME)?
            .and_then(|name| name.parse().ok()),
        linked_index: attrs.optional(LINK)?,
        linked_namespace: attrs.optional(LINK_NETNSID)?,
        master: attrs.optional(MASTER)?,
    })
}

/// The interface's index and the address, unless it is of another family than IP.
pub(super) fn decode_address(payload: &[u8]) -> io::Result<Option<(u32, Ipv6Addr)>> {
    let ([_, _, _, _, index @ ..], attrs) = split::<8>(payload)?;
    let bytes: &[u8] = attrs
        .optional(IFA_LOCAL)?
        .or(attrs.optional(IFA_ADDRESS)?)
        .unwrap_or_default();
    let v4 = <[u8; 4]>::try_from(bytes).map(|bytes| Ipv4Addr::from(bytes).to_ipv6_mapped());
    let address = v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(Ipv6Addr::from));
    Ok(address
        .ok()
        .map(|address| (u32::from_ne_bytes(index), address)))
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

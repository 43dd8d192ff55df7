//! The requests of rtnetlink that only a test needs.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd};

use nix::libc::{AF_INET, IFF_UP, RTM_NEWADDR, RTM_NEWLINK, RTM_SETLINK};

use crate::error::Result;
use crate::kernel::netlink::attr::{Key, body};
use crate::kernel::netlink::message::Expect;
use crate::kernel::netlink::route::{
    IFA_LOCAL, IFNAME, INFO_DATA, INFO_KIND, IPVLAN_MODE, LINK, LINKINFO, NET_NS_FD, Route,
    link_header,
};
use crate::kernel::netns::Netns;
use crate::types::link::Link;

const VETH_INFO_PEER: Key = Key(1, "VETH_INFO_PEER");

/// An interface to make. A lower interface is given by its index in the socket's namespace.
pub(super) enum NewLink {
    /// Its peer is made in the socket's namespace.
    Veth,
    Macvlan {
        lower: u32,
    },
    Ipvlan {
        lower: u32,
        mode: u16,
    },
}

impl NewLink {
    fn request(&self, name: &str, into: &Netns) -> io::Result<Vec<u8>> {
        let (kind, lower, data) = match *self {
            Self::Veth => ("veth", None, Some(VETH_INFO_PEER.bytes(link_header(0)))),
            Self::Macvlan { lower } => ("macvlan", Some(lower), None),
            Self::Ipvlan { lower, mode } => (
                "ipvlan",
                Some(lower),
                Some(IPVLAN_MODE.bytes(mode.to_ne_bytes())),
            ),
        };
        let info = [
            INFO_KIND.text(kind),
            INFO_DATA.bytes(body(&[], data.as_slice())?),
        ];

        let mut attributes = vec![
            IFNAME.text(name),
            NET_NS_FD.number(into.as_fd().as_raw_fd().cast_unsigned()),
            LINKINFO.bytes(body(&[], &info)?),
        ];
        attributes.extend(lower.map(|index| LINK.number(index)));
        body(&link_header(0), &attributes)
    }
}

impl Route {
    pub(super) fn add_link(&self, link: &NewLink, name: &str, into: &Netns) -> Result<()> {
        let purpose = "make the test's interface";
        self.order(
            purpose,
            RTM_NEWLINK,
            Expect::Creation,
            link.request(name, into),
        )
    }

    pub(super) fn set_up(&self, link: &Link) -> Result<()> {
        // An `ifinfomsg` ends in the flags, and in which of them to change.
        let flag = IFF_UP.to_ne_bytes();
        let header = [[0; 4], link.index.to_ne_bytes(), flag, flag].concat();
        let purpose = format!("set interface {} up", link.name);
        self.order(&purpose, RTM_SETLINK, Expect::Ack, Ok(header))
    }

    /// Adds an address in a subnet of 16 bits.
    pub(super) fn add_ipv4(&self, link: &Link, address: Ipv4Addr) -> Result<()> {
        let family = u8::try_from(AF_INET).unwrap_or_default();
        let header = [[family, 16, 0, 0], link.index.to_ne_bytes()].concat();
        let local = IFA_LOCAL.bytes(address.octets());
        let purpose = format!("give interface {} an address", link.name);
        self.order(
            &purpose,
            RTM_NEWADDR,
            Expect::Creation,
            body(&header, &[local]),
        )
    }

    fn order(
        &self,
        purpose: &str,
        kind: u16,
        expect: Expect,
        request: io::Result<Vec<u8>>,
    ) -> Result<()> {
        self.request(purpose, kind, expect, request, |_| Ok(()))?;
        Ok(())
    }
}

//! Sets an interface up.

use std::io;
use std::net::Ipv4Addr;

use netlink_packet_core::DefaultNla;
use nix::libc::{AF_INET, IFF_UP, RTM_NEWADDR, RTM_SETLINK};

use crate::error::Result;
use crate::kernel::netlink::attr::body;
use crate::kernel::netlink::message::Expect;
use crate::kernel::netlink::route::{ADDRESS, IFA_LOCAL, Route};
use crate::types::link::Link;

impl Route {
    pub fn set_up(&self, link: &Link, is_up: bool) -> Result<()> {
        let flags = if is_up { IFF_UP } else { 0 };
        let header = [
            [0; 4],
            link.index.to_ne_bytes(),
            flags.to_ne_bytes(),
            IFF_UP.to_ne_bytes(),
        ];
        let purpose = format!("set interface {} up or down", link.name);
        self.request(
            &purpose,
            RTM_SETLINK,
            Expect::Ack,
            Ok(header.concat()),
            |_| Ok(()),
        )?;
        Ok(())
    }

    pub fn set_address(&self, link: &Link, address: &[u8]) -> Result<()> {
        let purpose = format!("set the MAC address of interface {}", link.name);
        self.change(
            &purpose,
            link,
            &[DefaultNla::new(ADDRESS.0, address.into())],
        )
    }

    /// Adds an address in a subnet of 24 bits.
    pub fn add_ipv4(&self, link: &Link, address: Ipv4Addr) -> Result<()> {
        let family = u8::try_from(AF_INET).unwrap_or_default();
        let header = [[family, 24, 0, 0], link.index.to_ne_bytes()].concat();
        let local = DefaultNla::new(IFA_LOCAL.0, address.octets().into());
        self.create(link, "an address", RTM_NEWADDR, body(&header, &[local]))
    }

    pub(super) fn create(
        &self,
        link: &Link,
        what: &str,
        kind: u16,
        request: io::Result<Vec<u8>>,
    ) -> Result<()> {
        let purpose = format!("give interface {} {what}", link.name);
        self.request(&purpose, kind, Expect::Creation, request, |_| Ok(()))?;
        Ok(())
    }
}

//! Saves an interface's configuration, and puts it back.
//!
//! An address, a route or a neighbour is saved as the kernel's own message, which it also takes as a
//! request. So none of its attributes is lost.

use std::io;
use std::net::IpAddr;
use std::ops::Range;

use netlink_packet_core::{DefaultNla, NLA_F_NESTED};
use nix::libc::{
    AF_INET6, NUD_PERMANENT, RT_SCOPE_LINK, RT_TABLE_MAIN, RTM_GETADDR, RTM_GETLINK, RTM_GETNEIGH,
    RTM_GETQDISC, RTM_GETROUTE, RTM_NEWADDR, RTM_NEWNEIGH, RTM_NEWROUTE, RTPROT_KERNEL,
};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::kernel::netlink::attr::{Attrs, Key, body, malformed};
use crate::kernel::netlink::message::Expect;
use crate::kernel::netlink::route::{Route, decode_address, link_header, split};
use crate::types::link::Link;

const PROP_LIST: Key = Key(52, "IFLA_PROP_LIST");
const ALT_IFNAME: Key = Key(53, "IFLA_ALT_IFNAME");
const RTA_OIF: Key = Key(4, "RTA_OIF");
const RTA_MULTIPATH: Key = Key(9, "RTA_MULTIPATH");
const RTA_NH_ID: Key = Key(30, "RTA_NH_ID");
/// The one flag of a route that is a setting, and not a state.
const RTNH_F_ONLINK: u32 = 4;
const RTM_NEWLINKPROP: u16 = 108;
/// The sizes of the headers of an address, a neighbour and a queueing discipline.
const IFADDRMSG: usize = 8;
const NDMSG: usize = 12;
const TCMSG: usize = 20;
/// Where each of those has its interface's index.
const INDEX: Range<usize> = 4..8;

/// What an interface loses when it changes its namespace, or is made anew.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Configuration {
    pub addresses: Vec<Vec<u8>>,
    /// Without those that the kernel makes by itself.
    pub routes: Vec<Vec<u8>>,
    /// Only the permanent ones.
    pub neighbours: Vec<Vec<u8>>,
    pub alternative_names: Vec<String>,
    pub has_default_route: bool,
    /// Whether it is one of a route's next hops, or that of a next-hop object. Those are not saved.
    pub is_a_next_hop: bool,
    /// Whether it has one that is not the default. Those are not saved.
    pub has_queueing_discipline: bool,
}

impl Configuration {
    pub fn has_address(&self, ip: IpAddr) -> bool {
        let mut addresses = self
            .addresses
            .iter()
            .flat_map(|saved| decode_address(saved))
            .flatten();
        addresses.any(|(_, own)| own.gid.to_canonical() == ip.to_canonical())
    }

    /// Any interface that is up has a link-local address, so that does not count.
    pub fn has_addresses(&self) -> bool {
        !self
            .addresses
            .iter()
            .all(|address| is_ipv6_link_local(address))
    }
}

impl Route {
    pub fn configuration(&self, link: &Link) -> Result<Configuration> {
        let mut saved = Configuration {
            addresses: self.dump_of(link, "list IP addresses", RTM_GETADDR, IFADDRMSG)?,
            neighbours: self.dump_of(link, "list the neighbours", RTM_GETNEIGH, NDMSG)?,
            alternative_names: self.alternative_names(link)?,
            ..Configuration::default()
        };
        saved.neighbours.retain(|message| is_permanent(message));

        let disciplines =
            self.dump_of(link, "list the queueing disciplines", RTM_GETQDISC, TCMSG)?;
        saved.has_queueing_discipline = disciplines.iter().any(|message| has_handle(message));

        for route in self.request(
            "list the routes",
            RTM_GETROUTE,
            Expect::Dump,
            Ok(vec![0; 12]),
            decode_route,
        )? {
            if route.shared_hops.contains(&link.index) {
                saved.is_a_next_hop = true;
            } else if route.interface == Some(link.index) && !route.is_the_kernels {
                saved.has_default_route |= route.is_default;
                saved.routes.push(route.message);
            }
        }
        Ok(saved)
    }

    fn alternative_names(&self, link: &Link) -> Result<Vec<String>> {
        let request = Ok(link_header(link.index));
        let names = self.request(
            "look up an interface",
            RTM_GETLINK,
            Expect::Reply,
            request,
            decode_alternative_names,
        )?;
        Ok(names.concat())
    }

    /// The messages of a dump that are about this interface.
    fn dump_of(
        &self,
        link: &Link,
        purpose: &str,
        kind: u16,
        header_size: usize,
    ) -> Result<Vec<Vec<u8>>> {
        let request = Ok(vec![0; header_size]);
        let whole = |payload: &[u8]| Ok(payload.to_vec());

        let mut messages = self.request(purpose, kind, Expect::Dump, request, whole)?;
        messages.retain(|message| message.get(INDEX) == Some(&link.index.to_ne_bytes()));
        Ok(messages)
    }

    pub fn restore_address(&self, link: &Link, saved: &[u8]) -> Result<()> {
        self.create(link, "an address", RTM_NEWADDR, readdressed(saved, link))
    }

    pub fn restore_neighbour(&self, link: &Link, saved: &[u8]) -> Result<()> {
        self.create(link, "a neighbour", RTM_NEWNEIGH, readdressed(saved, link))
    }

    pub fn add_alternative_name(&self, link: &Link, name: &str) -> Result<()> {
        let request = body(&[], &[ALT_IFNAME.text(name)]).and_then(|names| {
            let list = DefaultNla::new(PROP_LIST.0 | NLA_F_NESTED, names);
            body(&link_header(link.index), &[list])
        });
        self.create(link, "an alternative name", RTM_NEWLINKPROP, request)
    }

    /// Adds a saved route. Of two attributes of one kind, the kernel takes the last.
    pub fn restore_route(&self, link: &Link, saved: &[u8]) -> Result<()> {
        let request = split::<12>(saved).and_then(|([start @ .., a, b, c, d], _)| {
            let flags = u32::from_ne_bytes([a, b, c, d]) & RTNH_F_ONLINK;
            let message = [
                &start[..],
                &flags.to_ne_bytes(),
                saved.get(12..).unwrap_or_default(),
            ];
            body(&message.concat(), &[RTA_OIF.number(link.index)])
        });
        self.create(link, "a route", RTM_NEWROUTE, request)
    }
}

/// A saved address or neighbour for an interface whose index may have changed.
fn readdressed(saved: &[u8], link: &Link) -> io::Result<Vec<u8>> {
    let mut message = saved.to_vec();
    let index = message
        .get_mut(INDEX)
        .ok_or_else(|| malformed("the header is cut short"))?;
    index.copy_from_slice(&link.index.to_ne_bytes());
    Ok(message)
}

/// An `ifaddrmsg` starts with the family, the prefix length, the flags and the scope.
fn is_ipv6_link_local(address: &[u8]) -> bool {
    matches!(address, [family, _, _, RT_SCOPE_LINK, ..] if i32::from(*family) == AF_INET6)
}

/// An `ndmsg` has the state after the index.
fn is_permanent(neighbour: &[u8]) -> bool {
    neighbour.get(8..10) == Some(&NUD_PERMANENT.to_ne_bytes())
}

/// A `tcmsg` has the handle after the index. The kernel's default disciplines have none.
fn has_handle(discipline: &[u8]) -> bool {
    discipline.get(8..12) != Some(&[0; 4])
}

fn decode_alternative_names(payload: &[u8]) -> io::Result<Vec<String>> {
    let (_, attrs) = split::<16>(payload)?;
    match attrs.optional::<Attrs<'_>>(PROP_LIST)? {
        Some(properties) => properties.each(ALT_IFNAME).collect(),
        None => Ok(Vec::new()),
    }
}

struct DumpedRoute {
    message: Vec<u8>,
    interface: Option<u32>,
    /// The interfaces of its next hops, if it has several or has a next-hop object.
    shared_hops: Vec<u32>,
    is_default: bool,
    is_the_kernels: bool,
}

fn decode_route(payload: &[u8]) -> io::Result<DumpedRoute> {
    // An `rtmsg` starts with the family, two prefix lengths, the TOS, the table and the protocol.
    let ([_, prefix_length, _, _, table, protocol, ..], attrs) = split::<12>(payload)?;
    let interface = attrs.optional(RTA_OIF)?;

    let mut shared_hops = Vec::new();
    if attrs.optional::<u32>(RTA_NH_ID)?.is_some() {
        shared_hops.extend(interface);
    }
    // Each `rtnexthop` holds its length, two bytes of flags and the interface.
    let mut hops: &[u8] = attrs.optional(RTA_MULTIPATH)?.unwrap_or_default();
    while let Some([a, b, _, _, index @ ..]) = hops.first_chunk::<8>() {
        shared_hops.push(u32::from_ne_bytes(*index));
        let length = usize::from(u16::from_ne_bytes([*a, *b])).max(8);
        hops = hops.get(length.next_multiple_of(4)..).unwrap_or_default();
    }

    Ok(DumpedRoute {
        message: payload.to_vec(),
        interface,
        shared_hops,
        is_default: prefix_length == 0 && table == RT_TABLE_MAIN,
        is_the_kernels: protocol == RTPROT_KERNEL,
    })
}

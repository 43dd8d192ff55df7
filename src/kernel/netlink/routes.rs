//! The routing tables, as far as they tell which interfaces a namespace relies on.

use std::io;

use nix::libc::{RT_TABLE_MAIN, RTM_GETROUTE, RTPROT_KERNEL};

use super::attr::Key;
use super::message::Expect;
use super::route::{Route, split};
use crate::error::Result;

const RTA_OIF: Key = Key(4, "RTA_OIF");
const RTA_PRIORITY: Key = Key(6, "RTA_PRIORITY");
const RTA_MULTIPATH: Key = Key(9, "RTA_MULTIPATH");

/// One way out of a route.
pub(crate) struct NextHop {
    pub interface: u32,
    /// Whether the route is a default one of the main table. Each rail often has one in a table of its own.
    pub is_default: bool,
    pub family: u8,
    pub metric: u32,
}

impl Route {
    /// Those of every table and family, without the routes that the kernel makes for an address.
    pub fn next_hops(&self) -> Result<Vec<NextHop>> {
        let request = Ok(vec![0; 12]);
        let routes = self.request(
            "list the routes",
            RTM_GETROUTE,
            Expect::Dump,
            request,
            decode_route,
        )?;
        Ok(routes.into_iter().flatten().collect())
    }
}

fn decode_route(payload: &[u8]) -> io::Result<Vec<NextHop>> {
    // An `rtmsg` starts with the family, two prefix lengths, the TOS, the table and the protocol.
    let ([family, prefix_length, _, _, table, protocol, ..], attrs) = split::<12>(payload)?;
    if protocol == RTPROT_KERNEL {
        return Ok(Vec::new());
    }
    let mut interfaces = Vec::from_iter(attrs.optional(RTA_OIF)?);

    // Each `rtnexthop` holds its length, two bytes of flags and the interface.
    let mut hops: &[u8] = attrs.optional(RTA_MULTIPATH)?.unwrap_or_default();
    while let Some([a, b, _, _, index @ ..]) = hops.first_chunk::<8>() {
        interfaces.push(u32::from_ne_bytes(*index));
        let length = usize::from(u16::from_ne_bytes([*a, *b])).max(8);
        hops = hops.get(length.next_multiple_of(4)..).unwrap_or_default();
    }

    let is_default = prefix_length == 0 && table == RT_TABLE_MAIN;
    let metric = attrs.optional(RTA_PRIORITY)?.unwrap_or(0);
    let hop = |interface| NextHop {
        interface,
        is_default,
        family,
        metric,
    };
    Ok(interfaces.into_iter().map(hop).collect())
}

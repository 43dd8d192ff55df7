//! GID tables.

use std::net::Ipv6Addr;

use serde::Serialize;

use super::{Sysfs, port_directory};
use crate::error::Result;
use crate::types::device::{DeviceName, Guid};

/// The protocol that a GID is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum GidType {
    /// InfiniBand or RoCE v1, which the kernel does not tell apart.
    #[serde(rename = "IB/RoCE v1")]
    IbOrRoceV1,
    /// RoCE v2, which runs over UDP.
    #[serde(rename = "RoCE v2")]
    RoceV2,
}

/// A used slot of a port's GID table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Gid {
    /// The slot, which is what NCCL and UCX call the GID index.
    pub index: u32,
    /// The GID. That of an IPv4 address is the address mapped into IPv6.
    pub gid: Ipv6Addr,
    /// Its type.
    pub gid_type: Option<GidType>,
    /// The name of the interface that it belongs to, in whichever namespace that is.
    pub interface: Option<String>,
}

impl Sysfs {
    /// The used slots of a port's GID table, in order. The table has holes, so this reads every
    /// slot, of which there are up to 1024.
    pub fn gids(&self, device: &DeviceName, port: u32) -> Result<Vec<Gid>> {
        let slots = self.numbers_in(&format!("{}/gids", self.existing_port(device, port)?))?;
        slots
            .into_iter()
            .filter_map(|index| self.gid(device, port, index).transpose())
            .collect()
    }

    /// The used slots, read only as far as the caller goes.
    pub(crate) fn walk_gids(
        &self,
        device: &DeviceName,
        port: u32,
    ) -> impl Iterator<Item = Result<Gid>> {
        let in_table = move |index: &u32| {
            self.tree
                .exists(&format!("{}/gids/{index}", port_directory(device, port)))
                .unwrap_or(false)
        };
        (0..)
            .take_while(in_table)
            .filter_map(move |index| self.gid(device, port, index).transpose())
    }

    fn gid(&self, device: &DeviceName, port: u32, index: u32) -> Result<Option<Gid>> {
        let Some(gid) = self.gid_value(device, port, index)? else {
            return Ok(None);
        };
        let gid_type = self.attribute(
            &port_directory(device, port),
            &format!("gid_attrs/types/{index}"),
        )?;
        let gid_type = match gid_type.as_deref() {
            Some("RoCE v2") => Some(GidType::RoceV2),
            Some("IB/RoCE v1") => Some(GidType::IbOrRoceV1),
            _ => None,
        };
        Ok(Some(Gid {
            index,
            gid,
            gid_type,
            interface: self.gid_interface(device, port, index)?,
        }))
    }

    /// An unused slot is all zeros, or on InfiniBand a subnet prefix and then zeros.
    pub(crate) fn gid_value(
        &self,
        device: &DeviceName,
        port: u32,
        index: u32,
    ) -> Result<Option<Ipv6Addr>> {
        let text = self.attribute(&port_directory(device, port), &format!("gids/{index}"))?;
        let unused = [
            Ipv6Addr::UNSPECIFIED,
            Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0),
        ];
        Ok(text
            .and_then(|text| text.parse().ok())
            .filter(|gid| !unused.contains(gid)))
    }

    pub(crate) fn gid_interface(
        &self,
        device: &DeviceName,
        port: u32,
        index: u32,
    ) -> Result<Option<String>> {
        self.attribute(
            &port_directory(device, port),
            &format!("gid_attrs/ndevs/{index}"),
        )
    }

    pub(crate) fn port_guid(&self, device: &DeviceName, port: u32) -> Result<Option<Guid>> {
        let half = self
            .gid_value(device, port, 0)?
            .and_then(|gid| gid.octets().last_chunk().copied());
        Ok(half
            .map(u64::from_be_bytes)
            .filter(|guid| *guid != 0)
            .map(Guid))
    }
}

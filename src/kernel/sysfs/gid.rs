//! GID tables.
//!
//! NVIDIA's driver shows a RoCE GID only to a thread in the namespace of the GID's interface. To any
//! other the slot looks unused, whichever view of sysfs it reads.

use std::fmt;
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

/// As sysfs has it.
impl fmt::Display for GidType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::IbOrRoceV1 => "IB/RoCE v1",
            Self::RoceV2 => "RoCE v2",
        })
    }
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
    ///
    /// On NVIDIA's driver, these are the GIDs of the interfaces in the caller's namespace, and in that
    /// of a [`Namespace`](crate::Namespace) whose view this is.
    /// [`NodeDevice::gids`](crate::NodeDevice::gids) has those of the pods that share a device too.
    pub fn gids(&self, device: &DeviceName, port: u32) -> Result<Vec<Gid>> {
        let mut gids = self.visible_gids(device, port)?;
        if let Some(netns) = &self.netns {
            join_gids(&mut gids, netns.enter(|| self.visible_gids(device, port))?);
        }
        Ok(gids)
    }

    /// Slot 0, which holds the port's own GID. It is seen where [`Self::gids`] would see it.
    pub(crate) fn first_gid(&self, device: &DeviceName, port: u32) -> Result<Option<Gid>> {
        match (self.gid(device, port, 0)?, &self.netns) {
            (None, Some(netns)) => netns.enter(|| self.gid(device, port, 0)),
            (gid, _) => Ok(gid),
        }
    }

    /// The used slots that the calling thread sees, as every function below reads them.
    pub(crate) fn visible_gids(&self, device: &DeviceName, port: u32) -> Result<Vec<Gid>> {
        let table = format!("{}/gids", self.existing_port(device, port)?);

        let mut gids = Vec::new();
        for index in self.numbers_in(&table)? {
            if let Some(gid) = self.gid(device, port, index)? {
                gids.push(gid);
            }
        }
        Ok(gids)
    }

    /// The first used slot at or after `start`. This lets a caller stop before the table's end.
    pub(crate) fn next_gid(
        &self,
        device: &DeviceName,
        port: u32,
        start: u32,
    ) -> Result<Option<Gid>> {
        for index in start..u32::MAX {
            if !self.has_gid_slot(device, port, index)? {
                break;
            }
            if let Some(gid) = self.gid(device, port, index)? {
                return Ok(Some(gid));
            }
        }
        Ok(None)
    }

    pub(crate) fn has_gid_slot(&self, device: &DeviceName, port: u32, index: u32) -> Result<bool> {
        self.tree
            .exists(&format!("{}/gids/{index}", port_directory(device, port)))
    }

    /// What a slot holds, unless it is unused.
    pub(crate) fn gid(&self, device: &DeviceName, port: u32, index: u32) -> Result<Option<Gid>> {
        let Some(gid) = self.gid_value(device, port, index)? else {
            return Ok(None);
        };

        let type_file = format!("gid_attrs/types/{index}");
        let type_text = self.attribute(&port_directory(device, port), &type_file)?;
        let gid_type = match type_text.as_deref() {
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

    /// The GID in a slot, or `None` if the slot is unused.
    pub(crate) fn gid_value(
        &self,
        device: &DeviceName,
        port: u32,
        index: u32,
    ) -> Result<Option<Ipv6Addr>> {
        let text = self.attribute(&port_directory(device, port), &format!("gids/{index}"))?;
        let Ok(gid) = text.unwrap_or_default().parse() else {
            return Ok(None);
        };

        // An unused slot is all zeros, or on InfiniBand the default subnet prefix and then zeros.
        let unused = [
            Ipv6Addr::UNSPECIFIED,
            Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0),
        ];
        Ok(if unused.contains(&gid) {
            None
        } else {
            Some(gid)
        })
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

    /// An InfiniBand port's GUID.
    pub(crate) fn port_guid(&self, device: &DeviceName, port: u32) -> Result<Option<Guid>> {
        Ok(self.gid_value(device, port, 0)?.and_then(guid_in))
    }
}

/// A port's GUID is the second half of its first GID.
pub(super) fn guid_in(gid: Ipv6Addr) -> Option<Guid> {
    let [_, _, _, _, _, _, _, _, second_half @ ..] = gid.octets();
    match u64::from_be_bytes(second_half) {
        0 => None,
        guid => Some(Guid(guid)),
    }
}

/// Adds to a table the slots that another namespace sees.
pub(crate) fn join_gids(table: &mut Vec<Gid>, others: Vec<Gid>) {
    table.extend(others);
    table.sort_by_key(|gid| gid.index);
    table.dedup_by_key(|gid| gid.index);
}

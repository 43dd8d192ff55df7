//! What is open on a device.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};

use nix::libc::{AF_INET, AF_INET6};
use serde::Serialize;

use super::codes::{CmState, PortSpace, QpState, QpType};
use super::keys::*;
use super::owner::{Owner, decode_owner, look_up_threads};
use super::socket::Netlink;
use crate::error::Result;
use crate::kernel::netlink::attr::Attrs;
use crate::types::device::DeviceIndex;

/// A connection manager ID: RDMA's counterpart of a socket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CmId {
    /// Its number on the device.
    pub id: Option<u32>,
    /// The device's port, once it is bound to one.
    pub port: Option<u32>,
    /// Its state.
    pub state: CmState,
    /// The space of its addresses' port numbers.
    pub port_space: PortSpace,
    /// Its own address, if that is an IP address.
    pub source: Option<SocketAddr>,
    /// Its peer's address, if that is an IP address.
    pub destination: Option<SocketAddr>,
    /// Its queue pair's number.
    pub qp_number: Option<u32>,
    /// Its queue pair's type.
    pub qp_type: Option<QpType>,
    /// Who made it.
    pub owner: Owner,
}

/// A queue pair.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct QueuePair {
    /// Its number.
    pub qp_number: u32,
    /// Its peer's number, if it is of a connected type.
    pub remote_qp_number: Option<u32>,
    /// The device's port, once it is bound to one.
    pub port: Option<u32>,
    /// Its transport.
    pub qp_type: QpType,
    /// The driver's name for a transport of its own, such as `DCI` or `SRD`.
    pub driver_type: Option<String>,
    /// Its state.
    pub state: QpState,
    /// Who made it.
    pub owner: Owner,
}

/// Memory that has been registered with a device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MemoryRegion {
    /// Its number on the device.
    pub id: Option<u32>,
    /// Its length. All of it is pinned, unless it is paged on demand or is a device's memory.
    pub bytes: u64,
    /// Who made it.
    pub owner: Owner,
}

impl Netlink {
    /// How many of each kind of resource (`pd`, `cq`, `qp`, `cm_id`, `mr`, ...) the device has.
    pub fn resource_counts(&self, index: DeviceIndex) -> Result<BTreeMap<String, u64>> {
        let purpose = format_args!("count the resources of RDMA device {index}");
        self.get(
            purpose,
            CMD_RES_GET,
            &with_driver_details(index),
            decode_summary,
        )
    }

    /// The device's connection manager IDs. A host's wildcard listener shows on a pod's device too.
    pub fn cm_ids(&self, index: DeviceIndex) -> Result<Vec<CmId>> {
        let purpose = format_args!("list the connection manager IDs of RDMA device {index}");
        let request = [DEV_INDEX.number(index.0)];
        let mut ids = self
            .dump(purpose, CMD_RES_CM_ID_GET, &request, decode_cm_ids)?
            .concat();

        look_up_threads(ids.iter_mut().map(|id| &mut id.owner));
        Ok(ids)
    }

    /// The device's queue pairs, those of its driver's own types included.
    pub fn queue_pairs(&self, index: DeviceIndex) -> Result<Vec<QueuePair>> {
        let purpose = format_args!("list the queue pairs of RDMA device {index}");
        let request = with_driver_details(index);
        let mut queue_pairs = self
            .dump(purpose, CMD_RES_QP_GET, &request, decode_qps)?
            .concat();

        look_up_threads(queue_pairs.iter_mut().map(|qp| &mut qp.owner));
        Ok(queue_pairs)
    }

    /// The device's memory regions.
    pub fn memory_regions(&self, index: DeviceIndex) -> Result<Vec<MemoryRegion>> {
        let purpose = format_args!("list the memory regions of RDMA device {index}");
        let request = [DEV_INDEX.number(index.0)];
        let mut regions = self
            .dump(purpose, CMD_RES_MR_GET, &request, decode_mrs)?
            .concat();

        look_up_threads(regions.iter_mut().map(|region| &mut region.owner));
        Ok(regions)
    }
}

pub(super) fn decode_summary(attrs: Attrs<'_>) -> io::Result<BTreeMap<String, u64>> {
    let counts = attrs.rows(RES_SUMMARY, RES_SUMMARY_ENTRY, |row| {
        Ok((
            row.required(RES_SUMMARY_ENTRY_NAME)?,
            row.required(RES_SUMMARY_ENTRY_CURR)?,
        ))
    });
    Ok(counts?.into_iter().collect())
}

pub(super) fn decode_cm_ids(attrs: Attrs<'_>) -> io::Result<Vec<CmId>> {
    attrs.rows(RES_CM_ID, RES_CM_ID_ENTRY, |row| {
        Ok(CmId {
            id: row.optional(RES_CM_IDN)?,
            port: row.optional(PORT_INDEX)?,
            state: CmState::from_code(row.required::<u8>(RES_STATE)?),
            port_space: PortSpace::from_code(row.required::<u32>(RES_PS)?),
            source: row.optional(RES_SRC_ADDR)?.and_then(socket_address),
            destination: row.optional(RES_DST_ADDR)?.and_then(socket_address),
            qp_number: row.optional(RES_LQPN)?,
            qp_type: row.optional::<u8>(RES_TYPE)?.map(QpType::from_code),
            owner: decode_owner(row)?,
        })
    })
}

pub(super) fn decode_qps(attrs: Attrs<'_>) -> io::Result<Vec<QueuePair>> {
    attrs.rows(RES_QP, RES_QP_ENTRY, |row| {
        // The kernel cuts a type down to one byte, which turns one of mlx5's own into SMI.
        let driver_type: Option<String> = row.optional(RES_SUBTYPE)?;
        let qp_type = match driver_type {
            Some(_) => QpType::Driver,
            None => QpType::from_code(row.required::<u8>(RES_TYPE)?),
        };

        Ok(QueuePair {
            qp_number: row.required(RES_LQPN)?,
            remote_qp_number: row.optional(RES_RQPN)?,
            port: row.optional(PORT_INDEX)?,
            qp_type,
            driver_type,
            state: QpState::from_code(row.required::<u8>(RES_STATE)?),
            owner: decode_owner(row)?,
        })
    })
}

pub(super) fn decode_mrs(attrs: Attrs<'_>) -> io::Result<Vec<MemoryRegion>> {
    attrs.rows(RES_MR, RES_MR_ENTRY, |row| {
        Ok(MemoryRegion {
            id: row.optional(RES_MRN)?,
            bytes: row.required(RES_MRLEN)?,
            owner: decode_owner(row)?,
        })
    })
}

/// Reads a `sockaddr_storage`.
fn socket_address(bytes: &[u8]) -> Option<SocketAddr> {
    let (family, rest) = bytes.split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;

    let address = match i32::from(u16::from_ne_bytes(*family)) {
        AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        AF_INET6 => {
            let after_flow_label = rest.get(4..)?;
            IpAddr::from(*after_flow_label.first_chunk::<16>()?)
        }
        _ => return None,
    };
    Some(SocketAddr::new(address, u16::from_be_bytes(*port)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::netlink::captured::decoded;

    #[test]
    fn a_listener_has_its_address_and_process() {
        let id = decoded("cm_ids", decode_cm_ids).concat().remove(0);
        assert_eq!(
            (id.state, id.port_space, id.qp_number),
            (CmState::Listen, PortSpace::Tcp, None)
        );
        assert_eq!(id.source, "192.0.2.1:7174".parse().ok());
        assert!(id.owner.pid.is_some());
    }

    #[test]
    fn the_states_of_an_address_lookup_have_names() {
        let names = [11u8, 12].map(|code| CmState::from_code(code).to_string());
        assert_eq!(names, ["ADDRINFO_QUERY", "ADDRINFO_RESOLVED"]);
    }

    #[test]
    fn a_kernel_queue_pair_has_its_module() {
        let qp = decoded("qps", decode_qps).concat().remove(0);
        assert_eq!(
            (qp.qp_number, qp.qp_type, qp.state),
            (1, QpType::Gsi, QpState::ReadyToSend)
        );
        assert_eq!(
            (qp.owner.pid, qp.owner.module.as_deref()),
            (None, Some("ib_core"))
        );
    }

    #[test]
    fn the_summary_counts_each_kind() {
        let counts = decoded("summary", decode_summary).remove(0);
        assert_eq!((counts["pd"], counts["cm_id"], counts["mr"]), (2, 1, 0));
    }
}

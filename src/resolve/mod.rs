//! From an interface or a bus ID to RDMA devices, with the evidence.
//!
//! ```no_run
//! use rdma_cni::{Namespace, resolve};
//!
//! let host = Namespace::current();
//! for mapping in resolve::interface(&host, "ens1f0")? {
//!     let gid = resolve::roce_v2_gid(&host, &mapping)?;
//!     println!("{} port {:?} GID {:?}", mapping.device, mapping.port, gid.map(|gid| gid.index));
//! }
//! # Ok::<(), rdma_cni::Error>(())
//! ```

mod by_address;
mod gid;
mod search;

use std::time::Duration;

use serde::Serialize;

pub use self::gid::roce_v2_gid;
pub(crate) use self::gid::{best_gid, gid_of_port, is_link_local, missing_gids};
pub(crate) use self::search::Search;
use crate::backoff::Backoff;
use crate::error::{Error, Result};
use crate::kernel::namespace::Namespace;
use crate::types::bus::BusId;
use crate::types::device::DeviceName;

/// How long to wait for a device that is in mid-move.
const MOVE_TIMEOUT: Duration = Duration::from_secs(1);

/// One RDMA device that an interface or a bus device leads to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Mapping {
    /// The device's current name.
    pub device: DeviceName,
    /// The port, unless the device is out of sight or several ports fit.
    pub port: Option<u32>,
    /// The bus device that it sits on.
    pub bus_id: Option<BusId>,
    /// Where the device is.
    pub location: Location,
    /// The interface that was asked about or, for a bus ID, the port's own.
    pub interface: Option<String>,
    /// The device's own interface, when the one asked about is only stacked on that. A switchdev
    /// representor counts as stacked on its PF's uplink. The bus ID stands in for a name that is out of
    /// sight.
    pub stacked_on: Option<String>,
    /// How it was found.
    pub evidence: Evidence,
}

impl Mapping {
    /// The name alone does not tell, because from Linux 7.3 it is unique only in its namespace.
    pub(crate) fn is_of_same_device(&self, other: &Self) -> bool {
        self.device == other.device && self.bus_id == other.bus_id
    }
}

/// Where a device is, seen from the namespace that was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Location {
    /// In that namespace.
    Here,
    /// In the caller's namespace instead.
    Host,
    /// In some other namespace.
    Elsewhere,
}

/// What ties a device to an interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Evidence {
    /// Both sit on one PCI function or auxiliary device.
    BusDevice,
    /// RDMA netlink gives the interface as the port's.
    Netlink,
    /// The port's GID table names the interface, with the GID of its MAC or IP address.
    GidTable,
    /// The IPoIB address ends in the port's GUID.
    PortGuid,
}

/// The devices behind an interface: Ethernet, IPoIB, or a VLAN, macvlan, ipvlan or bond on those.
/// The list is empty if there are none; a missing interface is [`Error::NoInterface`].
///
/// A caller inside a pod cannot see a lower interface that is on the host. There the stacked
/// interface must be up and have an address, by which it is found in its device's GID table.
pub fn interface(namespace: &Namespace, name: &str) -> Result<Vec<Mapping>> {
    let Some(link) = namespace.link(name)? else {
        return Err(Error::NoInterface(name.to_owned()));
    };
    search_between_moves(namespace, |search| search.devices_of(&link))
}

/// The devices behind each interface of a namespace, in the order of the interfaces: `net1`, `net2`,
/// `net10`.
pub fn interfaces(namespace: &Namespace) -> Result<Vec<Mapping>> {
    search_between_moves(namespace, |search| search.devices_of_each())
}

/// As [`interfaces`], but only for these devices of the namespace's own. It may miss one that is in
/// mid-move.
pub(crate) fn interfaces_on(namespace: &Namespace, devices: &[DeviceName]) -> Result<Vec<Mapping>> {
    let host = namespace.is_foreign()?.then(Namespace::current);
    let search = Search::new(namespace, host.as_ref()).among(devices);

    let mut mappings = search.devices_of_each()?;
    mappings
        .retain(|mapping| mapping.location == Location::Here && devices.contains(&mapping.device));
    Ok(mappings)
}

/// Whether an interface has an RDMA device behind it.
pub fn has_device(namespace: &Namespace, name: &str) -> Result<bool> {
    Ok(!interface(namespace, name)?.is_empty())
}

/// Each port of each device on a PCI function or an auxiliary device, and its devices in other
/// namespaces. A scalable function's device belongs to that function and not to its parent.
pub fn bus(namespace: &Namespace, bus: &BusId) -> Result<Vec<Mapping>> {
    search_between_moves(namespace, |search| search.ports_with_interfaces_on(bus))
}

/// Searches again while a device is in mid-move, since no namespace shows it then.
fn search_between_moves(
    namespace: &Namespace,
    find: impl Fn(&Search<'_>) -> Result<Vec<Mapping>>,
) -> Result<Vec<Mapping>> {
    let host = namespace.is_foreign()?.then(Namespace::current);
    let mut backoff = Backoff::new(MOVE_TIMEOUT);

    loop {
        let search = Search::new(namespace, host.as_ref());
        let found = find(&search)?;
        if !search.saw_a_move() || backoff.has_timed_out() {
            return Ok(found);
        }
        backoff.pause();
    }
}

//! From the configuration to one device. It never guesses.

mod choose;
mod target;

use super::config::{Request, Selector};
use super::error::{CniError, Refusal};
use crate::custody::{Host, Pod};
use crate::kernel::netlink::nldev::Device;
use crate::kernel::netns::Netns;
use crate::store::Store;
use crate::types::bus::BusId;
use crate::types::device::DeviceName;

/// Where the chosen device is.
pub(super) enum Place {
    Home(Device),
    InPod(Device),
    /// Out of sight, under this name or description.
    Away(String),
}

/// Which parent to look on, and for which of its devices if that is known.
pub(super) struct Target {
    /// `None` stands for the software devices.
    pub parent: Option<BusId>,
    pub name: Option<DeviceName>,
}

pub(super) struct Search<'a> {
    pub selector: &'a Selector,
    pub host: &'a Host,
    pub pod: &'a Pod,
    pub store: &'a Store,
}

impl Search<'_> {
    /// The device's parent and place, by the configuration and the kernel alone.
    pub fn without_records(&self) -> Result<(Option<BusId>, Place), CniError> {
        let target = self.target()?;
        let place = self.choose(&target, &[])?;
        Ok((target.parent, place))
    }
}

/// Opens the pod's namespace and then the host, so that a bad path is refused on any node.
pub(super) fn open_both(request: &Request<'_>, with_route: bool) -> Result<(Host, Pod), CniError> {
    let netns = Netns::open(request.environment.netns()?)?;
    let home = Netns::of_process()?;
    if netns.inode() == home.inode() && !request.environment.allows_own_netns() {
        return Err(Refusal::OwnNamespace(netns.path().into()).into());
    }
    let host = Host::open_at(home)?;
    let pod = Pod::open(netns, &host, with_route)?;
    Ok((host, pod))
}

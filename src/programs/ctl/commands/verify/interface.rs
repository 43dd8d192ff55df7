//! An interface of the host's that a test borrows, or that a move destroys, and how to put it back.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use procfs::net::{TcpNetEntry, TcpState};
use serde::{Deserialize, Serialize};

use super::configuration::Configuration;
use crate::backoff::Backoff;
use crate::error::{Error, Result, Unless};
use crate::files;
use crate::kernel::namespace::Namespace;
use crate::kernel::netlink::route::Route;
use crate::programs::ctl::system::sockets::tcp_sockets;
use crate::types::bus::BusId;
use crate::types::link::Link;

/// A route from an IPv6 address is refused until the address is known to be unique.
const ROUTE_TIMEOUT: Duration = Duration::from_secs(5);

/// An interface as the host had it.
#[derive(Debug, Serialize, Deserialize)]
pub struct SavedInterface {
    pub name: String,
    pub is_up: bool,
    pub is_ipoib: bool,
    bus: BusId,
    hardware_address: Vec<u8>,
    /// The text of each file that holds one of its settings, in the order in which to write them.
    settings: Vec<(PathBuf, String)>,
    configuration: Configuration,
}

impl SavedInterface {
    /// The interfaces that the host has on a bus device, without a switch's representors.
    pub fn all_on(bus: &BusId) -> Result<Vec<Self>> {
        let host = Namespace::current();

        let mut all = Vec::new();
        for link in links_on(&host, bus)? {
            all.push(Self {
                settings: settings_of(&link.name)?,
                configuration: host.route()?.configuration(&link)?,
                bus: bus.clone(),
                is_up: link.is_up,
                is_ipoib: link.is_ipoib,
                name: link.name,
                hardware_address: link.address,
            });
        }
        Ok(all)
    }

    /// Whether some other namespace has an interface of this bus device.
    pub fn is_any_away(bus: &BusId) -> Result<bool> {
        let host = Namespace::current();
        Ok(host.sysfs()?.count_interfaces_on(bus)? > host.sysfs()?.interfaces_on(bus)?.len())
    }

    pub fn has_addresses(&self) -> bool {
        self.configuration.has_addresses()
    }

    /// Why the host cannot do without this interface even for a moment, or could not get it back
    /// as it is. This completes a sentence that starts with its name.
    pub fn why_needed(&self) -> Result<Option<&'static str>> {
        let host = Namespace::current();
        let link = link_in(&host, &self.name)?;
        let tree = host.sysfs()?.tree();
        let directory = format!("class/net/{}", self.name);

        let is_below_another = tree
            .list(&directory)?
            .iter()
            .any(|entry| entry.starts_with("upper_"));
        let vfs = tree
            .read(&format!("{directory}/device/sriov_numvfs"))
            .unless(Errno::ENOENT)?;
        let is_its_connection = |socket: &TcpNetEntry| {
            socket.state == TcpState::Established
                && self.configuration.has_address(socket.local_address.ip())
        };
        let sockets = tcp_sockets()?;
        let is_its_partition = |other: &Link| other.is_partition() && other.is_on_port(&link);

        let reasons = [
            (
                self.configuration.has_default_route,
                "has the default route",
            ),
            (
                self.configuration.is_a_next_hop,
                "is one of a route's next hops",
            ),
            (
                self.configuration.has_queueing_discipline,
                "has a queueing discipline of its own",
            ),
            (is_below_another, "is below a bond, a bridge or a VLAN"),
            (is_below_a_pods(&host, &link)?, "is below a pod's interface"),
            (
                host.links()?.iter().any(is_its_partition),
                "has a partition",
            ),
            (
                !link.is_ipoib && link.is_up && vfs.is_some_and(|count| count != "0"),
                "gives its VFs their link",
            ),
            (sockets.iter().any(is_its_connection), "has TCP connections"),
        ];
        Ok(reasons
            .into_iter()
            .find_map(|(applies, reason)| applies.then_some(reason)))
    }

    /// Moves it into a namespace, and sets it up there with an address, as host-device would.
    pub fn lend_to(&self, pod: &Namespace, address: Ipv4Addr) -> Result<()> {
        let host = Namespace::current();
        host.route()?
            .move_link(&link_in(&host, &self.name)?, pod.netns()?, &self.name)?;

        set_up(pod, &self.name)?;
        pod.route()?.add_ipv4(&link_in(pod, &self.name)?, address)
    }

    /// Makes it as it was. Returns false if it is not on the host yet.
    pub fn restore(&self) -> Result<bool> {
        let host = Namespace::current();
        let Some(link) = self.find_among(links_on(&host, &self.bus)?) else {
            return Ok(false);
        };
        let route = host.route()?;

        if link.name != self.name {
            route.set_up(&link, false)?;
            route.rename(&link, &self.name)?;
        }
        if !link.is_ipoib && link.address != self.hardware_address {
            route.set_address(&link, &self.hardware_address)?;
        }

        // One part that fails must not cost the host the others.
        let mut outcomes = vec![self.restore_settings(), route.set_up(&link, self.is_up)];
        for address in &self.configuration.addresses {
            outcomes.push(route.restore_address(&link, address));
        }
        outcomes.push(self.restore_routes(route, &link));
        for neighbour in &self.configuration.neighbours {
            outcomes.push(route.restore_neighbour(&link, neighbour));
        }
        for name in &self.configuration.alternative_names {
            outcomes.push(route.add_alternative_name(&link, name));
        }

        // The kernel, udev or NetworkManager may have been quicker with any of them.
        for outcome in outcomes {
            outcome.unless(Errno::EEXIST)?;
        }
        Ok(true)
    }

    fn restore_routes(&self, route: &Route, link: &Link) -> Result<()> {
        // A route through a gateway needs the route to that gateway, which may come later.
        let mut backoff = Backoff::new(ROUTE_TIMEOUT);
        loop {
            let mut failure = None;
            for saved in &self.configuration.routes {
                failure = route
                    .restore_route(link, saved)
                    .unless(Errno::EEXIST)
                    .err()
                    .or(failure);
            }
            match failure {
                None => return Ok(()),
                Some(error) if backoff.has_timed_out() => return Err(error),
                Some(_) => backoff.pause(),
            }
        }
    }

    fn restore_settings(&self) -> Result<()> {
        let mut outcome = Ok(());
        for (path, text) in &self.settings {
            if fs::read_to_string(path).is_ok_and(|now| now != *text)
                && let Err(cause) = fs::write(path, if text.is_empty() { "\n" } else { text })
            {
                outcome = Err(Error::io("write", path, cause));
            }
        }
        outcome
    }

    /// A plugin can have changed its name or its MAC address. An IPoIB address keeps only its end.
    fn find_among(&self, mut links: Vec<Link>) -> Option<Link> {
        let end = |address: &[u8]| address.last_chunk::<6>().copied();
        let same_address = links
            .iter()
            .position(|link| end(&link.address) == end(&self.hardware_address));
        let same_name = links.iter().position(|link| link.name == self.name);

        let position = same_address
            .or(same_name)
            .or((links.len() == 1).then_some(0))?;
        Some(links.swap_remove(position))
    }
}

/// IPoIB's mode decides which MTUs it takes, and the MTU decides IPv6's.
fn settings_of(interface: &str) -> Result<Vec<(PathBuf, String)>> {
    let in_sysfs = ["mode", "umcast", "mtu", "tx_queue_len", "ifalias", "flags"];
    let mut paths =
        Vec::from(in_sysfs.map(|file| format!("/sys/class/net/{interface}/{file}").into()));
    for family in ["ipv4", "ipv6"] {
        paths.extend(files::list(Path::new(&format!(
            "/proc/sys/net/{family}/conf/{interface}"
        )))?);
    }

    let with_text = |path: PathBuf| fs::read_to_string(&path).ok().map(|text| (path, text));
    Ok(paths.into_iter().filter_map(with_text).collect())
}

/// The host's sysfs shows nothing of a macvlan or a partition that is in another namespace.
fn is_below_a_pods(host: &Namespace, lower: &Link) -> Result<bool> {
    let is_above = |link: &Link| {
        let is_stacked = link.has_one_lower()
            && link.linked_namespace.is_some()
            && link.linked_index == Some(lower.index);
        is_stacked || link.is_on_port(lower)
    };
    Ok(host.find_other_with(is_above)?.is_some())
}

pub fn set_up(namespace: &Namespace, interface: &str) -> Result<()> {
    namespace
        .route()?
        .set_up(&link_in(namespace, interface)?, true)
}

fn link_in(namespace: &Namespace, name: &str) -> Result<Link> {
    let link = namespace.route()?.link_named(name)?;
    link.ok_or_else(|| Error::NoInterface(name.into()))
}

fn links_on(host: &Namespace, bus: &BusId) -> Result<Vec<Link>> {
    let mut names = host.sysfs()?.interfaces_on(bus)?;
    names.sort();

    let mut links = Vec::new();
    for name in names {
        links.extend(
            host.route()?
                .link_named(&name)?
                .filter(|link| !link.is_representor()),
        );
    }
    Ok(links)
}

//! Decides what the test of one device may take, and refuses one that is in use or could carry nothing.

use super::interface::{self, Interface, why_needed};
use super::setting::Setting;
use super::steps::{Miss, Outcome, unfit};
use crate::node::Availability;
use crate::programs::ctl::output::describe::owner;
use crate::types::link::Link;
use crate::{
    DeviceIndex, DeviceRef, LinkLayer, Namespace, Node, NodeDevice, PortHealth, PortState,
};

const GOES_ALONG: &str = "these interfaces go into the test's namespace";
const CARRIES: &str =
    "the test puts an ipvlan on these interfaces, so a pod's macvlan on one may fail meanwhile";
const IS_MADE_ANEW: &str = "these IPoIB interfaces are made anew, and come back down";

/// What the test of one device is going to do.
pub(super) struct TestPlan {
    pub index: DeviceIndex,
    /// The port to test, unless the user's chain decides that.
    pub port: Option<u32>,
    /// What we give the namespace, unless the user's chain does that or the port needs none.
    pub interface: Option<Interface>,
    /// Whether the traffic starts on the host, as that of a pod on the host's network does.
    pub sends_from_host: bool,
    /// The device's interfaces on the host.
    pub links: Vec<Link>,
}

impl TestPlan {
    pub fn make(setting: &Setting<'_>, device: &NodeDevice) -> Outcome<Self> {
        let host = Namespace::current();
        let index = ensure_is_unused(setting, device)?;
        let mut plan = Self {
            index,
            port: None,
            interface: None,
            sends_from_host: false,
            links: links_of(&host, device)?,
        };

        match &setting.network {
            Some(network) if network.may_take_interface() => ensure_interfaces_can_leave(device)?,
            Some(network) if !network.is_ours_alone() => {}
            _ => plan.choose_interface(setting, &host, device)?,
        }
        Ok(plan)
    }

    /// Takes the first port that is active, or else the first that a pod's network would bring up.
    fn choose_interface(
        &mut self,
        setting: &Setting<'_>,
        host: &Namespace,
        device: &NodeDevice,
    ) -> Outcome<()> {
        let sysfs = host.sysfs()?;
        let ports = device.health(sysfs, sysfs)?.ports;
        let first = |wanted| ports.iter().find(|(_, health)| **health == wanted);
        let Some((&port, &health)) = first(PortHealth::Active).or(first(PortHealth::NotBroughtUp))
        else {
            return Ok(());
        };
        self.port = Some(port);

        if sysfs.link_layer(&device.name, port)? != Some(LinkLayer::Ethernet) {
            return match health {
                PortHealth::Active => Ok(()),
                _ => Err(needs_network(
                    "its port has no link until a pod's network gives it one",
                )),
            };
        }
        let Some(link) = link_of_port(host, self.index, port)? else {
            return Err(in_use("a pod has its interface"));
        };

        if !link.is_up {
            // Soft-RoCE and Soft-iWARP end when their interface moves.
            if device.bus_id.is_none() {
                return Err(unfit(
                    format!("its interface {} is down", link.name),
                    "bring it up",
                ));
            }
            ensure_host_can_spare(host, &link)?;
            self.interface = Some(Interface::Lent(link));
        } else if sysfs.is_roce(&device.name, port)? {
            self.interface = Some(Interface::above(host, link)?);
        } else if setting.is_shared {
            // The kernel finds an iWARP device only through the port's own interface.
            self.sends_from_host = true;
        } else {
            return Err(needs_network(
                "iWARP needs its own interface, which is up on the host",
            ));
        }
        Ok(())
    }

    /// Each interface of the host's that the test disturbs, after words that say how.
    pub fn disturbances(&self, setting: &Setting<'_>) -> Vec<(&'static str, String)> {
        let mut all = match &self.interface {
            Some(Interface::Lent(link)) => vec![(GOES_ALONG, link.name.clone())],
            Some(Interface::StackedOn(link)) => vec![(CARRIES, link.name.clone())],
            None => Vec::new(),
        };

        let takes_all = setting
            .network
            .as_ref()
            .is_some_and(|network| network.may_take_interface());
        for link in &self.links {
            if link.is_ipoib && !setting.is_shared {
                all.push((IS_MADE_ANEW, link.name.clone()));
            } else if takes_all {
                all.push((GOES_ALONG, link.name.clone()));
            }
        }
        all
    }
}

/// A port that has a link and is not active, as for want of a subnet manager, is worth its test.
pub(super) fn ensure_has_a_port(device: &NodeDevice) -> Outcome<()> {
    let host = Namespace::current();
    let health = device.health(host.sysfs()?, host.sysfs()?)?;

    let has_a_link =
        |port: &PortHealth| matches!(port, PortHealth::Down(state) if *state != PortState::Down);
    if health.has_a_port_that_serves() || health.ports.values().any(has_a_link) {
        return Ok(());
    }
    let remedy = match health.dark_physical_function {
        Some(_) => "bring its PF up, and check that one's cable",
        None => "see `rdmactl doctor`",
    };
    Err(unfit(format!("it {health}"), remedy))
}

/// Fails if a pod or the host uses what any test would take.
pub(super) fn ensure_is_unused(setting: &Setting<'_>, device: &NodeDevice) -> Outcome<DeviceIndex> {
    let index = ensure_has_no_holder(device)?;
    if !setting.is_shared {
        ensure_has_its_interfaces(device)?;
        if let Some(users) = setting.context.node().users_on_host(index)? {
            return Err(in_use(format!("the host uses it: {users}")));
        }
    }
    Ok(index)
}

/// Pods that share a device leave room for a test.
pub(super) fn ensure_has_no_holder(device: &NodeDevice) -> Outcome<DeviceIndex> {
    match (device.availability(), device.index) {
        (Availability::Free | Availability::Shared, Some(index)) => Ok(index),
        _ => Err(in_use(format!("it is held by {}", owner(device)))),
    }
}

/// A chain that takes a device's interface resets that, whoever uses it.
pub(super) fn ensure_interfaces_can_leave(device: &NodeDevice) -> Outcome<()> {
    ensure_has_its_interfaces(device)?;
    let host = Namespace::current();
    for link in links_of(&host, device)? {
        ensure_host_can_spare(&host, &link)?;
    }
    Ok(())
}

fn ensure_has_its_interfaces(device: &NodeDevice) -> Outcome<()> {
    match &device.bus_id {
        Some(bus) if Namespace::current().sysfs()?.has_interface_elsewhere(bus)? => {
            Err(in_use("a pod has its interface"))
        }
        _ => Ok(()),
    }
}

/// What a device is known by while tests run, and after one has been killed.
pub(super) fn key_of(device: &NodeDevice) -> DeviceRef {
    match &device.bus_id {
        Some(bus) => DeviceRef::Bus(bus.clone()),
        None => DeviceRef::Name(device.host_name.clone()),
    }
}

/// The device as it is now. A pod or a claim can have come during the earlier tests.
pub(super) fn look_again(node: &Node, device: &NodeDevice) -> Outcome<NodeDevice> {
    let mut devices = node
        .inventory_of_device(&key_of(device))?
        .devices
        .into_iter();
    let found = devices.find(|other| other.host_name == device.host_name);
    found.ok_or_else(|| crate::Error::NoDevice(device.host_name.to_string()).into())
}

fn ensure_host_can_spare(host: &Namespace, link: &Link) -> Outcome<()> {
    match why_needed(host, link)? {
        Some(reason) => Err(in_use(format!("its interface {} {reason}", link.name))),
        None => Ok(()),
    }
}

fn links_of(host: &Namespace, device: &NodeDevice) -> crate::Result<Vec<Link>> {
    match (&device.bus_id, device.index) {
        (Some(bus), _) => interface::all_on(host, bus),
        (None, Some(index)) => Ok(Vec::from_iter(link_of_port(host, index, 1)?)),
        (None, None) => Ok(Vec::new()),
    }
}

/// The kernel gives a port's interface only if that is on the host too.
fn link_of_port(host: &Namespace, device: DeviceIndex, port: u32) -> crate::Result<Option<Link>> {
    match host.netlink()?.port_interface(device, port)? {
        Some(index) => host.route()?.link_numbered(index),
        None => Ok(None),
    }
}

fn in_use(reason: impl ToString) -> Miss {
    unfit(reason, "test another device, or stop what uses this one")
}

fn needs_network(reason: &str) -> Miss {
    unfit(
        reason,
        "test it with your pods' own chain, through --network",
    )
}

//! Chooses the devices, refuses those that are in use, and says what a test of each will disturb.

use std::net::Ipv4Addr;

use super::interface::SavedInterface;
use super::network::Network;
use super::setting::Setting;
use super::steps::{Outcome, failed};
use crate::node::Availability;
use crate::programs::ctl::context::{Context, Filter};
use crate::programs::ctl::device::argument::DeviceArgument;
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output::describe::owner;
use crate::{NodeDevice, Sysfs};

/// What the test of one device is going to do.
pub(super) struct TestPlan {
    /// The host's interfaces that it takes or destroys, as they are now.
    pub interfaces: Vec<SavedInterface>,
    /// Whether we put the first of those into the namespace, as a chain's first plugin would.
    pub lends_interface: bool,
    /// Whether its Ethernet interface is down, and stays so.
    pub is_left_down: bool,
}

/// The devices that the arguments name, or else the one that the network names, or else all.
pub(super) fn choose(
    context: &Context,
    wanted: &[DeviceArgument],
    network: Option<&Network>,
) -> Result<Vec<NodeDevice>> {
    let find_all = |arguments: &[DeviceArgument]| {
        let mut devices: Vec<NodeDevice> = Vec::new();
        for argument in arguments {
            let filter = Filter {
                device: Some(argument.clone()),
                ..Filter::default()
            };
            for device in context.select(&filter)? {
                if devices.iter().all(|other| other.index != device.index) {
                    devices.push(device);
                }
            }
        }
        Ok::<_, Error>(devices)
    };

    let mut named = Vec::new();
    for name in network.map(Network::named_devices).unwrap_or_default() {
        named.push(name.parse()?);
    }
    let devices = find_all(&[wanted, &named].concat())?;

    if !named.is_empty() && devices.len() > 1 {
        let names = Vec::from_iter(devices.iter().map(|device| device.name.as_str()));
        return Err(Error::Verify(format!(
            "a network that names its device tests only that one, but these are meant: {}",
            names.join(", ")
        )));
    }
    if devices.is_empty() {
        return context.select(&Filter::default());
    }
    Ok(devices)
}

impl TestPlan {
    /// Fails if a pod or the host uses what the test would take.
    pub fn make(setting: &Setting<'_>, device: &NodeDevice) -> Outcome<Self> {
        let moves = !setting.is_shared;
        let in_use =
            |reason: String| failed(reason, "test another device, or stop what uses this one");

        let (Availability::Free | Availability::Shared, Some(index)) =
            (device.availability(), device.index)
        else {
            return Err(in_use(format!("it is held by {}", owner(device))));
        };
        if moves && let Some(users) = setting.context.node().users_on_host(index)? {
            return Err(in_use(format!("the host uses it: {users}")));
        }

        let mut interfaces = Vec::new();
        if let Some(bus) = &device.bus_id {
            if moves && SavedInterface::is_any_away(bus)? {
                return Err(in_use("a pod has its interface".into()));
            }
            interfaces = SavedInterface::all_on(bus)?;
        }

        // An interface that is up may have users that we cannot see, such as a pod's macvlan. One that
        // a nested node lent out would go back to the machine.
        let is_switchdev = Sysfs::open("/sys")?.device(&device.name)?.switchdev;
        let may_lend = moves && setting.network.is_none() && !setting.is_nested && !is_switchdev;
        let is_unused = |interface: &SavedInterface| !interface.is_up && !interface.is_ipoib;
        let is_down = !interfaces.is_empty() && interfaces.iter().all(is_unused);
        let lends_interface = may_lend && is_down;

        let takes_interface = lends_interface
            || setting
                .network
                .as_ref()
                .is_some_and(Network::may_take_interface);
        let is_left_down = is_down && !takes_interface;
        interfaces.retain(|interface| takes_interface || (moves && interface.is_ipoib));
        for interface in &interfaces {
            if let Some(reason) = interface.why_needed()? {
                return Err(in_use(format!("its interface {} {reason}", interface.name)));
            }
        }
        Ok(Self {
            interfaces,
            lends_interface,
            is_left_down,
        })
    }

    /// An interface that it takes although the host has given that an address, and so may need it at
    /// any moment.
    pub fn addressed_interface(&self) -> Option<&str> {
        let mut interfaces = self.interfaces.iter();
        interfaces
            .find(|interface| interface.has_addresses())
            .map(|interface| interface.name.as_str())
    }

    /// Completes a sentence that starts with the device's name.
    pub fn disturbance(&self, setting: &Setting<'_>) -> String {
        let mut words = String::from(if setting.is_shared {
            "carries a few megabytes for the test"
        } else {
            "leaves the host for some seconds, so a pod that is given it meanwhile fails to start"
        });

        for interface in &self.interfaces {
            let fate = if interface.is_ipoib {
                "is made anew"
            } else {
                "goes with it"
            };
            words += &format!("; interface {} {fate}", interface.name);
            if interface.has_addresses() {
                words += ", so the host lacks its addresses and routes until the end";
            }
        }
        if setting.is_nested && !setting.is_shared {
            words += "; if the test is killed, the device goes to the machine around this node";
        }
        words
    }
}

/// The address of a lent interface, from the range that is kept for benchmarks.
pub(super) fn test_address(rail: usize, is_client: bool) -> Ipv4Addr {
    let [.., subnet] = rail.to_be_bytes();
    Ipv4Addr::new(198, 18, subnet, 1 + u8::from(is_client))
}

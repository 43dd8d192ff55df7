//! Chooses the devices to test, and says what their tests will disturb.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IsTerminal, Write};

use super::network::Network;
use super::plan::{TestPlan, ensure_has_a_port, ensure_is_unused};
use super::setting::Setting;
use super::steps::{Miss, Outcome, Step};
use super::subject::Subject;
use crate::programs::ctl::context::{Context, Filter};
use crate::programs::ctl::device::argument::DeviceArgument;
use crate::programs::ctl::error::{Error, Result};
use crate::programs::ctl::output;
use crate::{Inventory, NodeDevice, pod};

pub(super) fn on_node(
    setting: &Setting<'_>,
    wanted: &[DeviceArgument],
    asks_first: bool,
) -> Result<Vec<Subject>> {
    let mut subjects = Vec::new();
    let mut disturbs = false;
    let mut interfaces: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();

    for device in find_devices(setting.context, wanted, setting.network.as_ref())? {
        let mut subject = Subject::new(device, None);
        match foresee(setting, &subject.device) {
            Ok(plan) => {
                disturbs = true;
                for (how, name) in plan.disturbances(setting) {
                    interfaces.entry(how).or_default().insert(name);
                }
            }
            Err((step, miss)) => drop(subject.results.note(step, Err(miss))),
        }
        subjects.push(subject);
    }

    if disturbs {
        announce(setting, &interfaces);
        let is_on_a_terminal = io::stdin().is_terminal() && io::stderr().is_terminal();
        if asks_first && is_on_a_terminal && !is_confirmed() {
            return Err(Error::Verify("nothing was tested".into()));
        }
    }
    Ok(subjects)
}

/// A device's plan, or the step that it would miss.
fn foresee(setting: &Setting<'_>, device: &NodeDevice) -> Result<TestPlan, (Step, Miss)> {
    fn at<T>(step: Step, outcome: Outcome<T>) -> Result<T, (Step, Miss)> {
        outcome.map_err(|miss| (step, miss))
    }
    at(Step::Free, ensure_is_unused(setting, device))?;
    at(Step::Port, ensure_has_a_port(device))?;
    at(Step::Free, TestPlan::make(setting, device))
}

/// The devices that the arguments name, or else the one that the network names, or else all.
fn find_devices(
    context: &Context,
    wanted: &[DeviceArgument],
    network: Option<&Network>,
) -> Result<Vec<NodeDevice>> {
    let mut named = Vec::new();
    for name in network.map(Network::named_devices).unwrap_or_default() {
        named.push(name.parse()?);
    }

    let mut devices: Vec<NodeDevice> = Vec::new();
    for argument in wanted.iter().chain(&named) {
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

fn announce(setting: &Setting<'_>, interfaces: &BTreeMap<&str, BTreeSet<String>>) {
    if setting.is_shared {
        output::note("each device stays on the host, and its pods share it with the test");
    } else {
        output::note(
            "each device leaves the host for some seconds, so a pod that is given it meanwhile fails to start",
        );
    }
    for (how, names) in interfaces {
        let names = Vec::from_iter(names.iter().map(String::as_str));
        output::note(format_args!("{how}: {}", names.join(", ")));
    }
    if setting.is_nested {
        output::note(
            "if the test is killed, what it has taken goes to the machine around this node",
        );
    }
}

fn is_confirmed() -> bool {
    let _ = write!(io::stderr(), "Go on? [y/N] ");
    let answer = io::stdin().lines().next().and_then(io::Result::ok);
    answer.is_some_and(|answer| answer.trim_start().starts_with(['y', 'Y']))
}

pub(super) fn in_pod(setting: &Setting<'_>, wanted: &[DeviceArgument]) -> Result<Vec<Subject>> {
    if setting.network.is_some() {
        return Err(Error::NeedsNode("--network"));
    }
    let visible = Inventory::of_sysfs("/sys")?.devices;

    let mut subjects = Vec::new();
    for rail in pod::rails_of_caller(setting.context.node().store())? {
        let device = visible.iter().find(|device| device.name == rail.device);
        subjects.extend(device.map(|device| Subject::new(device.clone(), Some(rail.port))));
    }
    for argument in wanted {
        if !subjects
            .iter()
            .any(|subject| argument.fits(&subject.device))
        {
            return Err(Error::NotInPod(argument.to_string()));
        }
    }

    subjects.retain(|subject| {
        wanted.is_empty() || wanted.iter().any(|wanted| wanted.fits(&subject.device))
    });
    if subjects.is_empty() {
        return Err(Error::NoRails);
    }
    Ok(subjects)
}

//! Checks one plugin's entry, without regard to its place in the chain.

use super::plugin::{ChainEntry, NetworkOrigin};
use super::report::Problem;
use crate::programs::plugin::config::{Netconf, Object, OnSharedMode};
use crate::types::device::MAX_UCX_NAME_BYTES;
use crate::types::qos::{ECN_BITS, MAX_DSCP};

/// The keys that no other plugin has, so that elsewhere they can only be a mistake.
pub const OURS_ALONE: [&str; 7] = [
    "claimedDevices",
    "rdmaDevice",
    "rdmaDeviceName",
    "rdmaQoS",
    "moveParentDevice",
    "evictHostUsers",
    "onSharedMode",
];

const NAME_ADVICE: &str = "Leave the key out, or use \"mlx5_{hash}\"";

pub(super) fn check(plugin: &ChainEntry<'_>, network: &str, origin: NetworkOrigin) -> Vec<Problem> {
    let ChainEntry { kind, netconf } = plugin;
    if !plugin.is_ours() {
        return misplaced_keys(&netconf.0, &format!("in the entry of {kind:.40}"));
    }

    let mut problems = Vec::new();
    if kind != "rdma" {
        problems.push(Problem::error(format!(
            "the type is {kind:?}, but the plugin is installed as \"rdma\""
        )));
    }
    problems.extend(netconf.every_error(network).iter().map(Problem::error));
    for key in netconf.unknown_keys() {
        problems.push(Problem {
            is_harmless: !key.looks_like_ours,
            ..Problem::error(key)
        });
    }
    problems.extend(chosen_by_name(plugin, origin));
    problems.extend(fixed_name(netconf));
    problems.extend(long_name(netconf, network));
    problems.extend(tos_like_a_dscp(netconf));
    problems
}

/// Our keys in an object that is not our entry. `place` says which that is.
pub(super) fn misplaced_keys(object: &Object<'_>, place: &str) -> Vec<Problem> {
    let mut problems = Vec::new();
    for key in object.keys() {
        if OURS_ALONE.iter().any(|ours| ours.eq_ignore_ascii_case(key)) {
            problems.push(Problem::error(format!(
                "the key {key} is {place}, where it is ignored; move it into the entry whose type \
                 is rdma"
            )));
        }
    }
    problems
}

fn chosen_by_name(plugin: &ChainEntry<'_>, origin: NetworkOrigin) -> Option<Problem> {
    let netconf = &plugin.netconf;
    let only_shares =
        netconf.on_shared_mode() == Ok(OnSharedMode::Pass) && netconf.may_take_parent() != Ok(true);
    let has_bus_id = plugin.has_bus_id() || origin == NetworkOrigin::WithResource;
    if !plugin.has("rdmaDevice") || has_bus_id || only_shares {
        return None;
    }

    Some(Problem::warning(
        "rdmaDevice alone chooses the device that moves, but udev can change a name, and at a \
         rebind a name can pass to another function. Set pciBusID, which rdmactl list shows",
    ))
}

fn fixed_name(netconf: &Netconf<'_>) -> Option<Problem> {
    let in_arguments = || netconf.pod_arguments().ok()?.text("rdmaDeviceName").ok()?;
    let name = netconf
        .0
        .text("rdmaDeviceName")
        .ok()?
        .or_else(in_arguments)?;

    if netconf.takes_claimed_devices() == Ok(true) && !name.contains("{hash}") {
        return Some(Problem::warning(format!(
            "rdmaDeviceName gives all of a pod's claimed devices one name, so a pod with two fails. {NAME_ADVICE}"
        )));
    }

    // Any other placeholder differs from pod to pod, or is an error.
    if name
        .replace("{ifname}", "")
        .replace("{network}", "")
        .contains('{')
    {
        return None;
    }

    let name = format!("{name:.70}");
    Some(Problem::warning(format!(
        "rdmaDeviceName {name:?} is the same fixed name for every pod. Before Linux 7.3 a name \
         must be unique on the node, so a second pod there fails with code 108. {NAME_ADVICE}"
    )))
}

fn long_name(netconf: &Netconf<'_>, network: &str) -> Option<Problem> {
    let name = netconf.sample_name(network)?;
    if name.as_str().len() <= MAX_UCX_NAME_BYTES {
        return None;
    }

    Some(Problem::warning(format!(
        "rdmaDeviceName gives names such as {name}, and UCX cannot find a device whose name has \
         more than {MAX_UCX_NAME_BYTES} characters. {NAME_ADVICE}"
    )))
}

/// A type of service below 64 is a DSCP below 16, which few fabrics use for RDMA.
fn tos_like_a_dscp(netconf: &Netconf<'_>) -> Option<Problem> {
    let qos = netconf.0.object("rdmaQoS").ok()?;
    let tos: u8 = qos.get("tos", "a number").ok()??;
    let has_dscp = qos.raw("dscp").ok()?.is_some();
    if has_dscp || !(1..=MAX_DSCP).contains(&tos) {
        return None;
    }

    let dscp = tos >> ECN_BITS;
    Some(Problem::warning(format!(
        "rdmaQoS.tos is {tos}, which looks like a DSCP, but as a type of service it means DSCP \
         {dscp}. For DSCP {tos}, write \"dscp\": {tos} instead. If DSCP {dscp} is meant, add \
         \"dscp\": {dscp}"
    )))
}

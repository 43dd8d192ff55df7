//! Sends traffic through a port: to itself, or to the same rail of another node.

use std::time::Duration;

use super::counters::{self, Payload};
use super::ends::Run;
use super::peer::{Meeting, Offer};
use super::setting::Setting;
use super::steps::{Miss, Outcome, Results, Step, failed, not_tested};
use super::test_namespace::{Endpoint, TestNamespace};
use super::tool::{PAYLOAD_BYTES, SECONDS, Tool};
use super::waiting::{INTERRUPTED, is_interrupted};
use crate::programs::ctl::output::rate_in_words;

/// A program that meets no obstacle needs a few seconds at most.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(20);
const WITHOUT: &str = "or pass --no-traffic to test the rest";

pub(super) fn run(
    setting: &Setting<'_>,
    place: &TestNamespace<'_>,
    endpoint: &Endpoint,
    meeting: &mut Meeting<'_>,
    results: &mut Results,
) {
    let outcome = if setting.sends_traffic {
        send(setting, place, endpoint, meeting, results)
    } else {
        Err(not_tested("you passed --no-traffic"))
    };
    if !results.note(Step::Traffic, outcome) {
        results.skip(&[Step::Counters], "no traffic was sent");
    }
}

fn send(
    setting: &Setting<'_>,
    place: &TestNamespace<'_>,
    endpoint: &Endpoint,
    meeting: &mut Meeting<'_>,
    results: &mut Results,
) -> Outcome {
    let mut tools = usable_tools(setting, endpoint)?;
    let mut other_node = meeting.exchange(Offer {
        tools: tools.clone(),
        address: endpoint.address,
        mtu: endpoint.mtu,
    })?;

    let mut mtu = endpoint.mtu;
    if let Some((_, theirs)) = &other_node {
        if theirs.tools.is_empty() {
            return Err(failed(
                "the other node has not got as far as this rail's traffic",
                "see its own report",
            ));
        }
        tools.retain(|tool| theirs.tools.contains(tool));
        tools.sort_by_key(|tool| !tool.is_timed());
        mtu = mtu.min(theirs.mtu);
    }
    let Some(&tool) = tools.first() else {
        return Err(failed(
            "the two nodes have no program in common",
            "install the same one on both",
        ));
    };

    let run = Run {
        place,
        endpoint,
        tool,
        mtu,
        timeout: setting.wait.max(SHORTEST_TIMEOUT),
    };
    let before = counters::read(place, endpoint);
    let ends = place.enter(|| match &mut other_node {
        Some((peer, theirs)) => Ok(run.one_end(peer, theirs.address)),
        None => Ok(run.both_ends()),
    })?;
    let output = ends
        .join()
        .map_err(|errors| explain(&run, &errors, other_node.is_some()))?;
    let Some(of_client) = tool.bytes_sent(&output).filter(|bytes| *bytes > 0) else {
        return Err(failed(
            format!("{} has carried nothing", tool.name()),
            "see the kernel's log",
        ));
    };

    let of_server = if tool.is_timed() { 0 } else { of_client };
    let (sent, received) = match &other_node {
        None => (of_client + of_server, of_client + of_server),
        Some((peer, _)) if peer.is_client => (of_client, of_server),
        Some(_) => (of_server, of_client),
    };
    let payload = Payload {
        sent,
        received,
        unreported: if tool.is_timed() { PAYLOAD_BYTES } else { 0 },
        is_loopback: other_node.is_none(),
        is_all_there_was: !place.is_a_real_pod && !setting.is_shared,
    };
    let compared = before.and_then(|before| counters::compare(place, endpoint, &before, &payload));
    results.note(Step::Counters, compared);

    results.measured_rate = tool
        .is_timed()
        .then(|| of_client.saturating_mul(8) / SECONDS);
    Ok(describe(
        &run,
        other_node.map(|(_, theirs)| theirs),
        results,
    ))
}

fn usable_tools(setting: &Setting<'_>, endpoint: &Endpoint) -> Outcome<Vec<Tool>> {
    if endpoint.port.link_layer.is_none() {
        return Err(failed(
            "the device has no reliable connections, which our programs need",
            format!("prove it with its vendor's tests, {WITHOUT}"),
        ));
    }

    let mut tools = match setting.tool {
        Some(tool) => vec![tool],
        // iWARP connects only through RDMA CM.
        None if endpoint.is_iwarp => vec![Tool::Rping],
        None => Tool::ALL.into(),
    };
    let names = Vec::from_iter(tools.iter().map(|tool| tool.name())).join(" or ");
    tools.retain(|tool| tool.path().is_some());
    if tools.is_empty() {
        let message = format!("no program to send it is installed: {names}");
        return Err(failed(message, format!("install one, {WITHOUT}")));
    }

    tools.retain(|tool| !tool.uses_cm() || endpoint.address.is_some());
    if tools.is_empty() {
        return Err(failed(
            "rping needs an Ethernet interface with an address",
            "give the interface one, or on RoCE and InfiniBand use ibv_rc_pingpong",
        ));
    }
    Ok(tools)
}

fn describe(run: &Run<'_>, theirs: Option<Offer>, results: &Results) -> String {
    let way = theirs
        .as_ref()
        .map_or("in loopback", |_| "with the other node");
    let mut words = format!("{} works {way}", run.tool.name());

    if let Some(measured) = results.measured_rate {
        words += &format!(": {}", rate_in_words(measured));
        words.extend(
            results
                .port_rate
                .map(|rate| format!(" of {}", rate_in_words(rate))),
        );
    }
    if let (Some(own), Some(other)) = (run.endpoint.mtu, theirs.and_then(|theirs| theirs.mtu))
        && own != other
    {
        words += &format!(
            "; but the RoCE MTU is {own} here and {other} there, so give both interfaces the MTU of your fabric"
        );
    }
    words
}

fn explain(run: &Run<'_>, errors: &str, has_peer: bool) -> Miss {
    if is_interrupted() {
        return not_tested(INTERRUPTED);
    }
    let message = format!("{} fails; {errors}", run.tool.name());

    let signs = ["not found", "No IB devices", "Unable to find"];
    if signs.iter().any(|words| message.contains(words)) {
        let remedy = "libibverbs has no provider for the adapter of the end that says so: install or upgrade it, in Debian as ibverbs-providers";
        return failed(message, remedy);
    }
    if !has_peer {
        return failed(message, "see the kernel's log");
    }

    let mut remedy = String::from(
        "check that both nodes have their rails in the same order, and that the fabric connects each pair",
    );
    if let Some(mtu) = run.mtu {
        remedy += &format!(
            ". The packets had the RoCE MTU of {mtu} bytes, so each switch needs an MTU that is larger. \
             A routed fabric needs --network"
        );
    }
    failed(message, remedy)
}

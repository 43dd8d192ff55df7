//! Compares what a program has sent with what we read from the driver's counters.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::steps::{Outcome, failed, not_tested};
use super::test_namespace::{Endpoint, TestNamespace};
use super::waiting::until;
use crate::PortCounters;

/// Some drivers fetch their counters only once a second.
const UPDATE_TIMEOUT: Duration = Duration::from_secs(3);
/// The smallest and the largest MTU.
const PACKET_BYTES: RangeInclusive<u64> = 256..=4096;
const REMEDY: &str =
    "our table of this driver's counters is wrong, so send us this report and a bundle";

/// The bytes of a program's messages.
pub(super) struct Payload {
    pub sent: u64,
    pub received: u64,
    /// What may have been under way when the program stopped counting.
    pub unreported: u64,
    pub is_loopback: bool,
    /// Whether nobody else could use the port meanwhile.
    pub is_all_there_was: bool,
}

type CounterCheck = fn(&PortCounters) -> Option<u64>;

/// One direction of the traffic.
struct Count {
    words: &'static str,
    unit: &'static str,
    payload: u64,
    counted: u64,
    expected: RangeInclusive<u64>,
}

pub(super) fn read(place: &TestNamespace<'_>, endpoint: &Endpoint) -> Outcome<PortCounters> {
    Ok(place
        .counters
        .port_counters(place.device, endpoint.port.port)?)
}

pub(super) fn compare(
    place: &TestNamespace<'_>,
    endpoint: &Endpoint,
    before: &PortCounters,
    payload: &Payload,
) -> Outcome {
    let mut counts = Vec::new();
    until(UPDATE_TIMEOUT, || {
        counts = counts_between(before, &read(place, endpoint)?, payload);
        Ok(counts
            .iter()
            .all(|count| count.counted >= *count.expected.start())
            .then_some(()))
    })?;

    if counts.is_empty() {
        return Err(not_tested(
            "the driver counts no traffic, or hides its counters from a pod",
        ));
    }

    // An adapter that does not count its loopback still counts management packets, and other pods'.
    // A wrong unit would give a quarter.
    let share = if payload.is_all_there_was { 8 } else { 1 };
    let lacks_ours = |count: &Count| count.counted < count.expected.start() / share;
    if payload.is_loopback && counts.iter().all(lacks_ours) {
        return Err(not_tested(
            "the adapter did not count its own loopback; test with --peer",
        ));
    }

    let describe = |count: &Count| {
        format!(
            "{} {} for {} bytes {}",
            count.counted, count.unit, count.payload, count.words
        )
    };
    let words = format!(
        "counted {}",
        Vec::from_iter(counts.iter().map(describe)).join(", and ")
    );
    let is_right = |count: &Count| {
        let is_too_high = payload.is_all_there_was && count.counted > *count.expected.end();
        count.counted >= *count.expected.start() && !is_too_high
    };
    if counts.iter().all(is_right) {
        return Ok(words);
    }
    Err(failed(words, REMEDY))
}

/// Headers and acknowledgements add to the bytes. A driver that counts none has its packets checked.
fn counts_between(before: &PortCounters, after: &PortCounters, payload: &Payload) -> Vec<Count> {
    let rise = |quantity: CounterCheck| Some(quantity(after)?.saturating_sub(quantity(before)?));
    let directions: [(&str, u64, CounterCheck, CounterCheck); 2] = [
        (
            "sent",
            payload.sent,
            PortCounters::transmitted_bytes,
            PortCounters::transmitted_packets,
        ),
        (
            "received",
            payload.received,
            PortCounters::received_bytes,
            PortCounters::received_packets,
        ),
    ];

    let mut counts = Vec::new();
    let unreported = payload.unreported;
    for (words, payload, bytes, packets) in directions {
        let most = payload.saturating_add(unreported);
        let (unit, counted, expected) = match (rise(bytes), rise(packets)) {
            _ if payload == 0 => continue,
            (Some(bytes), _) => ("bytes", bytes, payload..=most.saturating_add(most / 2)),
            (None, Some(packets)) => (
                "packets",
                packets,
                payload / PACKET_BYTES.end()..=most / PACKET_BYTES.start() * 2,
            ),
            (None, None) => continue,
        };
        counts.push(Count {
            words,
            unit,
            payload,
            counted,
            expected,
        });
    }
    counts
}

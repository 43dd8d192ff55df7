//! The metrics of the plugin's calls.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::catalogue::{CALL_DURATION, CALLS, FAILING_ADDS, STUCK_CALL};
use super::samples::{Histogram, Labels, Samples};
use crate::StuckCall;
use crate::programs::ctl::output::describe::shortened_id;
use crate::state::journal::{BUCKET_MICROSECONDS, Contents, Entry, Total};

/// kubelet tries a pod again well within this time, so a pod that has been quiet so long is gone.
const FAILURE_LIFETIME: Duration = Duration::from_secs(5 * 60);

pub(super) fn add(samples: &mut Samples, journal: &Contents, now: SystemTime) {
    // A counter that starts at 1 would hide its first step from `increase`.
    for verb in ["ADD", "DEL"] {
        samples.add(CALLS, verb_label(verb).and("code", Some(0)), Some(0));
    }

    for total in &journal.totals.0 {
        let labels = verb_label(&total.verb);
        samples.add(
            CALLS,
            labels.and("code", Some(total.code)),
            Some(total.calls),
        );
        samples.add_histogram(CALL_DURATION, labels, &durations(total));
    }

    for (labels, (count, last)) in failing_adds(&journal.entries) {
        let ended = SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(last.ended));
        let age = ended.and_then(|ended| now.duration_since(ended).ok());
        if age.unwrap_or_default() < FAILURE_LIFETIME {
            samples.add(
                FAILING_ADDS,
                labels.and("code", Some(last.code)),
                Some(count),
            );
        }
    }
}

pub(super) fn add_stuck(samples: &mut Samples, calls: &[StuckCall]) {
    for call in calls {
        let labels = verb_label(&call.verb)
            .and("device", call.device.as_ref())
            .and("bus_id", call.bus_id.as_ref())
            .and("namespace", call.namespace.as_ref())
            .and("pod", call.pod.as_ref());
        samples.add(STUCK_CALL, labels, Some(call.duration.as_secs()));
    }
}

fn verb_label(verb: &str) -> Labels {
    Labels::default().and("verb", Some(verb))
}

fn durations(total: &Total) -> Histogram {
    let seconds = |microseconds: u64| microseconds as f64 / 1e6;
    let ends = BUCKET_MICROSECONDS.map(seconds);

    Histogram {
        sum: seconds(total.microseconds),
        count: total.calls,
        buckets: ends.into_iter().zip(total.buckets).collect(),
    }
}

/// For each attachment whose last ADD failed: how many have failed in a row, and the last of them.
/// Each try has a new container ID, so an attachment is known by its pod's name if it has one.
fn failing_adds(entries: &[Entry]) -> BTreeMap<Labels, (u64, &Entry)> {
    let mut failing: BTreeMap<Labels, (u64, &Entry)> = BTreeMap::new();

    for entry in entries.iter().filter(|entry| entry.verb == "ADD") {
        let nameless = entry
            .container_id
            .as_deref()
            .filter(|_| entry.pod.is_none());
        let attachment = Labels::default()
            .and("container_id", nameless.map(shortened_id))
            .and("namespace", entry.namespace.as_ref())
            .and("pod", entry.pod.as_ref())
            .and("network", entry.network.as_ref())
            .and("interface", entry.interface.as_ref());

        let before = failing.remove(&attachment).map_or(0, |(count, _)| count);
        if entry.code != 0 {
            failing.insert(attachment, (before + 1, entry));
        }
    }
    failing
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add_of(pod: &str, code: i32, minute: u64) -> Entry {
        Entry {
            verb: "ADD".into(),
            pod: Some(pod.into()),
            code,
            ended: minute * 60_000,
            ..Entry::default()
        }
    }

    #[test]
    fn a_pod_counts_as_failing_until_it_starts_or_goes_quiet() {
        let entries = vec![
            add_of("gone", 107, 1),
            add_of("stuck", 11, 2),
            add_of("recovered", 11, 8),
            add_of("recovered", 0, 9),
            add_of("stuck", 107, 9),
        ];
        let journal = Contents {
            entries,
            ..Contents::default()
        };

        let mut samples = Samples::default();
        add(
            &mut samples,
            &journal,
            SystemTime::UNIX_EPOCH + Duration::from_secs(600),
        );
        let text = samples.into_text();
        let failing = text
            .lines()
            .filter(|line| line.starts_with(FAILING_ADDS.name));
        assert_eq!(
            Vec::from_iter(failing),
            [r#"rdma_cni_failing_adds{pod="stuck",code="107"} 2"#]
        );
    }
}

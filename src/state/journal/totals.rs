//! How many calls there have been, and how long they took.

use serde::{Deserialize, Serialize};

use super::Entry;

/// The upper ends of the durations' buckets. A longer call is in none.
pub const BUCKET_MICROSECONDS: [u64; 10] = [
    5_000, 25_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000, 5_000_000, 15_000_000,
    60_000_000,
];

/// The calls of one verb that ended in one code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Total {
    pub verb: String,
    pub code: i32,
    pub calls: u64,
    pub microseconds: u64,
    /// How many calls fell into each bucket, and into no earlier one.
    pub buckets: [u64; BUCKET_MICROSECONDS.len()],
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals(pub Vec<Total>);

impl Totals {
    pub(super) fn add(&mut self, call: &Entry) {
        let is_its_own = |total: &Total| total.verb == call.verb && total.code == call.code;
        if !self.0.iter().any(is_its_own) {
            self.0.push(Total {
                verb: call.verb.clone(),
                code: call.code,
                ..Total::default()
            });
        }

        if let Some(total) = self.0.iter_mut().find(|total| is_its_own(total)) {
            total.add(call.microseconds);
        }
    }
}

impl Total {
    fn add(&mut self, microseconds: u64) {
        self.calls = self.calls.saturating_add(1);
        self.microseconds = self.microseconds.saturating_add(microseconds);

        let bucket = BUCKET_MICROSECONDS.partition_point(|end| *end < microseconds);
        if let Some(count) = self.buckets.get_mut(bucket) {
            *count = count.saturating_add(1);
        }
    }
}

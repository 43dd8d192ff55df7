//! A port's rates, and how amounts of traffic are written.

use crate::PortCounters;

/// One thing that a port counts, such as [`PortCounters::drops`].
pub(super) type Quantity = fn(&PortCounters) -> Option<u64>;

/// A port's counters at both ends of an interval.
pub(super) struct Rates<'a> {
    pub before: Option<&'a PortCounters>,
    pub after: &'a PortCounters,
    pub seconds: f64,
}

impl Rates<'_> {
    /// The change in each second. A counter that was reset, or that the driver lacks, has no rate.
    pub fn of(&self, quantity: Quantity) -> Option<f64> {
        rate(quantity(self.before?), quantity(self.after), self.seconds)
    }
}

fn rate(before: Option<u64>, after: Option<u64>, seconds: f64) -> Option<f64> {
    let increase = after?.checked_sub(before?)?;
    Some(increase as f64 / seconds)
}

/// A number with a prefix such as M, as in `12.5 MB` for the unit `B`.
pub(super) fn short(value: Option<f64>, unit: &str) -> String {
    let Some(mut value) = value else {
        return "-".into();
    };
    let space = if unit.is_empty() { "" } else { " " };

    // A rare event must not show as 0.
    if value > 0.0 && value < 1.0 {
        return format!("{:.2}{space}{unit}", value.max(0.01));
    }
    if value < 999.5 {
        return format!("{value:.0}{space}{unit}");
    }

    let mut prefix = "";
    for larger in ["k", "M", "G", "T", "P", "E"] {
        if value >= 999.5 {
            value /= 1000.0;
            prefix = larger;
        }
    }
    format!("{value:.1}{space}{prefix}{unit}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_or_missing_counter_has_no_rate() {
        assert_eq!(rate(Some(10), Some(30), 2.0), Some(10.0));
        assert_eq!(rate(Some(10), Some(5), 2.0), None);
        assert_eq!(rate(None, Some(7), 2.0), None);
        assert_eq!(rate(Some(1), None, 2.0), None);
    }

    #[test]
    fn numbers_are_short() {
        let values = [0.0, 0.001, 999.0, 999.9, 12_500_000.0, 1.8e19];
        let expected = ["0 B", "0.01 B", "999 B", "1.0 kB", "12.5 MB", "18.0 EB"];
        assert_eq!(values.map(|value| short(Some(value), "B")), expected);
    }
}

//! A port's traffic, as totals or as rates.

use crate::PortCounters;

/// What the driver does not count is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Traffic {
    pub received_bytes: Option<f64>,
    pub transmitted_bytes: Option<f64>,
    pub received_packets: Option<f64>,
    pub transmitted_packets: Option<f64>,
    pub retransmits: Option<f64>,
    pub drops: Option<f64>,
    pub errors: Option<f64>,
    pub congestion_notifications: Option<f64>,
}

type TrafficColumn = fn(&PortCounters) -> Option<u64>;

impl Traffic {
    pub fn totals(port: &PortCounters) -> Self {
        Self::of_each(|quantity| Some(quantity(port)? as f64))
    }

    /// The change in each second. A counter that was reset has no rate.
    pub fn rates(before: &PortCounters, after: &PortCounters, seconds: f64) -> Self {
        Self::of_each(|quantity| rate(quantity(before), quantity(after), seconds))
    }

    fn of_each(value: impl Fn(TrafficColumn) -> Option<f64>) -> Self {
        Self {
            received_bytes: value(PortCounters::received_bytes),
            transmitted_bytes: value(PortCounters::transmitted_bytes),
            received_packets: value(PortCounters::received_packets),
            transmitted_packets: value(PortCounters::transmitted_packets),
            retransmits: value(PortCounters::retransmits),
            drops: value(PortCounters::drops),
            errors: value(PortCounters::error_events),
            congestion_notifications: value(PortCounters::congestion_notifications),
        }
    }

    /// A quantity is `None` only if none of the parts counts it.
    pub fn sum<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let add_up =
            |field: fn(&Self) -> Option<f64>| parts.clone().filter_map(field).reduce(|a, b| a + b);

        Self {
            received_bytes: add_up(|part| part.received_bytes),
            transmitted_bytes: add_up(|part| part.transmitted_bytes),
            received_packets: add_up(|part| part.received_packets),
            transmitted_packets: add_up(|part| part.transmitted_packets),
            retransmits: add_up(|part| part.retransmits),
            drops: add_up(|part| part.drops),
            errors: add_up(|part| part.errors),
            congestion_notifications: add_up(|part| part.congestion_notifications),
        }
    }

    /// The bytes in both directions.
    pub fn bytes(&self) -> f64 {
        self.received_bytes.unwrap_or(0.0) + self.transmitted_bytes.unwrap_or(0.0)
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

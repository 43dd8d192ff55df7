//! The values of one scrape, and their two encodings.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use serde_json::{Value, json};

use super::catalogue::Metric;
use crate::output::printable;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labels(Vec<(&'static str, String)>);

impl Labels {
    /// These labels and one more, unless that has no value.
    pub fn and(&self, name: &'static str, value: Option<impl fmt::Display>) -> Self {
        let mut labels = self.0.clone();
        if let Some(value) = value {
            labels.push((name, printable(&value.to_string())));
        }
        Self(labels)
    }
}

/// Keyed, because Prometheus refuses a series that comes twice.
#[derive(Debug, Default)]
pub struct Samples(BTreeMap<Metric, BTreeMap<Labels, u64>>);

impl Samples {
    /// Adds to a series. An absent value makes none.
    pub fn add(&mut self, metric: Metric, labels: Labels, value: Option<u64>) {
        if let Some(value) = value {
            let total = self.0.entry(metric).or_default().entry(labels).or_default();
            *total = total.saturating_add(value);
        }
    }

    pub fn add_all(&mut self, other: Self) {
        for (metric, series) in other.0 {
            for (labels, value) in series {
                self.add(metric, labels, Some(value));
            }
        }
    }

    pub fn into_text(self) -> String {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(self));
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_text::encode(&mut text, &registry);
        text
    }

    pub fn to_json(&self) -> Value {
        let mut samples = Vec::new();
        for (metric, series) in &self.0 {
            for (Labels(labels), value) in series {
                let labels = Value::from_iter(labels.iter().cloned());
                samples.push(json!({"name": metric.name, "labels": labels, "value": value}));
            }
        }
        json!({"samples": samples})
    }
}

impl Collector for Samples {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for (metric, series) in &self.0 {
            // The encoder adds `_total` to a counter's name itself.
            let (name, kind) = match metric.name.strip_suffix("_total") {
                Some(stem) => (stem, MetricType::Counter),
                None => (metric.name, MetricType::Gauge),
            };
            let mut family = encoder.encode_descriptor(name, metric.help, None, kind)?;

            for (Labels(labels), value) in series {
                let sample = family.encode_family(labels)?;
                if matches!(kind, MetricType::Counter) {
                    ConstCounter::new(*value).encode(sample)?;
                } else {
                    ConstGauge::new(i64::try_from(*value).unwrap_or(i64::MAX)).encode(sample)?;
                }
            }
        }
        Ok(())
    }
}

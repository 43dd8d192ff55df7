//! The values of one scrape, and their two encodings.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use serde_json::{Value, json};

use super::catalogue::{Metric, READ_ERRORS};
use crate::Counters;
use crate::programs::ctl::output::printable;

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

#[derive(Clone, Debug)]
pub struct Histogram {
    pub sum: f64,
    pub count: u64,
    /// Each bucket's upper end, and how many values fell into it and into no earlier one.
    pub buckets: Vec<(f64, u64)>,
}

impl Histogram {
    /// Adds the values of one that has the same buckets.
    fn add(&mut self, other: &Self) {
        self.sum += other.sum;
        self.count = self.count.saturating_add(other.count);
        for ((_, count), (_, more)) in self.buckets.iter_mut().zip(&other.buckets) {
            *count = count.saturating_add(*more);
        }
    }

    /// The samples that the text format has for it.
    fn to_json(&self, name: &str, labels: &Labels) -> Vec<Value> {
        let bucket = |end: String, count: u64| {
            sample_json(
                &format!("{name}_bucket"),
                &labels.and("le", Some(end)),
                count,
            )
        };

        let mut samples = Vec::new();
        let mut so_far: u64 = 0;
        for (end, count) in &self.buckets {
            so_far = so_far.saturating_add(*count);
            samples.push(bucket(end.to_string(), so_far));
        }
        samples.push(bucket("+Inf".into(), self.count));
        samples.push(sample_json(&format!("{name}_sum"), labels, self.sum));
        samples.push(sample_json(&format!("{name}_count"), labels, self.count));
        samples
    }
}

fn sample_json(name: &str, Labels(labels): &Labels, value: impl Into<Value>) -> Value {
    let labels = Value::from_iter(labels.iter().cloned());
    json!({"name": name, "labels": labels, "value": value.into()})
}

/// Keyed, because Prometheus refuses a series that comes twice.
#[derive(Debug, Default)]
pub struct Samples {
    numbers: BTreeMap<Metric, BTreeMap<Labels, u64>>,
    histograms: BTreeMap<Metric, BTreeMap<Labels, Histogram>>,
}

impl Samples {
    /// Adds to a series. An absent value makes none.
    pub fn add(&mut self, metric: Metric, labels: Labels, value: Option<u64>) {
        if let Some(value) = value {
            let total = self
                .numbers
                .entry(metric)
                .or_default()
                .entry(labels)
                .or_default();
            *total = total.saturating_add(value);
        }
    }

    /// Adds a series for each value, with the value's name as `label`.
    pub fn add_each(
        &mut self,
        metric: Metric,
        labels: &Labels,
        label: &'static str,
        values: &Counters,
    ) {
        for (name, value) in values {
            self.add(metric, labels.and(label, Some(name)), Some(*value));
        }
    }

    pub fn add_errors(&mut self, count: usize) {
        self.add(READ_ERRORS, Labels::default(), Some(count as u64));
    }

    pub fn count_failure<T, E>(&mut self, result: Result<T, E>) -> Option<T> {
        if result.is_err() {
            self.add_errors(1);
        }
        result.ok()
    }

    pub fn add_histogram(&mut self, metric: Metric, labels: Labels, values: &Histogram) {
        let series = self.histograms.entry(metric).or_default().entry(labels);
        series
            .and_modify(|total| total.add(values))
            .or_insert(values.clone());
    }

    /// Adds the samples of a device, which has no histograms.
    pub fn add_all(&mut self, device: Self) {
        for (metric, series) in device.numbers {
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
        for (metric, series) in &self.numbers {
            for (labels, value) in series {
                samples.push(sample_json(metric.name, labels, *value));
            }
        }
        for (metric, series) in &self.histograms {
            for (labels, histogram) in series {
                samples.extend(histogram.to_json(metric.name, labels));
            }
        }
        json!({"samples": samples})
    }
}

impl Collector for Samples {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for (metric, series) in &self.numbers {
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

        for (metric, series) in &self.histograms {
            let kind = MetricType::Histogram;
            let mut family = encoder.encode_descriptor(metric.name, metric.help, None, kind)?;

            for (Labels(labels), values) in series {
                let mut sample = family.encode_family(labels)?;
                sample.encode_histogram::<NoLabelSet>(
                    values.sum,
                    values.count,
                    &values.buckets,
                    None,
                )?;
            }
        }
        Ok(())
    }
}

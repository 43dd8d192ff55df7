//! Reads a file as its author saved it, within limits, and finds the networks in it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use rdma_cni::cni::validate::{self, Multus, Problem, Report};
use serde_json::Value;

use super::manifest;

/// The plugin's own limit on its input.
const MAX_BYTES: usize = 4 << 20;

/// How a file came to be checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Chosen {
    ByName,
    /// It is in a directory, which may also hold other YAML, such as a chart's values.
    ByDirectory,
}

/// One report for each network. A file that has none still gets one.
pub(super) fn check(path: &Path, chosen: Chosen) -> Vec<Report> {
    let reports = match read(path) {
        Ok(bytes) => check_bytes(&bytes, chosen),
        Err(cause) => Err(format!("the file cannot be read: {cause}")),
    };

    match reports {
        Ok(reports) if reports.is_empty() => vec![Report::default()],
        Ok(mut reports) => {
            for report in &mut reports {
                report.problems.extend(wrong_ending(path, report));
            }
            reports
        }
        Err(reason) => vec![Report {
            problems: vec![Problem::error(reason)],
            ..Report::default()
        }],
    }
}

/// A runtime decides by a file's ending whether it holds a list.
fn wrong_ending(path: &Path, report: &Report) -> Option<Problem> {
    let message = match (path.extension()?.to_str()?, report.is_list) {
        ("conf", true) => "the file holds a list, so its name must end in .conflist",
        ("conflist", false) => "the file's name ends in .conflist, but it has no list of plugins",
        _ => return None,
    };
    report.has_rdma.then(|| Problem::warning(message))
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };

    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_BYTES {
        return Err(io::Error::other("it is larger than 4 MiB"));
    }
    Ok(bytes)
}

fn check_bytes(bytes: &[u8], chosen: Chosen) -> Result<Vec<Report>, String> {
    // A byte order mark overrides UTF-8, as it does for kubectl.
    let (text, encoding, _) = UTF_8.decode(bytes);
    let text = text.trim_end();
    if !text.trim_start().starts_with(['{', '[']) {
        return check_yaml(text, chosen);
    }

    let mut reports = match serde_json::from_str::<Value>(text) {
        Ok(value) if manifest::is_one(&value) => return Ok(manifest::check(&value)),
        Ok(Value::Array(_)) => vec![manifest::check_bare_meta_plugins(without_brackets(text))],
        Err(_) if manifest::are_meta_plugins(text) => vec![manifest::check_bare_meta_plugins(text)],
        _ => vec![validate::network(text, &Multus::default())],
    };

    if Encoding::for_bom(bytes).is_some() {
        let warning = Problem::warning(format!(
            "the file is {} with a byte order mark, which a container runtime cannot load. Save \
             it as UTF-8 without one",
            encoding.name()
        ));
        for report in &mut reports {
            report.problems.push(warning.clone());
        }
    }
    Ok(reports)
}

fn without_brackets(array: &str) -> &str {
    let entries = array.trim().strip_prefix('[').unwrap_or(array);
    entries.strip_suffix(']').unwrap_or(entries)
}

fn check_yaml(text: &str, chosen: Chosen) -> Result<Vec<Report>, String> {
    let documents = parse_yaml(text).map_err(|error| {
        let reason: String = error.to_string().chars().take(200).collect();
        format!("the file is not JSON, and it cannot be read as YAML: {reason}")
    })?;

    if chosen == Chosen::ByName && !documents.iter().any(manifest::is_one) {
        let reason = "the file holds neither a network's configuration, which is a JSON object, \
                      nor a Kubernetes object";
        return Err(reason.into());
    }
    Ok(documents.iter().flat_map(manifest::check).collect())
}

/// The limits count what aliases expand to, so a small file cannot grow into a large tree.
fn parse_yaml(text: &str) -> Result<Vec<Value>, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: 64,
            max_nodes: 250_000,
            max_documents: 10_000,
            max_total_scalar_bytes: 2 * MAX_BYTES,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options)
}

//! Reads a file as its author saved it, within limits, and finds the networks in it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use serde_json::{Map, Value};

use super::network::{NetworkOrigin, NetworkReport, Problem};
use super::search::NetworkSearch;
use super::tree::Element;
use super::{Checked, decode};

/// The plugin's own limit on its input.
const MAX_BYTES: usize = 4 << 20;

/// How a file came to be checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Chosen {
    ByName,
    /// It is in a directory, which may also hold files that are empty or only text.
    ByDirectory,
}

/// One report for each network. A file that has none still gets one.
pub fn check_file(path: &Path, chosen: Chosen) -> Vec<Checked> {
    let mut reports = read(path)
        .map_err(|cause| format!("the file cannot be read: {cause}"))
        .and_then(|bytes| check_bytes(&bytes, path, chosen))
        .unwrap_or_else(|reason| vec![Problem::error(reason).into()]);
    if reports.is_empty() {
        reports.push(NetworkReport::default());
    }

    let mut checked = Vec::new();
    for mut report in reports {
        report.problems.extend(wrong_ending(path, &report));
        let file = path.display().to_string();
        checked.push(Checked { file, report });
    }
    checked
}

/// The configuration in a file that holds a conflist, a single configuration or one
/// NetworkAttachmentDefinition, whose name it then gets.
pub fn only_network_in(path: &Path) -> Option<Value> {
    let bytes = read(path).ok()?;
    let (text, ..) = UTF_8.decode(&bytes);
    let mut documents = decode::yaml(&text)
        .or_else(|_| decode::json(&text).map(|node| vec![node]))
        .ok()?;
    documents.retain(Element::is_collection);
    let [document] = documents.as_slice() else {
        return None;
    };

    // kubectl saves what it gets without a name as a list.
    let document = match document.get("items").items() {
        [only] => only,
        _ => document,
    };

    let Some(config) = document.get("spec").get("config").text() else {
        return serde_json::to_value(document)
            .ok()
            .filter(|_| !document.has("kind"));
    };
    let mut network: Map<String, Value> = serde_json::from_str(config).ok()?;
    network
        .entry("name")
        .or_insert(document.get("metadata").get("name").text().into());
    Some(network.into())
}

/// A runtime decides by a file's ending whether it holds a list.
fn wrong_ending(path: &Path, report: &NetworkReport) -> Option<Problem> {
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

fn check_bytes(bytes: &[u8], path: &Path, chosen: Chosen) -> Result<Vec<NetworkReport>, String> {
    // A byte order mark overrides UTF-8, as it does for kubectl.
    let (text, encoding, _) = UTF_8.decode(bytes);
    let text = text.trim_end();

    let ending = path.extension().unwrap_or_default();
    let is_for_a_runtime = ending == "conf" || ending == "conflist";
    if !is_for_a_runtime && !decode::is_json(text) {
        return check_yaml(text, chosen);
    }

    let node = decode::json_values(text).map_err(|reason| format!("the file {reason}"))?;
    let mut search = NetworkSearch::new(text);
    search.json(text, &node, NetworkOrigin::File)?;
    let mut reports = search.finish();

    if Encoding::for_bom(bytes).is_some() && !node.has("kind") {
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

fn check_yaml(text: &str, chosen: Chosen) -> Result<Vec<NetworkReport>, String> {
    let documents = decode::yaml(text).map_err(|reason| format!("the file {reason}"))?;
    if chosen == Chosen::ByName && !documents.iter().any(Element::is_collection) {
        return Err("the file holds neither a JSON nor a YAML object".into());
    }

    let mut search = NetworkSearch::new(text);
    search.yaml(&documents)?;
    Ok(search.finish())
}

//! Finds every network that has our entry, at any depth of a document and of the texts in it.

use super::network::{NetworkOrigin, NetworkReport, Problem};
use super::recognise::{self, Position};
use super::tree::Element;
use super::{decode, manifest, network};

/// kubectl's copy of the object as it once was.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

const MAX_NETWORKS: usize = 10_000;
const MAX_LEVELS_OF_TEXT: usize = 8;
/// The path to a network loses its outer steps beyond this.
const MAX_FIELD_BYTES: usize = 200;

/// Fails if the file is beyond a limit.
type Result<T = ()> = std::result::Result<T, String>;

pub(super) struct NetworkSearch {
    found: Vec<NetworkReport>,
    /// How many texts are around the current value.
    level: usize,
    /// How many more bytes of text may be decoded. Aliases can repeat a text at every level.
    room: usize,
}

impl NetworkSearch {
    pub fn new(file: &str) -> Self {
        Self {
            found: Vec::new(),
            level: 0,
            room: (64 * file.len()).min(16 << 20),
        }
    }

    pub fn finish(mut self) -> Vec<NetworkReport> {
        for report in &mut self.found {
            report.field.take_if(|field| field.is_empty());
        }
        self.found
    }

    /// Searches a whole JSON text, which `node` was decoded from.
    pub fn json(&mut self, text: &str, node: &Element, origin: NetworkOrigin) -> Result {
        if !recognise::is_for_cni(node) {
            return self.value(node, Position::ForPlugins);
        }

        // In a file of its own every network gets a report. Elsewhere only ours do.
        let report = network::check(text, origin);
        let concerns_us = origin == NetworkOrigin::File || recognise::seems_ours(text);
        if report.has_rdma || (concerns_us && !report.problems.is_empty()) {
            return self.add_embedded(report);
        }

        let start = self.found.len();
        self.children(node)?;
        if self.found.len() == start && origin == NetworkOrigin::File {
            return self.add(report);
        }
        Ok(())
    }

    pub fn yaml(&mut self, documents: &[Element]) -> Result {
        for document in documents {
            self.value(document, Position::Elsewhere)?;
        }
        Ok(())
    }

    fn value(&mut self, node: &Element, place: Position) -> Result {
        if let Some(report) = manifest::check(node) {
            return self.known_object(node, report);
        }
        if recognise::is_our_network(node, place) {
            return self.add_embedded(network::check(&node.to_json(), NetworkOrigin::Unknown));
        }
        if recognise::are_our_entries(node, place) {
            return self.add_embedded(manifest::check_bare_entries(node.items()));
        }

        if let Some(report) = manifest::check_spiderpools_entry(node) {
            self.add_embedded(report)?;
        }
        match node.text() {
            Some(text) => self.text(decode::encoded_file(text).as_deref().unwrap_or(text)),
            None => self.children(node),
        }
    }

    /// An object of a known kind may have our entry in another field than the one that counts.
    fn known_object(&mut self, object: &Element, report: NetworkReport) -> Result {
        if report.has_rdma || !report.problems.is_empty() {
            return self.add(report);
        }

        let start = self.found.len();
        self.children(object)?;
        if self.found.len() == start {
            return self.add(report);
        }

        let error = manifest::stray_entry(object);
        for stray in self.found_since(start) {
            // A network may hold others, as multus's delegates.
            let field = stray.field.as_deref().unwrap_or_default();
            if !field.starts_with("spec.config.") {
                stray.problems.extend(error.clone());
            }
        }
        Ok(())
    }

    fn children(&mut self, node: &Element) -> Result {
        for (index, item) in node.items().iter().enumerate() {
            self.child(item, Position::Elsewhere, &format!("[{index}]"))?;
        }

        let start = self.found.len();
        for (key, value) in node.members() {
            if key != LAST_APPLIED {
                self.child(value, Position::under(key), &format!("{key:.60}"))?;
            }
        }

        let name = manifest::name_of(node);
        for report in self.found_since(start) {
            report.network = report.network.take().or_else(|| name.clone());
        }
        Ok(())
    }

    /// Puts `step` before the path of whatever is found in `node`.
    fn child(&mut self, node: &Element, place: Position, step: &str) -> Result {
        let start = self.found.len();
        self.value(node, place)?;

        for report in self.found_since(start) {
            match &mut report.field {
                Some(field) if field.len() > MAX_FIELD_BYTES => {}
                Some(field) if field.is_empty() || field.starts_with('[') => {
                    field.insert_str(0, step)
                }
                Some(field) => *field = format!("{step}.{field}"),
                None => {}
            }
        }
        Ok(())
    }

    fn text(&mut self, text: &str) -> Result {
        // Most texts are names and the like, which no parser need see.
        if !text.contains(':') || !text.to_ascii_lowercase().contains("type") {
            return Ok(());
        }
        if self.level == MAX_LEVELS_OF_TEXT || text.len() > self.room {
            return Err("the file has too many texts within one another".into());
        }

        self.room -= text.len();
        self.level += 1;
        self.decode_and_search(text)?;
        self.level -= 1;
        Ok(())
    }

    fn decode_and_search(&mut self, text: &str) -> Result {
        let problem = if decode::is_json(text) {
            match decode::json_values(text) {
                Ok(node) => return self.json(text, &node, NetworkOrigin::Unknown),
                Err(reason) => Problem::error(reason),
            }
        } else {
            match decode::yaml(text) {
                Ok(documents) if documents.iter().any(Element::is_collection) => {
                    return self.yaml(&documents);
                }
                // It may be a script that writes a sound network.
                Ok(_) => Problem::warning("is neither JSON nor YAML, so it was not checked"),
                Err(reason) => Problem::error(reason),
            }
        };

        if !recognise::seems_ours(text) {
            return Ok(());
        }
        let reason = &problem.message;
        let message = format!("this text seems to hold an entry of rdma, but it {reason}");
        self.add_embedded(Problem { message, ..problem }.into())
    }

    fn found_since(&mut self, start: usize) -> &mut [NetworkReport] {
        self.found.get_mut(start..).unwrap_or_default()
    }

    /// Starts a path, which each value around the network then extends.
    fn add_embedded(&mut self, report: NetworkReport) -> Result {
        self.add(NetworkReport {
            field: Some(String::new()),
            ..report
        })
    }

    fn add(&mut self, report: NetworkReport) -> Result {
        if self.found.len() == MAX_NETWORKS {
            return Err("the file has more than 10,000 networks".into());
        }
        self.found.push(report);
        Ok(())
    }
}

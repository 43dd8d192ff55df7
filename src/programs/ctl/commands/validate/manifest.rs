//! The Kubernetes objects of which we know how they become a network.

use serde_json::json;

use super::network::{NetworkOrigin, NetworkReport, Problem, shortened};
use super::tree::Element;
use super::{decode, network};
use crate::programs::ctl::output::describe::qualified_name;

const RESOURCE_ANNOTATION: &str = "k8s.v1.cni.cncf.io/resourceName";

#[derive(Clone, Copy)]
enum Form {
    /// `spec.config` is the whole network.
    Definition,
    /// An operator puts this plugin before `spec.metaPlugins`.
    After(&'static str, NetworkOrigin),
    /// An operator writes the whole network, and takes no further plugins.
    Closed,
}

/// The kinds of multus, of sriov-network-operator and of NVIDIA's network-operator.
const KINDS: [(&str, Form); 7] = [
    ("NetworkAttachmentDefinition", Form::Definition),
    (
        "SriovNetwork",
        Form::After("sriov", NetworkOrigin::WithResource),
    ),
    (
        "SriovIBNetwork",
        Form::After("ib-sriov", NetworkOrigin::WithResource),
    ),
    (
        "OVSNetwork",
        Form::After("ovs", NetworkOrigin::WithResource),
    ),
    (
        "HostDeviceNetwork",
        Form::After("host-device", NetworkOrigin::WithResource),
    ),
    (
        "MacvlanNetwork",
        Form::After("macvlan", NetworkOrigin::WithoutResource),
    ),
    ("IPoIBNetwork", Form::Closed),
];

/// The known kind that an object has, or has misspelt. A reference to an object has none.
fn kind_of(object: &Element) -> Option<(&'static str, Form)> {
    let kind = object.get("kind").text()?;
    if kind.len() > 64 || !(object.has("metadata") || object.has("spec")) {
        return None;
    }

    let kind = kind.to_lowercase();
    let resembles =
        |known: &str| strsim::normalized_levenshtein(&kind, &known.to_lowercase()) > 0.9;
    KINDS.into_iter().find(|(known, _)| resembles(known))
}

pub(super) fn name_of(object: &Element) -> Option<String> {
    let field = |key| object.get("metadata").get(key).text().map(shortened);
    let name = field("name").or_else(|| field("generateName"));
    qualified_name(&field("namespace"), &name.filter(|name| !name.is_empty()))
}

/// Checks the network of an object, if its kind is known.
pub(super) fn check(object: &Element) -> Option<NetworkReport> {
    let (kind, form) = kind_of(object)?;
    let mut report = check_form(object, kind, form).unwrap_or_else(NetworkReport::from);

    match name_of(object) {
        Some(name) => report.network = Some(name),
        None if report.has_rdma => {
            let message = "the object has no metadata.name, or that is not a string";
            report.problems.push(Problem::error(message));
        }
        None => {}
    }
    Some(report)
}

/// The error for an entry of ours in a field of a known object that does not count.
pub(super) fn stray_entry(object: &Element) -> Option<Problem> {
    let (kind, form) = kind_of(object)?;
    let advice = match form {
        Form::Definition => "the network belongs in spec.config",
        Form::After(..) => "the field is spelt metaPlugins, and belongs in spec",
        Form::Closed => "it has no metaPlugins, so write a NetworkAttachmentDefinition",
    };
    Some(Problem::error(format!(
        "{kind} takes no plugins from here; {advice}"
    )))
}

fn check_form(object: &Element, kind: &str, form: Form) -> Result<NetworkReport, Problem> {
    if the_one(object, "kind")?.text() != Some(kind) {
        return Err(Problem::error(format!("the kind must be spelt {kind}")));
    }

    let spec = the_one(object, "spec")?;
    match form {
        Form::Definition => check_definition(object, spec),
        Form::After(first_plugin, origin) => check_meta_plugins(spec, first_plugin, origin),
        Form::Closed => Ok(NetworkReport::default()),
    }
}

/// A key's value, where a second one would hide a network.
fn the_one<'a>(node: &'a Element, key: &str) -> Result<&'a Element, Problem> {
    let last = node.get(key);
    let differs = |(name, value): &(String, Element)| name == key && value != last;
    if node.members().iter().any(differs) {
        return Err(Problem::error(format!(
            "the key {key} has two values. If these are two objects, put a line of --- between them"
        )));
    }
    Ok(last)
}

/// A field of `spec` that holds JSON as text, unless it is absent or empty.
fn embedded<'a>(spec: &'a Element, field: &str) -> Result<Option<&'a str>, Problem> {
    match the_one(spec, field)? {
        Element::Null => Ok(None),
        Element::Text(text) if text.trim().is_empty() => Ok(None),
        Element::Text(text) => Ok(Some(text)),
        _ => Err(Problem::error(format!(
            "spec.{field} must be a string that holds JSON; start it with `{field}: |`"
        ))),
    }
}

fn check_definition(object: &Element, spec: &Element) -> Result<NetworkReport, Problem> {
    // Without a configuration, multus looks for a file on the node.
    let Some(config) = embedded(spec, "config")? else {
        return Ok(NetworkReport::default());
    };
    decode::json(config).map_err(|reason| Problem::error(format!("spec.config {reason}")))?;

    let annotations = object.get("metadata").get("annotations");
    let origin = match annotations.get(RESOURCE_ANNOTATION).text() {
        Some(_) => NetworkOrigin::WithResource,
        None => NetworkOrigin::WithoutResource,
    };
    Ok(network::check(config, origin))
}

fn check_meta_plugins(
    spec: &Element,
    first_plugin: &str,
    origin: NetworkOrigin,
) -> Result<NetworkReport, Problem> {
    let Some(entries) = embedded(spec, "metaPlugins")? else {
        return Ok(NetworkReport::default());
    };
    let wrong = |reason: &str| {
        Problem::error(format!(
            "spec.metaPlugins must be JSON objects with commas between them, but it {reason}"
        ))
    };
    decode::json_values(entries).map_err(|reason| wrong(&reason))?;
    if entries.trim_start().starts_with('[') {
        return Err(wrong("has brackets around them"));
    }

    let capabilities = spec.get("capabilities").text();
    let capabilities =
        capabilities.and_then(|text| serde_json::from_str::<serde_json::Value>(text).ok());
    let first = json!({"type": first_plugin, "capabilities": capabilities});
    Ok(check_chain(&format!("{first},{entries}"), origin))
}

/// Checks the entry that Spiderpool writes itself, if this is a SpiderMultusConfig that asks for it.
pub(super) fn check_spiderpools_entry(object: &Element) -> Option<NetworkReport> {
    let adds_us = object.get("kind").text() == Some("SpiderMultusConfig")
        && *object.get("spec").get("sriov").get("rdmaIsolation") == Element::Flag(true);
    let entries = r#"{"type":"sriov"},{"type":"rdma"}"#;
    adds_us.then(|| check_chain(entries, NetworkOrigin::WithResource))
}

/// Checks entries that follow a plugin of which nothing is known.
pub(super) fn check_bare_entries(entries: &[Element]) -> NetworkReport {
    let mut chain = vec![json!({"type": "unknown"}).to_string()];
    chain.extend(entries.iter().map(Element::to_json));
    check_chain(&chain.join(","), NetworkOrigin::Unknown)
}

fn check_chain(entries: &str, origin: NetworkOrigin) -> NetworkReport {
    NetworkReport {
        is_list: false,
        ..network::check(&format!(r#"{{"plugins":[{entries}]}}"#), origin)
    }
}

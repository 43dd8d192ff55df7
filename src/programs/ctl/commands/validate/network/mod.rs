//! Checks a network before any pod uses it, with the parser that ADD uses. This needs
//! neither root nor RDMA.

mod chain;
mod entry;
mod plugin;
mod report;

pub use self::entry::OURS_ALONE;
use self::plugin::ChainEntry;
pub use self::plugin::{NetworkOrigin, is_our_type};
pub use self::report::{NetworkReport, Problem, Severity, shortened};
use crate::programs::plugin::config::{ConfigError, Netconf, Object, read_text};

/// Stands in for a name that the network lacks, or that is wrong.
const SOME_NAME: &str = "network";

/// Checks a list, a single plugin's configuration, or one entry of a list.
pub fn check(json: &str, origin: NetworkOrigin) -> NetworkReport {
    let mut report = NetworkReport::default();

    match check_into(json, origin, &mut report) {
        Ok(()) => {}
        Err(ConfigError::Undecodable(reason)) => {
            let message = format!("the configuration cannot be decoded: {reason}");
            report.problems.push(Problem::error(message));
        }
        Err(error) => report.problems.push(Problem::error(error)),
    }
    report.shorten();
    report
}

/// Fails if the network is so wrong that the rest of it cannot be checked.
fn check_into(
    json: &str,
    origin: NetworkOrigin,
    report: &mut NetworkReport,
) -> Result<(), ConfigError> {
    let text = read_text(json.as_bytes())?;
    let network = Netconf::parse(&text)?;
    if let Ok(name) = network.network() {
        report.network = Some(shortened(&name));
    }

    let is_list = network.0.raw("plugins")?.is_some();
    report.is_list = is_list;
    let plugins = plugins_of(&network, &text)?;
    report.has_rdma = plugins.iter().any(ChainEntry::is_ours);

    // An entry that was cut out of a list has neither a name nor a version, and no neighbours.
    let has_header = network.0.raw("name")?.is_some() || network.0.raw("cniVersion")?.is_some();
    let is_a_definition = matches!(
        origin,
        NetworkOrigin::WithoutResource | NetworkOrigin::WithResource
    );
    let is_whole = is_list || has_header || is_a_definition;
    if is_whole && report.has_rdma {
        report.problems.extend(check_header(&network, origin));
    }
    if is_list {
        let misplaced = entry::misplaced_keys(&network.0, "at the top level of the list");
        report.problems.extend(misplaced);
    }

    let name = report.network.as_deref().unwrap_or(SOME_NAME);
    for plugin in &plugins {
        report.problems.extend(entry::check(plugin, name, origin));
    }
    if is_whole {
        report.problems.extend(chain::check(&plugins, origin));
    }
    Ok(())
}

/// The entries of a list, or else the configuration itself, whose `text` that is.
fn plugins_of<'a>(
    network: &Netconf<'a>,
    text: &'a str,
) -> Result<Vec<ChainEntry<'a>>, ConfigError> {
    let mut objects: Vec<Object<'a>> = Vec::new();
    match network.0.get("plugins", "a list of objects")? {
        Some(entries) => objects = entries,
        None => objects.push(Netconf::parse(text)?.0),
    }
    if objects.is_empty() {
        return Err(network.0.error("plugins", "is empty"));
    }

    let mut plugins = Vec::new();
    for object in objects {
        let Some(kind) = object.get::<String>("type", "a string")? else {
            return Err(object.error("type", "is missing, so this names no plugin"));
        };
        plugins.push(ChainEntry {
            kind,
            netconf: Netconf(object),
        });
    }
    Ok(plugins)
}

/// The runtime copies a list's name and version into each of its plugins.
fn check_header(network: &Netconf<'_>, origin: NetworkOrigin) -> Vec<Problem> {
    let mut problems = Vec::new();
    if let Err(error) = network.version() {
        problems.push(Problem::error(error));
    }

    // multus gives a network a name, and a template fills in a parameter.
    let is_to_come = |name: Option<String>| name.is_none_or(|name| name.contains("${"));
    let may_be_given =
        origin != NetworkOrigin::File && network.0.text("name").is_ok_and(is_to_come);
    if let Err(error) = network.network()
        && !may_be_given
    {
        problems.push(Problem::error(error));
    }
    problems
}

//! Reads what the caller sends: the `CNI_*` variables and the network configuration.

mod environment;
#[cfg(feature = "cli")]
mod every_error;
mod json;
mod keys;
mod name_template;
mod netconf;
mod selector;
mod settings;
mod version;

#[cfg(test)]
mod tests;

pub(crate) use self::environment::{Environment, Verb};
#[cfg(feature = "cli")]
pub(crate) use self::json::Object;
pub(crate) use self::json::read_text;
pub use self::netconf::Logging;
pub(crate) use self::netconf::Netconf;
pub(crate) use self::settings::OnSharedMode;
pub(crate) use self::version::SpecVersion;
use crate::error::Error;

/// Input that we cannot act on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ConfigError {
    #[error("{0}")]
    Version(String),
    #[error("{name} {problem}")]
    Variable { name: &'static str, problem: String },
    #[error("cannot decode the configuration on stdin: {0}")]
    Undecodable(String),
    #[error("configuration key {key} {problem}")]
    Key { key: String, problem: String },
}

type Result<T> = std::result::Result<T, ConfigError>;

/// The spec's rule for container IDs and network names, which also makes one safe in a path.
fn check_identifier(what: &'static str, text: &str) -> crate::Result<()> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    if text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_allowed) {
        return Ok(());
    }

    let rule = "a letter or a digit, followed by letters, digits and _ . -";
    Err(Error::invalid(what, text, rule))
}

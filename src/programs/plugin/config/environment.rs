//! The `CNI_*` variables.

use std::ffi::OsString;
use std::path::PathBuf;

use super::{ConfigError, Result, SpecVersion, check_identifier};
use crate::types::link::check_interface_name;
use crate::types::pod::PodName;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Add,
    Del,
    Check,
    Gc,
    Status,
    Version,
}

impl Verb {
    const ALL: [Self; 6] = [
        Self::Add,
        Self::Del,
        Self::Check,
        Self::Gc,
        Self::Status,
        Self::Version,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Add => "ADD",
            Self::Del => "DEL",
            Self::Check => "CHECK",
            Self::Gc => "GC",
            Self::Status => "STATUS",
            Self::Version => "VERSION",
        }
    }

    pub fn check_version(self, version: SpecVersion) -> Result<()> {
        let least = match self {
            Self::Check => SpecVersion(0, 4, 0),
            Self::Gc | Self::Status => SpecVersion(1, 1, 0),
            _ => return Ok(()),
        };
        if version < least {
            let verb = self.name();
            return Err(ConfigError::Version(format!(
                "{verb} needs cniVersion {least} or later, not {version}"
            )));
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Environment<'a>(pub &'a dyn Fn(&str) -> Option<OsString>);

impl Environment<'_> {
    /// libcni exports the variables that a verb does not use as empty strings.
    fn optional(self, name: &str) -> Option<OsString> {
        self.0(name).filter(|value| !value.is_empty())
    }

    fn required(
        self,
        name: &'static str,
        check: impl Fn(&str) -> crate::Result<()>,
    ) -> Result<String> {
        let wrong = |problem: String| Err(ConfigError::Variable { name, problem });

        let Some(value) = self.optional(name) else {
            return wrong("is not set".into());
        };
        let Ok(text) = value.into_string() else {
            return wrong("is not UTF-8".into());
        };
        if let Err(error) = check(&text) {
            return wrong(format!("is wrong: {error}"));
        }
        Ok(text)
    }

    pub fn verb(self) -> Result<Verb> {
        let text = self.required("CNI_COMMAND", |_| Ok(()))?;
        match Verb::ALL.into_iter().find(|verb| verb.name() == text) {
            Some(verb) => Ok(verb),
            None => Err(ConfigError::Variable {
                name: "CNI_COMMAND",
                problem: format!("is {text:?}, not ADD, DEL, CHECK, GC, STATUS or VERSION"),
            }),
        }
    }

    pub fn container_id(self) -> Result<String> {
        self.required("CNI_CONTAINERID", |id| check_identifier("container ID", id))
    }

    pub fn ifname(self) -> Result<String> {
        self.required("CNI_IFNAME", check_interface_name)
    }

    /// `CNI_NETNS` as an absolute path, since the record outlives the caller's working directory.
    pub fn netns(self) -> Result<PathBuf> {
        let path = self.required("CNI_NETNS", |_| Ok(()))?;
        Ok(std::path::absolute(&path).unwrap_or_else(|_| path.into()))
    }

    pub fn allows_own_netns(self) -> bool {
        self.optional("CNI_NETNS_OVERRIDE")
            .is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"))
    }

    /// The pod's name, from `CNI_ARGS`, which never fails a call.
    pub fn pod_name(self) -> PodName {
        PodName::from_arguments(|key| self.argument(key))
    }

    /// podman sends a `K8S_POD_NAME` too, but no namespace.
    pub fn is_kubernetes_pod(self) -> bool {
        self.argument("K8S_POD_NAMESPACE").is_some()
    }

    fn argument(self, key: &str) -> Option<String> {
        first_value(&self.optional("CNI_ARGS")?.to_string_lossy(), key)
    }
}

/// The first value of a key in `KEY=value;KEY=value`. That one counts, since the runtime's own come
/// before whatever a pod's annotations add.
fn first_value(arguments: &str, key: &str) -> Option<String> {
    for pair in arguments.split(';') {
        if let Some((name, value)) = pair.split_once('=')
            && name.trim() == key
            && !value.trim().is_empty()
        {
            return Some(value.trim().to_owned());
        }
    }
    None
}

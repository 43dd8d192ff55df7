//! The version and error objects.
//!
//! These two types are all that we take from `cni-plugin`. The rest of it refuses version 0.3.1,
//! GC, STATUS and upper-case container IDs, loses result fields, and exits the process.

use cni_plugin::reply::{ErrorReply, VersionReply};

use super::config::{SpecVersion, Verb};
use super::error::CniError;
use crate::text::bounded;

pub(super) const LATEST: SpecVersion = SpecVersion(1, 1, 0);

/// `cni-plugin` does not export its version type, so this cannot name it.
fn convert<T: From<(u64, u64, u64)>>(SpecVersion(major, minor, patch): SpecVersion) -> T {
    (major.into(), minor.into(), patch.into()).into()
}

pub(super) fn versions(asked: Option<SpecVersion>) -> String {
    let reply = VersionReply {
        cni_version: convert(asked.unwrap_or(LATEST)),
        supported_versions: SpecVersion::ALL.map(convert).into(),
    };
    serde_json::to_string(&reply).unwrap_or_default()
}

pub(super) fn error(version: SpecVersion, error: &CniError, verb: Option<Verb>) -> String {
    let mut message = bounded(error.message.clone());
    if verb == Some(Verb::Del) {
        message = without_success_phrases(message);
    }

    let reply = ErrorReply {
        cni_version: convert(version),
        code: error.code,
        msg: &message,
        details: error.remedy.into(),
    };
    serde_json::to_string(&reply).unwrap_or_default()
}

/// containerd and multus take a DEL error that holds one of these phrases for a success.
fn without_success_phrases(mut message: String) -> String {
    for phrase in ["not found", "no such file or directory"] {
        while let Some(start) = message.to_ascii_lowercase().find(phrase) {
            message.replace_range(start..start + phrase.len(), "missing");
        }
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    #[test]
    fn a_del_error_never_reads_as_success() {
        let failure = CniError::from(Error::io("read", "/not found", nix::errno::Errno::ENOENT));
        assert!(
            error(LATEST, &failure, Some(Verb::Del))
                .contains("cannot read /missing: missing (os error 2)")
        );
        assert!(error(LATEST, &failure, Some(Verb::Add)).contains("No such file or directory"));
    }
}

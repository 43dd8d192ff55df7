//! Every key that a configuration may have, and what was probably meant by any other.

use std::fmt;

use super::Netconf;
use super::json::Object;

/// The keys that the plugin acts on, by their whole paths. docs/configuration.md describes each.
pub const OURS: [&str; 19] = [
    "deviceID",
    "pciBusID",
    "rdmaDevice",
    "claimedDevices",
    "moveParentDevice",
    "evictHostUsers",
    "onSharedMode",
    "rdmaDeviceName",
    "rdmaQoS",
    "rdmaQoS.tos",
    "rdmaQoS.dscp",
    "rdmaQoS.tc",
    "dataDir",
    "logFile",
    "args.cni.debug",
    "args.cni.rdmaDeviceName",
    "capabilities.CNIDeviceInfoFile",
    "capabilities.deviceID",
    "runtimeConfig.CNIDeviceInfoFile",
];

/// The keys that the CNI specification and its conventions give every plugin. Those under
/// `cni.dev/` are its too.
const OF_CNI: [&str; 13] = [
    "args.cni.ips",
    "args.cni.labels",
    "args.cni.mac",
    "cniVersion",
    "cniVersions",
    "name",
    "type",
    "args",
    "capabilities",
    "runtimeConfig",
    "prevResult",
    "ipam",
    "dns",
];

/// Longer keys are cut to this, which bounds both the comparisons and the messages.
const MAX_KEY_CHARS: usize = 60;
/// A key that is the start of one of ours is taken for that from this length on.
const MIN_STEM_CHARS: usize = 8;
/// From this similarity on, a key is taken for a misspelling of one of ours. 1 means the same.
const MISSPELT: f64 = 0.7;
/// Below this similarity, the nearest key is not worth suggesting.
const UNRELATED: f64 = 0.4;

/// A key that the plugin ignores.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct UnknownKey {
    path: String,
    nearest: Option<&'static str>,
    /// Whether its author most likely meant it for this plugin.
    pub looks_like_ours: bool,
}

impl UnknownKey {
    /// `prefix` is the path of the key's object, with a dot at its end unless it is empty.
    fn new(prefix: &str, key: &str) -> Self {
        let key: String = key.chars().take(MAX_KEY_CHARS).collect();
        let (nearest, similarity) = nearest_key(prefix, &key);
        let names_rdma = key.to_ascii_lowercase().starts_with("rdma");
        let is_cut_short = key.len() >= MIN_STEM_CHARS && nearest.starts_with(&key);

        Self {
            path: format!("{prefix}{key}"),
            nearest: (similarity >= UNRELATED).then_some(nearest),
            looks_like_ours: prefix == "rdmaQoS."
                || names_rdma
                || is_cut_short
                || similarity >= MISSPELT,
        }
    }
}

impl fmt::Display for UnknownKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the plugin ignores the unknown key {:?}", self.path)?;
        let Some(nearest) = self.nearest else {
            return Ok(());
        };

        if self.path.starts_with("args.cni.") && !nearest.starts_with("args.cni.") {
            write!(f, "; did you mean {nearest}, at the top level?")
        } else {
            write!(f, "; did you mean {nearest}?")
        }
    }
}

/// The key of ours that is most like `key`, and their similarity. Of two that are equally near, the
/// one in the same object wins.
fn nearest_key(prefix: &str, key: &str) -> (&'static str, f64) {
    let key = simplified(key);
    let mut best = ("", (0.0, false));

    for path in OURS {
        let name = path.rsplit('.').next().unwrap_or(path);
        // People also write a whole path as one key, or leave out the "rdma".
        let spellings = [name, path, name.trim_start_matches("rdma")];

        for spelling in spellings {
            let similarity = strsim::normalized_levenshtein(&key, &simplified(spelling));
            let rank = (similarity, path.strip_prefix(prefix) == Some(name));
            if rank > best.1 {
                best = (path, rank);
            }
        }
    }
    let (path, (similarity, _)) = best;
    (path, similarity)
}

/// A key in lower case, without the marks between its words.
fn simplified(key: &str) -> String {
    key.to_ascii_lowercase().replace(['_', '-', '.', ' '], "")
}

fn is_known(prefix: &str, key: &str) -> bool {
    let is_this_key = |path: &&str| {
        let name = path.strip_prefix(prefix).unwrap_or(".");
        !name.contains('.') && name.eq_ignore_ascii_case(key)
    };
    let is_reserved = prefix.is_empty() && key.starts_with("cni.dev/");

    is_reserved || OURS.iter().chain(&OF_CNI).any(is_this_key)
}

impl Netconf<'_> {
    /// The keys that the plugin ignores. Only a runtime writes `runtimeConfig` and `prevResult`,
    /// and `args` is for anybody's use, so of these only `args.cni` is looked into.
    pub fn unknown_keys(&self) -> Vec<UnknownKey> {
        // A value that is no object is an error where it is read.
        let nested: [Object<'_>; 3] = [
            self.0.object("rdmaQoS").unwrap_or_default(),
            self.0.object("capabilities").unwrap_or_default(),
            self.pod_arguments().unwrap_or_default(),
        ];

        let mut unknown = Vec::new();
        for object in [&self.0].into_iter().chain(&nested) {
            for key in object.keys() {
                if !is_known(object.prefix(), key) {
                    unknown.push(UnknownKey::new(object.prefix(), key));
                }
            }
        }
        unknown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unknown_keys(text: &str) -> Vec<UnknownKey> {
        Netconf::parse(text).unwrap().unknown_keys()
    }

    #[test]
    fn a_misspelt_or_misplaced_key_leads_to_the_right_one() {
        for (text, meant) in [
            (r#"{"rdmaDevName":"r"}"#, "rdmaDeviceName"),
            (r#"{"rdma_device":"r"}"#, "rdmaDevice"),
            (r#"{"deviceName":"r"}"#, "rdmaDeviceName"),
            (r#"{"tos":96}"#, "rdmaQoS.tos"),
            (r#"{"DSCP":26}"#, "rdmaQoS.dscp"),
            (r#"{"qos":{}}"#, "rdmaQoS"),
            (r#"{"rdmaQoS.tos":96}"#, "rdmaQoS.tos"),
            (r#"{"rdmaQoS":{"dcsp":26}}"#, "rdmaQoS.dscp"),
            (r#"{"debug":true}"#, "args.cni.debug"),
            (r#"{"args":{"cni":{"rdmaQoS":{}}}}"#, "rdmaQoS"),
            (
                r#"{"args":{"cni":{"rdmaDevName":"r"}}}"#,
                "args.cni.rdmaDeviceName",
            ),
            (r#"{"moveParent":true}"#, "moveParentDevice"),
        ] {
            let [key] = &unknown_keys(text)[..] else {
                panic!("{text}")
            };
            assert_eq!(key.nearest, Some(meant), "{text}");
            assert!(key.looks_like_ours, "{text}");
        }
    }

    #[test]
    fn other_programs_keys_do_not_look_like_ours() {
        let text = r#"{"vlan":1,"mtu":9000,"master":"e","logLevel":"x","ipMasq":true,
                       "args":{"cni":{"vlanId":1,"pool":"m"}},"capabilities":{"portMappings":true}}"#;
        let keys = unknown_keys(text);

        assert_eq!(keys.len(), 8);
        assert!(keys.iter().all(|key| !key.looks_like_ours), "{keys:?}");
    }

    #[test]
    fn known_keys_match_in_any_case() {
        let text = r#"{"TYPE":"rdma","RdmaQos":{"TOS":96},"cni.dev/attachments":[],"prevResult":{"x":1},
                       "args":{"labels":[],"CNI":{"Debug":true}},"runtimeConfig":{"mac":"m"}}"#;
        assert_eq!(unknown_keys(text), []);
    }
}

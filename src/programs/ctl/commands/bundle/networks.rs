//! The node's networks that use our plugin, without any value that could be a credential.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::programs::ctl::commands::validate::{directories_of_runtime, files_in, only_network_in};

/// Where the runtime and multus keep each pod's calls. A NetworkAttachmentDefinition is nowhere else
/// on a node.
const CACHES: [&str; 2] = ["/var/lib/cni/results", "/var/lib/cni/multus/results"];

/// The keys whose values we know to be harmless: CNI's, ours, and those of the usual plugins.
const HARMLESS: &str = "cniVersion name type plugins capabilities args cni debug \
    deviceID pciBusID rdmaDevice rdmaDeviceName rdmaQoS dscp tos tc moveParentDevice evictHostUsers \
    onSharedMode dataDir logFile \
    device master mode mtu vlan vlanQoS link_state spoofchk trust pkey rdmaIsolation \
    ipam subnet range ranges rangeStart rangeEnd gateway routes dst gw addresses address";

pub(super) fn that_use_us(conf_dir: &Path) -> Vec<Value> {
    let mut found = Vec::new();
    for directory in directories_of_runtime(conf_dir) {
        let files = files_in(&directory).unwrap_or_default();
        found.extend(files.iter().filter_map(|file| only_network_in(file)));
    }
    for cache in CACHES {
        let files = fs::read_dir(cache).into_iter().flatten().flatten();
        found.extend(files.filter_map(|file| network_of_call(&file.path())));
    }

    found.retain(uses_us);
    found.iter_mut().for_each(keep_only_harmless);
    found.sort_by_cached_key(Value::to_string);
    found.dedup();
    found
}

fn network_of_call(path: &Path) -> Option<Value> {
    let call: Value = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    let config = BASE64_STANDARD.decode(call.get("config")?.as_str()?).ok()?;
    serde_json::from_slice(&config).ok()
}

fn uses_us(network: &Value) -> bool {
    let plugins = network["plugins"].as_array().into_iter().flatten();
    plugins
        .chain([network])
        .any(|plugin| plugin["type"] == "rdma")
}

/// Any other key stays, since it may be a misspelling, but only a flag's value does.
fn keep_only_harmless(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(keep_only_harmless),
        Value::Object(members) => {
            for (key, member) in members {
                if HARMLESS
                    .split(' ')
                    .any(|harmless| harmless.eq_ignore_ascii_case(key))
                {
                    keep_only_harmless(member);
                } else if !member.is_boolean() {
                    *member = "(left out)".into();
                }
            }
        }
        _ => {}
    }
}

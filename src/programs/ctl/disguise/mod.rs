//! Gives each pod, namespace and host in a bundle or a report a made-up name, the same in every file.

mod addresses;

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use nix::sys::utsname::uname;
use serde_json::Value;

use self::addresses::Addresses;
use super::context::Context;
use super::system::sysfs_copy::{SysfsCopy, SysfsEntry};

/// These tell nothing of a site, and are words of our own messages and paths.
const COMMON: [&str; 3] = ["default", "kube-system", "rdma"];
/// The values of these keys are our own words, which a pod can also be named.
const FIXED: [&str; 6] = ["check", "status", "verb", "type", "location", "role"];
/// The journal's limit, which is above Kubernetes'.
const MAX_NAME_BYTES: usize = 260;
/// A shorter name is a part of many words, and a longer one may have been cut.
const TELLING_BYTES: Range<usize> = 4..12;

#[derive(Default)]
pub struct Disguise {
    names: Names,
    /// Those that pods' devices have, which can be made from a pod's. No other name is in sysfs.
    device_names: Names,
    addresses: Addresses,
}

impl Disguise {
    pub fn for_host() -> Self {
        let mut disguise = Self::default();
        if let Ok(system) = uname() {
            let host = system.nodename().to_string_lossy();
            disguise.names.learn("host", &host);
            disguise
                .names
                .learn("host", host.split('.').next().unwrap_or_default());
        }
        disguise
    }

    pub fn for_node<'a>(context: &Context, documents: impl Iterator<Item = &'a Value>) -> Self {
        let mut disguise = Self::for_host();
        for document in documents {
            disguise.learn_from(document);
        }

        // doctor's messages also name pods that have no record yet.
        for call in context.inventory().unwrap_or_default().stuck_calls {
            disguise
                .names
                .learn("namespace", &call.namespace.unwrap_or_default());
            disguise.names.learn("pod", &call.pod.unwrap_or_default());
        }
        disguise
    }

    /// Finds the names in a bundle's documents.
    fn learn_from(&mut self, value: &Value) {
        let text = |pointer: &str| value.pointer(pointer).and_then(Value::as_str);
        for (kind, pointer) in [
            ("namespace", "/namespace"),
            ("pod", "/pod"),
            ("pod", "/pod/name"),
            ("uid", "/pod/uid"),
            ("uid", "/uid"),
            ("container", "/container"),
            ("claim", "/claim"),
        ] {
            // A claim's name starts with its namespace.
            for name in text(pointer).unwrap_or_default().rsplit('/') {
                self.names.learn(kind, name);
            }
        }
        if let Some((namespace, _)) = text("/pod_prefix").and_then(|prefix| prefix.split_once('_'))
        {
            self.names.learn("namespace", namespace);
        }
        if let Some(pod) = text("/pod") {
            self.learn_names_made_from(pod, value);
        }
        for (in_pod, on_host) in [
            ("/name", "/host_name"),
            ("/name_in_pod", "/device"),
            ("/containerRdmaDevName", "/sandboxRdmaDevName"),
        ] {
            if let (Some(name), Some(host_name)) = (text(in_pod), text(on_host)) {
                self.device_names.keep(host_name);
                self.device_names.learn("renamed", name);
            }
        }

        match value {
            Value::Array(items) => items.iter().for_each(|item| self.learn_from(item)),
            Value::Object(members) => members.values().for_each(|member| self.learn_from(member)),
            Value::String(message) => self.learn_from_message(message),
            _ => {}
        }
    }

    /// `rdmaDeviceName` can put a pod's name, or its start, in the middle of a word. A call that failed or
    /// only warned has that word in no field of its own.
    fn learn_names_made_from(&mut self, pod: &str, call: &Value) {
        let start = &pod[..pod.floor_char_boundary(TELLING_BYTES.end)];
        if start.len() < TELLING_BYTES.start {
            return;
        }

        let texts = format!("{} {}", call["message"], call["warnings"]);
        let is_a_gap = |c: char| !c.is_alphanumeric() && !"_-.".contains(c);
        for word in texts.split(is_a_gap).map(|word| word.trim_end_matches('.')) {
            if word.contains(start) && word != pod {
                self.device_names.learn("renamed", word);
            }
        }
    }

    /// A message can name a pod whose own calls have left the journal. A namespace's file can have any
    /// name.
    fn learn_from_message(&mut self, message: &str) {
        let after = |marker: &'static str| {
            let rests = message.split(marker).skip(1);
            rests.filter_map(|rest| rest.split([' ', ',', ';', ':', ')']).next())
        };
        for (namespace, pod) in after("pod ").filter_map(|name| name.split_once('/')) {
            self.names.learn("namespace", namespace);
            self.names.learn("pod", pod.trim_end_matches('.'));
        }
        for name in after("/netns/") {
            self.names.learn("netns", name);
        }
    }

    /// A message that stands in no document.
    pub fn in_message(&mut self, message: &str) -> String {
        self.learn_from_message(message);
        self.in_document(message)
    }

    pub fn apply_to_json(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.in_document(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.apply_to_json(item)),
            // A record has GUIDs as keys.
            Value::Object(members) => {
                for (key, mut member) in std::mem::take(members) {
                    if !FIXED.contains(&key.as_str()) {
                        self.apply_to_json(&mut member);
                    }
                    members.insert(self.addresses.replace_in(&key), member);
                }
            }
            _ => {}
        }
    }

    pub fn apply_to_tree(&mut self, tree: SysfsCopy) -> SysfsCopy {
        let mut new = SysfsCopy::default();
        for (path, entry) in tree.entries {
            // Broadcom's firmware has versions such as 227.0.134.0.
            let is_a_version = path.ends_with("fw_ver") || path.ends_with("version");
            let entry = match entry {
                SysfsEntry::File(text) if !is_a_version => SysfsEntry::File(self.in_sysfs(&text)),
                SysfsEntry::Link(target) => SysfsEntry::Link(self.in_path(&target)),
                other => other,
            };
            new.entries.insert(self.in_path(&path), entry);
        }
        new
    }

    fn in_path(&mut self, path: &Path) -> PathBuf {
        path.iter()
            .map(|name| self.in_sysfs(&name.to_string_lossy()))
            .collect()
    }

    pub fn in_sysfs(&mut self, text: &str) -> String {
        let new_name = self.device_names.0.get(text).cloned().flatten();
        new_name.unwrap_or_else(|| self.addresses.replace_in(text))
    }

    fn in_document(&mut self, text: &str) -> String {
        let text = Names::replace_in(&[&self.device_names, &self.names], text);
        self.addresses.replace_in(&text)
    }
}

/// Each name, and its new one unless it is to be kept.
#[derive(Default)]
struct Names(HashMap<String, Option<String>>);

impl Names {
    fn learn(&mut self, kind: &str, name: &str) {
        if !name.is_empty() && !COMMON.contains(&name) {
            let new = format!("{kind}-{}", self.0.len() + 1);
            self.0.entry(name.into()).or_insert(Some(new));
        }
    }

    fn keep(&mut self, name: &str) {
        self.0.insert(name.into(), None);
    }

    /// Replaces each name that has no letter or digit beside it, the longest first.
    fn replace_in(tables: &[&Self], text: &str) -> String {
        let is_a_gap = |c: char| !c.is_alphanumeric();
        let mut replaced = String::new();
        let mut rest = text;

        while let Some(first) = rest.chars().next() {
            let ends = rest
                .match_indices(is_a_gap)
                .map(|(end, _)| end)
                .chain([rest.len()]);
            let words = ends
                .take_while(|end| *end <= MAX_NAME_BYTES)
                .map(|end| &rest[..end]);
            let start = text.len() - rest.len();
            let known = words
                .filter(|word| !is_in_a_number(text, start..start + word.len()))
                .filter_map(|word| tables.iter().find_map(|table| table.0.get_key_value(word)));

            let length = match known.last() {
                Some((old, new)) => {
                    replaced += new.as_ref().unwrap_or(old);
                    old.len()
                }
                None => {
                    let word = rest
                        .find(is_a_gap)
                        .unwrap_or(rest.len())
                        .max(first.len_utf8());
                    replaced += &rest[..word];
                    word
                }
            };
            rest = &rest[length..];
        }
        replaced
    }
}

/// Whether a part of a text is only one field of an address, a bus ID or a time, as a pod that is named
/// `168` is of 192.168.7.21.
fn is_in_a_number(text: &str, part: Range<usize>) -> bool {
    let is_of_a_number = |c: &char| c.is_ascii_hexdigit() || ":.".contains(*c);
    if !text[part.clone()].chars().all(|c| is_of_a_number(&c)) {
        return false;
    }

    // Three fields lie within this many characters.
    let before = text[..part.start]
        .chars()
        .rev()
        .take(10)
        .take_while(is_of_a_number);
    let after = text[part.end..].chars().take(10).take_while(is_of_a_number);
    let separators = before.chain(after).filter(|c| !c.is_ascii_hexdigit());
    separators.count() >= 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_that_is_named_like_a_field_spoils_no_address() {
        let message = "pod team/168 has 192.168.7.21 on 0000:3b:00.0, as has pod team/3b: 168.";
        assert_eq!(
            Disguise::default().in_message(message),
            "pod namespace-1/pod-2 has 240.1.1.1 on 0000:3b:00.0, as has pod namespace-1/pod-3: pod-2."
        );
    }
}

//! JSON read as Go reads it: keys in any case, `null` for absent, unknown keys ignored. A value stays
//! raw text until it is asked for, so no input builds a large tree.

use std::fmt;
use std::io::Read;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{ConfigError, Result};

const MAX_BYTES: usize = 4 << 20;
const MAX_DEPTH: usize = 128;
const MAX_KEYS: usize = 10_000;

/// Reads stdin within the limits. Bytes that are not UTF-8 become U+FFFD, as in Go.
pub(in crate::cni) fn read_text(stdin: impl Read) -> Result<String> {
    let undecodable = |reason: &str| Err(ConfigError::Undecodable(reason.into()));
    let mut bytes = Vec::with_capacity(4096);
    if let Err(error) = stdin.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes) {
        return undecodable(&error.to_string());
    }
    match bytes.as_slice() {
        _ if bytes.len() > MAX_BYTES => undecodable("it is larger than 4 MiB"),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [_, 0, ..] | [0, ..] => {
            undecodable("it is UTF-16; save it as UTF-8")
        }
        _ if depth(&bytes) > MAX_DEPTH => undecodable("it is nested deeper than 128 levels"),
        [0xef, 0xbb, 0xbf, text @ ..] | text => Ok(String::from_utf8_lossy(text).into_owned()),
    }
}

/// serde_json does not limit the depth of what it skips.
fn depth(bytes: &[u8]) -> usize {
    let (mut level, mut deepest, mut in_string, mut escaped) = (0usize, 0, false, false);
    for byte in bytes {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => level += 1,
            b'}' | b']' if !in_string => level = level.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(level);
    }
    deepest
}

/// A JSON object, which knows where in the configuration it is.
#[derive(Default)]
pub(super) struct Object<'a> {
    prefix: String,
    entries: Vec<(String, &'a RawValue)>,
}

impl<'a> Object<'a> {
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    pub fn bad(&self, key: &str, problem: impl fmt::Display) -> ConfigError {
        ConfigError::Key {
            key: format!("{}{key}", self.prefix),
            problem: problem.to_string(),
        }
    }

    /// A key's value, unless that is `null` or the empty string.
    pub fn raw(&self, key: &str) -> Result<Option<&'a RawValue>> {
        let spellings = self
            .entries
            .iter()
            .filter(|(name, _)| name.eq_ignore_ascii_case(key));
        let mut present = spellings.filter(|(_, value)| !matches!(value.get(), "null" | "\"\""));
        let Some((first_name, first)) = present.next() else {
            return Ok(None);
        };
        let tokens = |value: &'a RawValue| {
            value
                .get()
                .bytes()
                .filter(|byte| !byte.is_ascii_whitespace())
        };
        match present.find(|(_, value)| !tokens(value).eq(tokens(first))) {
            Some((name, _)) => Err(self.bad(
                key,
                format!("has two values, as {first_name:?} and as {name:?}"),
            )),
            None => Ok(Some(first)),
        }
    }

    /// `expected` completes "must be".
    pub fn get<T: Deserialize<'a>>(&self, key: &str, expected: &str) -> Result<Option<T>> {
        let decode = |value: &'a RawValue| {
            serde_json::from_str(value.get()).map_err(|_| {
                let shown: String = value.get().chars().take(60).collect();
                self.bad(key, format!("must be {expected}, not {shown}"))
            })
        };
        self.raw(key)?.map(decode).transpose()
    }

    /// A string without the spaces around it. An empty one is absent.
    pub fn text(&self, key: &str) -> Result<Option<String>> {
        let text: Option<String> = self.get(key, "a string")?;
        Ok(text
            .map(|text| text.trim().to_owned())
            .filter(|text| !text.is_empty()))
    }

    pub fn parsed<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> crate::Result<T>,
    ) -> Result<Option<T>> {
        self.text(key)?
            .map(|text| parse(&text).map_err(|error| self.bad(key, format!("is wrong: {error}"))))
            .transpose()
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.get(key, "true or false")?.unwrap_or(false))
    }

    /// A nested object. An absent one is empty.
    pub fn object(&self, key: &str) -> Result<Self> {
        let object: Self = self.get(key, "an object")?.unwrap_or_default();
        Ok(Self {
            prefix: format!("{}{key}.", self.prefix),
            ..object
        })
    }

    /// A list of objects, each decoded in its turn. An absent list is empty.
    pub fn objects(&self, key: &str) -> Result<impl Iterator<Item = Result<Self>>> {
        let items: Vec<Option<&'a RawValue>> = self.get(key, "a list")?.unwrap_or_default();
        Ok(items.into_iter().flatten().map(move |item| {
            let object =
                Self::parse(item.get()).map_err(|_| self.bad(key, "must hold only objects"))?;
            Ok(Self {
                prefix: format!("{}{key}[].", self.prefix),
                ..object
            })
        }))
    }

    /// The object again, with `key` set to the JSON text `value` and all else as it was written.
    pub fn with(&self, key: &str, value: &str) -> String {
        let others = self
            .entries
            .iter()
            .filter(|(name, _)| !name.eq_ignore_ascii_case(key));
        let entries = [(key, value)]
            .into_iter()
            .chain(others.map(|(name, value)| (name.as_str(), value.get())));
        let entries: Vec<_> = entries
            .map(|(name, value)| format!("{}:{value}", serde_json::Value::from(name)))
            .collect();
        format!("{{{}}}", entries.join(","))
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_map(Object::default())
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> std::result::Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            if self.entries.len() == MAX_KEYS {
                return Err(serde::de::Error::custom(
                    "an object has more than 10,000 keys",
                ));
            }
            self.entries.push(entry);
        }
        Ok(self)
    }
}

//! JSON read as Go reads it: keys in any case, `null` for absent, unknown keys ignored. A value
//! stays raw text until it is asked for, so no input builds a large tree, and no depth of nesting
//! fails a verb that does not read the key.

use std::fmt;
use std::io::Read;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{ConfigError, Result};

const MAX_BYTES: usize = 4 << 20;
const MAX_KEYS: usize = 10_000;

/// Reads stdin within the limits. Bytes that are not UTF-8 become U+FFFD, as in Go.
pub(crate) fn read_text(stdin: impl Read) -> Result<String> {
    let undecodable = |reason: &str| Err(ConfigError::Undecodable(reason.into()));

    let mut bytes = Vec::new();
    if let Err(error) = stdin.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes) {
        return undecodable(&error.to_string());
    }

    if bytes.len() > MAX_BYTES {
        return undecodable("it is larger than 4 MiB");
    }

    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(text.into_owned())
}

fn differ_beyond_white_space(a: &RawValue, b: &RawValue) -> bool {
    let is_significant = |byte: &u8| !byte.is_ascii_whitespace();
    let a = a.get().bytes().filter(is_significant);
    let b = b.get().bytes().filter(is_significant);
    a.ne(b)
}

/// A JSON object, which knows where in the configuration it is.
#[derive(Default)]
pub(crate) struct Object<'a> {
    prefix: String,
    entries: Vec<(String, &'a RawValue)>,
}

impl<'a> Object<'a> {
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    /// The path to this object, with a dot at its end. It is empty at the top level.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The keys, as they were written.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|(key, _)| key.as_str())
    }

    /// An error that names the key by its whole path.
    pub fn error(&self, key: &str, problem: impl fmt::Display) -> ConfigError {
        ConfigError::Key {
            key: format!("{}{key}", self.prefix),
            problem: problem.to_string(),
        }
    }

    /// A key's value, unless that is `null` or the empty string. Two spellings of the key must
    /// agree.
    pub fn raw(&self, key: &str) -> Result<Option<&'a RawValue>> {
        let mut first: Option<(&str, &'a RawValue)> = None;

        for (name, value) in &self.entries {
            if !name.eq_ignore_ascii_case(key) || matches!(value.get(), "null" | "\"\"") {
                continue;
            }
            match first {
                None => first = Some((name, value)),
                Some((first_name, first_value))
                    if differ_beyond_white_space(first_value, value) =>
                {
                    let problem = if first_name == name {
                        "has two values".to_owned()
                    } else {
                        format!("has two values, as {first_name:?} and as {name:?}")
                    };
                    return Err(self.error(key, problem));
                }
                Some(_) => {}
            }
        }
        Ok(first.map(|(_, value)| value))
    }

    /// Decodes a key's value. `expected` completes "must be".
    pub fn get<T: Deserialize<'a>>(&self, key: &str, expected: &str) -> Result<Option<T>> {
        let Some(value) = self.raw(key)? else {
            return Ok(None);
        };

        match serde_json::from_str(value.get()) {
            Ok(decoded) => Ok(Some(decoded)),
            Err(_) => {
                let shown: String = value.get().chars().take(60).collect();
                Err(self.error(key, format!("must be {expected}, not {shown}")))
            }
        }
    }

    /// A string without the spaces around it. An empty one is absent.
    pub fn text(&self, key: &str) -> Result<Option<String>> {
        let text: String = self.get(key, "a string")?.unwrap_or_default();
        match text.trim() {
            "" => Ok(None),
            trimmed => Ok(Some(trimmed.to_owned())),
        }
    }

    /// A string, checked and converted by `parse`.
    pub fn parsed<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> crate::Result<T>,
    ) -> Result<Option<T>> {
        let Some(text) = self.text(key)? else {
            return Ok(None);
        };

        match parse(&text) {
            Ok(value) => Ok(Some(value)),
            Err(error) => Err(self.error(key, format!("is wrong: {error}"))),
        }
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

        let decode = move |item: &'a RawValue| match Self::parse(item.get()) {
            Ok(object) => Ok(Self {
                prefix: format!("{}{key}[].", self.prefix),
                ..object
            }),
            Err(_) => Err(self.error(key, "must hold only objects")),
        };
        Ok(items.into_iter().flatten().map(decode))
    }

    /// The object again, with `key` set to the JSON text `value` and all else as it was written.
    pub fn with(&self, key: &str, value: &str) -> String {
        let member = |name: &str, value: &str| format!("{}:{value}", Value::from(name));

        let mut members = vec![member(key, value)];
        for (name, value) in &self.entries {
            if !name.eq_ignore_ascii_case(key) {
                members.push(member(name, value.get()));
            }
        }
        format!("{{{}}}", members.join(","))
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

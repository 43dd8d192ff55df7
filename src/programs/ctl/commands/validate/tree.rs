//! A JSON or YAML document. Unlike `serde_json::Value` it keeps both values of a doubled key, so
//! that a doubled label does no harm, and a doubled `spec` hides no network.

use std::fmt;

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Number;

#[derive(PartialEq, Serialize)]
#[serde(untagged)]
pub(super) enum Element {
    Null,
    Flag(bool),
    Number(Number),
    Text(String),
    List(Vec<Element>),
    #[serde(serialize_with = "serialize_map")]
    Map(Vec<(String, Element)>),
}

impl Element {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }

    pub fn members(&self) -> &[(String, Self)] {
        match self {
            Self::Map(members) => members,
            _ => &[],
        }
    }

    pub fn is_collection(&self) -> bool {
        matches!(self, Self::List(_) | Self::Map(_))
    }

    /// A key's last value, which is the one that kubectl takes, or else `Null`.
    pub fn get(&self, key: &str) -> &Self {
        let member = self.members().iter().rfind(|(name, _)| name == key);
        member.map_or(&Self::Null, |(_, value)| value)
    }

    /// Every value of a key in any case, which is how runtimes and plugins match keys.
    pub fn values(&self, key: &str) -> impl Iterator<Item = &Self> {
        let members = self.members().iter();
        members.filter_map(move |(name, value)| name.eq_ignore_ascii_case(key).then_some(value))
    }

    pub fn has(&self, key: &str) -> bool {
        self.values(key).next().is_some()
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

fn serialize_map<S: Serializer>(members: &[(String, Element)], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(members.iter().map(|(key, value)| (key, value)))
}

impl<'de> Deserialize<'de> for Element {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Element;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Element, E> {
        Ok(Element::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Element, E> {
        Ok(Element::Flag(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Element, E> {
        Ok(Element::Number(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Element, E> {
        Ok(Element::Number(number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Element, E> {
        Ok(Number::from_f64(number).map_or(Element::Null, Element::Number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Element, E> {
        Ok(Element::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Element, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(item);
        }
        Ok(Element::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Element, A::Error> {
        let mut members = Vec::new();
        while let Some(member) = map.next_entry()? {
            members.push(member);
        }
        Ok(Element::Map(members))
    }
}

//! Reads a protobuf message where it lies.
//!
//! A decoded list can take fifty times the memory of its bytes, and a pod's author chooses how long
//! some are. So a reader walks over a message, and copies only what it needs.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

/// An encoded message. Whatever follows a malformed field counts as absent.
#[derive(Clone, Copy, Default)]
pub(super) struct Fields<'a>(pub &'a [u8]);

enum FieldValue<'a> {
    Number(u64),
    Bytes(&'a [u8]),
    Other,
}

impl<'a> Fields<'a> {
    /// Each value of a field that holds text or a message.
    pub fn all(self, tag: u32) -> impl Iterator<Item = Self> {
        self.values(tag).filter_map(|value| match value {
            FieldValue::Bytes(bytes) => Some(Self(bytes)),
            FieldValue::Number(_) | FieldValue::Other => None,
        })
    }

    pub fn get(self, tag: u32) -> Self {
        self.all(tag).last().unwrap_or_default()
    }

    /// A field's text, cut to 4 KiB.
    pub fn text(self, tag: u32) -> String {
        let Self(bytes) = self.get(tag);
        String::from_utf8_lossy(bytes.get(..4096).unwrap_or(bytes)).into_owned()
    }

    pub fn number(self, tag: u32) -> u64 {
        match self.values(tag).last() {
            Some(FieldValue::Number(number)) => number,
            _ => 0,
        }
    }

    /// The entry with this key in a map, or in any list whose first field is a name.
    pub fn entry(self, tag: u32, key: &str) -> Option<Self> {
        self.all(tag).find(|entry| entry.get(1).0 == key.as_bytes())
    }

    fn values(self, wanted: u32) -> impl Iterator<Item = FieldValue<'a>> {
        let mut rest = self.0;
        std::iter::from_fn(move || take_field(&mut rest))
            .filter_map(move |(tag, value)| (tag == wanted).then_some(value))
    }
}

fn take_field<'a>(rest: &mut &'a [u8]) -> Option<(u32, FieldValue<'a>)> {
    let (tag, wire_type) = decode_key(rest).ok()?;

    let value = match wire_type {
        WireType::Varint => FieldValue::Number(decode_varint(rest).ok()?),
        WireType::LengthDelimited => {
            let length = decode_varint(rest).ok()?.try_into().ok()?;
            FieldValue::Bytes(rest.split_off(..length)?)
        }
        _ => {
            skip_field(wire_type, tag, rest, DecodeContext::default()).ok()?;
            FieldValue::Other
        }
    };
    Some((tag, value))
}

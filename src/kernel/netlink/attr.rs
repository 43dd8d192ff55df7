//! Netlink attributes. Unknown ones are passed over, and an error names the attribute.

use std::io;

use netlink_packet_core::{DefaultNla, Nla, NlasIterator};

/// An attribute's number, and its name in the kernel's headers.
#[derive(Clone, Copy)]
pub(crate) struct Key(pub u16, pub &'static str);

impl Key {
    pub fn number(self, value: u32) -> DefaultNla {
        DefaultNla::new(self.0, value.to_ne_bytes().to_vec())
    }

    pub fn byte(self, value: u8) -> DefaultNla {
        DefaultNla::new(self.0, vec![value])
    }

    pub fn bytes(self, value: impl Into<Vec<u8>>) -> DefaultNla {
        DefaultNla::new(self.0, value.into())
    }

    pub fn text(self, value: &str) -> DefaultNla {
        DefaultNla::new(self.0, [value.as_bytes(), &[0]].concat())
    }
}

pub(crate) fn malformed(reason: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}

/// A request's body: a fixed header, which RDMA netlink does without, and then attributes.
pub(crate) fn body(header: &[u8], attributes: &[DefaultNla]) -> io::Result<Vec<u8>> {
    let mut bytes = header.to_vec();
    for attribute in attributes {
        attribute.emit(&mut bytes).map_err(malformed)?;
    }
    Ok(bytes)
}

/// What an attribute can hold.
pub(crate) trait AttrValue<'a>: Sized {
    fn decode(bytes: &'a [u8]) -> Option<Self>;
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl AttrValue<'_> for $integer {
            fn decode(bytes: &[u8]) -> Option<Self> {
                bytes.try_into().ok().map(Self::from_ne_bytes)
            }
        }
    )*};
}
integers!(u8, u16, u32, u64);

impl AttrValue<'_> for String {
    fn decode(bytes: &[u8]) -> Option<Self> {
        bytes
            .split(|byte| *byte == 0)
            .next()
            .map(|text| String::from_utf8_lossy(text).into_owned())
    }
}

impl<'a> AttrValue<'a> for &'a [u8] {
    fn decode(bytes: &'a [u8]) -> Option<Self> {
        Some(bytes)
    }
}

impl<'a> AttrValue<'a> for Attrs<'a> {
    fn decode(bytes: &'a [u8]) -> Option<Self> {
        Self::new(bytes).ok()
    }
}

/// A run of attributes whose lengths have been checked.
#[derive(Clone, Copy)]
pub(crate) struct Attrs<'a>(NlasIterator<'a>);

impl<'a> Attrs<'a> {
    pub fn new(bytes: &'a [u8]) -> io::Result<Self> {
        NlasIterator::new(bytes).map(Self).map_err(malformed)
    }

    /// Decodes each attribute that has this key.
    pub fn each<T: AttrValue<'a>>(
        self,
        Key(kind, name): Key,
    ) -> impl Iterator<Item = io::Result<T>> {
        let matching = self
            .0
            .filter(move |attribute| attribute.kind_bare() == kind);
        matching.map(move |attribute| match T::decode(attribute.value()) {
            Some(value) => Ok(value),
            None => Err(malformed(format!("{name} is malformed"))),
        })
    }

    pub fn optional<T: AttrValue<'a>>(self, key: Key) -> io::Result<Option<T>> {
        self.each(key).next().transpose()
    }

    pub fn required<T: AttrValue<'a>>(self, key: Key) -> io::Result<T> {
        self.optional(key)?
            .ok_or_else(|| malformed(format!("{} is missing", key.1)))
    }

    /// Decodes each `entry` that is nested in `table`.
    pub fn rows<T>(
        self,
        table: Key,
        entry: Key,
        decode: fn(Attrs<'a>) -> io::Result<T>,
    ) -> io::Result<Vec<T>> {
        let mut rows = Vec::new();
        if let Some(table) = self.optional::<Attrs<'a>>(table)? {
            for row in table.each(entry) {
                rows.push(decode(row?)?);
            }
        }
        Ok(rows)
    }
}

//! Versions of the CNI specification.

use std::fmt;

/// The major, minor and patch numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SpecVersion(pub u8, pub u8, pub u8);

impl SpecVersion {
    pub const ALL: [Self; 7] = [
        Self(0, 1, 0),
        Self(0, 2, 0),
        Self(0, 3, 0),
        Self(0, 3, 1),
        Self(0, 4, 0),
        Self(1, 0, 0),
        Self(1, 1, 0),
    ];

    /// Returns `None` for anything but a supported version, spelled as the specification spells it.
    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|version| version.to_string() == text)
    }
}

impl fmt::Display for SpecVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

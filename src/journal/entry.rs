//! What is kept of one call.

use serde::{Deserialize, Serialize};

/// These bound an entry, whatever a caller sends.
const MAX_NAME_BYTES: usize = 256;
const MAX_MESSAGE_BYTES: usize = 1000;
const MAX_WARNINGS: usize = 10;

/// What the caller did not send, or the call did not get far enough to learn, is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// When the call ended, in milliseconds since 1970.
    pub ended: u64,
    pub microseconds: u64,
    pub verb: String,
    /// The CNI error code, or 0 for success. A DEL that could not finish has one too, though its
    /// caller was not told.
    pub code: i32,
    pub namespace: Option<String>,
    pub pod: Option<String>,
    pub container_id: Option<String>,
    pub netns: Option<String>,
    pub network: Option<String>,
    pub interface: Option<String>,
    /// The device's name on the host.
    pub device: Option<String>,
    pub name_in_pod: Option<String>,
    pub bus_id: Option<String>,
    pub message: String,
    pub warnings: Vec<String>,
}

impl Entry {
    pub(super) fn cut_to_size(&mut self) {
        // The other names were bounded when they were read.
        let names = [&mut self.container_id, &mut self.netns, &mut self.network];
        for name in names.into_iter().flatten() {
            cut(name, MAX_NAME_BYTES);
        }

        self.warnings.truncate(MAX_WARNINGS);
        for message in self.warnings.iter_mut().chain([&mut self.message]) {
            cut(message, MAX_MESSAGE_BYTES);
        }
    }
}

fn cut(text: &mut String, bytes: usize) {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes));
        text.push_str("...");
    }
}

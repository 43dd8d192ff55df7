//! What is kept of one call.

use std::time::{Duration, Instant, SystemTime};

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
    /// The part of that in which the kernel moved the device.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub move_microseconds: Option<u64>,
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

pub fn microseconds(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

impl Entry {
    /// Notes that the call, which began at `started`, ends now.
    pub fn end(&mut self, started: Instant) {
        self.ended = microseconds(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()) / 1000;
        self.microseconds = microseconds(started.elapsed());
    }

    pub(super) fn cut_to_size(&mut self) {
        // The other names cannot be long.
        let names = [
            &mut self.container_id,
            &mut self.netns,
            &mut self.network,
            &mut self.namespace,
            &mut self.pod,
        ];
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

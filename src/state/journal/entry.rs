//! What is kept of one call.

use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

/// These bound an entry, whatever a caller sends.
const MAX_NAME_BYTES: usize = 256;
const MAX_MESSAGE_BYTES: usize = 1000;
const MAX_WARNINGS: usize = 10;
const MAX_DEVICES: usize = 64;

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
    /// If the call was about several devices, the fields above tell of the last, and these of the others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_devices: Vec<EarlierDevice>,
    /// Whether it had nothing to do. Such calls are many, and are not kept.
    #[serde(skip)]
    pub is_idle: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierDevice {
    device: Option<String>,
    name_in_pod: Option<String>,
    bus_id: Option<String>,
    move_microseconds: Option<u64>,
    message: String,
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

    /// Puts aside what has been noted of a device.
    pub fn start_next_device(&mut self) {
        self.earlier_devices.push(EarlierDevice {
            device: self.device.take(),
            name_in_pod: self.name_in_pod.take(),
            bus_id: self.bus_id.take(),
            move_microseconds: self.move_microseconds.take(),
            message: std::mem::take(&mut self.message),
        });
    }

    /// The call once for each of its devices. Only the last has the warnings.
    pub fn for_each_device(mut self) -> Vec<Self> {
        let mut entries = Vec::new();
        for earlier in std::mem::take(&mut self.earlier_devices) {
            entries.push(Self {
                device: earlier.device,
                name_in_pod: earlier.name_in_pod,
                bus_id: earlier.bus_id,
                move_microseconds: earlier.move_microseconds,
                message: earlier.message,
                warnings: Vec::new(),
                ..self.clone()
            });
        }
        entries.push(self);
        entries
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
        self.earlier_devices.truncate(MAX_DEVICES);
        let earlier = self
            .earlier_devices
            .iter_mut()
            .map(|device| &mut device.message);
        for message in self
            .warnings
            .iter_mut()
            .chain(earlier)
            .chain([&mut self.message])
        {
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

//! This boot's identity and age, which no step of the clock changes.

use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::time::{ClockId, clock_gettime};

use crate::error::{Error, Result};
use crate::files;

pub(crate) fn id() -> Result<String> {
    let path = Path::new("/proc/sys/kernel/random/boot_id");
    let Some(bytes) = files::read(path)? else {
        return Err(Error::io("read", path, Errno::ENOENT));
    };
    Ok(String::from_utf8_lossy(bytes.trim_ascii()).into_owned())
}

pub(crate) fn uptime() -> Duration {
    clock_gettime(ClockId::CLOCK_BOOTTIME).map_or(Duration::ZERO, Duration::from)
}

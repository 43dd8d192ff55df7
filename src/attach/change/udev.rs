//! rdma-core's udev rule, which renames each device that arrives on the host. If it did so after we
//! have released the record, the name that an operator chose would be lost.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use crate::backoff::Backoff;
use crate::types::device::DeviceName;

/// udevd listens here while it runs.
const CONTROL_SOCKET: &str = "/run/udev/control";
const RULE: &str = "udev/rules.d/60-rdma-persistent-naming.rules";
/// The rule's file in the first of these counts.
const RULE_PREFIXES: [&str; 5] = ["/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"];
/// udevd makes this file when it gets an event, and removes it when it has handled all.
const QUEUE: &str = "/run/udev/queue";
/// The time that udevd gets to notice an event that the kernel has just sent.
const NOTICE: Duration = Duration::from_millis(20);
const TIMEOUT: Duration = Duration::from_secs(2);

/// Whether udev would give another name to a device that arrives under this one.
pub(crate) fn would_rename(name: &DeviceName) -> bool {
    if name.is_udevs() || !Path::new(CONTROL_SOCKET).exists() {
        return false;
    }

    let read = |prefix: &&str| fs::read_to_string(Path::new(prefix).join(RULE)).ok();
    let rule = RULE_PREFIXES.iter().find_map(read).unwrap_or_default();
    rule.lines().any(|line| {
        !line.starts_with('#') && line.contains("rdma_rename") && !line.contains("NAME_KERNEL")
    })
}

/// Whether udev may have yet to rename a device that has arrived under this name.
pub(crate) fn may_yet_rename(name: &DeviceName) -> bool {
    Path::new(QUEUE).exists() && would_rename(name)
}

/// The time-out counts from when udevd became busy, so a stuck one costs all calls one wait.
pub(crate) fn await_empty_queue() {
    let became_busy_lately = || {
        let since = fs::metadata(QUEUE).and_then(|status| status.modified());
        since.is_ok_and(|since| since.elapsed().is_ok_and(|age| age < TIMEOUT))
    };
    sleep(NOTICE);

    let mut backoff = Backoff::new(TIMEOUT);
    while became_busy_lately() && !backoff.has_timed_out() {
        backoff.pause();
    }
}

//! Checks of the node as a whole.

use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::unistd::geteuid;

use super::examination::Examination;
use super::finding::{Check, Finding, Grade};
use crate::programs::ctl::context::Context;
use crate::programs::ctl::error::Result;
use crate::programs::ctl::output::describe::{qualified_name, shortened_id};
use crate::programs::ctl::system::process::Process;
use crate::programs::ctl::system::vantage::LOCK_DIRECTORY;
use crate::{StuckCall, Sysfs};

const SUBSYSTEM: Check = Check {
    name: "subsystem",
    remedy: "load the adapter's RDMA driver, such as mlx5_ib",
};
const RDMA_CM: Check = Check {
    name: "rdma_cm",
    remedy: "run `modprobe rdma_ucm`, and add it to /etc/modules-load.d",
};
const VERBS: Check = Check {
    name: "uverbs_numbers",
    remedy: "the next move will renumber a device: re-create that device's pod if it cannot \
             open it, and write any CDI spec again",
};
const LOCK: Check = Check {
    name: "lock",
    remedy: "every call for that device fails until this one ends. If its move hangs, \
             /proc/PID/task/*/stack shows where in the kernel; otherwise end the process",
};

const MOVE_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) fn subsystem(sysfs: &Sysfs) -> Result<Finding> {
    let has_no_mode = matches!(sysfs.mode(), Err(crate::Error::NoSubsystem));
    if has_no_mode && sysfs.devices()?.is_empty() {
        return Ok(SUBSYSTEM.finds(Grade::Fail, "ib_core is not loaded"));
    }
    Ok(SUBSYSTEM.finds(Grade::Ok, "ib_core is loaded"))
}

pub(super) fn connection_manager(examination: &Examination<'_>) -> Finding {
    let path = match &examination.context.sysfs {
        Some(root) if !root.join("class/misc").exists() => {
            return RDMA_CM.finds(Grade::Unknown, "the tree lacks class/misc");
        }
        Some(root) => root.join("class/misc/rdma_cm"),
        None if examination.blindness().is_some() => "/sys/class/misc/rdma_cm".into(),
        None => "/dev/infiniband/rdma_cm".into(),
    };

    if path.exists() {
        return RDMA_CM.finds(Grade::Ok, format!("{} exists", path.display()));
    }
    let message = format!("{} is missing, so pods cannot use RDMA CM", path.display());
    RDMA_CM.finds(Grade::Fail, message)
}

pub(super) fn verbs_numbers(context: &Context, sysfs: &Sysfs) -> Result<Finding> {
    let mut gaps = gaps_in(&sysfs.verbs_numbers()?);

    // A device in mid-move leaves a gap for a moment, so only one that lasts counts.
    let deadline = Instant::now() + MOVE_TIMEOUT;
    while !gaps.is_empty() && context.sysfs.is_none() && Instant::now() < deadline {
        sleep(MOVE_TIMEOUT / 50);
        let gaps_now = gaps_in(&sysfs.verbs_numbers()?);
        gaps.retain(|gap| gaps_now.contains(gap));
    }
    Ok(VERBS.blames(Grade::Warn, "gap in the numbers", &gaps))
}

/// The first few verbs devices that are missing below the highest of these sorted numbers.
fn gaps_in(numbers: &[u32]) -> Vec<String> {
    let highest = numbers.last().copied().unwrap_or(0);
    let missing = (0..highest).filter(|number| numbers.binary_search(number).is_err());
    missing
        .take(16)
        .map(|number| format!("uverbs{number}"))
        .collect()
}

pub(super) fn lock(examination: &Examination<'_>, stuck_calls: &[StuckCall]) -> Finding {
    if let Some(reason) = examination.blindness_to(LOCK_DIRECTORY) {
        return LOCK.finds(Grade::Unknown, reason);
    }
    if !geteuid().is_root() {
        return LOCK.finds(Grade::Unknown, "only root can see who holds it");
    }

    let describe = |call| describe_call(examination, call);
    let stuck: Vec<String> = stuck_calls.iter().map(describe).collect();
    LOCK.blames(Grade::Fail, "stuck call", &stuck)
}

fn describe_call(examination: &Examination<'_>, call: &StuckCall) -> String {
    let device = call.device.as_ref().map(ToString::to_string);
    let device = device.or(call.bus_id.as_ref().map(ToString::to_string));
    let mut words = format!(
        "{} has waited {} s in {}",
        device.as_deref().unwrap_or("a software device"),
        call.duration.as_secs(),
        call.verb
    );

    if let Some(id) = &call.container_id {
        words += &format!(" for container {}", shortened_id(id));
    }
    if let Some(pod) = qualified_name(&call.namespace, &call.pod) {
        words += &format!(" of {pod}");
    }
    // In a container, that number can be another process's.
    match Process::with_id(call.pid).filter(|_| examination.blindness().is_none()) {
        Some(process) => format!(
            "{words}, by {process}, {}",
            process.state().unwrap_or_default()
        ),
        None => format!("{words}, by PID {}", call.pid),
    }
}

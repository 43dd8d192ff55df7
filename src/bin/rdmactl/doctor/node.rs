//! Checks of the node as a whole.

use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::unistd::geteuid;
use rdma_cni::Sysfs;
use rdma_cni::diagnosis::{Process, lock_holders};

use super::finding::{Check, Finding, NOT_IN_SYSFS, Status};
use crate::context::Context;
use crate::describe::shortened_id;
use crate::error::Result;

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
    remedy: "every ADD and DEL waits for it: end that process. One in disk sleep is stuck in the \
             kernel, so see dmesg",
};

const MOVE_TIMEOUT: Duration = Duration::from_secs(1);
/// Far longer than a call holds the lock, even on a real adapter.
const LONG_HOLD: Duration = Duration::from_secs(5);

pub(super) fn subsystem(sysfs: &Sysfs) -> Result<Finding> {
    let has_no_mode = matches!(sysfs.mode(), Err(rdma_cni::Error::NoSubsystem));
    if has_no_mode && sysfs.devices()?.is_empty() {
        return Ok(SUBSYSTEM.finds(Status::Fail, "ib_core is not loaded"));
    }
    Ok(SUBSYSTEM.finds(Status::Ok, "ib_core is loaded"))
}

pub(super) fn connection_manager(context: &Context) -> Finding {
    let path = match &context.sysfs {
        Some(root) if !root.join("class/misc").exists() => {
            return RDMA_CM.finds(Status::Unknown, "the tree lacks class/misc");
        }
        Some(root) => root.join("class/misc/rdma_cm"),
        None => "/dev/infiniband/rdma_cm".into(),
    };

    if path.exists() {
        return RDMA_CM.finds(Status::Ok, format!("{} exists", path.display()));
    }
    let message = format!("{} is missing, so pods cannot use RDMA CM", path.display());
    RDMA_CM.finds(Status::Fail, message)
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
    Ok(VERBS.blames(Status::Warn, "gap in the numbers", &gaps))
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

pub(super) fn lock(context: &Context) -> Result<Finding> {
    if context.sysfs.is_some() {
        return Ok(LOCK.finds(Status::Unknown, NOT_IN_SYSFS));
    }
    if !geteuid().is_root() {
        return Ok(LOCK.finds(Status::Unknown, "only root can see who holds it"));
    }

    // While pods start the lock is always held, but by one process after another.
    let deadline = Instant::now() + LONG_HOLD;
    let mut holders = lock_holders()?;
    while !holders.is_empty() && Instant::now() < deadline {
        sleep(LONG_HOLD / 25);
        let holders_now = lock_holders()?;
        holders.retain(|holder| holders_now.contains(holder));
    }

    let stuck: Vec<String> = holders.iter().map(describe_holder).collect();
    let fault = format!(
        "process that has held the lock for {} s",
        LONG_HOLD.as_secs()
    );
    Ok(LOCK.blames(Status::Fail, &fault, &stuck))
}

fn describe_holder(process: &Process) -> String {
    let mut words = process.to_string();
    if let Some(state) = process.state() {
        words += &format!(", {state}");
    }

    if let (Some(verb), Some(id)) = (
        process.variable("CNI_COMMAND"),
        process.variable("CNI_CONTAINERID"),
    ) {
        words += &format!(", in {verb} for container {}", shortened_id(&id));
    }
    words
}

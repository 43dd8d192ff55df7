//! Checks of the node as a whole.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rdma_cni::{NamespaceMode, Sysfs};

use super::{Args, Check, Finding, Status, modprobe};
use crate::context::Context;
use crate::error::Result;

const EXCLUSIVE_MODULE: &str =
    "put `options ib_core netns_mode=0` in /etc/modprobe.d, rebuild the initramfs and reboot";
const EXCLUSIVE_BUILT_IN: &str =
    "ib_core is built in, so put `ib_core.netns_mode=0` on the kernel's command line and reboot";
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
const PLUGIN: Check = Check {
    name: "plugin",
    remedy: "apply the DaemonSet, or run `rdma-cni install --no-sleep --cni-bin-dir=DIR`",
};

const MOVE_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) const NOT_IN_SYSFS: &str = "a sysfs tree does not show this";

/// Whether the RDMA subsystem is loaded, which is the first finding, and in which mode.
pub(super) fn subsystem(context: &Context, sysfs: &Sysfs, args: &Args) -> Result<Vec<Finding>> {
    let mode = sysfs.mode();
    if matches!(mode, Err(rdma_cni::Error::NoSubsystem)) && sysfs.devices()?.is_empty() {
        return Ok(vec![SUBSYSTEM.finds(Status::Fail, "ib_core is not loaded")]);
    }

    // A copied tree may just lack the file that tells a module.
    let is_built_in = context.sysfs.is_none() && sysfs.is_built_in()?;
    let remedy = if is_built_in {
        EXCLUSIVE_BUILT_IN
    } else {
        EXCLUSIVE_MODULE
    };
    let check = Check {
        name: "mode",
        remedy,
    };

    let mut findings = vec![SUBSYSTEM.finds(Status::Ok, "ib_core is loaded")];
    findings.push(match &mode {
        Ok(NamespaceMode::Exclusive) => check.finds(Status::Ok, "exclusive"),
        Ok(_) if args.allow_shared => check.finds(Status::Ok, "shared"),
        Ok(_) => check.finds(Status::Fail, "shared, so no device can move into a pod"),
        Err(rdma_cni::Error::NoSubsystem) => {
            check.finds(Status::Unknown, "the tree lacks module/ib_core")
        }
        Err(error) => check.finds(Status::Unknown, error),
    });

    if matches!(mode, Ok(NamespaceMode::Exclusive)) {
        let check = Check {
            name: "mode_after_reboot",
            remedy,
        };
        let boots_exclusive = if is_built_in {
            modprobe::built_in_boots_exclusive
        } else {
            modprobe::module_boots_exclusive
        };

        findings.push(if context.sysfs.is_some() {
            check.finds(Status::Unknown, NOT_IN_SYSFS)
        } else if boots_exclusive() {
            check.finds(Status::Ok, "exclusive")
        } else {
            check.finds(
                Status::Warn,
                "shared, because nothing sets netns_mode=0 at boot",
            )
        });
    }
    Ok(findings)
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

pub(super) fn plugin(context: &Context, directory: &Path) -> Finding {
    if context.sysfs.is_some() {
        return PLUGIN.finds(Status::Unknown, NOT_IN_SYSFS);
    }

    let path = directory.join("rdma");
    if let Ok(file) = fs::metadata(&path)
        && file.is_file()
        && file.permissions().mode() & 0o111 != 0
    {
        return PLUGIN.finds(Status::Ok, format!("{} is installed", path.display()));
    }
    let message = format!("{} is missing or not executable", path.display());
    PLUGIN.finds(Status::Fail, message)
}

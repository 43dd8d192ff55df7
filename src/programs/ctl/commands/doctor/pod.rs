//! The checks that run inside a pod, as any user: can a program here use RDMA?

use std::fs::{self, File};
use std::io;
use std::path::Path;

use bytesize::ByteSize;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use procfs::process::Process;

use super::device_files::fault_under;
use super::finding::{Check, Finding, Grade, some_of};
use super::ports::PORTS;
use super::{mtus, provider};
use crate::pod::Rail;
use crate::programs::ctl::context::Context;
use crate::programs::ctl::error::Result;
use crate::{CharDevice, CharDeviceKind, Namespace, PortState, pod};

const DEVICES: Check = Check {
    name: "devices",
    remedy: "the pod's network needs the plugin rdma. In shared mode or on the host's network, the \
             container needs the device's file, and for RoCE an interface on it. On the node, \
             `rdmactl events --pod NAMESPACE/NAME` shows what the plugin did. If this is a node, use \
             --checks node",
};
const DEVICE_FILES: Check = Check {
    name: "device_files",
    remedy: "a container gets these files when it is created, from the NRI plugin, a device plugin \
             or CDI: see to that, and restart it",
};
const LOCKED_MEMORY: Check = Check {
    name: "locked_memory",
    remedy: "run the NRI plugin, or give the container `--ulimit memlock=-1` or the capability \
             IPC_LOCK",
};
const GID: Check = Check {
    name: "gid",
    remedy: "give the pod an interface on the device, with a routable address from the network's ipam, \
             and bring it up",
};

/// The highest of the usual defaults, under which real work cannot register its buffers.
const DEFAULT_LOCKED_MEMORY: u64 = 64 << 20;
const CAP_IPC_LOCK: u32 = 14;

pub(super) fn check(context: &Context) -> Result<Vec<Finding>> {
    let rails = match pod::rails_of_caller(context.node().store()) {
        Err(crate::Error::NoSubsystem) => Vec::new(),
        result => result?,
    };
    if rails.is_empty() {
        return Ok(vec![
            DEVICES.finds(Grade::Fail, "this pod has no RDMA device"),
        ]);
    }

    let namespace = Namespace::current();
    let names: Vec<String> = rails.iter().map(name_of).collect();
    Ok(vec![
        DEVICES.finds(Grade::Ok, format!("this pod has {}", some_of(&names))),
        device_files(&namespace, &rails)?,
        locked_memory(),
        gids(&rails),
        ports(&namespace, &rails)?,
        mtus::of_pod(namespace.sysfs()?, &rails)?,
        provider::check(namespace.sysfs()?, &rails)?,
    ])
}

fn name_of(rail: &Rail) -> String {
    format!("{}/{}", rail.device, rail.port)
}

fn device_files(namespace: &Namespace, rails: &[Rail]) -> Result<Finding> {
    let mut faults = Vec::new();
    // Verbs work without RDMA CM, and NCCL needs no more.
    let mut status = Grade::Warn;

    for rail in rails {
        let files = namespace.char_devices(&rail.device)?;
        for (kind, absence) in [
            (
                CharDeviceKind::Uverbs,
                "the node lacks the ib_uverbs module",
            ),
            (CharDeviceKind::RdmaCm, "the node lacks the rdma_ucm module"),
        ] {
            let fault = match files.iter().find(|file| file.kind == kind) {
                Some(file) => fault_of(file),
                None => Some(absence.to_owned()),
            };
            if fault.is_some() && kind == CharDeviceKind::Uverbs {
                status = Grade::Fail;
            }
            faults.extend(fault.filter(|fault| !faults.contains(fault)));
        }
    }
    Ok(DEVICE_FILES.blames(status, "missing device file", &faults))
}

/// Only opening a file shows whether its mode and the container's device cgroup allow that.
fn fault_of(file: &CharDevice) -> Option<String> {
    if let Some(fault) = fault_under(Path::new("/"), file) {
        return Some(fault);
    }
    let cause = File::options()
        .read(true)
        .write(true)
        .open(&file.path)
        .err()?;
    Some(format!("{} cannot be opened: {cause}", file.path.display()))
}

fn locked_memory() -> Finding {
    let limit = match getrlimit(Resource::RLIMIT_MEMLOCK) {
        Ok((soft, _)) => soft,
        Err(errno) => return LOCKED_MEMORY.finds(Grade::Unknown, io::Error::from(errno)),
    };
    if limit == RLIM_INFINITY {
        return LOCKED_MEMORY.finds(Grade::Ok, "unlimited");
    }
    if has_ipc_lock() {
        return LOCKED_MEMORY.finds(Grade::Ok, "unlimited, by the capability IPC_LOCK");
    }

    let status = if limit <= DEFAULT_LOCKED_MEMORY {
        Grade::Fail
    } else {
        Grade::Ok
    };
    LOCKED_MEMORY.finds(
        status,
        format!("a process can register {} of memory", ByteSize(limit)),
    )
}

/// The capability counts only in the machine's own user namespace, which maps every user ID.
fn has_ipc_lock() -> bool {
    let status = Process::myself().and_then(|process| process.status());
    let bits = status.map_or(0, |status| status.capeff);

    let user_ids = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    let is_initial = user_ids.is_empty() || user_ids.contains(&u32::MAX.to_string());
    is_initial && bits & (1 << CAP_IPC_LOCK) != 0
}

fn gids(rails: &[Rail]) -> Finding {
    let mut status = Grade::Ok;
    let mut words = Vec::new();

    for rail in rails {
        let name = name_of(rail);
        words.push(match rail.gid_index {
            _ if !rail.is_roce => format!("{name} is not RoCE"),
            Some(index) if !rail.gid_is_link_local => format!("{name} has GID index {index}"),
            Some(index) => {
                if status == Grade::Ok {
                    status = Grade::Warn;
                }
                format!("{name} has only the link-local GID at index {index}")
            }
            None => {
                status = Grade::Fail;
                format!("{name} has no RoCE v2 GID of an interface in this pod")
            }
        });
    }
    GID.finds(status, some_of(&words))
}

fn ports(namespace: &Namespace, rails: &[Rail]) -> Result<Finding> {
    let mut down = Vec::new();
    for rail in rails {
        match namespace.sysfs()?.port(&rail.device, rail.port)?.state {
            Some(PortState::Active | PortState::ActiveDefer) | None => {}
            Some(state) => down.push(format!("{} ({state})", name_of(rail))),
        }
    }
    Ok(PORTS.blames(Grade::Fail, "port down", &down))
}

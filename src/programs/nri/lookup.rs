//! Reads what a pod has. This takes no lock, and has closed the pod's namespace when it returns.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::plugin::Plugin;
use super::workers::Workers;
use super::workload::{Container, ListedFile, PodSandbox};
use crate::error::Error;
use crate::kernel::namespace::Namespace;
use crate::kernel::netns::Netns;
use crate::kernel::sysfs::{CharDevice, CharDeviceKind};
use crate::pod::{Holdings, PodNetwork, Rail};
use crate::state::reservation::{self, Reserved};
use crate::survey::{Host, PodFinder};
use crate::types::device::DeviceName;
use crate::{files, pod};

struct Question {
    plugin: Arc<Plugin>,
    pod: PodSandbox,
    container: Container,
    /// Set as soon as a device is seen, in case the rest fails or hangs.
    has_devices: AtomicBool,
}

pub(super) struct Answer {
    /// `None` for a container that is to get nothing. The error says why the lookup has failed or is
    /// late.
    pub found: Result<Option<Found>, String>,
    /// Whether the pod was seen to have a device, even so.
    pub has_devices: bool,
}

/// What a pod with devices has.
#[derive(Default)]
pub(super) struct Found {
    pub devices: Vec<DeviceName>,
    pub files: Vec<DeviceFile>,
    pub rails: Vec<Rail>,
    pub source: Evidence,
    pub warnings: Vec<String>,
}

/// What shows that the devices are the container's.
#[derive(Default)]
pub(super) enum Evidence {
    /// Our CNI plugin has recorded them, or the pod has claimed them.
    OurRecord,
    /// Somebody else has moved them into the pod.
    #[default]
    Namespace,
    /// Somebody else has given the container their files.
    OwnFiles,
}

/// A character device for the container's `/dev/infiniband`.
#[derive(PartialEq, Eq)]
pub(super) struct DeviceFile {
    pub path: PathBuf,
    pub major: u32,
    pub minor: u32,
    pub access: Access,
}

pub(super) fn is_verbs(path: &Path) -> bool {
    files::name_of(path).starts_with("uverbs")
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Access {
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
}

/// What the kernel gives `uverbsN` and `rdma_cm`.
const ANYBODY: Access = Access {
    mode: 0o666,
    uid: 0,
    gid: 0,
};
/// What the kernel gives `umad` and `issm`.
const ROOT_ALONE: Access = Access {
    mode: 0o600,
    ..ANYBODY
};

#[derive(Debug, thiserror::Error)]
enum LookupError {
    #[error(transparent)]
    System(#[from] Error),
    #[error("{0} has no verbs device; run modprobe ib_uverbs on the node")]
    NoVerbs(DeviceName),
    #[error("sysfs does not give the device numbers of {}", .0.display())]
    NoNumbers(PathBuf),
    #[error(
        "the DRA driver has not yet learnt that this pod shares a claim. Check that this node's rdma-dra \
         runs and reaches the API server"
    )]
    UnknownClaim,
}

impl Found {
    /// The files that a container does not have, or has with other device numbers.
    pub fn files_lacking_in(&self, container: &Container) -> Vec<&DeviceFile> {
        let mut lacking = Vec::from_iter(&self.files);
        lacking.retain(|file| {
            let numbers = (file.major.into(), file.minor.into());
            let is_same = |listed: &ListedFile| {
                listed.path == file.path && (listed.major, listed.minor) == numbers
            };
            !container.files.iter().any(is_same)
        });
        lacking
    }

    /// Names the devices and their files in a message.
    pub fn describe(&self) -> String {
        let devices: Vec<&str> = self.devices.iter().map(DeviceName::as_str).collect();
        let files: Vec<&str> = self
            .files
            .iter()
            .map(|file| files::name_of(&file.path))
            .collect();
        if files.is_empty() {
            return format!(
                "locked memory, and the variables for [{}]",
                devices.join(", ")
            );
        }
        format!("{} ({})", devices.join(", "), files.join(", "))
    }
}

pub(super) fn run_until(
    deadline: Instant,
    workers: &Workers,
    plugin: &Arc<Plugin>,
    pod: &PodSandbox,
    container: &Container,
) -> Answer {
    let question = Arc::new(Question {
        plugin: plugin.clone(),
        pod: pod.clone(),
        container: container.clone(),
        has_devices: AtomicBool::new(!container.claims.is_empty()),
    });

    let asked = question.clone();
    let found = match workers.run(deadline, move || run(&asked)) {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(unfinished) => Err(unfinished.to_string()),
    };
    let has_devices = matches!(found, Ok(Some(_))) || question.has_devices.load(Ordering::Relaxed);
    Answer { found, has_devices }
}

fn run(question: &Question) -> Result<Option<Found>, LookupError> {
    let reserved = Reserved::for_pod(&question.pod.uid)?;
    if let Some(key) = question
        .container
        .claims
        .iter()
        .find(|key| !reserved.has_key(key))
    {
        reservation::ensure_is_readable(key)?;
        return Err(LookupError::UnknownClaim);
    }
    let claimed = reserved.devices_of(&question.container.name);
    let of_other_containers = &reserved.devices() - &claimed;
    if !claimed.is_empty() {
        question.has_devices.store(true, Ordering::Relaxed);
    }

    let store = question.plugin.node.store();
    let host = match Host::open() {
        Ok(host) => host,
        // A pod that has a record or a claim has lost its device with the subsystem.
        Err(Error::NoSubsystem) if claimed.is_empty() && !store.has_file_of(&question.pod.id) => {
            return Ok(None);
        }
        Err(error) => return Err(error.into()),
    };

    let network = match open_pod(&host, question)? {
        None if claimed.is_empty() => return Ok(by_own_files(&host, None, question)),
        None => PodNetwork::HostNetwork,
        Some(namespace) => {
            // Netlink can answer where sysfs cannot, as under a security policy that forbids mounting it.
            if !host.is_shared() && !namespace.netlink()?.devices()?.is_empty() {
                question.has_devices.store(true, Ordering::Relaxed);
            } else if claimed.is_empty() && !may_have_record(&host, question, &namespace)? {
                // Nearly every container on the node is such a one, and waits for this answer.
                return Ok(by_own_files(&host, Some(&namespace), question));
            }
            PodNetwork::Own(namespace)
        }
    };
    let holdings = Holdings::read(&host, store, network, claimed)?;
    let mut devices = holdings.into_devices(&host, Some(&question.pod.id))?;
    for bus in &of_other_containers {
        let theirs = devices.namespace.sysfs()?.devices_of_bus(bus)?;
        devices.names.retain(|name| !theirs.contains(name));
    }
    if devices.names.is_empty() {
        return Ok(by_own_files(&host, Some(&devices.namespace), question));
    }
    question.has_devices.store(true, Ordering::Relaxed);

    let mut found = Found {
        rails: devices.rails()?,
        source: if devices.is_recorded {
            Evidence::OurRecord
        } else {
            Evidence::Namespace
        },
        ..Found::default()
    };
    for name in &devices.names {
        add_files(&mut found, &devices.namespace, name, question)?;
    }
    if !found
        .files
        .iter()
        .any(|file| file.path.ends_with("rdma_cm"))
    {
        let warning = "RDMA CM will not work, because the rdma_ucm module is not loaded";
        found.warnings.push(warning.into());
    }

    found.devices = devices.names;
    Ok(Some(found))
}

/// In shared mode only a record shows a pod's device, and cnitool or `rdmactl attach` may have written
/// it under another ID.
fn may_have_record(host: &Host, question: &Question, namespace: &Namespace) -> Result<bool, Error> {
    let (store, inode) = (question.plugin.node.store(), namespace.netns()?.inode());
    Ok(store.has_file_of(&question.pod.id)
        || (host.is_shared() && store.has_file_with(&inode.to_string())))
}

/// Finds the devices of a container that has got its files from somebody else. Every privileged
/// container has such files, so a device that cannot be read must not fail it.
fn by_own_files(host: &Host, pod: Option<&Namespace>, question: &Question) -> Option<Found> {
    if !question.plugin.options.any_uverbs {
        return None;
    }
    let mut own_files = Vec::from_iter(&question.container.files);
    own_files.retain(|file| is_verbs(&file.path) && has_numbers_of_verbs(host, file));
    if own_files.is_empty() {
        return None;
    }
    let is_listed = |file: &CharDevice| {
        let numbers = (file.major.map(u64::from), file.minor.map(u64::from));
        let mut listed = own_files.iter();
        listed.any(|listed| (Some(listed.major), Some(listed.minor)) == numbers)
    };

    let mut found = Found {
        source: Evidence::OwnFiles,
        ..Found::default()
    };
    match pod::rails_of_files(host, pod, is_listed) {
        Ok(rails) => found.rails = rails,
        Err(error) => found
            .warnings
            .push(format!("it gets no variables: {error}")),
    }
    found.devices = Vec::from_iter(found.rails.iter().map(|rail| rail.device.clone()));
    found.devices.dedup();
    Some(found)
}

/// The host has this link for the devices of every namespace.
fn has_numbers_of_verbs(host: &Host, file: &ListedFile) -> bool {
    let link = format!("dev/char/{}:{}", file.major, file.minor);
    let target = host
        .namespace
        .sysfs()
        .and_then(|sysfs| sysfs.tree().link_target(&link));
    matches!(target, Ok(Some(target)) if is_verbs(&target))
}

/// The pod's namespace, unless that is the host's. containerd names none for a pod on the host's
/// network, and CRI-O may name the host's own.
fn open_pod(host: &Host, question: &Question) -> Result<Option<Namespace>, Error> {
    let Some(path) = &question.pod.netns_path else {
        return open_recorded_pod(host, question);
    };

    let netns = Netns::open(path)?;
    Ok((netns.inode() != host.id.inode).then(|| Namespace::of(netns)))
}

/// containerd also names no namespace if the sandbox's spec has no path for it, or cannot be read.
/// Then the pod's record knows it.
fn open_recorded_pod(host: &Host, question: &Question) -> Result<Option<Namespace>, Error> {
    let store = question.plugin.node.store();
    if !store.has_file_of(&question.pod.id) {
        return Ok(None);
    }
    let mut records = store.load();
    records.ensure_has_all_of(&question.pod.id)?;

    for record in &records.all {
        if let Some(identity) = record.identity_in(&host.boot_id)
            && record.is_of_container(&question.pod.id)
            && !identity.netns.is_same_as(host.id)
        {
            return match PodFinder::default().running(identity)? {
                Some(pod) => Ok(Some(pod.namespace)),
                None => Err(Error::NoNamespace(identity.netns_path.clone())),
            };
        }
    }
    Ok(None)
}

fn add_files(
    found: &mut Found,
    namespace: &Namespace,
    device: &DeviceName,
    question: &Question,
) -> Result<(), LookupError> {
    let nodes = namespace.char_devices(device)?;
    if !nodes.iter().any(|node| node.kind == CharDeviceKind::Uverbs) {
        return Err(LookupError::NoVerbs(device.clone()));
    }

    let has_management = question.plugin.options.management_devices;
    for node in nodes {
        let access = match node.kind {
            CharDeviceKind::Uverbs | CharDeviceKind::RdmaCm => ANYBODY,
            CharDeviceKind::Umad | CharDeviceKind::Issm if has_management => access_on_host(&node)?,
            CharDeviceKind::Umad | CharDeviceKind::Issm | CharDeviceKind::Ucm => continue,
        };
        let (Some(major), Some(minor)) = (node.major, node.minor) else {
            return Err(LookupError::NoNumbers(node.path));
        };

        // All devices share rdma_cm, and a path that is listed twice fails the container.
        let file = DeviceFile {
            path: node.path,
            major,
            minor,
            access,
        };
        if !found.files.contains(&file) {
            found.files.push(file);
        }
    }
    Ok(())
}

/// The mode and owner that the host's udev rules have given a file, if we can see it.
fn access_on_host(node: &CharDevice) -> Result<Access, Error> {
    let Some(status) = files::status(&node.path)? else {
        return Ok(ROOT_ALONE);
    };
    Ok(Access {
        mode: status.mode() & 0o777,
        uid: status.uid(),
        gid: status.gid(),
    })
}

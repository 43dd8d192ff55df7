//! Reservations: devices that a scheduler has promised to pods, which need not exist yet.
//!
//! Each is one file, which only its maker writes. The plugin and the NRI plugin read them all to find
//! a pod's. They are kept beside the NRI plugin's mark, so that every copy of that sees them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::files;
use crate::types::bus::BusId;

const DIRECTORY: &str = "/var/lib/cni/rdma-nri/reservations";

/// Devices that some pods are to get. Start from the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reservation {
    /// The caller's own key, such as a claim's UID: up to 128 letters, digits and hyphens.
    pub key: String,
    /// What the caller knows it by, such as a claim's `NAMESPACE/NAME`.
    pub name: String,
    /// The pods, by their UIDs.
    pub pods: BTreeMap<String, ReservedPod>,
    /// The bus device of each RDMA device, under a name of the caller's choice.
    pub devices: BTreeMap<String, BusId>,
    /// How pods use the devices, by their UIDs. Each container of any other pod gets them all.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub uses: BTreeMap<String, PodUse>,
}

/// How one pod uses a reservation. Start from the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PodUse {
    /// Whether it is on the host's network. Its devices then stay on the host, and no ADD takes them.
    pub is_on_host_network: bool,
    /// The names of each container's [devices](Reservation::devices). Any other container gets none.
    pub containers: BTreeMap<String, BTreeSet<String>>,
}

impl Reservation {
    fn is_for(&self, pod: &str, container: &str, device: &str) -> bool {
        self.uses.get(pod).is_none_or(|pod| {
            let devices = pod.containers.get(container);
            devices.is_some_and(|devices| devices.contains(device))
        })
    }

    /// A container can have environment variables whose names start with this, and whose values are
    /// keys. The NRI plugin fails it until each of those reservations names its pod. A caller that can
    /// learn of a pod late should have one set.
    pub const MARK: &str = "RDMA_CNI_CLAIM_";
}

/// What `rdmactl` and the metrics call a pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReservedPod {
    /// Its Kubernetes namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

fn path_of(key: &str) -> Result<PathBuf> {
    let is_plain = key
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    if !is_plain || !(1..=128).contains(&key.len()) {
        return Err(Error::invalid(
            "key",
            key,
            "1 to 128 letters, digits and hyphens",
        ));
    }
    Ok(Path::new(DIRECTORY).join(key))
}

fn read_at(path: &Path) -> Result<Option<Reservation>> {
    let decoded = files::read(path)?.map(|bytes| serde_json::from_slice(&bytes));
    decoded
        .transpose()
        .map_err(|cause| Error::io("read", path, cause))
}

/// To its maker, a file that a crash has cut short counts as missing. kubelet prepares each claim again
/// after a boot.
pub(crate) fn read(key: &str) -> Result<Option<Reservation>> {
    let bytes = files::read(&path_of(key)?)?;
    Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}

/// One that is missing passes.
pub(crate) fn ensure_is_readable(key: &str) -> Result<()> {
    read_at(&path_of(key)?).map(drop)
}

/// What the directory holds. An entry that cannot be read is only its own claim's trouble.
#[derive(Default)]
pub(crate) struct Reservations {
    pub readable: Vec<Reservation>,
    pub unreadable: Vec<(PathBuf, Error)>,
}

pub(crate) fn all() -> Result<Reservations> {
    Ok(read_each(files::list(Path::new(DIRECTORY))?))
}

/// The readable reservations that have this text anywhere, and perhaps some others.
fn mentioning(text: &str) -> Result<Vec<Reservation>> {
    let encoded = serde_json::Value::from(text).to_string();
    Ok(read_each(files::list_with(Path::new(DIRECTORY), &encoded)?).readable)
}

fn read_each(paths: Vec<PathBuf>) -> Reservations {
    let mut all = Reservations::default();
    for path in paths {
        if path.extension().is_none() {
            match read_at(&path) {
                Ok(reservation) => all.readable.extend(reservation),
                Err(error) => all.unreadable.push((path, error)),
            }
        }
    }
    all
}

/// What the reservations say of one bus device. Those that are out of sight are no evidence.
#[derive(Default)]
pub(crate) struct DeviceClaims {
    pub is_claimed: bool,
    /// A pod on the host's network that has it. No record says so, since it has had no ADD.
    pub holder_on_host: Option<ReservedPod>,
}

impl DeviceClaims {
    pub fn read(bus: &BusId) -> Self {
        let mut claims = Self::default();

        for mut reservation in mentioning(bus.as_str()).unwrap_or_default() {
            if reservation.devices.values().all(|reserved| reserved != bus) {
                continue;
            }
            claims.is_claimed = true;
            let mut uses = reservation.uses.iter();
            if let Some((uid, _)) = uses.find(|(_, pod_use)| pod_use.is_on_host_network) {
                claims.holder_on_host = reservation.pods.remove(uid);
            }
        }
        claims
    }
}

/// What the reservations that name one pod have for it.
pub(crate) struct Reserved {
    uid: String,
    reservations: Vec<Reservation>,
}

impl Reserved {
    pub fn for_pod(uid: &str) -> Result<Self> {
        let mut reservations = mentioning(uid)?;
        reservations.retain(|reservation| reservation.pods.contains_key(uid));
        Ok(Self {
            uid: uid.into(),
            reservations,
        })
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.reservations
            .iter()
            .any(|reservation| reservation.key == key)
    }

    pub fn devices(&self) -> BTreeSet<BusId> {
        let all = self
            .reservations
            .iter()
            .flat_map(|reservation| reservation.devices.values());
        all.cloned().collect()
    }

    pub fn devices_of(&self, container: &str) -> BTreeSet<BusId> {
        let mut devices = BTreeSet::new();
        for reservation in &self.reservations {
            for (name, bus) in &reservation.devices {
                if reservation.is_for(&self.uid, container, name) {
                    devices.insert(bus.clone());
                }
            }
        }
        devices
    }
}

/// The file that is written before a rename. There are two, since one caller can do both at once.
#[derive(Clone, Copy)]
pub(crate) enum Draft {
    New,
    Update,
}

impl Draft {
    fn of(self, path: &Path) -> PathBuf {
        path.with_extension(match self {
            Self::New => "new",
            Self::Update => "update",
        })
    }
}

pub(crate) fn write(reservation: &Reservation, draft: Draft) -> Result<()> {
    let path = path_of(&reservation.key)?;
    let bytes = files::to_json(&path, reservation)?;
    files::replace(&path, &draft.of(&path), 0o600, &bytes)
}

pub(crate) fn remove(key: &str) -> Result<()> {
    let path = path_of(key)?;
    files::remove(&Draft::New.of(&path))?;
    files::remove(&Draft::Update.of(&path))?;
    files::remove(&path)
}

//! The pods that the reservations name. Such a pod has devices without any record.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::host::Host;
use super::runtime;
use crate::error::Result;
use crate::kernel::netns::Netns;
use crate::state::reservation::{self, Reservation, Reservations};
use crate::types::bus::BusId;
use crate::types::pod::PodName;

pub(crate) struct Claimant {
    pub name: PodName,
    /// Those of all its claims.
    pub devices: BTreeSet<BusId>,
    /// Whether it is known to have a network namespace of its own.
    pub has_own_network: bool,
    /// A path to its network namespace and that one's inode number, if they are known.
    pub netns: Option<(PathBuf, u64)>,
}

pub(crate) fn all() -> Result<Vec<Claimant>> {
    Ok(claimants_of(&reservation::all()?.readable))
}

fn claimants_of(reservations: &[Reservation]) -> Vec<Claimant> {
    let mut by_uid = BTreeMap::new();

    for reservation in reservations {
        for (uid, pod) in reservation.pods.clone() {
            let pod_use = reservation.uses.get(&uid);
            let claimant = by_uid.entry(uid.clone()).or_insert(Claimant {
                name: PodName {
                    namespace: Some(pod.namespace),
                    name: Some(pod.name),
                    uid: Some(uid),
                },
                devices: BTreeSet::new(),
                has_own_network: false,
                netns: None,
            });
            claimant.has_own_network |= pod_use.is_some_and(|pod_use| !pod_use.is_on_host_network);
            claimant
                .devices
                .extend(reservation.devices.values().cloned());
        }
    }
    by_uid.into_values().collect()
}

/// As [`all`], with the namespaces that a holder needs and that are quick to find.
pub(crate) fn all_for_holders(host: &Host) -> Result<Vec<Claimant>> {
    let mut claimants = all()?;
    if host.is_shared() {
        locate_by(runtime::cached_pods, &mut claimants)?;
    }
    Ok(claimants)
}

/// The reservations none of whose pods runs, and those that cannot be read. The caller must see the
/// node's processes.
pub(crate) fn abandoned() -> Result<Reservations> {
    let mut reservations = reservation::all()?;
    let mut claimants = claimants_of(&reservations.readable);
    locate(&mut claimants)?;
    claimants.retain(|claimant| claimant.netns.is_some());
    let running = BTreeSet::from_iter(
        claimants
            .into_iter()
            .filter_map(|claimant| claimant.name.uid),
    );

    reservations
        .readable
        .retain(|reservation| reservation.pods.keys().all(|uid| !running.contains(uid)));
    Ok(reservations)
}

/// Finds the namespaces of those that run. A pod on the host's network has had no ADD, so the
/// runtime's cache lacks it.
pub(crate) fn locate(claimants: &mut [Claimant]) -> Result<()> {
    locate_by(runtime::cached_pods, claimants)?;
    locate_by(runtime::running_pods, claimants)
}

fn locate_by(
    list_pods: fn() -> Result<Vec<(String, PathBuf)>>,
    claimants: &mut [Claimant],
) -> Result<()> {
    let mut unfound = BTreeMap::new();
    for claimant in claimants {
        if let (None, Some(uid)) = (&claimant.netns, &claimant.name.uid) {
            unfound.insert(uid.clone(), &mut claimant.netns);
        }
    }
    if unfound.is_empty() {
        return Ok(());
    }

    for (uid, path) in list_pods()? {
        // The pod may have ended, or be out of our reach.
        if let Entry::Occupied(entry) = unfound.entry(uid)
            && let Ok(netns) = Netns::open(&path)
        {
            *entry.remove() = Some((path, netns.inode()));
        }
    }
    Ok(())
}

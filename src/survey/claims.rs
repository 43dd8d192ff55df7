//! The pods that the reservations name. Such a pod has devices without any record.

use std::collections::{BTreeMap, BTreeSet};

use super::host::Host;
use super::place::Place;
use super::runtime;
use crate::error::Result;
use crate::state::reservation;
use crate::types::bus::BusId;
use crate::types::pod::PodName;

pub(crate) struct Claimant {
    pub name: PodName,
    /// Those of all its claims.
    pub devices: BTreeSet<BusId>,
    /// Its network namespace, once [`locate`] has found that.
    pub place: Place,
}

pub(crate) fn all() -> Result<Vec<Claimant>> {
    let mut by_uid = BTreeMap::new();

    for reservation in reservation::all()? {
        for (uid, pod) in reservation.pods {
            let claimant = by_uid.entry(uid.clone()).or_insert(Claimant {
                name: PodName {
                    namespace: Some(pod.namespace),
                    name: Some(pod.name),
                    uid: Some(uid),
                },
                devices: BTreeSet::new(),
                place: Place::Unreachable,
            });
            claimant
                .devices
                .extend(reservation.devices.values().cloned());
        }
    }
    Ok(by_uid.into_values().collect())
}

/// Finds the namespaces of those that run.
pub(crate) fn locate(host: &Host, claimants: &mut [Claimant]) -> Result<()> {
    let uids = claimants
        .iter()
        .filter_map(|claimant| claimant.name.uid.clone());
    let mut places = runtime::places_of_pods(uids.collect())?;

    for claimant in claimants {
        match claimant
            .name
            .uid
            .as_ref()
            .and_then(|uid| places.remove(uid))
        {
            Some((_, inode)) if inode == host.id.inode => claimant.place = Place::Host,
            Some((path, inode)) => claimant.place = Place::Namespace { path, inode },
            None => {}
        }
    }
    Ok(())
}

//! Keeps a reservation in step with its claim.
//!
//! kubelet prepares a claim only for its first pod on the node. A second pod that names the claim
//! shows only in the API server, where the scheduler adds it before it binds that pod.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::resource::v1::ResourceClaim;
use kube::api::{WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use log::{info, warn};
use rdma_cni::{BusId, Node, Reservation, ReservedPod};
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};

use crate::error::{Error, Result};
use crate::offer::without_share;
use crate::publish::Buses;
use crate::{cdi, claim};

const RETRY_PAUSE: Duration = Duration::from_secs(10);

/// The claims in the API server, and their reservations on this node.
#[derive(Clone)]
pub struct ClaimFollower {
    pub client: kube::Client,
    pub node: Node,
    pub node_name: String,
    pub buses: watch::Receiver<Buses>,
}

impl ClaimFollower {
    pub fn in_namespace(&self, namespace: &str) -> Api<ResourceClaim> {
        Api::namespaced(self.client.clone(), namespace)
    }

    pub async fn reservation_of(&self, claim: &ResourceClaim) -> Result<Reservation> {
        let mut reservation = claim::pods_of(claim);
        let mut old = self.node.reservation(&reservation.key)?.unwrap_or_default();
        reservation.devices = self.devices_of(claim, &old).await?;

        // A pod's containers never change, and one that has had every device keeps them.
        for (uid, name) in &reservation.pods {
            let pod_use = match old.uses.remove(uid) {
                Some(known) => known,
                None => match self.pod(uid, name).await? {
                    Some(pod) if old.pods.contains_key(uid) => {
                        claim::use_of_all(&pod, &reservation.devices)
                    }
                    Some(pod) => claim::use_by(&pod, claim),
                    None => continue,
                },
            };
            reservation.uses.insert(uid.clone(), pod_use);
        }
        Ok(reservation)
    }

    async fn pod(&self, uid: &str, name: &ReservedPod) -> Result<Option<Pod>> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), &name.namespace);
        let found = pods.get_opt(&name.name).await?;
        Ok(found.filter(|pod| pod.uid().as_deref() == Some(uid)))
    }

    /// A device that is being rebound is missing from the last scan, but not from its reservation.
    async fn devices_of(
        &self,
        claim: &ResourceClaim,
        old: &Reservation,
    ) -> Result<BTreeMap<String, BusId>> {
        let mut buses = self.buses.clone();
        let buses = buses
            .wait_for(Option::is_some)
            .await
            .map_err(|_| Error::Late("the first scan"))?;

        claim::devices_of(claim, &self.node_name, |name| {
            let scanned = || buses.as_ref()?.get(without_share(name));
            old.devices.get(name).or_else(scanned).cloned()
        })
    }

    /// Removes the claim's reservation and its CDI spec.
    pub fn release(&self, key: &str) -> Result<()> {
        self.node.unreserve(key)?;
        cdi::remove(key)
    }

    /// Returns when the reservation has ended. That is kubelet's to do, unless the claim is gone.
    pub async fn follow(self, reservation: Reservation) {
        // A watch that has lasted is renewed at once, and one that ends early only after a pause.
        let mut ticks = interval(RETRY_PAUSE);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);

        loop {
            ticks.tick().await;
            match self.follow_for_a_while(&reservation).await {
                Ok(ReservedClaim::Still) => {}
                Ok(ReservedClaim::NoLonger) => return,
                Err(error) => warn!("cannot follow the claim {}: {error}", reservation.name),
            }
        }
    }

    async fn follow_for_a_while(
        &self,
        Reservation { key, name, .. }: &Reservation,
    ) -> Result<ReservedClaim> {
        let (namespace, own_name) = name.split_once('/').unwrap_or_default();
        let api = self.in_namespace(namespace);

        // A watch from "0" works with every etcd, but can tell of the past. So an event only says
        // when to read the claim again.
        let parameters = WatchParams::default()
            .fields(&format!("metadata.name={own_name}"))
            .disable_bookmarks();
        let mut events = api.watch(&parameters, "0").await?.boxed();

        loop {
            let claim = api.get_opt(own_name).await?;
            let Some(claim) = claim.filter(|claim| claim.uid().as_ref() == Some(key)) else {
                self.release(key)?;
                info!("released the claim {name}, which no longer exists");
                return Ok(ReservedClaim::NoLonger);
            };
            let reservation = self.reservation_of(&claim).await?;
            if !self.node.update_reservation(&reservation)? {
                return Ok(ReservedClaim::NoLonger);
            }

            match events.try_next().await? {
                Some(WatchEvent::Error(status)) => return Err(kube::Error::Api(status).into()),
                Some(_) => {}
                None => return Ok(ReservedClaim::Still),
            }
        }
    }
}

enum ReservedClaim {
    Still,
    NoLonger,
}

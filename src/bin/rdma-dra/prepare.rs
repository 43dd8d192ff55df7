//! Prepares and unprepares a claim. Both can be repeated, and neither touches a device, so a kill at
//! any point loses nothing.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use kube::ResourceExt;
use log::info;
use rdma_cni::Reservation;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout_at;

use crate::error::{Error, Result};
use crate::follow::ClaimFollower;
use crate::{cdi, claim, messages, offer};

/// kubelet gives a call 45 seconds, and shows our reason only if we answer within them.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const API_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a claim may wait for the NRI plugin. kubelet tries again.
const RESERVE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Preparer {
    claims: ClaimFollower,
    /// The task that follows each prepared claim, by the claim's UID.
    followers: Mutex<HashMap<String, JoinHandle<()>>>,
}

impl Preparer {
    /// Takes over the claims that an earlier copy has prepared.
    pub fn start(claims: ClaimFollower) -> Result<Self> {
        let preparer = Self {
            claims,
            followers: Mutex::default(),
        };
        for reservation in preparer.claims.node.reservations()? {
            if offer::is_ours(&reservation) {
                preparer.follow(reservation);
            }
        }
        Ok(preparer)
    }

    /// Returns the claim's devices.
    pub async fn prepare(
        &self,
        wanted: &messages::Claim,
        deadline: Instant,
    ) -> Result<Vec<messages::Device>> {
        // What the follower wrote while we waited, we would overwrite with an older list of pods.
        self.stop_following(&wanted.uid);
        let prepared = self.prepare_alone(wanted, deadline).await;

        if let Ok(Some(reservation)) = self.claims.node.reservation(&wanted.uid) {
            self.follow(reservation);
        }
        prepared
    }

    async fn prepare_alone(
        &self,
        wanted: &messages::Claim,
        deadline: Instant,
    ) -> Result<Vec<messages::Device>> {
        let read = timeout_at(
            deadline.min(Instant::now() + API_TIMEOUT).into(),
            self.read(wanted),
        )
        .await;

        // After a boot kubelet prepares each claim again, and the API server may be away then.
        let reservation = match (
            read.unwrap_or(Err(Error::Late("the API server"))),
            self.claims.node.reservation(&wanted.uid)?,
        ) {
            (Ok(reservation), _) => reservation,
            (Err(Error::Api(_) | Error::Late(_)), Some(earlier)) => earlier,
            (Err(error), _) => return Err(error),
        };

        let reservation = self.reserve(reservation, deadline).await?;
        let cdi_device = cdi::write(&reservation.key)?;

        let names = Vec::from_iter(reservation.devices.keys().cloned());
        info!(
            "prepared the claim {} with {}",
            reservation.name,
            names.join(", ")
        );

        let devices = names.into_iter().map(|device_name| messages::Device {
            pool_name: self.claims.node_name.clone(),
            device_name,
            cdi_device_ids: vec![cdi_device.clone()],
        });
        Ok(devices.collect())
    }

    async fn read(&self, wanted: &messages::Claim) -> Result<Reservation> {
        let claim = self
            .claims
            .in_namespace(&wanted.namespace)
            .get(&wanted.name)
            .await?;
        if claim.uid().as_ref() != Some(&wanted.uid) {
            return Err(Error::Claim(
                "has been replaced by another of its name".into(),
            ));
        }

        let reservation = self.claims.reservation_of(&claim).await?;
        claim::ensure_can_be_served(&claim, &reservation)?;

        // The pods of a claim that was prepared before may be running.
        let others = self.claims.node.reservations()?;
        if others.iter().all(|other| other.key != reservation.key) {
            claim::ensure_no_container_has_a_device_twice(&reservation, &others)?;
        }
        Ok(reservation)
    }

    async fn reserve(&self, reservation: Reservation, deadline: Instant) -> Result<Reservation> {
        let node = self.claims.node.clone();
        let own_deadline = deadline.min(Instant::now() + RESERVE_TIMEOUT);
        let work = spawn_blocking(move || {
            node.reserve(&reservation, own_deadline)
                .map(|()| reservation)
        });

        let ended = timeout_at(deadline.into(), work).await;
        Ok(ended.map_err(|_| Error::Late("the kernel"))???)
    }

    /// This needs no API server, so that no pod stays Terminating for want of one.
    pub fn unprepare(&self, claim: &messages::Claim) -> Result<()> {
        self.claims.release(&claim.uid)?;
        info!("unprepared the claim {}/{}", claim.namespace, claim.name);
        self.stop_following(&claim.uid);
        Ok(())
    }

    fn stop_following(&self, key: &str) {
        if let Some(follower) = self.followers().remove(key) {
            follower.abort();
        }
    }

    fn followers(&self) -> MutexGuard<'_, HashMap<String, JoinHandle<()>>> {
        self.followers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// A new follower starts by reading the claim.
    fn follow(&self, reservation: Reservation) {
        self.stop_following(&reservation.key);

        let mut followers = self.followers();
        followers.retain(|_, follower| !follower.is_finished());
        followers.insert(
            reservation.key.clone(),
            tokio::spawn(self.claims.clone().follow(reservation)),
        );
    }
}

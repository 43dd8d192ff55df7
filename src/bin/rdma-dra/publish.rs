//! Keeps the slices right: reads the node at each interval, and puts back what others change, as
//! kubelet does when it starts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::resource::v1::Device;
use log::{info, warn};
use rdma_cni::{BusId, Node};
use tokio::sync::{Notify, watch};
use tokio::task::spawn_blocking;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use crate::error::{Error, Result};
use crate::offer::{self, Offering};
use crate::scan::{self, Scan};
use crate::selection::Selection;
use crate::slices::Slices;
use crate::status::DriverStatus;

const API_TIMEOUT: Duration = Duration::from_secs(30);

/// The bus ID of each selected device, by its name in a slice. It is `None` before the first scan.
pub type Buses = Option<BTreeMap<String, BusId>>;

pub struct Publisher {
    pub client: kube::Client,
    pub node: Node,
    pub node_name: String,
    pub offering: Offering,
    pub interval: Duration,
    pub buses: watch::Sender<Buses>,
    /// What the slices are to hold. It is `None` before the first scan.
    pub wanted: watch::Sender<Option<Vec<Device>>>,
    pub status: Arc<DriverStatus>,
}

impl Publisher {
    pub async fn run(&self) {
        let slices = Slices::new(&self.client, &self.node_name);
        let may_differ = Notify::new();

        tokio::join!(
            self.keep_scanning(&may_differ),
            self.keep_watching(&slices, &may_differ),
            self.keep_writing(&slices, &may_differ),
        );
    }

    async fn keep_scanning(&self, may_differ: &Notify) {
        let mut ticks = interval(self.interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut last = Scan::default();

        loop {
            ticks.tick().await;
            let scan = match self.scan().await {
                Ok(scan) => scan,
                Err(error) => {
                    warn!("cannot read the node's devices: {error}");
                    continue;
                }
            };

            self.status.note_scan();
            log_new_obstacles(&last, &scan);
            if self.buses.borrow().is_none() {
                warn_of_useless_selections(&self.offering.selections, &scan);
            }
            let buses = scan
                .devices
                .keys()
                .map(|bus| (offer::name_of(bus), bus.clone()));
            self.buses.send_replace(Some(buses.collect()));

            let devices = Some(self.offering.devices(&scan));
            if *self.wanted.borrow() != devices {
                self.wanted.send_replace(devices);
                may_differ.notify_one();
            }
            last = scan;
        }
    }

    async fn scan(&self) -> Result<Scan> {
        let (node, selections) = (self.node.clone(), self.offering.selections.clone());
        spawn_blocking(move || scan::read(&node, &selections)).await?
    }

    async fn keep_watching(&self, slices: &Slices, may_differ: &Notify) {
        loop {
            if let Err(error) = slices.watch(|| may_differ.notify_one()).await {
                warn!("cannot watch our slices: {error}");
            }
            sleep(self.interval).await;
        }
    }

    async fn keep_writing(&self, slices: &Slices, may_differ: &Notify) {
        loop {
            may_differ.notified().await;
            let Some(devices) = self.wanted.borrow().clone() else {
                continue;
            };

            let written = timeout(API_TIMEOUT, slices.ensure_hold(&devices)).await;
            let outcome = written.unwrap_or(Err(Error::Late("the API server")));
            self.status.note_publication(outcome.is_ok());

            // The pause also bounds a quarrel with whatever else changes our slices.
            match outcome {
                Ok(()) => sleep(self.interval / 10).await,
                Err(error) => {
                    warn!("cannot publish the devices: {error}");
                    sleep(self.interval).await;
                    may_differ.notify_one();
                }
            }
        }
    }
}

fn warn_of_useless_selections(selections: &[Selection], scan: &Scan) {
    let flag = "--devices, which is the chart's dra.devices,";
    if selections.is_empty() {
        warn!("{flag} is empty, so no device is published");
    }
    for selection in selections {
        if !scan.devices.keys().any(|bus| selection.fits(bus)) {
            warn!(
                "{flag} has {}, which fits no device of this node",
                selection.text
            );
        }
    }
}

fn log_new_obstacles(last: &Scan, scan: &Scan) {
    for (bus, scanned) in &scan.devices {
        // In exclusive mode a claim is its device's obstacle, and no news.
        if !scan.is_shared && scan.claimed.values().any(|claimed| claimed == bus) {
            continue;
        }
        let was_known = last
            .devices
            .get(bus)
            .is_some_and(|last| last.obstacle == scanned.obstacle);
        if let Some(obstacle) = scanned.obstacle.as_ref().filter(|_| !was_known) {
            info!("{bus} takes no new claim: {obstacle}");
        }
    }
}

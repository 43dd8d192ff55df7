//! What the DaemonSet's probes are told.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rdma_cni::programs::plumbing::probe;

/// This is well above the longest interval.
const SCAN_TIMEOUT: Duration = Duration::from_secs(300);

pub struct DriverStatus(Mutex<DriverState>);

struct DriverState {
    is_registered: bool,
    is_published: bool,
    last_scan: Instant,
}

impl Default for DriverStatus {
    fn default() -> Self {
        Self(Mutex::new(DriverState {
            is_registered: false,
            is_published: false,
            last_scan: Instant::now(),
        }))
    }
}

impl DriverStatus {
    fn state(&self) -> MutexGuard<'_, DriverState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note_registration(&self, has_succeeded: bool) {
        self.state().is_registered = has_succeeded;
    }

    pub fn note_publication(&self, has_succeeded: bool) {
        self.state().is_published = has_succeeded;
    }

    pub fn note_scan(&self) {
        self.state().last_scan = Instant::now();
    }

    /// A restart would not bring kubelet or the API server back, so only readiness goes by those.
    pub fn answer(&self, client: tokio::net::UnixStream) {
        let state = self.state();
        let ready = match (state.is_registered, state.is_published) {
            (false, _) => Err("kubelet has not registered it; check the chart's dra.kubeletDir"),
            (_, false) => Err("it has not published its devices; see its log"),
            _ => Ok(()),
        };
        let is_scanning = state.last_scan.elapsed() < SCAN_TIMEOUT;
        let alive = is_scanning
            .then_some(())
            .ok_or("the devices cannot be read");

        if let Ok(client) = client.into_std() {
            probe::answer(client, ready, alive);
        }
    }
}

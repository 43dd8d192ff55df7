//! Tells kubelet of each device's health, for the status of the pods that have it.

use std::time::{Duration, SystemTime};

use futures_util::Stream;
use futures_util::stream::unfold;
use k8s_openapi::api::resource::v1::Device;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::messages::{DeviceHealth, DeviceIdentifier, HealthReport};

/// kubelet takes a device's health for unknown once it has heard nothing of it for 30 seconds.
const REPEAT_AFTER: Duration = Duration::from_secs(10);

// The values of kubelet's `HealthStatus`.
const HEALTHY: i32 = 1;
const UNHEALTHY: i32 = 2;

#[derive(Clone)]
pub struct HealthWatch {
    pub pool: String,
    /// What the slices are to hold. It is `None` before the first scan.
    pub devices: watch::Receiver<Option<Vec<Device>>>,
}

impl HealthWatch {
    /// A report at once, at each change, and in between often enough.
    pub fn reports(mut self) -> impl Stream<Item = HealthReport> {
        self.devices.mark_changed();

        unfold(self, |mut watch| async {
            if let Ok(Err(_has_ended)) = timeout(REPEAT_AFTER, watch.devices.changed()).await {
                return None;
            }
            Some((watch.report(), watch))
        })
    }

    fn report(&self) -> HealthReport {
        let now = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs();

        let mut report = HealthReport::default();
        for device in self.devices.borrow().iter().flatten() {
            let is_healthy = device
                .attributes
                .as_ref()
                .and_then(|all| all.get("healthy")?.bool);
            report.devices.push(DeviceHealth {
                device: DeviceIdentifier {
                    pool_name: self.pool.clone(),
                    device_name: device.name.clone(),
                },
                health: if is_healthy == Some(true) {
                    HEALTHY
                } else {
                    UNHEALTHY
                },
                last_updated_time: now,
            });
        }
        report
    }
}

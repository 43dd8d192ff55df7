//! Judges one parent's snapshot, and asks the kernel what that cannot tell: which pods are gone.

use super::host::Host;
use super::locate::{DeviceLocation, Located};
use super::matching::{self, SurveyedDevice};
use super::place::Place;
use super::pods::PodFinder;
use super::snapshot::{NodeSnapshot, ParentSnapshot};
use crate::error::{Error, Result};
use crate::files;
use crate::kernel::netns::is_in_initial_namespace;
use crate::state::record::{Record, Role};
use crate::types::bus::Parent;

/// One parent's part of a survey.
#[derive(Default)]
pub(super) struct Verdict {
    pub devices: Vec<SurveyedDevice>,
    pub stale: Vec<Record>,
    pub missing: Vec<Record>,
    /// Why some records could not be judged.
    pub gaps: Vec<Error>,
    /// Whether this is what a move that the plugin did not make looks like halfway through: a
    /// device that is missing, stranded or not yet usable.
    pub may_be_in_transit: bool,
}

pub(super) struct Judge<'a> {
    host: &'a Host,
    node: &'a NodeSnapshot,
    pods: PodFinder,
}

impl<'a> Judge<'a> {
    pub fn new(host: &'a Host, node: &'a NodeSnapshot) -> Self {
        let pods = PodFinder::default();
        Self { host, node, pods }
    }

    pub fn parent(&mut self, parent: &Parent, read: &ParentSnapshot) -> Result<Verdict> {
        let mut verdict = Verdict::default();
        let from_the_host = read.as_seen_from_the_host(parent);

        let mut records = Vec::new();
        for record in &read.records {
            let located = from_the_host.locate(&self.host.boot_id, None, record.clone());
            match self.sort_out(read, &located, &mut verdict) {
                Ok(true) => records.push(located),
                Ok(false) => {}
                Err(error) => verdict.gaps.push(error),
            }
        }

        verdict.devices = matching::devices(parent, read, self.node, &records);
        verdict.may_be_in_transit = verdict.devices.len() < read.count;
        for device in &mut verdict.devices {
            // A node that is itself a namespace also sees the devices of the machine around it.
            if device.is_stranded && device.holders.is_empty() {
                device.is_stranded = is_in_initial_namespace()?;
            }
            verdict.may_be_in_transit |=
                device.is_stranded || self.lacks_its_verbs_device(device)?;
        }
        Ok(verdict)
    }

    /// Adds a record to the stale or the missing ones. Returns whether it can say anything about a
    /// device.
    fn sort_out(
        &mut self,
        read: &ParentSnapshot,
        located: &Located,
        verdict: &mut Verdict,
    ) -> Result<bool> {
        let record = &located.record;
        let mut is_dead_sharer = false;

        if let Some(identity) = record.identity_in(&self.host.boot_id) {
            let is_seen = read
                .seen
                .iter()
                .any(|seen| seen.device.index == identity.index);
            if !is_seen && !read.has_unseen_devices() && self.pods.running(identity)?.is_some() {
                verdict.missing.push(record.clone());
                return Ok(false);
            }
            // A shared device is always on the host, so there the namespace has to be gone.
            is_dead_sharer =
                identity.role == Role::Shared && self.pods.running_or_kept(identity)?.is_none();
        }
        if !(located.is_stale() || is_dead_sharer) || self.awaits_name(located)? {
            return Ok(true);
        }

        // An ADD that failed can have written the record and removed it again without any move.
        if files::status(&record.path)?.is_none() {
            return Ok(false);
        }
        verdict.stale.push(record.clone());
        Ok(record.role() != Role::Shared)
    }

    /// Whether a record stays only for a host name that a device in a pod still has.
    fn awaits_name(&self, Located { record, location }: &Located) -> Result<bool> {
        let DeviceLocation::Host(device) = location else {
            return Ok(false);
        };
        if !record.awaits_host_name(&device.name) {
            return Ok(false);
        }

        let (sysfs, name) = (self.host.namespace.sysfs()?, record.host_name());
        Ok(!sysfs.has_device(name)? && !sysfs.parents_of_verbs_owner(name)?.is_empty())
    }

    /// A device loses that early in a move, and gets it back near the end.
    fn lacks_its_verbs_device(&self, device: &SurveyedDevice) -> Result<bool> {
        let is_management = device
            .details
            .as_ref()
            .is_some_and(|details| details.is_management);
        if !device.verbs.is_empty() || is_management {
            return Ok(false);
        }
        Ok(device.place == Place::Unreachable || self.host.namespace.sysfs()?.has_verbs_class()?)
    }
}

//! Decides what becomes of a new container, before the runtime's patience ends.
//!
//! A runtime whose call times out starts the container without its devices, and drops us. So all
//! that can hang runs on other threads. If it fails or is late, the container fails too, but only
//! if its pod is known to have a device, and we are not optional.

use std::sync::Arc;
use std::time::{Duration, Instant};

use log::{info, warn};

use super::adjust;
use super::lookup::{self, Answer, Found};
use super::messages::ContainerAdjustment;
use super::plugin::Plugin;
use super::workload::{CONTAINERS, Container, ENV, PodSandbox};
use crate::pod::{Library, Variables};
use crate::state::presence::Reason;

impl Plugin {
    /// Returns what to add to the container, if anything, or the message that fails it.
    pub(super) fn create(
        self: &Arc<Self>,
        pod: &PodSandbox,
        container: &Container,
        patience: Duration,
    ) -> Result<Option<ContainerAdjustment>, String> {
        let start = Instant::now();
        let subject = pod.describe(container);
        let enrol = |lacks| {
            self.status
                .change(|state| state.roster.add(pod, container, lacks))
        };

        // The lookup gets 60% of the time, and the records 20% more. The rest is for the reply.
        let deadline = start + patience * 6 / 10;
        let Answer { found, has_devices } =
            lookup::run_until(deadline, &self.lookups, self, pod, container);

        if !pod.allows(container) {
            if has_devices {
                info!("{subject} gets nothing, because {CONTAINERS} leaves it out");
                if pod.may_misspell(container) {
                    enrol(Some(Reason::LeftOut));
                }
            }
            return Ok(None);
        }
        let problem = match found {
            Ok(None) => return Ok(None),
            Ok(Some(found)) => match self.adjustment(pod, container, &found) {
                Ok(adjustment) => {
                    enrol(None);
                    return Ok(Some(adjustment));
                }
                Err(problem) => problem,
            },
            Err(problem) => problem,
        };

        let has_devices = has_devices || self.has_record(pod, start + patience * 8 / 10);
        if has_devices && !self.options.is_optional {
            let message = format!("cannot give {subject} its RDMA devices: {problem}");
            warn!("{message}");
            return Err(message);
        }

        if has_devices || self.serves_by_its_file(container) {
            warn!("{subject} starts as it is: {problem}");
            enrol(Some(Reason::Unadjusted));
        } else {
            warn!("{subject} starts as it is, since nothing shows that it has a device: {problem}");
        }
        Ok(None)
    }

    /// Whether a container's own files show that it is one of ours, where no lookup can.
    pub(super) fn serves_by_its_file(&self, container: &Container) -> bool {
        let mut files = container.files.iter();
        self.options.any_uverbs
            && !container.is_privileged
            && files.any(|file| lookup::is_verbs(&file.path))
    }

    fn has_record(&self, pod: &PodSandbox, deadline: Instant) -> bool {
        let (node, id) = (self.node.clone(), pod.id.clone());
        let check = move || node.store().has_file_of(&id);
        self.record_checks.run(deadline, check).unwrap_or(false)
    }

    fn adjustment(
        &self,
        pod: &PodSandbox,
        container: &Container,
        found: &Found,
    ) -> Result<ContainerAdjustment, String> {
        let libraries = match pod.libraries.as_deref().map(Library::parse_list) {
            None => self.options.libraries.clone(),
            Some(Ok(asked_for)) => asked_for,
            Some(Err(error)) => return Err(format!("in the annotation {ENV}, {error}")),
        };
        let mut variables = Variables::of(&found.rails, &libraries);
        variables.yield_to_user(|name| container.variables.contains(name));
        let (adjustment, warnings) =
            adjust::for_container(container, found, &variables.values, self.options.memlock);

        let subject = pod.describe(container);
        for warning in [&found.warnings, &variables.warnings, &warnings]
            .into_iter()
            .flatten()
        {
            warn!("{subject}: {warning}");
        }
        info!("gave {subject} {}", found.describe());
        Ok(adjustment)
    }
}

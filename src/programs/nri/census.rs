//! Finds the containers that were created while we were away, in the list that the runtime sends at
//! each connection. A container that exists cannot be given a device, so they are only reported.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use log::{info, warn};

use super::fields::Fields;
use super::lookup::{self, Evidence, Found};
use super::plugin::Plugin;
use super::roster::{MAX_CONTAINERS, Roster};
use super::workers::Workers;
use super::workload::{CONTAINERS, Container, PodSandbox};
use crate::pod::{DEVICES, Variables};
use crate::state::presence::Reason;

/// A lookup that hangs holds up the others for this long.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);

/// The list, which can come in several parts.
#[derive(Default)]
pub(super) struct Census {
    pods: BTreeMap<String, PodSandbox>,
    containers: Vec<Container>,
}

impl Census {
    /// Adds the payload of one `Synchronize`.
    pub fn add(&mut self, part: Fields<'_>) {
        let room = MAX_CONTAINERS - self.pods.len();
        for pod in part.all(1).take(room).map(PodSandbox::read) {
            self.pods.insert(pod.id.clone(), pod);
        }

        let room = MAX_CONTAINERS - self.containers.len();
        let containers = part.all(2).map(Container::read);
        self.containers.extend(
            containers
                .filter(|container| !container.has_stopped)
                .take(room),
        );
    }

    /// Starts a new roster. The runtime does not wait while a thread examines its containers.
    pub fn examine(self, plugin: Arc<Plugin>) {
        let mut roster = Roster::default();
        for (pod, container) in self.members() {
            roster.add(pod, container, None);
        }
        plugin.status.change(|state| state.roster = roster);

        let examine_each = move || {
            let workers = Workers::default();
            for (pod, container) in self.members() {
                let verdict = judge(&plugin, pod, container, &workers);
                plugin.status.change(|state| match verdict {
                    Judgement::NeedsNothing => state.roster.remove(container),
                    Judgement::Served => {}
                    Judgement::Lacks(reason) => state.roster.note_lack(container, reason),
                });
            }
        };
        if let Err(error) = thread::Builder::new().spawn(examine_each) {
            warn!("cannot look for containers that we have missed: {error}");
        }
    }

    fn members(&self) -> impl Iterator<Item = (&PodSandbox, &Container)> {
        let containers = self.containers.iter();
        containers.filter_map(|container| Some((self.pods.get(&container.pod_id)?, container)))
    }
}

enum Judgement {
    NeedsNothing,
    Served,
    Lacks(Reason),
}

fn judge(
    plugin: &Arc<Plugin>,
    pod: &PodSandbox,
    container: &Container,
    workers: &Workers,
) -> Judgement {
    let subject = pod.describe(container);

    let deadline = Instant::now() + LOOKUP_TIMEOUT;
    let answer = lookup::run_until(deadline, workers, plugin, pod, container);
    let was_missed = match answer.found {
        Ok(None) => return Judgement::NeedsNothing,
        Ok(Some(found)) => was_missed(container, &found, plugin.options.is_optional),
        // Early in a boot, for example, a device can still lack its files.
        Err(problem) => {
            warn!("cannot read the devices of {subject}: {problem}");
            let needs_us = answer.has_devices
                || plugin.serves_by_its_file(container)
                || plugin.node.store().has_file_of(&pod.id);
            if !needs_us {
                return Judgement::NeedsNothing;
            }
            !container.variables.contains(DEVICES)
        }
    };

    if !pod.allows(container) {
        info!("{subject} has no RDMA, because {CONTAINERS} leaves it out");
        if pod.may_misspell(container) {
            return Judgement::Lacks(Reason::LeftOut);
        }
        return Judgement::NeedsNothing;
    }
    if was_missed && plugin.options.is_optional {
        warn!("{subject} was created without us, and lacks what we add until it restarts");
        return Judgement::Lacks(Reason::Unadjusted);
    }
    if was_missed {
        warn!("{subject} was created while we were away, and lacks its RDMA until it restarts");
        return Judgement::Lacks(Reason::Missed);
    }
    Judgement::Served
}

/// A device plugin can have given a container its files, so our first variable is the other sign.
fn was_missed(container: &Container, found: &Found, is_optional: bool) -> bool {
    let lacking = found.files_lacking_in(container);
    let lacks_a_device = lacking.iter().any(|file| lookup::is_verbs(&file.path));

    let would_get_variables = !Variables::of(&found.rails, &[]).values.is_empty();
    let lacks_variables = would_get_variables && !container.variables.contains(DEVICES);
    let relies_on_us = match found.source {
        Evidence::OurRecord => true,
        // Such a pod can be from before our time. An optional plugin has no others.
        Evidence::Namespace => is_optional,
        // A privileged container has the files whether or not it uses RDMA.
        Evidence::OwnFiles => !container.is_privileged,
    };
    lacks_a_device || (lacks_variables && relies_on_us)
}

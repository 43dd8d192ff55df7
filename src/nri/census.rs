//! Finds the containers that were created while we were away, in the list that the runtime sends at
//! each connection. A container that exists cannot be given a device, so they are only reported.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;

use log::{info, warn};

use super::Options;
use super::fields::Fields;
use super::lookup::{self, Found, Question};
use super::roster::{MAX_CONTAINERS, Roster};
use super::status::Status;
use super::workload::{CONTAINERS, Container, PodSandbox};
use crate::node::Node;
use crate::presence::Reason;
use crate::rails::{DEVICES, Variables};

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
    pub fn examine(self, node: &Node, options: &Options, status: &Arc<Status>) {
        let mut roster = Roster::default();
        for (pod, container) in self.members() {
            roster.add(pod, container, None);
        }
        status.change(|state| state.roster = roster);

        let (node, options, status) = (node.clone(), options.clone(), status.clone());
        let examine_each = move || {
            for (pod, container) in self.members() {
                let question = Question::new(&node, &options, pod, container);
                examine(&question, container, &status);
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

fn examine(question: &Question, container: &Container, status: &Status) {
    let subject = question.pod.describe(container);

    let reason = match lookup::run(question) {
        Ok(None) => return status.change(|state| state.roster.remove(container)),
        Ok(Some(_)) if !question.pod.allows(container) => {
            info!("{subject} has no RDMA, because {CONTAINERS} leaves it out");
            Reason::LeftOut
        }
        Ok(Some(found)) if was_missed(container, &found) => {
            warn!("{subject} was created while we were away, and lacks its RDMA until it restarts");
            Reason::Missed
        }
        Ok(Some(_)) => return,
        Err(error) => return warn!("cannot tell whether {subject} has its RDMA: {error}"),
    };
    status.change(|state| state.roster.note_lack(container, reason));
}

/// A device plugin can have given a container its files, so our first variable is the other sign.
/// That proves nothing for a pod from before our time, such as one of the Go plugin's.
fn was_missed(container: &Container, found: &Found) -> bool {
    let lacking = found.files_lacking_in(container);
    let lacks_a_device = lacking.iter().any(|file| lookup::is_verbs(&file.path));

    let would_get_variables = !Variables::of(&found.rails, &[]).values.is_empty();
    let lacks_variables = would_get_variables && !container.variables.contains(DEVICES);
    lacks_a_device || (lacks_variables && found.gets_variables_from_us)
}

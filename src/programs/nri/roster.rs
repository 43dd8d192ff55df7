//! The live containers of the pods that have RDMA, and which of them go without. This does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use super::workload::{Container, PodSandbox};
use crate::state::presence::{Reason, Unserved};

/// No node runs as many. Any more are left out of the reports.
pub(super) const MAX_CONTAINERS: usize = 2048;

struct Member {
    pod_id: String,
    namespace: String,
    pod: String,
    name: String,
    /// Why it has no RDMA. `None` if it has, or has not been examined yet.
    lacks: Option<Reason>,
}

/// The members, by their IDs.
#[derive(Default)]
pub(super) struct Roster(BTreeMap<String, Member>);

impl Roster {
    pub fn add(&mut self, pod: &PodSandbox, container: &Container, lacks: Option<Reason>) {
        if self.0.len() < MAX_CONTAINERS {
            let member = Member {
                pod_id: pod.id.clone(),
                namespace: pod.namespace.clone(),
                pod: pod.name.clone(),
                name: container.name.clone(),
                lacks,
            };
            self.0.insert(container.id.clone(), member);
        }
    }

    /// Does nothing if the container has stopped meanwhile.
    pub fn note_lack(&mut self, container: &Container, reason: Reason) {
        if let Some(member) = self.0.get_mut(&container.id) {
            member.lacks = Some(reason);
        }
    }

    pub fn remove(&mut self, container: &Container) {
        self.0.remove(&container.id);
    }

    /// An annotation that names a running container may well mean to leave out one of a similar name.
    pub fn unserved(&self) -> Vec<Unserved> {
        let mut with_a_named_container = BTreeSet::new();
        for member in self.0.values() {
            if member.lacks != Some(Reason::LeftOut) {
                with_a_named_container.insert(&member.pod_id);
            }
        }

        let mut unserved = Vec::new();
        for member in self.0.values() {
            match member.lacks {
                Some(Reason::LeftOut) if with_a_named_container.contains(&member.pod_id) => {}
                Some(reason) => unserved.push(Unserved {
                    namespace: member.namespace.clone(),
                    pod: member.pod.clone(),
                    container: member.name.clone(),
                    reason,
                }),
                None => {}
            }
        }
        unserved
    }
}

//! Checks that the NRI plugin serves, and has served every container.

use super::examination::Examination;
use super::finding::{Check, Finding, Grade};
use crate::programs::ctl::error::Error;
use crate::state::presence::{self, Presence, Reason, Report};

const NRI: Check = Check {
    name: "nri",
    remedy: "read the log of this node's rdma-nri pod, and check that the runtime has NRI enabled. \
             If the node is no longer to run that plugin, remove it and delete /var/lib/cni/rdma-nri/mark",
};
const UNSERVED: Check = Check {
    name: "unserved",
    remedy: "re-create the pod. If the container is left out, first check the spelling in the pod's \
             annotation rdma-cni.local/containers. If it is not adjusted, first look for the cause in \
             the log of this node's rdma-nri pod",
};

pub(super) fn check(examination: &Examination<'_>) -> [Finding; 2] {
    let both = |status, message: &str| [NRI, UNSERVED].map(|check| check.finds(status, message));
    if let Some(reason) = examination.blindness_to(presence::DIRECTORY) {
        return both(Grade::Unknown, reason);
    }

    match Presence::read() {
        Err(error) => both(Grade::Unknown, &Error::from(error).to_string()),
        Ok(Presence::NotExpected) => both(Grade::Ok, "this node does not run the NRI plugin"),
        Ok(Presence::Away) => [
            NRI.finds(
                Grade::Fail,
                "the NRI plugin is not connected, so no new container gets RDMA from it",
            ),
            UNSERVED.finds(Grade::Unknown, "only the NRI plugin can tell"),
        ],
        Ok(Presence::Serving(report)) => [connected(&report), unserved(&report)],
    }
}

fn connected(report: &Report) -> Finding {
    let Some(runtime) = &report.old_runtime else {
        return NRI.finds(Grade::Ok, "the NRI plugin is connected");
    };

    let check = Check {
        remedy: "upgrade to containerd 1.7.7 or CRI-O 1.29, or give pods the capability IPC_LOCK",
        ..NRI
    };
    let message = format!("{runtime} drops the NRI plugin's limit on locked memory");
    check.finds(Grade::Warn, message)
}

/// A similar name is no proof of a slip, so a container that is left out is only a warning.
fn unserved(report: &Report) -> Finding {
    let mut status = Grade::Warn;
    let mut containers = Vec::new();

    for unserved in &report.unserved {
        let why = match unserved.reason {
            Reason::Missed => {
                status = Grade::Fail;
                "created while the NRI plugin was away"
            }
            Reason::LeftOut => "left out by an annotation that has a similar name",
            Reason::Unadjusted => "not adjusted, so it has only what others gave it",
        };
        let (namespace, pod) = (&unserved.namespace, &unserved.pod);
        containers.push(format!(
            "{} of {namespace}/{pod} ({why})",
            unserved.container
        ));
    }
    UNSERVED
        .blames(status, "container without its RDMA", &containers)
        .when_ok("every container has its RDMA")
}

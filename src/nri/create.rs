//! Decides what becomes of a new container, before the runtime's patience ends.
//!
//! A runtime whose call times out starts the container without its devices, and drops us. So all
//! that can hang runs on other threads. If it fails or is late, the container fails too, but only
//! if its pod is known to have a device.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use log::{info, warn};

use super::lookup::{self, Found, Question};
use super::messages::{ContainerAdjustment, CreateContainerRequest, PodSandbox};
use super::workers::Workers;
use super::{Options, adjust, annotations};
use crate::node::Node;
use crate::rails::Variables;

pub(super) struct Creator {
    node: Node,
    options: Options,
    /// These are separate, so that a kernel which hangs leaves threads to read the records.
    lookups: Workers,
    record_checks: Workers,
}

impl Creator {
    pub fn new(node: Node, options: Options) -> Self {
        Self {
            node,
            options,
            lookups: Workers::default(),
            record_checks: Workers::default(),
        }
    }

    pub fn is_stuck(&self) -> bool {
        self.lookups.are_all_stuck()
    }

    /// Returns what to add to the container, if anything, or the message that fails it.
    pub fn create(
        &self,
        request: &CreateContainerRequest,
        patience: Duration,
    ) -> Result<Option<ContainerAdjustment>, String> {
        let start = Instant::now();
        let subject = describe(request);
        if !annotations::allows(&request.pod, &request.container) {
            info!(
                "{subject} gets nothing, because {} leaves it out",
                annotations::CONTAINERS
            );
            return Ok(None);
        }

        // The lookup gets 60% of the time, and the records 20% more. The rest is for the reply.
        let has_devices = Arc::new(AtomicBool::new(false));
        let problem = match self.look_up(&request.pod, &has_devices, start + patience * 6 / 10) {
            Ok(None) => return Ok(None),
            Ok(Some(found)) => match self.adjustment(request, &found, &subject) {
                Ok(adjustment) => return Ok(Some(adjustment)),
                Err(problem) => problem,
            },
            Err(problem) => problem,
        };

        if has_devices.load(Ordering::Relaxed)
            || self.has_record(&request.pod, start + patience * 8 / 10)
        {
            let message = format!("cannot give {subject} its RDMA devices: {problem}");
            warn!("{message}");
            return Err(message);
        }
        warn!("{subject} starts as it is, since nothing shows that it has a device: {problem}");
        Ok(None)
    }

    fn look_up(
        &self,
        pod: &PodSandbox,
        has_devices: &Arc<AtomicBool>,
        deadline: Instant,
    ) -> Result<Option<Found>, String> {
        let is_network = |kind: &str, path: &str| kind == "network" && !path.is_empty();
        let mut namespaces = pod.linux.namespaces.iter();
        let netns = namespaces.find(|namespace| is_network(&namespace.kind, &namespace.path));

        let question = Question {
            node: self.node.clone(),
            sandbox_id: pod.id.clone(),
            netns_path: netns.map(|netns| netns.path.clone().into()),
            management_devices: self.options.management_devices,
            has_devices: has_devices.clone(),
        };
        match self.lookups.run(deadline, move || lookup::run(&question)) {
            Ok(result) => result.map_err(|error| error.to_string()),
            Err(unfinished) => Err(unfinished.to_string()),
        }
    }

    fn has_record(&self, pod: &PodSandbox, deadline: Instant) -> bool {
        let (node, id) = (self.node.clone(), pod.id.clone());
        let check = move || node.store().has_file_of(&id);
        self.record_checks.run(deadline, check).unwrap_or(false)
    }

    fn adjustment(
        &self,
        request: &CreateContainerRequest,
        found: &Found,
        subject: &str,
    ) -> Result<ContainerAdjustment, String> {
        let libraries = match annotations::libraries(&request.pod) {
            Ok(asked_for) => asked_for.unwrap_or(self.options.libraries.clone()),
            Err(error) => return Err(format!("in the annotation {}, {error}", annotations::ENV)),
        };
        let mut variables = Variables::of(&found.rails, &libraries);
        variables.yield_to_user(|name| {
            let prefix = format!("{name}=");
            request
                .container
                .env
                .iter()
                .any(|set| set.starts_with(prefix.as_bytes()))
        });
        let (adjustment, warnings) = adjust::for_container(
            &request.container,
            found,
            &variables.values,
            self.options.memlock,
        );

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

/// Names the container in a message. Kubernetes allows no longer names than these.
fn describe(request: &CreateContainerRequest) -> String {
    let container = String::from_utf8_lossy(&request.container.name);
    let namespace = String::from_utf8_lossy(&request.pod.namespace);
    let pod = String::from_utf8_lossy(&request.pod.name);
    format!("container {container:.63} of pod {namespace:.63}/{pod:.253}")
}

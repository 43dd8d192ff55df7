//! The NRI plugin, which gives each container of a pod what it needs to use the pod's devices.
//!
//! `session` talks to the runtime, and passes each new container to `create`. That has `lookup`
//! read the pod's devices, on a thread of `workers`, and `adjust` make the answer from them.
//! `census` finds the containers that were created without us, `roster` keeps track of those, and
//! `status` tells the node.

mod adjust;
mod census;
mod create;
mod fields;
mod lookup;
mod messages;
mod options;
mod plugin;
mod roster;
mod runtime;
mod session;
mod status;
mod wire;
mod workers;
mod workload;

use std::io;
use std::sync::Arc;
use std::thread::{self, sleep};
use std::time::Duration;

use log::warn;

pub use self::options::Options;
pub use self::plugin::Plugin;
use self::status::Status;
use self::workers::Workers;
use crate::node::Node;
use crate::state::presence::Announcer;

/// Containers that are created before we are connected get no devices, so this is short.
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);

impl Plugin {
    /// From now on the node expects the plugin, and Kubernetes pods wait for it.
    pub fn start(node: Node, options: Options) -> io::Result<Arc<Self>> {
        let plugin = Arc::new(Self {
            status: Status::new(Announcer::new(
                options.daemon_set.as_deref(),
                options.is_optional,
            )),
            node,
            options,
            lookups: Workers::default(),
            record_checks: Workers::default(),
        });

        let (announcing, serving) = (plugin.clone(), plugin.clone());
        thread::Builder::new().spawn(move || announcing.status.announce_for_ever())?;
        thread::Builder::new().spawn(move || serving.serve())?;
        Ok(plugin)
    }

    /// Tells the node that the process is about to end, and has not crashed.
    pub fn stop(&self) -> crate::Result<()> {
        self.status.announce_stop()
    }

    /// Serves the runtime for ever, connecting again whenever it has gone.
    fn serve(self: &Arc<Self>) -> ! {
        let mut last_failure = String::new();

        loop {
            let failure = session::run(self).to_string();
            let was_serving = self
                .status
                .change(|state| std::mem::take(&mut state.is_serving));

            // One mention is enough of a failure that repeats at every try.
            if was_serving || failure != last_failure {
                warn!(
                    "{failure}; new containers get nothing from us until we have connected again"
                );
            }
            last_failure = failure;
            sleep(RECONNECT_PAUSE);
        }
    }

    /// Fails if a restart may help.
    pub fn ensure_alive(&self) -> Result<(), &'static str> {
        if self.lookups.are_all_stuck() {
            return Err("every thread that reads pods' devices hangs");
        }
        Ok(())
    }

    /// Fails unless a new container would get its devices.
    pub fn ensure_ready(&self) -> Result<(), &'static str> {
        if !self.status.is_serving() {
            return Err("the container runtime is not connected; see whether it has NRI enabled");
        }
        self.ensure_alive()
    }
}

/// Feeds a socket's bytes to every decoder, none of which may panic. Returns the names of the
/// containers that it found.
#[cfg(any(test, fuzzing))]
pub(crate) fn decode_any(socket: &[u8]) -> Vec<String> {
    let mut reader = wire::Reader::new(socket);
    let mut names = Vec::new();
    while let Ok(message) = reader.next_message() {
        let payload = fields::Fields(&message.body).get(3);
        let pod = workload::PodSandbox::read(payload.get(1));
        let container = workload::Container::read(payload.get(2));

        census::Census::default().add(payload);
        let _ = pod
            .libraries
            .as_deref()
            .map(crate::pod::Library::parse_list);
        let _ = adjust::for_container(&container, &lookup::Found::default(), &[], 1);

        if pod.allows(&container) && !pod.id.is_empty() {
            names.push(container.name);
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::Index;

    fn captured() -> Vec<u8> {
        let frames = include_str!("../../../tests/data/nri.txt").lines().skip(1);
        hex::decode(frames.collect::<String>()).unwrap()
    }

    #[test]
    fn containerds_own_bytes_decode() {
        assert_eq!(super::decode_any(&captured()), ["listed"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_damage_to_a_real_session_causes_a_panic(
            changes in vec(any::<(Index, u8)>(), 1..8),
            end in any::<Index>(),
        ) {
            let mut bytes = captured();
            for (position, byte) in changes {
                *position.get_mut(&mut bytes) = byte;
            }

            super::decode_any(&bytes);
            super::decode_any(&bytes[..end.index(bytes.len())]);
        }
    }
}

//! One connection to the runtime, from our registration to its end.
//!
//! The runtime makes one call at a time, so each is answered before the next is read.

use std::convert::Infallible;
use std::io::{self, BufReader};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use log::{info, warn};
use prost::Message as _;

use super::census::Census;
use super::fields::Fields;
use super::messages::{
    ConfigureResponse, CreateContainerResponse, RegisterPluginRequest, Request, Response,
    RpcStatus, SynchronizeResponse,
};
use super::plugin::Plugin;
use super::runtime;
use super::wire::{Connection, MAX_BODY_BYTES, Message, REQUEST, RESPONSE, Reader};
use super::workload::{Container, PodSandbox};

/// Operators name us by this in containerd's `required_plugins`.
const PLUGIN_NAME: &str = "rdma-cni";
const RUNTIME_SERVICE: &str = "nri.pkg.api.v1alpha1.Runtime";
/// The bits of the events that we ask for: CreateContainer and StopContainer. A runtime also sends
/// the second for a container that has ended by itself, or has never started.
const EVENTS: i32 = 1 << 3 | 1 << 9;

/// The gRPC status codes that we send. A runtime takes DEADLINE_EXCEEDED for its own time-out, and
/// would drop us and start the container.
const FAILED_PRECONDITION: i32 = 9;
const UNIMPLEMENTED: i32 = 12;

/// How long a runtime may take to greet us, and to read an answer.
const SOCKET_TIMEOUT: Duration = Duration::from_secs(60);
/// NRI's default, for a request that does not say how long the runtime waits.
const USUAL_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub(super) enum SessionError {
    #[error("cannot connect to {}: {cause} (is the runtime running, with NRI enabled?)", socket.display())]
    Connect { socket: PathBuf, cause: io::Error },
    #[error("the runtime has closed the connection")]
    Closed,
    #[error("the connection to the runtime failed: {0}")]
    Socket(io::Error),
    #[error("the runtime refused our registration: {0}")]
    Refused(String),
}

impl From<io::Error> for SessionError {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::UnexpectedEof => Self::Closed,
            _ => Self::Socket(cause),
        }
    }
}

struct Session<'a> {
    plugin: &'a Arc<Plugin>,
    /// The runtime's name and version.
    runtime: String,
    census: Census,
}

/// Returns why the connection has ended.
pub(super) fn run(plugin: &Arc<Plugin>) -> SessionError {
    let mut session = Session {
        plugin,
        runtime: String::new(),
        census: Census::default(),
    };

    let Err(error) = session.connect_and_serve();
    error
}

impl Session<'_> {
    fn connect_and_serve(&mut self) -> Result<Infallible, SessionError> {
        let options = &self.plugin.options;
        let socket =
            UnixStream::connect(&options.socket).map_err(|cause| SessionError::Connect {
                socket: options.socket.clone(),
                cause,
            })?;
        socket.set_write_timeout(Some(SOCKET_TIMEOUT))?;
        socket.set_read_timeout(Some(SOCKET_TIMEOUT))?;
        registration(options.index).write_to(&socket)?;

        // The runtime's first call can come before its reply to our registration.
        let mut reader = Reader::new(BufReader::new(&socket));
        loop {
            let message = reader.next_message()?;
            match (message.connection, message.kind) {
                (Connection::Runtime, RESPONSE) => ensure_accepted(&message)?,
                (Connection::Plugin, REQUEST) => {
                    let reply = Message {
                        kind: RESPONSE,
                        body: self.answer(&socket, Fields(&message.body))?.encode_to_vec(),
                        ..message
                    };
                    reply.write_to(&socket)?;
                }
                _ => {}
            }
        }
    }

    fn answer(
        &mut self,
        socket: &UnixStream,
        request: Fields<'_>,
    ) -> Result<Response, SessionError> {
        let (method, payload) = (request.text(2), request.get(3));

        match method.as_str() {
            "Configure" => Ok(self.configure(payload)),
            // The runtime lists its containers, in several calls if they are many.
            "Synchronize" => {
                if request.0.len() == MAX_BODY_BYTES {
                    warn!("the runtime's list of containers is over 16 MiB, so it is not examined");
                }
                self.census.add(payload);

                let more = payload.number(3) != 0;
                if !more {
                    socket.set_read_timeout(None)?;
                    self.start_serving();
                }
                Ok(success(&SynchronizeResponse { more }))
            }
            "StopContainer" => {
                let container = Container::read(payload.get(2));
                let status = &self.plugin.status;
                status.change(|state| state.roster.remove(&container));
                Ok(success(&()))
            }
            "CreateContainer" => Ok(self.create_container(payload, patience(request))),
            "StateChange" | "Shutdown" => Ok(success(&())),
            other => Ok(failure(
                UNIMPLEMENTED,
                &format!("{other:.100} is not implemented"),
            )),
        }
    }

    fn configure(&mut self, payload: Fields<'_>) -> Response {
        let (name, version) = (payload.text(2), payload.text(3));
        self.runtime = format!("{name} {version}");

        let old_runtime = runtime::drops_limits(&name, &version).then(|| self.runtime.clone());
        if let Some(old) = &old_runtime {
            warn!("{old} is too old to take our limit on locked memory, so pods need IPC_LOCK");
        }
        let status = &self.plugin.status;
        status.change(|state| state.old_runtime = old_runtime);
        success(&ConfigureResponse { events: EVENTS })
    }

    fn start_serving(&mut self) {
        info!("serving {}", self.runtime);

        std::mem::take(&mut self.census).examine(self.plugin.clone());
        self.plugin.status.change(|state| state.is_serving = true);
    }

    fn create_container(&self, payload: Fields<'_>, patience: Duration) -> Response {
        let pod = PodSandbox::read(payload.get(1));
        let container = Container::read(payload.get(2));

        match self.plugin.create(&pod, &container, patience) {
            Ok(adjust) => success(&CreateContainerResponse { adjust }),
            Err(message) => failure(FAILED_PRECONDITION, &message),
        }
    }
}

/// How long the runtime waits for the answer to a request.
fn patience(request: Fields<'_>) -> Duration {
    match request.number(4) {
        0 => USUAL_PATIENCE,
        nanoseconds => Duration::from_nanos(nanoseconds).min(SOCKET_TIMEOUT),
    }
}

fn registration(index: u8) -> Message {
    let register = RegisterPluginRequest {
        plugin_name: PLUGIN_NAME.into(),
        plugin_idx: format!("{index:02}"),
    };
    let request = Request {
        service: RUNTIME_SERVICE.into(),
        method: "RegisterPlugin".into(),
        payload: register.encode_to_vec(),
    };

    Message {
        connection: Connection::Runtime,
        stream: 1,
        kind: REQUEST,
        body: request.encode_to_vec(),
    }
}

fn ensure_accepted(reply: &Message) -> Result<(), SessionError> {
    let status = Fields(&reply.body).get(1);
    match status.number(1) {
        0 => Ok(()),
        _ => Err(SessionError::Refused(status.text(2))),
    }
}

fn success(payload: &impl prost::Message) -> Response {
    Response {
        status: Some(RpcStatus::default()),
        payload: payload.encode_to_vec(),
    }
}

fn failure(code: i32, message: &str) -> Response {
    let message = format!("{PLUGIN_NAME}: {message}");
    Response {
        status: Some(RpcStatus { code, message }),
        payload: Vec::new(),
    }
}

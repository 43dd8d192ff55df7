//! One connection to the runtime, from our registration to its end.
//!
//! The runtime makes one call at a time, so each is answered before the next is read.

use std::convert::Infallible;
use std::io::{self, BufReader};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use log::{info, warn};
use prost::Message as _;

use super::Options;
use super::create::Creator;
use super::messages::{
    ConfigureRequest, ConfigureResponse, CreateContainerRequest, CreateContainerResponse,
    RegisterPluginRequest, Request, Response, Status, SynchronizeRequest, SynchronizeResponse,
};
use super::wire::{Connection, Message, REQUEST, RESPONSE, Reader};

/// Operators name us by this in containerd's `required_plugins`.
const PLUGIN_NAME: &str = "rdma-cni";
const RUNTIME_SERVICE: &str = "nri.pkg.api.v1alpha1.Runtime";
/// The bit of the one event that we ask for.
const CREATE_CONTAINER_EVENT: i32 = 8;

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
    #[error("the runtime sent a message that does not decode: {0}")]
    Undecodable(#[from] prost::DecodeError),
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
    creator: &'a Creator,
    /// The runtime's name and version.
    runtime: String,
    is_serving: &'a AtomicBool,
}

/// Returns why the connection has ended. `is_serving` is set once the runtime has accepted us.
pub(super) fn run(options: &Options, creator: &Creator, is_serving: &AtomicBool) -> SessionError {
    let mut session = Session {
        creator,
        runtime: String::new(),
        is_serving,
    };

    let Err(error) = session.connect_and_serve(options);
    error
}

impl Session<'_> {
    fn connect_and_serve(&mut self, options: &Options) -> Result<Infallible, SessionError> {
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
                    let request = Request::decode(message.body.as_slice())?;
                    let reply = Message {
                        kind: RESPONSE,
                        body: self.answer(&socket, &request)?.encode_to_vec(),
                        ..message
                    };
                    reply.write_to(&socket)?;
                }
                _ => {}
            }
        }
    }

    fn answer(&mut self, socket: &UnixStream, request: &Request) -> Result<Response, SessionError> {
        let payload = request.payload.as_slice();

        match request.method.as_str() {
            "Configure" => {
                let configure = ConfigureRequest::decode(payload)?;
                self.runtime = format!("{} {}", configure.runtime_name, configure.runtime_version);
                Ok(success(&ConfigureResponse {
                    events: CREATE_CONTAINER_EVENT,
                }))
            }
            // The runtime lists its containers, in several calls if they are many. A container that
            // exists cannot be given a device.
            "Synchronize" => {
                let SynchronizeRequest { more } = SynchronizeRequest::decode(payload)?;
                if !more {
                    socket.set_read_timeout(None)?;
                    self.is_serving.store(true, Ordering::Relaxed);
                    info!("serving {}", self.runtime);
                }
                Ok(success(&SynchronizeResponse { more }))
            }
            "CreateContainer" => Ok(self.create_container(request)),
            "StateChange" | "Shutdown" => Ok(success(&())),
            other => Ok(failure(
                UNIMPLEMENTED,
                &format!("{other:.100} is not implemented"),
            )),
        }
    }

    fn create_container(&self, request: &Request) -> Response {
        let create = match CreateContainerRequest::decode(request.payload.as_slice()) {
            Ok(create) => create,
            // Nothing says that this pod has a device, so it must not be stopped.
            Err(error) => {
                warn!("a container is left as it is, because its request does not decode: {error}");
                return success(&CreateContainerResponse::default());
            }
        };

        match self.creator.create(&create, patience(request)) {
            Ok(adjust) => success(&CreateContainerResponse { adjust }),
            Err(message) => failure(FAILED_PRECONDITION, &message),
        }
    }
}

/// How long the runtime waits for the answer to a request.
pub(super) fn patience(request: &Request) -> Duration {
    match u64::try_from(request.timeout_nano) {
        Ok(0) | Err(_) => USUAL_PATIENCE,
        Ok(nanoseconds) => Duration::from_nanos(nanoseconds).min(SOCKET_TIMEOUT),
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
        timeout_nano: 0,
    };

    Message {
        connection: Connection::Runtime,
        stream: 1,
        kind: REQUEST,
        body: request.encode_to_vec(),
    }
}

fn ensure_accepted(reply: &Message) -> Result<(), SessionError> {
    match Response::decode(reply.body.as_slice())?.status {
        Some(status) if status.code != 0 => Err(SessionError::Refused(status.message)),
        _ => Ok(()),
    }
}

fn success(payload: &impl prost::Message) -> Response {
    Response {
        status: Some(Status::default()),
        payload: payload.encode_to_vec(),
    }
}

fn failure(code: i32, message: &str) -> Response {
    let message = format!("{PLUGIN_NAME}: {message}");
    Response {
        status: Some(Status { code, message }),
        payload: Vec::new(),
    }
}

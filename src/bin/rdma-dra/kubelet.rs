//! The sockets and the gRPC calls by which kubelet finds us and asks us.

use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use log::{info, warn};
use prost::Message;
use tokio::net::{UnixListener, UnixStream};
use tokio::time::sleep;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic_prost::ProstCodec;

use crate::error::{Error, Result};
use crate::health::HealthWatch;
use crate::messages::{
    Claims, PluginInfo, PrepareResponse, Prepared, RegistrationStatus, UnprepareResponse,
    Unprepared,
};
use crate::prepare::{CALL_TIMEOUT, Preparer};
use crate::slices::DRIVER;
use crate::status::DriverStatus;

const GET_INFO: &str = "/pluginregistration.Registration/GetInfo";
const NOTIFY: &str = "/pluginregistration.Registration/NotifyRegistrationStatus";
const PREPARE: &str = "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/NodePrepareResources";
const UNPREPARE: &str = "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/NodeUnprepareResources";
const WATCH_HEALTH: &str = "/v1alpha1.DRAResourceHealth/NodeWatchResources";

/// kubelet sends this socket's path, percent-encoded, as HTTP's authority. The `h2` crate refuses
/// that unless an `@` follows, which makes it a user's name.
const REGISTRATION_SOCKET: &str = "plugins_registry/rdma-cni.local@reg.sock";

pub fn probe_socket(kubelet_dir: &Path) -> PathBuf {
    kubelet_dir.join(format!("plugins/{DRIVER}/probe.sock"))
}

/// It is removed when this is dropped, by which kubelet knows that we have gone.
struct SocketFile {
    path: PathBuf,
    listener: UnixListener,
}

impl SocketFile {
    /// Replaces the socket of a copy that was killed.
    fn bind(path: PathBuf) -> Result<Self> {
        let bind = || {
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            if std::os::unix::net::UnixStream::connect(&path).is_err() {
                let _ = fs::remove_file(&path);
            }
            UnixListener::bind(&path)
        };
        match bind() {
            Ok(listener) => Ok(Self { path, listener }),
            Err(cause) => Err(Error::Socket { path, cause }),
        }
    }

    async fn serve(&self, start: impl Fn(UnixStream)) {
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => start(stream),
                // We are out of descriptors, or the client is gone already.
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub struct Sockets {
    probe: SocketFile,
    service: SocketFile,
    /// kubelet calls as soon as it sees this one, so it is made last.
    registration: SocketFile,
}

impl Sockets {
    pub fn bind(kubelet_dir: &Path) -> Result<Self> {
        Ok(Self {
            probe: SocketFile::bind(probe_socket(kubelet_dir))?,
            service: SocketFile::bind(kubelet_dir.join(format!("plugins/{DRIVER}/dra.sock")))?,
            registration: SocketFile::bind(kubelet_dir.join(REGISTRATION_SOCKET))?,
        })
    }

    pub async fn serve(&self, preparer: Preparer, health: HealthWatch, status: Arc<DriverStatus>) {
        let endpoint = self.service.path.display().to_string();
        let server = Arc::new(Server {
            endpoint,
            preparer,
            health,
            status,
        });
        let start_grpc = |stream| drop(tokio::spawn(server.clone().serve_connection(stream)));

        tokio::join!(
            self.service.serve(start_grpc),
            self.registration.serve(start_grpc),
            self.probe.serve(|stream| server.status.answer(stream)),
        );
    }
}

struct Server {
    endpoint: String,
    preparer: Preparer,
    health: HealthWatch,
    status: Arc<DriverStatus>,
}

impl Server {
    async fn serve_connection(self: Arc<Self>, stream: UnixStream) {
        let service = service_fn(|request| self.clone().route(request));
        let connection = http2::Builder::new(TokioExecutor::new())
            .serve_connection(TokioIo::new(stream), service);
        // kubelet reports a broken connection, and makes a new one.
        let _ = connection.await;
    }

    async fn route(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, Infallible> {
        let server = &*self;
        Ok(match request.uri().path() {
            GET_INFO => unary(request, |()| async { server.info() }).await,
            NOTIFY => unary(request, |status| async { server.note_registration(status) }).await,
            PREPARE => unary(request, |claims| self.prepare(claims)).await,
            UNPREPARE => unary(request, |claims| async { server.unprepare(claims) }).await,
            WATCH_HEALTH => server.watch_health(request).await,
            _ => tonic::Status::unimplemented("").into_http(),
        })
    }

    async fn watch_health(&self, request: Request<Incoming>) -> Response<Body> {
        let service = tower::service_fn(|_: tonic::Request<()>| {
            let reports = self.health.clone().reports().map(Ok);
            async { Ok(tonic::Response::new(reports)) }
        });
        Grpc::new(ProstCodec::default())
            .server_streaming(service, request)
            .await
    }

    fn info(&self) -> PluginInfo {
        PluginInfo {
            kind: "DRAPlugin".into(),
            name: DRIVER.into(),
            endpoint: self.endpoint.clone(),
            supported_versions: vec!["v1.DRAPlugin".into(), "v1alpha1.DRAResourceHealth".into()],
        }
    }

    fn note_registration(&self, registration: RegistrationStatus) {
        self.status
            .note_registration(registration.plugin_registered);
        if registration.plugin_registered {
            info!("kubelet has registered us as {DRIVER}");
        } else {
            warn!("kubelet has refused us: {}", registration.error);
        }
    }

    async fn prepare(self: &Arc<Self>, request: Claims) -> PrepareResponse {
        let deadline = Instant::now() + CALL_TIMEOUT;

        let mut response = PrepareResponse::default();
        for claim in request.claims {
            let mut answer = Prepared::default();
            // A call that kubelet gives up must still leave the claim its follower.
            let (server, wanted) = (self.clone(), claim.clone());
            let work =
                tokio::spawn(async move { server.preparer.prepare(&wanted, deadline).await });

            match work.await.unwrap_or_else(|error| Err(error.into())) {
                Ok(devices) => answer.devices = devices,
                Err(error) => {
                    warn!(
                        "cannot prepare the claim {}/{}: {error}",
                        claim.namespace, claim.name
                    );
                    answer.error = error.to_string();
                }
            }
            response.claims.insert(claim.uid, answer);
        }
        response
    }

    fn unprepare(&self, request: Claims) -> UnprepareResponse {
        let mut response = UnprepareResponse::default();
        for claim in request.claims {
            let error = self
                .preparer
                .unprepare(&claim)
                .err()
                .map(|error| error.to_string());
            response.claims.insert(
                claim.uid,
                Unprepared {
                    error: error.unwrap_or_default(),
                },
            );
        }
        response
    }
}

/// Serves a call that has one message each way.
async fn unary<In, Out, Answer>(
    request: Request<Incoming>,
    answer: impl Fn(In) -> Answer,
) -> Response<Body>
where
    In: Message + Default + 'static,
    Out: Message + 'static,
    Answer: Future<Output = Out>,
{
    let service = tower::service_fn(|call: tonic::Request<In>| {
        let answer = answer(call.into_inner());
        async { Ok(tonic::Response::new(answer.await)) }
    });
    Grpc::new(ProstCodec::<Out, In>::default())
        .unary(service, request)
        .await
}

//! Serves `/metrics`, within bounds that no client can stretch.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use crate::error::{Error, Result};
use crate::output;

const MAX_CONNECTIONS: usize = 64;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(60);

type Scraper = Arc<dyn Fn() -> String + Send + Sync>;

/// Serves until SIGTERM or SIGINT. One scrape runs at a time.
pub fn serve(
    address: SocketAddr,
    scrape: impl Fn() -> String + Send + Sync + 'static,
) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(1)
        .build();
    let served = runtime.and_then(|runtime| runtime.block_on(listen(address, Arc::new(scrape))));
    served.map_err(|cause| Error::Serve { address, cause })
}

async fn listen(address: SocketAddr, scrape: Scraper) -> io::Result<()> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let listener = TcpListener::bind(address).await?;
    output::note(format_args!(
        "serving http://{}/metrics",
        listener.local_addr()?
    ));
    tokio::select! {
        () = accept(listener, scrape) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    Ok(())
}

async fn accept(listener: TcpListener, scrape: Scraper) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                _ = tokio::spawn(timeout(
                    CONNECTION_TIMEOUT,
                    converse(stream, scrape.clone(), place),
                ))
            }
            // Out of descriptors, or the client is gone already.
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn converse(stream: TcpStream, scrape: Scraper, place: OwnedSemaphorePermit) {
    let place = Arc::new(place);
    let service = service_fn(|request| answer(request, scrape.clone(), place.clone()));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .max_buf_size(MAX_REQUEST_BYTES);
    // A client's fault is the client's to report.
    let _ = http
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

async fn answer<B>(
    request: Request<B>,
    scrape: Scraper,
    place: Arc<OwnedSemaphorePermit>,
) -> Result<Response<String>, Infallible> {
    let (status, body) = match (request.method(), request.uri().path()) {
        // The scrape keeps its place even if its client leaves, which bounds the queue.
        (&Method::GET | &Method::HEAD, "/metrics") => {
            match tokio::task::spawn_blocking(move || (scrape(), place).0).await {
                Ok(text) => (StatusCode::OK, text),
                Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
            }
        }
        (_, "/metrics") => (StatusCode::METHOD_NOT_ALLOWED, "Use GET.\n".into()),
        _ => (
            StatusCode::NOT_FOUND,
            "The metrics are at /metrics.\n".into(),
        ),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(
        CONTENT_TYPE,
        HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"),
    );
    Ok(response)
}

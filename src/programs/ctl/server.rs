//! Serves a few pages over HTTP, within bounds that no client can stretch.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Mutex;
use tokio::task::{JoinHandle, spawn_blocking, yield_now};
use tokio::time::{sleep, timeout};

use super::error::{Error, Result};
use super::output;

const MAX_CONNECTIONS: usize = 64;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(60);

/// A path, and what makes its text. An error is served with status 503.
#[derive(Clone)]
pub struct Page {
    path: &'static str,
    text: Arc<dyn Fn() -> Result<String, &'static str> + Send + Sync>,
}

impl Page {
    pub fn new(
        path: &'static str,
        text: impl Fn() -> Result<String, &'static str> + Send + Sync + 'static,
    ) -> Self {
        Self {
            path,
            text: Arc::new(text),
        }
    }

    /// A page for a probe, which only says whether all is well.
    pub fn probe(
        path: &'static str,
        check: impl Fn() -> Result<(), &'static str> + Send + Sync + 'static,
    ) -> Self {
        Self::new(path, move || check().map(|()| "ok\n".into()))
    }
}

type Pages = Arc<[Page]>;

/// Reads the address to listen on, from the command line.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    if let Ok(address) = text.parse() {
        return Ok(address);
    }

    let expected = "it must be IP:PORT or :PORT";
    let (ip, port) = text.rsplit_once(':').ok_or(expected)?;
    let port = port.parse().map_err(|_| expected)?;
    if ip.is_empty() {
        return Ok(SocketAddr::new(Ipv4Addr::UNSPECIFIED.into(), port));
    }

    // Kubernetes fills in a node's IPv6 address without brackets.
    Ok(SocketAddr::new(ip.parse().map_err(|_| expected)?, port))
}

/// Serves until SIGTERM or SIGINT. One page is made at a time, so one that hangs fails the probes.
pub fn serve(address: SocketAddr, pages: Vec<Page>) -> Result<()> {
    let failed = |cause| Error::Serve { address, cause };

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(1)
        .build()
        .map_err(failed)?;
    runtime
        .block_on(listen(address, pages.into()))
        .map_err(failed)
}

async fn listen(address: SocketAddr, pages: Pages) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let listener = TcpListener::bind(address).await?;
    for page in pages.iter() {
        let address = listener.local_addr()?;
        output::note(format_args!("serving http://{address}{}", page.path));
    }

    tokio::select! {
        () = accept(listener, pages) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    Ok(())
}

/// A client, and the task that serves it.
struct ServedClient {
    task: JoinHandle<()>,
    /// Otherwise it is the client that we wait for, to send its request or to read its answer.
    awaits_page: Arc<AtomicBool>,
}

async fn accept(listener: TcpListener, pages: Pages) {
    let worker = Arc::new(Mutex::new(()));
    let mut connections: Vec<ServedClient> = Vec::new();

    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // We are out of descriptors, or the client is gone already.
            sleep(Duration::from_millis(100)).await;
            continue;
        };

        // The oldest idle client makes room, so that no number of them keeps a probe waiting.
        connections.retain(|connection| !connection.task.is_finished());
        if connections.len() == MAX_CONNECTIONS {
            let is_idle = |connection: &ServedClient| !connection.awaits_page.load(Relaxed);
            let oldest = connections.iter().position(is_idle).unwrap_or(0);
            connections.remove(oldest).task.abort();
        }

        let awaits_page = Arc::new(AtomicBool::new(false));
        let client = Client {
            pages: pages.clone(),
            worker: worker.clone(),
            awaits_page: awaits_page.clone(),
        };
        let task = tokio::spawn(serve_connection(stream, client));
        connections.push(ServedClient { task, awaits_page });

        // This client's request is read before the next one can take its place.
        yield_now().await;
    }
}

/// What one client's task needs.
struct Client {
    pages: Pages,
    /// Held while a page is made, even if its client has left.
    worker: Arc<Mutex<()>>,
    awaits_page: Arc<AtomicBool>,
}

async fn serve_connection(stream: TcpStream, client: Client) {
    let service = service_fn(|request| answer(request, &client));

    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .max_buf_size(MAX_REQUEST_BYTES)
        .keep_alive(false)
        .half_close(true);

    // A client's fault is the client's to report.
    let connection = http.serve_connection(TokioIo::new(stream), service);
    let _ = timeout(CONNECTION_TIMEOUT, connection).await;
}

async fn answer<B>(request: Request<B>, client: &Client) -> Result<Response<String>, Infallible> {
    let pages = &client.pages;
    let page = pages.iter().find(|page| page.path == request.uri().path());

    let (status, body) = match (request.method(), page) {
        (&Method::GET | &Method::HEAD, Some(page)) => make(page.clone(), client).await,
        (_, Some(_)) => (StatusCode::METHOD_NOT_ALLOWED, "Use GET.\n".into()),
        (_, None) => {
            let paths: Vec<&str> = pages.iter().map(|page| page.path).collect();
            let hint = format!("The pages are {}.\n", paths.join(" and "));
            (StatusCode::NOT_FOUND, hint)
        }
    };

    let mut response = Response::new(body);
    *response.status_mut() = status;
    let content_type = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    Ok(response)
}

async fn make(page: Page, client: &Client) -> (StatusCode, String) {
    client.awaits_page.store(true, Relaxed);
    let turn = client.worker.clone().lock_owned().await;
    let made = spawn_blocking(move || {
        let text = (page.text)();
        drop(turn);
        text
    });
    let made = made.await;
    client.awaits_page.store(false, Relaxed);

    match made {
        Ok(Ok(text)) => (StatusCode::OK, text),
        Ok(Err(reason)) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn addresses_are_read_as_operators_write_them() {
        for (written, meant) in [
            (":24791", "0.0.0.0:24791"),
            ("[::1]:1", "[::1]:1"),
            ("fd00::5:24791", "[fd00::5]:24791"),
        ] {
            assert_eq!(super::address(written).unwrap().to_string(), meant);
        }
        assert!(super::address("24791").is_err());
    }
}

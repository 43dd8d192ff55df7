//! Serves `/metrics`, within bounds that no client can stretch.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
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

/// Reads the address to listen on, from the command line.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    if let Ok(address) = text.parse() {
        return Ok(address);
    }

    let expected = "expected IP:PORT or :PORT";
    let (ip, port) = text.rsplit_once(':').ok_or(expected)?;
    let port = port.parse().map_err(|_| expected)?;
    if ip.is_empty() {
        return Ok(SocketAddr::new(Ipv4Addr::UNSPECIFIED.into(), port));
    }

    // Kubernetes fills in a node's IPv6 address without brackets.
    Ok(SocketAddr::new(ip.parse().map_err(|_| expected)?, port))
}

/// Serves until SIGTERM or SIGINT. One scrape runs at a time.
pub fn serve(
    address: SocketAddr,
    scrape: impl Fn() -> String + Send + Sync + 'static,
) -> Result<()> {
    let failed = |cause| Error::Serve { address, cause };

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(1)
        .build()
        .map_err(failed)?;
    runtime
        .block_on(listen(address, Arc::new(scrape)))
        .map_err(failed)
}

async fn listen(address: SocketAddr, scrape: Scraper) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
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
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));

    while let Ok(permit) = permits.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                let connection = serve_connection(stream, scrape.clone(), permit);
                tokio::spawn(timeout(CONNECTION_TIMEOUT, connection));
            }
            // We are out of descriptors, or the client is gone already.
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn serve_connection(stream: TcpStream, scrape: Scraper, permit: OwnedSemaphorePermit) {
    let permit = Arc::new(permit);
    let service = service_fn(|request| answer(request, scrape.clone(), permit.clone()));

    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .max_buf_size(MAX_REQUEST_BYTES)
        .keep_alive(false)
        .half_close(true);

    // A client's fault is the client's to report.
    let _ = http.serve_connection(TokioIo::new(stream), service).await;
}

async fn answer<B>(
    request: Request<B>,
    scrape: Scraper,
    permit: Arc<OwnedSemaphorePermit>,
) -> Result<Response<String>, Infallible> {
    // The scrape keeps the connection's permit even if its client leaves, which bounds the queue.
    let scrape_with_permit = move || {
        let text = scrape();
        drop(permit);
        text
    };

    let (status, body) = match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/metrics") => {
            match tokio::task::spawn_blocking(scrape_with_permit).await {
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
    let content_type = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    Ok(response)
}

#[cfg(test)]
mod tests {
    #[test]
    fn addresses_are_read_as_operators_write_them() {
        for (written, meant) in [
            (":9879", "0.0.0.0:9879"),
            ("[::1]:1", "[::1]:1"),
            ("fd00::5:9879", "[fd00::5]:9879"),
        ] {
            assert_eq!(super::address(written).unwrap().to_string(), meant);
        }
        assert!(super::address("9879").is_err());
    }
}

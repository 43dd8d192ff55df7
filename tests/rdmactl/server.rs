use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::bundle::Bundle;

struct Exporter(Child);

impl Drop for Exporter {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn response(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    // The server may reset a connection whose request it has refused.
    let _ = stream.read_to_end(&mut bytes);
    String::from_utf8(bytes).unwrap()
}

#[test]
fn the_exporter_outlasts_bad_clients_and_ends_on_sigterm() {
    let bundle = Bundle::new();
    let mut command = bundle.command("metrics --listen 127.0.0.1:0");
    let mut exporter = Exporter(command.stderr(Stdio::piped()).spawn().unwrap());

    // The first message is `serving http://ADDRESS/metrics`.
    let mut messages = BufReader::new(exporter.0.stderr.take().unwrap()).lines();
    let banner = messages.next().unwrap().unwrap();
    let address = banner.split('/').nth(2).unwrap();
    let send = |request: &str| {
        let mut stream = TcpStream::connect(address).unwrap();
        let _ = stream.write_all(request.as_bytes());
        stream
    };

    // More stalled clients than the server has places: only its time-out lets the others in.
    let stalled: Vec<_> = (0..70).map(|_| send("GET /met")).collect();

    for (request, expected) in [
        ("GET /metrics HTTP/1.1\r\n\r\n", "rdma_subsystem_loaded 1"),
        ("GET /healthz HTTP/1.1\r\n\r\n", "200 OK"),
        ("GET / HTTP/1.1\r\n\r\n", "404"),
        (
            "POST /metrics HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n",
            "405",
        ),
        (
            &format!("GET /metrics HTTP/1.1\r\nX: {}", "a".repeat(17 << 10)),
            "431",
        ),
        ("\0\0\r\n\r\n", "400"),
    ] {
        let answer = response(send(request));
        assert!(answer.contains(expected), "no {expected} in {answer}");
    }

    assert_eq!(response(stalled.into_iter().next().unwrap()), "");
    kill(
        Pid::from_raw(exporter.0.id().cast_signed()),
        Signal::SIGTERM,
    )
    .unwrap();
    assert_eq!(exporter.0.wait().unwrap().code(), Some(0));
}

//! A DaemonSet's probes. They use a Unix socket, since a port on the host's network could be taken,
//! also by a second copy during an upgrade.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

const OK: &str = "ok";

/// Its number is the line of the answer.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Probe {
    Ready = 0,
    Alive = 1,
}

/// Answers one client. Each error says why the daemon is not so.
pub fn answer(mut client: UnixStream, ready: Result<(), &str>, alive: Result<(), &str>) {
    let lines = [ready, alive].map(|result| result.err().unwrap_or(OK));
    // A client's fault is the client's to report.
    let _ = client.write_all(lines.join("\n").as_bytes());
}

/// Returns why the daemon at this socket fails the probe, if it does.
pub fn ask(socket: &Path, probe: Probe) -> io::Result<Option<String>> {
    let answer = io::read_to_string(UnixStream::connect(socket)?)?;
    let line = answer.lines().nth(probe as usize).unwrap_or("no answer");
    Ok((line != OK).then(|| line.into()))
}

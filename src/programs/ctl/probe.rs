//! Probes over a Unix socket. During an upgrade two copies of the NRI plugin run on the host's
//! network, so neither can have a port.

use std::io::{self, Write};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::{fs, thread};

use super::error::{Error, Result};
use crate::programs::nri::Plugin;

const OK: &str = "ok";

/// Its number is the line of the answer.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Probe {
    Ready = 0,
    Alive = 1,
}

/// Answers on a thread of its own. The socket of a copy that has ended is replaced.
pub fn answer(socket: &Path, plugin: Arc<Plugin>) -> io::Result<()> {
    if UnixStream::connect(socket).is_err() && is_socket(socket) {
        fs::remove_file(socket)?;
    }
    let listener = UnixListener::bind(socket)?;

    let answer_each = move || {
        for mut client in listener.incoming().flatten() {
            let lines = [plugin.ensure_ready(), plugin.ensure_alive()];
            let text = lines.map(|result| result.err().unwrap_or(OK)).join("\n");
            // A client's fault is the client's to report.
            let _ = client.write_all(text.as_bytes());
        }
    };
    thread::Builder::new().spawn(answer_each).map(drop)
}

fn is_socket(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|status| status.file_type().is_socket())
}

pub fn ask(socket: &Path, probe: Probe) -> Result<()> {
    let answer = UnixStream::connect(socket).and_then(io::read_to_string);
    let answer = answer.map_err(|cause| Error::Read {
        path: socket.into(),
        cause,
    })?;

    match answer.lines().nth(probe as usize) {
        Some(OK) => Ok(()),
        reason => Err(Error::Probe(reason.unwrap_or("no answer").into())),
    }
}

//! Logs to stderr and, since runtimes throw that away, to the configuration's `logFile`.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::SystemTime;

use log::{Level, LevelFilter};

use super::config::Logging;
use crate::programs::plumbing::logger;

pub fn start(logging: Logging) {
    let (file, complaint) = match logging.file.as_deref().map(|path| (path, open(path))) {
        None => (None, None),
        Some((_, Ok(file))) => (Some(file), None),
        Some((path, Err(cause))) => (
            None,
            Some(format!("cannot open logFile {}: {cause}", path.display())),
        ),
    };
    let level = if logging.debug {
        LevelFilter::Debug
    } else {
        LevelFilter::Info
    };

    logger::start(level, move |level, line| show(file.as_ref(), level, line));
    if let Some(complaint) = complaint {
        log::warn!("{complaint}");
    }
}

/// Without `O_NONBLOCK`, a FIFO at that path would hang every pod's start.
fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .custom_flags(nix::libc::O_NONBLOCK)
        .open(path)
}

/// Each line is one write, so that those of concurrent calls do not mix.
fn show(file: Option<&File>, level: Level, line: &str) {
    let _ = io::stderr().write_all(format!("rdma-cni: {level} {line}\n").as_bytes());

    if let Some(mut file) = file {
        // humantime panics on a time before 1970.
        let now = SystemTime::now().max(SystemTime::UNIX_EPOCH);
        let time = humantime::format_rfc3339_millis(now);
        let _ =
            file.write_all(format!("{time} [{}] {level} {line}\n", std::process::id()).as_bytes());
    }
}

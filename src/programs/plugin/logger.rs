//! Logs to stderr and, since runtimes throw that away, to the configuration's `logFile`. It also
//! keeps the warnings for the journal.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::SystemTime;

use log::{Level, LevelFilter, Log, Metadata, Record};

use super::Logging;
use crate::text::{bounded, printable};

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Logger {
    file: Option<File>,
}

pub fn start(logging: Logging) {
    let mut file = None;
    let mut complaint = None;
    if let Some(path) = &logging.file {
        match open(path) {
            Ok(opened) => file = Some(opened),
            Err(cause) => {
                complaint = Some(format!("cannot open logFile {}: {cause}", path.display()))
            }
        }
    }

    let level = if logging.debug {
        LevelFilter::Debug
    } else {
        LevelFilter::Info
    };
    if log::set_logger(Box::leak(Box::new(Logger { file }))).is_ok() {
        log::set_max_level(level);
    }

    if let Some(complaint) = complaint {
        log::warn!("{complaint}");
    }
}

/// The warnings that have been logged so far.
pub fn take_warnings() -> Vec<String> {
    match WARNINGS.lock() {
        Ok(mut warnings) => std::mem::take(&mut warnings),
        Err(_) => Vec::new(),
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

impl Log for Logger {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    /// Each line is one write, so that those of concurrent calls do not mix.
    fn log(&self, record: &Record<'_>) {
        let message = bounded(record.args().to_string());
        if record.level() == Level::Warn
            && let Ok(mut warnings) = WARNINGS.lock()
        {
            warnings.push(message.clone());
        }

        let line = printable(&format!("{} {message}", record.level()));
        let _ = io::stderr().write_all(format!("rdma-cni: {line}\n").as_bytes());

        if let Some(mut file) = self.file.as_ref() {
            // humantime panics on a time before 1970.
            let now = SystemTime::now().max(SystemTime::UNIX_EPOCH);
            let time = humantime::format_rfc3339_millis(now);
            let _ = file.write_all(format!("{time} [{}] {line}\n", std::process::id()).as_bytes());
        }
    }

    fn flush(&self) {}
}
